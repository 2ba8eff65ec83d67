"""The quick start beside that of another checkout: how long it takes, and what it learns.

    git worktree add ../release 246b15e
    python benchmarks/startup.py ../release

Each side runs it in a new home. `ratio` is the other checkout's time for the quick start over ours.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from parts.jobs import ROOT


def quick_start(checkout: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as home:
        variables = os.environ | {"METAREASON_HOME": home, "PYTHONPATH": str(checkout.absolute())}
        command, started = [sys.executable, "-m", "metareason_rl.train", "output_dir=run"], time.monotonic()
        subprocess.run(command, env=variables, cwd=home, stdout=sys.stderr, check=True)
        seconds = time.monotonic() - started
        summary = json.loads(Path(home, "run", "summary.json").read_text())
    found = {"seconds": seconds, "grpo_seconds": summary["seconds"]}
    found |= {key: summary[f"eval/{key}"] for key in ("accuracy_before", "accuracy")}
    return {key: round(value, 3) for key, value in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    other, ours = quick_start(parser.parse_args().other), quick_start(ROOT)
    print(json.dumps({"ratio": round(other["seconds"] / ours["seconds"], 2), "other": other, "ours": ours}))


if __name__ == "__main__":
    main()
