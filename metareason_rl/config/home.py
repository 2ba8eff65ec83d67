"""Where runs, caches and the default MLflow store live."""

import os
from pathlib import Path


def home() -> Path:
    return Path(os.environ.get("METAREASON_HOME") or "~/metareason").expanduser().absolute()


def run_path(output_dir: str) -> Path:
    """Ray runs a job in a temporary copy of the working directory, so a relative path goes under home."""
    return home() / os.path.expanduser(output_dir)
