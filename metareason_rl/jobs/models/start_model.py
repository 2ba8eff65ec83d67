"""The model that a run starts from. The run keeps a copy of it, unless the model is sure to outlast the run."""

import shutil
from pathlib import Path

from metareason_rl.config.home import is_transient
from metareason_rl.config.schema import Config
from metareason_rl.files.writing import replacing
from metareason_rl.launch.models import base_model, for_training
from metareason_rl.runs.directory import RunDirectory, numbered, run_of


def before_warmup(config: Config, run: RunDirectory, name: str) -> str:
    """Returns what the run's checkpoints were trained on if it has some, and otherwise the model of that name."""
    if numbered(run.checkpoints) and run.start.exists():
        return str(run.start)
    if numbered(run.checkpoints):  # It began on the model as it stands, with any adapter merged.
        return name if Path(name, "config.json").is_file() else base_model(config, name)
    return for_training(base_model(config, name), config.model)


def keep_a_copy(model: str, run: RunDirectory, within: Path) -> str:
    """Copies the model into the run's `start/` if it may not last, and returns where the learner is to read it.

    A cache may be cleared, and another run may be pruned, made longer or deleted. `within` is the whole job's folder.
    """
    at_risk = Path(model).is_absolute() and (is_transient(model) or run_of(model))
    if not at_risk or Path(model).is_relative_to(within):
        if not numbered(run.checkpoints) and Path(model) != run.start:
            shutil.rmtree(run.start, ignore_errors=True)  # of an attempt that began from another model
        return model
    with replacing(run.start) as draft:
        shutil.copytree(model, draft)
    return str(run.start)
