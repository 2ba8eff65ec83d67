"""Copies a run directory to MLflow.

The directory is the record and MLflow a view of it. So training never waits for MLflow, an outage only delays the
copy, and MLflow is put right when steps are taken again after a crash.
"""

from metareason_rl.tracking.store import where_to_look
from metareason_rl.tracking.tracker import Tracker

__all__ = ["Tracker", "where_to_look"]
