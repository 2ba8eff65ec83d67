"""Brings what earlier releases stored up to date. No other code knows an old format.

| Format        | Version 1                           | Version 2                     | Version 3                  |
|---------------|-------------------------------------|-------------------------------|----------------------------|
| run directory | `run.json` has a digest of the data | it has a fingerprint, `work`  | `work` has every entry     |
| checkpoint    | pending work is places in the data  | it is problems, by source, id |                            |
| journal       | its first line has its own recipe   | it has a fingerprint          | problems have typed fields |
| model's card  | figures were always redrawn         | `geometry.redraw` says so     |                            |
| trajectory    | tokens may be missing               | problems have typed fields    |                            |
"""

from metareason_rl.runs.migrations.journals import journal, journal_result, prepared_journal
from metareason_rl.runs.migrations.models import card, exact_model
from metareason_rl.runs.migrations.run_directories import about, checkpoints, config, results, run, unrecorded_traces
from metareason_rl.runs.migrations.trajectories import trajectory

__all__ = [
    "about",
    "card",
    "checkpoints",
    "config",
    "exact_model",
    "journal",
    "journal_result",
    "prepared_journal",
    "results",
    "run",
    "trajectory",
    "unrecorded_traces",
]
