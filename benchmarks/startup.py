"""The quick start beside that of another checkout: the time to its first step and to its end, and what it learns.

    git worktree add ../release 4d433e1
    python benchmarks/startup.py ../release

Each side runs it in a new home, and then one step again with the warm-up cached. Ours then runs it once more while
another process keeps a core busy. `ratio` is the other checkout's time for the quick start over ours.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from parts.jobs import ROOT
from parts.side_by_side import train


def quick_start(checkout: Path, again: bool = True) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as home:
        run = train(checkout, Path(home), "first")
        found = {"first_step": run.first_step, "end": run.seconds}
        found |= {key: run.summary[f"eval/{key}"] for key in ("accuracy_before", "accuracy")}
        if again:
            found["first_step_cached"] = train(checkout, Path(home), "second", "train.max_steps=2").first_step
    print(checkout, found, file=sys.stderr)
    return {key: round(value, 3) for key, value in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    other, ours = quick_start(parser.parse_args().other), quick_start(ROOT)
    spinning = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        busy = quick_start(ROOT, again=False)
    finally:
        spinning.kill()
    print(json.dumps({"ratio": other["end"] / ours["end"], "other": other, "ours": ours, "one core busy": busy}))


if __name__ == "__main__":
    main()
