"""Names experiments by the settings in which they differ. Two get the same name only if none but their seeds do."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from metareason_rl.jobs.reporting.experiments import CHECKPOINT, EVALUATION, MODEL, Experiment

DEFAULT = "default"
"""The name of an experiment that has none of the settings which set others apart."""


class Setting(NamedTuple):
    stage: str
    key: str
    value: Any


def names(
    experiments: Sequence[Experiment], columns: Iterable[Sequence[Experiment]], by_checkpoint: bool = True
) -> list[str]:
    """Returns a name for each experiment. `columns` are the experiments that measured each set.

    How a model was evaluated counts only where it differs within one column.
    """
    differing = [key for key in _differing(experiments) if key[0] != EVALUATION]
    differing += [key for column in columns for key in _differing(column) if key[0] == EVALUATION]
    differing = [key for key in dict.fromkeys(differing) if by_checkpoint or key[1] != CHECKPOINT]
    # A reward that only some have is named by itself, and not by each of its options too.
    differing = [key for key in differing if not _only_follows_rewards(experiments, *key)]
    if not differing:
        differing = [(MODEL, "model.name")]
    held = [_held(experiment, differing) for experiment in experiments]
    distinct = len({json.dumps(settings) for settings in held})
    # The shortest wording that keeps different experiments apart.
    for path_parts, in_full in ((1, False), (2, False), (None, False), (None, True)):
        found = [_name(settings, path_parts, in_full) for settings in held]
        if len(set(found)) == distinct:
            break
    return found


def _differing(experiments: Sequence[Experiment]) -> list[tuple[str, str]]:
    """Returns each stage and key whose value is not the same in all the experiments that have that stage."""
    found = []
    for stage in dict.fromkeys(stage for experiment in experiments for stage in experiment.settings):
        all_settings = [experiment.settings[stage] for experiment in experiments if stage in experiment.settings]
        for key in dict.fromkeys(key for settings in all_settings for key in settings):
            if len({json.dumps([key in settings, settings.get(key)]) for settings in all_settings}) > 1:
                found.append((stage, key))
    return found


def _only_follows_rewards(experiments: Sequence[Experiment], stage: str, key: str) -> bool:
    """Whether this is a reward's option that differs only because some experiments lack the reward."""
    if not key.startswith(("rewards.", "the code of the reward ")):
        return False
    stages = [one.settings[stage] for one in experiments if stage in one.settings]
    values = {json.dumps(settings[key]) for settings in stages if key in settings}
    with_it = [settings["rewards"] for settings in stages if key in settings]
    return len(values) == 1 and all(settings["rewards"] not in with_it for settings in stages if key not in settings)


def _held(experiment: Experiment, keys: Sequence[tuple[str, str]]) -> list[Setting]:
    settings = experiment.settings
    held = [Setting(stage, key, settings[stage][key]) for stage, key in keys if key in settings.get(stage, {})]
    # An evaluation that shows problems as the model's training did belongs in the row of that training.
    trained_with = {(key, json.dumps(value)) for stage, key, value in held if stage != EVALUATION}
    return [one for one in held if one.stage != EVALUATION or (one.key, json.dumps(one.value)) not in trained_with]


def _name(settings: Sequence[Setting], path_parts: int | None, in_full: bool) -> str:
    """Returns the settings as `key=value`. Digests and the stage of each setting are given only `in_full`."""
    words = []
    for stage, key, value in settings:
        if in_full:
            words.append(f"{key}={_text(value, None)}" + ("" if stage == MODEL else f" in {stage}"))
        elif not key.startswith("the content of "):
            words.append(f"{key}={_text(value, path_parts)}")
    return ", ".join(dict.fromkeys(words)) or DEFAULT


def _text(value: Any, path_parts: int | None) -> str:
    if isinstance(value, list):
        return f"[{', '.join(_text(entry, path_parts) for entry in value)}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_text(entry, path_parts)}" for key, entry in value.items()) + "}"
    if not isinstance(value, str):
        return json.dumps(value)
    if os.path.isabs(value) and path_parts:
        value = "/".join(Path(value).parts[-path_parts:])
    return " ".join(value.split())
