"""Runs the main job from any checkout, in a new home, and watches it from outside."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import psutil


class Watched(NamedTuple):
    first_step: float
    seconds: float
    rows: list[dict[str, Any]]
    summary: dict[str, Any]


def train(checkout: Path, home: Path, name: str, *words: str) -> Watched:
    variables = os.environ | {"METAREASON_HOME": str(home), "PYTHONPATH": str(checkout.absolute())}
    command = [sys.executable, "-m", "metareason_rl.train", f"output_dir={name}", *words]
    metrics, first = home / name / "metrics.jsonl", None
    started = time.monotonic()
    job = psutil.Popen(command, env=variables, cwd=home, stdout=sys.stderr)
    while job.poll() is None:
        if first is None and metrics.exists() and metrics.stat().st_size:
            first = time.monotonic() - started
        time.sleep(0.5)
    if job.returncode or first is None:
        sys.exit(f"the job in {checkout} ended with {job.returncode}")
    rows = list(map(json.loads, metrics.read_text().splitlines()))
    summary = json.loads((home / name / "summary.json").read_text())
    return Watched(first, time.monotonic() - started, rows, summary)
