"""Where a command's output goes, and what it may not replace."""

import os
from pathlib import Path

from metareason_rl.config.home import lasting
from metareason_rl.files.guarding import guard
from rollouts.errors import UserError


def output_path(given: Path) -> Path:
    path = lasting(given)
    if os.path.isfile(path):
        from metareason_rl.runs.directory import owner

        if run := owner(path):
            raise UserError(f"{path}: is part of the run in {run.path}; choose another name for the output")
        guard(path)
    return path
