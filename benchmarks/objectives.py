"""Does the `tiny` policy learn under each loss?

Each run is the preset with two minibatches, so that the losses differ. `ratio` is the least of their held-out
accuracies after training, over that before it.
"""

import json
from typing import get_args

from parts.jobs import job

from metareason_rl.config.optimisation import TrainConfig
from metareason_rl.runs.measures import means


def main() -> None:
    results = {}
    for loss in get_args(TrainConfig.model_fields["loss"].annotation):
        run = job(
            f"objectives/{loss}",
            "train",
            "--config",
            "tiny",
            "eval.every=1000",
            "train.minibatches=2",
            f"train.loss={loss}",
        )
        summary = run.read("summary")
        results[loss] = {key: summary[f"eval/{key}"] for key in ("accuracy_before", "accuracy", "tool_use")}
        results[loss] |= means({"clipped": row["policy/clip_fraction"]} for row in run.rows() if loss != "sapo")
    print(json.dumps({"ratio": min(own["accuracy"] / own["accuracy_before"] for own in results.values()), **results}))


if __name__ == "__main__":
    main()
