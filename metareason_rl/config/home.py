"""Where runs, caches and the default MLflow store live, and which places do not last."""

import os
import re
from pathlib import Path

from rollouts.errors import UserError

RAY_COPY = re.compile(r"/\S*/_ray_pkg_\w+/")
"""Under `ray job submit --working-dir`, a job runs in a temporary copy of that folder."""


def home() -> Path:
    path = Path(os.environ.get("METAREASON_HOME") or "~/metareason").expanduser().absolute()
    if RAY_COPY.match(f"{path}/"):
        raise UserError("METAREASON_HOME lies in Ray's temporary copy of the working directory; give an absolute path")
    return path


def run_path(output_dir: str) -> Path:
    return home() / os.path.expanduser(output_dir)


def persistent_path(output: Path) -> Path:
    """Returns where to write `output`: under home, if it would otherwise be in Ray's copy."""
    absolute = str(output.expanduser().absolute())
    return home() / RAY_COPY.sub("", absolute) if RAY_COPY.match(absolute) else output.expanduser()


def is_transient(path: str) -> bool:
    """Whether the file or folder may be cleared away, so that no result should point at it."""
    return bool(RAY_COPY.match(f"{path}/")) or Path(path).resolve().is_relative_to((home() / "cache").resolve())
