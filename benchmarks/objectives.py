"""Does the `tiny` policy learn under each loss?

Each run is the preset with two minibatches, so that the losses differ. `ratio` is the least of their held-out
accuracies after training, over that before it. The jobs run in this process, with the transformers engine.
"""

import json
from statistics import fmean
from typing import get_args

from parts.in_process import job
from parts.jobs import workplace

from metareason_rl.config.optimisation import TrainConfig
from metareason_rl.runs.directory import RunDirectory

SEEDS = 2


def trained(loss: str, seed: int) -> RunDirectory:
    settings = ["eval.every=1000", "train.minibatches=2", f"train.loss={loss}", f"seed={seed}"]
    return job(f"objectives/{loss}-{seed}", "train", "--config", "tiny", *settings)


def main() -> None:
    workplace()
    results = {}
    for loss in get_args(TrainConfig.model_fields["loss"].annotation):
        runs = [trained(loss, seed) for seed in range(SEEDS)]
        results[loss] = {
            key: [run.read("summary")[f"eval/{key}"] for run in runs] for key in ("accuracy_before", "accuracy")
        }
        results[loss]["clipped"] = [fmean(row.get("policy/clip_fraction", 0) for row in run.rows()) for run in runs]
    ratio = min(fmean(found["accuracy"]) / fmean(found["accuracy_before"]) for found in results.values())
    print(json.dumps({"ratio": ratio, **results}))


if __name__ == "__main__":
    main()
