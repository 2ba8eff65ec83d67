"""Runs the digitiser in the sandbox, and remembers what it made of each picture."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from metareason_rl.config.home import home
from metareason_rl.figures.figure import Figure
from metareason_rl.files.writing import write_file
from metareason_rl.runs import fingerprint
from rollouts.sandbox import Sandbox, SandboxError
from rollouts.trajectory import Problem

_SECONDS = 30


async def digitised(problem: Problem, sandbox: Sandbox, remember: bool = True) -> dict[str, Any]:
    """Digitises a problem's picture in the sandbox, and returns `figure` as JSON or the `reason` that there is none."""
    if not remember:
        return await _run(problem, None, sandbox)
    parts = [_version(), fingerprint.of_files([Path(str(problem.image))]), json.dumps(problem.question)]
    path = home() / "cache" / "figures" / f"{fingerprint.digest(parts)[1:]}.json"
    if path.exists() and path.stat().st_size:  # a power cut may leave it empty
        return json.loads(path.read_text())
    result = await _run(problem, None, sandbox)
    if not result.get("failed"):
        write_file(path, json.dumps(result), durable=False)
    return result


async def laid_on_ink(problem: Problem, figure: Figure, sandbox: Sandbox) -> dict[str, Any]:
    """Snaps a model's figure to the picture's ink, and returns `figure` as JSON or the `reason` that it failed."""
    return await _run(problem, figure, sandbox)


async def _run(problem: Problem, rough: Figure | None, sandbox: Sandbox) -> dict[str, Any]:
    from metareason_rl.geometry.digitiser.worker import figure_of  # which loads OpenCV

    try:
        return await sandbox.run(figure_of, replace(problem, extra={}), rough, timeout=_SECONDS)
    except SandboxError as error:
        return {"reason": f"the digitiser failed: {error}", "failed": True}


@cache
def _version() -> str:
    here = Path(__file__).parent
    return fingerprint.of_files([here / "point_names.py", *sorted(here.glob("digitiser/*.py"))])
