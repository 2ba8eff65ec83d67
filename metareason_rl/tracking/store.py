"""Which MLflow store a run uses, and how it is opened."""

import logging
import os
import re
import shlex
from typing import Any

from metareason_rl.config.home import home
from metareason_rl.config.schema import Config
from metareason_rl.config.secrets import without_secrets

_VARIABLES = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_ENABLE_ASYNC_TRACE_LOGGING": "false",
}
_LOCAL_UI = "http://127.0.0.1:5000"


def tracking_uri(config: Config) -> str:
    return config.tracking.uri or os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{home() / 'mlflow.db'}"


def where_to_look(config: Config) -> str:
    uri = without_secrets(tracking_uri(config))
    return uri if uri.startswith("http") else f"mlflow ui --backend-store-uri {shlex.quote(uri)}"


def page_of(config: Config, experiment: str, run_id: str) -> str:
    """The UI's own first page leads to traces, and not to runs."""
    place, page = where_to_look(config), f"/#/experiments/{experiment}/runs/{run_id}"
    return place.rstrip("/") + page if place.startswith("http") else f"{_LOCAL_UI}{page}, after: {place}"


def open_store(config: Config) -> tuple[Any, str]:
    """A client, and the id of the config's experiment."""
    for name, value in _VARIABLES.items():
        os.environ.setdefault(name, value)
    import mlflow

    for name in ("mlflow", "alembic"):
        logging.getLogger(name).setLevel(logging.WARNING)
    home().mkdir(parents=True, exist_ok=True)
    uri, name = tracking_uri(config), config.tracking.experiment
    mlflow.set_tracking_uri(uri)
    client = mlflow.MlflowClient(uri)
    if experiment := client.get_experiment_by_name(name):
        return client, experiment.experiment_id
    # A local store would otherwise put its files in the working directory, which Ray deletes.
    files = (home() / "mlartifacts").as_uri() if uri.startswith("sqlite") else None
    return client, client.create_experiment(name, files)


def legal(name: str) -> str:
    return re.sub(r"[^\w./ -]", "_", name.replace("@", "_at_"))
