"""Runs the product's own commands for a benchmark. A run that has finished is kept, and is not repeated."""

import subprocess
import sys

from metareason_rl.config.home import home
from metareason_rl.runs.directory import RunDirectory


def job(name: str, command: str, *settings: str) -> RunDirectory:
    run = RunDirectory(home() / name)
    if run.read("summary").get("status") != "finished":
        words = [sys.executable, "-m", "metareason_rl", command, f"output_dir={run.path}", *settings]
        subprocess.run(words, check=True, stdout=sys.stderr)
    return run
