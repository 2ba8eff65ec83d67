"""Runs the product's own commands for a benchmark. A finished run is kept, and reused until any code changes."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from metareason_rl.config.home import home
from metareason_rl.runs import fingerprint
from metareason_rl.runs.directory import RunDirectory

ROOT = Path(__file__).parents[2]


@cache
def workplace() -> Path:
    """Where benchmarks keep their work. It becomes the home of this process and its jobs, so caches are apart too.

    BENCHMARKS_HOME names one that is kept when the code changes, which saves the warm-ups while you profile.
    """
    if kept := os.environ.get("BENCHMARKS_HOME"):  # whatever the code has become
        os.environ["METAREASON_HOME"] = kept
        return Path(kept)
    folders = ("metareason_rl", "rewards", "rollouts", "configs", "benchmarks")
    files = [
        file for name in folders for file in sorted((ROOT / name).rglob("*")) if file.suffix in (".py", ".txt", ".yaml")
    ]
    version = fingerprint.of_files(files)[1:]
    folder = home() if home().name == version else home() / "benchmarks" / version
    folder.mkdir(parents=True, exist_ok=True)
    os.environ["METAREASON_HOME"] = str(folder)
    return folder


def job(name: str, command: str, *settings: str) -> RunDirectory:
    run = RunDirectory(workplace() / name)
    if run.read("summary").get("status") != "finished":
        words = [sys.executable, "-m", "metareason_rl", command, f"output_dir={run.path}", *settings]
        subprocess.run(words, check=True, stdout=sys.stderr)
    return run
