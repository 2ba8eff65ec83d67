"""Follows a run from the driver: shows its progress, feeds MLflow, and leaves a true summary."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from metareason_rl.config.schema import Config
from metareason_rl.console import say
from metareason_rl.runs.directory import RunDirectory, ending
from metareason_rl.runs.periodic import every
from metareason_rl.runs.progress import RunProgress
from metareason_rl.runs.summary import final_metrics, method
from metareason_rl.tracking import Tracker


@contextlib.contextmanager
def followed(config: Config, run: RunDirectory, kind: str, max_steps: int) -> Iterator[None]:
    """Follows the run while the block works, and leaves a true summary and MLflow status however the block ends."""
    progress, tracker = RunProgress(run, kind, max_steps), Tracker(config, run, kind, max_steps)
    show = progress.show if kind != "eval" else lambda: None  # an evaluation has no steps, and reports for itself
    outcome: dict[str, Any] = {"status": "finished"}
    started = time.monotonic()
    try:
        with every(0.5, show), every(0.1, tracker.follow):
            yield
    except BaseException as error:
        outcome = ending(error)
        raise
    finally:
        run.free_space()
        show()
        summary = outcome | final_metrics(run) | {"seconds": round(time.monotonic() - started, 1)}
        summary |= method(config) if kind in ("grpo", "eval") else {}
        if outcome["status"] == "finished" and run.final.exists():
            summary["model"] = str(run.final)
        run.write("summary", summary)
        if not tracker.sync(summary):
            say("warning: MLflow lacks part of this run. To send it, run again with the same output_dir.")
