"""What weights and checkpoints cost two learner ranks, beside another checkout.

    git worktree add ../release 4d433e1
    python benchmarks/handover.py ../release

Both run the real job for six steps on a random Qwen3-VL of 0.3B parameters, and save at every second one. The learner
is held for `time/publish` and `time/checkpoint`, and here also for `time/writing`, which is charged to the checkpoint
if the step before had one. `ratio` is the other checkout's time held over ours.
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import fmean
from typing import Any

from parts import shapes
from parts.jobs import ROOT
from parts.side_by_side import train

SETTINGS = (
    "rollout={engine: transformers, group_size: 4, max_tokens: 8}",
    "train={workers: 2, max_steps: 6, batch_size: 2, save_every: 2, learning_rate: 1.0e-6, keep_checkpoints: 1}",
    "geometry.tools=[]",
    "eval.problems=1",
)
REWARD = "import random\n\n\ndef noise(trajectory):\n    return random.random()\n"


def measure(checkout: Path, model: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as home:
        Path(home, "noise.py").write_text(REWARD)
        words = ["--config", "tiny", f"model.name={model}", "rewards=[noise.py:noise]", *SETTINGS]
        run = train(checkout, Path(home), "run", *words)
    saving = [row["time/checkpoint"] + row.get("time/writing", 0) for row in run.rows if "time/checkpoint" in row]
    handing = [row["time/publish"] + row.get("time/writing", 0) for row in run.rows if "time/checkpoint" not in row]
    steps = fmean(row["time/step"] for row in run.rows[1:])
    return {"hand_over": fmean(handing), "checkpoint": fmean(saving), "step": steps, "rank_peaks_mb": run.rank_peaks}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("--tokenizer", type=Path, default=next((path for path in shapes.PLACES if path.is_dir()), None))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as model:
        shapes.write("0.3b", args.tokenizer, Path(model))
        other, ours = (measure(checkout, Path(model)) for checkout in (args.other, ROOT))
    held = [side["hand_over"] + side["checkpoint"] for side in (other, ours)]
    print(json.dumps({"ratio": held[0] / held[1], "other": other, "ours": ours}))


if __name__ == "__main__":
    main()
