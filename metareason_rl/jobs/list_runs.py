"""Finds the runs under a folder, and puts right the state of those whose job was killed."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from metareason_rl.config.layers import Layer, resolve
from metareason_rl.console import say
from metareason_rl.runs.directory import KILLED, RunDirectory
from metareason_rl.runs.summary import final_metrics
from metareason_rl.tracking import Tracker
from rollouts.errors import UserError

_DEPTH = 4


def runs(root: Path) -> list[dict[str, Any]]:
    """Returns a row for each run under `root`, the oldest first."""
    found = sorted(_folders(root), key=lambda folder: (folder / "run.json").stat().st_mtime)
    return [{"run": os.path.relpath(folder, root), **_described(RunDirectory(folder))} for folder in found]


def _folders(root: Path) -> Iterator[Path]:
    for folder, inside, files in os.walk(root):
        if "run.json" in files:
            yield Path(folder)
        deep = "run.json" in files or len(Path(folder).relative_to(root).parts) == _DEPTH
        inside[:] = (
            []
            if deep
            else [name for name in inside if Path(folder, name) not in (root / "cache", root / "mlartifacts")]
        )


def _described(run: RunDirectory) -> dict[str, Any]:
    try:
        kind = run.read("run")["kind"]
        run.notice_death()
        summary, latest = run.read("summary"), final_metrics(run)
        if killed := summary.get("error") == KILLED:
            _tell_mlflow(run, kind, summary | latest)
    except (UserError, KeyError) as error:
        return {"kind": None, "state": "damaged", "step": None, "accuracy": None, "error": str(error)}
    accuracy = latest.get("eval/accuracy", latest.get("eval/accuracy_before"))
    state = "killed" if killed else summary.get("status")
    return {
        "kind": kind,
        "state": state,
        "step": latest["step"],
        "accuracy": accuracy,
        "error": None if killed else summary.get("error"),
    }


def _tell_mlflow(run: RunDirectory, kind: str, summary: dict[str, Any]) -> None:
    """Marks a killed run as ended in MLflow.

    Also sends the steps that the job had no time to. A summary that has its figures has been sent.
    """
    if "step" in run.read("summary"):
        return
    try:
        config = resolve([Layer.of("the saved run", run.saved_config())]).config
    except UserError as error:
        say(f"warning: MLflow cannot be told of {run.path}: {error}")
        return
    if Tracker(config, run, kind, max(1, summary["step"])).sync(summary) and run.read("summary").get("error") == KILLED:
        run.write("summary", summary)
