"""Where a command's output goes, and what it may not replace."""

import os
from pathlib import Path

from metareason_rl.config.home import persistent_path
from metareason_rl.files.input_guard import guard
from rollouts.errors import UserError


def output_path(given: Path, keeps_decisions: bool = False) -> Path:
    """Returns where an output goes. `keeps_decisions` says that the command carries over those of `data review`."""
    path = persistent_path(given)
    if os.path.isfile(path):
        from metareason_rl.data.decisions import holds_decisions
        from metareason_rl.runs.directory import owner

        if run := owner(path):
            raise UserError(f"{path}: is part of the run in {run.path}; choose another name for the output")
        if not keeps_decisions and holds_decisions(path):
            raise UserError(f"{path}: holds decisions from `data review`; choose another name, or remove it first")
        guard(path)
    return path
