"""Which MLflow store a run uses, and how it is opened."""

import contextlib
import glob
import hashlib
import logging
import os
import re
import shlex
import shutil
import sqlite3
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from filelock import FileLock

from metareason_rl.config.home import home, persistent_path
from metareason_rl.config.schema import Config
from metareason_rl.config.secrets import without_secrets
from metareason_rl.files.writing import DRAFT, replacing

_VARIABLES = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_ENABLE_ASYNC_TRACE_LOGGING": "false",
}
_LOCAL_UI = "http://127.0.0.1:5000"
_SQLITE = "sqlite:///"


def tracking_uri(config: Config) -> str:
    uri = config.tracking.uri or os.environ.get("MLFLOW_TRACKING_URI") or _address(home() / "mlflow.db")
    file = _file(uri)
    return _address(persistent_path(file)) if file and persistent_path(file) != file else uri


def _address(file: Path) -> str:
    return _SQLITE + str(file).replace("%", "%25").replace("?", "%3F").replace("#", "%23")


def _file(uri: str) -> Path | None:
    return Path(unquote(uri.removeprefix(_SQLITE).partition("?")[0])) if uri.startswith(_SQLITE) else None


def where_to_look(config: Config) -> str:
    uri = without_secrets(tracking_uri(config))
    quiet = f"env MLFLOW_DISABLE_TELEMETRY={shlex.quote(os.environ.get('MLFLOW_DISABLE_TELEMETRY', 'true'))}"
    return uri if uri.startswith("http") else f"{quiet} mlflow ui --backend-store-uri {shlex.quote(uri)}"


def page_of(config: Config, experiment: str, run_id: str) -> str:
    """Returns where to see a run in MLflow's UI. The UI's own first page leads to traces, and not to runs."""
    place, page = where_to_look(config), f"/#/experiments/{experiment}/runs/{run_id}"
    return place.rstrip("/") + page if place.startswith("http") else f"{_LOCAL_UI}{page}, after: {place}"


def open_store(config: Config) -> tuple[Any, str]:
    """Returns a client, and the id of the config's experiment."""
    for name, value in _VARIABLES.items():
        os.environ.setdefault(name, value)
    import mlflow

    for name in ("mlflow", "alembic"):
        logging.getLogger(name).setLevel(logging.WARNING)
    uri, name = tracking_uri(config), config.tracking.experiment
    file = _file(uri)
    # A local store would otherwise put its files in the working directory, which Ray deletes.
    files = (home() / "mlartifacts").as_uri() if file else None
    with FileLock(f"{file}.lock") if file else contextlib.nullcontext():
        if file and (not file.exists() or (file == home() / "mlflow.db" and _never_finished(file))):
            _create(file, files)
        mlflow.set_tracking_uri(uri)
        client = mlflow.MlflowClient(uri)
        experiment = client.get_experiment_by_name(name)
        return client, experiment.experiment_id if experiment else client.create_experiment(name, files)


def _create(file: Path, files: str | None) -> None:
    """Creates an SQLite store, whole or not at all.

    MLflow makes its tables in many steps, and can never open a store that was left between two of them.
    """
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    for left in file.parent.glob(f"{DRAFT}*/{glob.escape(file.name)}"):
        shutil.rmtree(left.parent)
    with replacing(file) as draft:
        SqlAlchemyStore(_address(draft), files).engine.dispose()


def _never_finished(file: Path) -> bool:
    """Whether the creation of this store was cut short.

    MLflow adds its default experiment last, so a store with none holds nothing.
    """
    with contextlib.closing(sqlite3.connect(file, timeout=30)) as store:
        tables = store.execute("SELECT name FROM sqlite_master WHERE name = 'experiments'").fetchall()
        return not (tables and store.execute("SELECT 1 FROM experiments").fetchone())


def legal(name: str) -> str:
    """Returns a name that MLflow takes. One that has to change gets a digest, so that no two become one."""
    parts = [re.sub(r"[^\w. -]", "_", part.replace("@", "_at_")) for part in name.split("/")]
    plain = "/".join(part if part.strip(".") else "_" for part in parts)[:240]
    return name if plain == name else f"{plain}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:6]}"
