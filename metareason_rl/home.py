"""Where runs, caches and the default MLflow store live."""

import os
from pathlib import Path


def home() -> Path:
    return Path(os.environ.get("METAREASON_HOME") or "~/metareason").expanduser().absolute()
