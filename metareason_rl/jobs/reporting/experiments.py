"""Reads a training run or an evaluation as an experiment: its settings, its seeds and what it measured."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from metareason_rl.config.data import names_of
from metareason_rl.config.keys import flatten
from metareason_rl.runs import fingerprint, lineage, migrations, summary
from metareason_rl.runs.compare import ONLY_FOR_TRAINING, UNUSED
from metareason_rl.runs.directory import RunDirectory, named, named_folder
from rollouts.errors import UserError

Settings = dict[str, Any]
Metrics = dict[str, Any]

MODEL, EVALUATION = "model", "evaluation"
"""The stages of an experiment that are not training runs."""
CHECKPOINT = "checkpoint"

_NEVER_NAMED = (*UNUSED, "seed", "model.name", "data.eval")
_NOT_FOR_SFT = ("warmup", "teacher", "judge", "rewards", "rollout.", "train.", "eval.")
_CONTENTS = ("the code of ", "the revision of ")


@dataclass(frozen=True)
class Experiment:
    run: RunDirectory
    is_training: bool
    settings: dict[str, Settings]
    """By stage: `MODEL`, each run that trained it, and for `metareason eval` also `EVALUATION`."""
    seeds: tuple[int, ...]
    """One for each run that the results depend on."""
    problems: str
    """A digest of the problems that it was evaluated on."""
    sets: dict[str, dict[int, Metrics]]
    """For each evaluation set, the metrics at each step, without their prefix."""
    rewards: dict[int, float]
    """A training run's mean reward at each step."""


def read_all(names: Sequence[str]) -> list[Experiment]:
    """Reads the named runs. A folder that is not a run stands for the runs inside it."""
    folders: list[Path] = []
    for name in names:
        folder = named_folder(name)
        inside = [] if (folder / "run.json").exists() else [*folder.glob("*/run.json"), *folder.glob("*/*/run.json")]
        top = {file.parent for file in inside if not (file.parent.parent / "run.json").exists()}
        folders += sorted(top) or [named(name).path]
    return [_read(named(str(folder))) for folder in dict.fromkeys(folder.resolve() for folder in folders)]


def _read(run: RunDirectory) -> Experiment:
    about, origin = migrations.about(run.read("run")), lineage.of_run(run)
    config, is_training = about["config"], about["kind"] == "grpo"
    methods = [stage.method for stage in origin.stages]
    settings: dict[str, Settings] = {MODEL: {"model.name": origin.base, "training": "+".join(methods) or "none"}}
    for number, stage in enumerate(origin.stages):
        earlier = methods[:number].count(stage.method)
        name = f"{stage.method} {earlier + 1}" if earlier else stage.method
        settings[name] = _settings(stage.about, _NOT_FOR_SFT if stage.method == "SFT" else ())
        if stage.checkpoint is not None:
            settings[name][CHECKPOINT] = stage.checkpoint
    seeds = [stage.about["config"]["seed"] for stage in origin.stages]

    rewards = {}
    if is_training:
        curve = summary.curve(run)
        rewards = {row["step"]: row["reward/mean"] for row in run.rows() if row.get("reward/mean") is not None}
    elif about["kind"] == "eval" and run.read("summary").get("status") == "finished":
        curve = {origin.stages[-1].step if origin.stages else 0: run.read("summary")}
        settings[EVALUATION] = _evaluation_settings(about)
        seeds.append(config["seed"])
    else:
        curve = {}
    if not curve:
        raise UserError(f"{run.path} is not a finished evaluation, or a training run that has been evaluated")
    sets = {
        name: {step: _without(prefix, metrics) for step, metrics in curve.items()}
        for name, prefix in set_prefixes(config).items()
    }
    problems = about["work"].get("data.eval") or str(run.path)
    return Experiment(run, is_training, settings, tuple(seeds), problems, sets, rewards)


def set_prefixes(config: Mapping[str, Any]) -> dict[str, str]:
    """Returns the name of each evaluation set of a saved config, with the prefix of its metrics."""
    source, training = config["data"]["eval"], config["data"]["train"]
    if isinstance(source, dict):
        return {name: f"eval/{name}/" for name in source}
    if source:
        return {names_of([source])[0]: "eval/"}
    return {"held-out" if training else "generated": "eval/"}


def _without(prefix: str, metrics: Metrics) -> Metrics:
    return {key.removeprefix(prefix): value for key, value in metrics.items() if key.startswith(prefix)}


def _settings(about: Mapping[str, Any], left_out: tuple[str, ...]) -> Settings:
    """Returns a run's settings by their keys, with digests of what may change while its name does not."""
    config, work = about["config"], about["work"]
    terms = {os.path.basename(term["name"]): term for term in config["rewards"]}
    options = {name: {key: term[key] for key in term if key != "name"} for name, term in terms.items()}
    found = dict(flatten(config)) | {"rewards": list(terms)} | dict(flatten(options, "rewards"))
    found = {key: value for key, value in found.items() if not key.startswith((*_NEVER_NAMED, *left_out))}
    for key, value in work.items():
        # Generated problems follow the seed, so only the content of a file counts.
        is_file = os.path.isabs(str(found.get(key)))
        if value != fingerprint.UNKNOWN and (is_file or key.startswith(_CONTENTS)):
            found[f"the content of {key}" if is_file else key] = value
    if changes := about.get("accepted_changes"):
        found["accepted_changes"] = [change["change"] for change in changes]
    return found


def _evaluation_settings(about: Mapping[str, Any]) -> Settings:
    found = _settings(about, (*ONLY_FOR_TRAINING, "rewards"))
    found["tools"] = "off" if about["work"].get(fingerprint.NO_TOOLS) is True else "on"
    if module := about["work"].get("module"):
        found["module"] = module
    return found
