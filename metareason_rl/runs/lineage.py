"""Traces a model back through the runs that trained it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from metareason_rl.runs import migrations, model_folders
from metareason_rl.runs.directory import RunDirectory, run_of

METHODS = {"grpo": "GRPO", "sft": "SFT"}


@dataclass(frozen=True)
class Stage:
    """One run that trained a model."""

    run: RunDirectory
    about: dict[str, Any]
    """The content of its `run.json`."""
    checkpoint: int | None = None
    """The step whose model was taken, unless that was the last."""

    @property
    def method(self) -> str:
        return METHODS[self.about["kind"]]

    @property
    def step(self) -> int:
        if self.checkpoint is not None:
            return self.checkpoint
        return self.about.get("exported") or max((row["step"] for row in self.run.rows()), default=0)


@dataclass(frozen=True)
class Lineage:
    base: str
    """The name of the model that the first stage began with."""
    stages: tuple[Stage, ...] = ()


def of_run(run: RunDirectory, checkpoint: int | None = None) -> Lineage:
    """Returns the lineage of the model that a run trained or, for an evaluation, of the model that it evaluated."""
    about = migrations.about(run.read("run"))
    model = about["config"]["model"]["name"]
    parent = run_of(model)
    # Another run may have taken the place of the one that this one built on.
    replaced = parent and Path(model).name != "start" and about.get("parent") != parent.read("run").get("key")
    earlier = Lineage(model) if replaced else of_model(model)
    if about["kind"] not in METHODS:
        return earlier
    return Lineage(earlier.base, (*earlier.stages, Stage(run, about, checkpoint)))


def of_model(model: str) -> Lineage:
    """Returns the lineage of a model. One that does not lie in its run has no stages."""
    run = run_of(model)
    if not run or Path(model).name == "start":
        return Lineage(model)
    return of_run(run, model_folders.manifest(Path(model)).get("step"))
