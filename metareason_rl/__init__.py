"""Teach a vision-language model to solve plane geometry by drawing."""

import importlib
from typing import Any

# The public names, with their modules. Each is imported when first used, so that `--help` stays quick.
_PUBLIC = {
    **dict.fromkeys(("solve", "Solver"), "metareason_rl.jobs.solve"),
    "Solution": "metareason_rl.jobs.serving.reasoner",
    "load_trajectories": "metareason_rl.runs.trajectory_files",
    "Task": "metareason_rl.task",
    **dict.fromkeys(("Opening", "Step"), "rollouts.environment"),
    **dict.fromkeys(("Message", "Picture"), "rollouts.messages"),
    **dict.fromkeys(("Problem", "Call", "StopReason", "Trajectory"), "rollouts.trajectory"),
    "UserError": "rollouts.errors",
    "SandboxError": "rollouts.sandbox",
    "RunError": "rollouts.errors",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_PUBLIC[name]), name)
