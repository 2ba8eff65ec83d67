"""Runs the product's commands in this process, with threads in place of Ray, for benchmarks of many small runs."""

import contextlib
import os
import sys
from functools import cache

import pytest
from parts.jobs import ROOT

from metareason_rl import cli
from metareason_rl.config.home import home
from metareason_rl.runs.directory import RunDirectory

os.environ.setdefault("OMP_NUM_THREADS", "1")  # before torch loads: a small model loses by a second thread


@cache
def _replace_ray() -> None:
    sys.path.append(str(ROOT))
    from tests import without_ray

    without_ray.patch(pytest.MonkeyPatch())


def command(*words: object) -> None:
    _replace_ray()
    with contextlib.redirect_stdout(sys.stderr):
        if status := cli.main(list(map(str, words))):
            sys.exit(status)


def job(name: str, *words: object) -> RunDirectory:
    """Runs a command that has a run directory, unless that run has already finished."""
    run = RunDirectory(home() / name)
    if run.read("summary").get("status") != "finished":
        command(*words, f"output_dir={run.path}")
    return run
