"""Resolves layers of settings, each over those before it, into a validated `Config`. This is the only way to make one.

`launch/settings.py` says which layers a command has.
"""

import copy
import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from metareason_rl.config.declarations import Secret
from metareason_rl.config.keys import declaring, flatten, keys
from metareason_rl.config.paths import expanded
from metareason_rl.config.schema import Config
from metareason_rl.config.secrets import remember_environment, without_secrets
from metareason_rl.config.trees import assign
from rollouts.errors import UserError


@dataclass(frozen=True)
class Layer:
    """Settings from one place."""

    name: str
    settings: Sequence[tuple[str, Any]]
    """Keys, which may be dotted, with their values. They are applied in order."""
    is_file: bool = False
    """Whether `name` is a file of the user's, which a message about one of its keys should name."""

    @classmethod
    def of(cls, name: str, tree: Mapping[str, Any], is_file: bool = False) -> Self:
        return cls(name, list(tree.items()), is_file)

    @property
    def values(self) -> dict[str, Any]:
        """Its values by their full dotted keys."""
        return dict(flatten(dict(self.settings)))


@dataclass(frozen=True)
class Resolved:
    config: Config
    origins: Mapping[str, Layer]
    """For each dotted key that a layer set, the last one that did. Any other key has the schema's default."""


_DEFAULTS = Layer.of("the defaults", {"rewards": [{"name": "metareason"}]})
"""The schema's default list is written out, so that `rewards.0.beta=0` has an entry to change."""


def resolve(layers: Sequence[Layer], beside: Path | None = None) -> Resolved:
    """Lays the layers over each other, and validates the result.

    With `beside`, the folder of the user's config file, variables are filled in and paths are made absolute.
    """
    tree: dict[str, Any] = {}
    origins: dict[str, Layer] = {}
    for layer in (_DEFAULTS, *layers):
        _drop_conflicting_keys(tree, layer.values)
        for key, value in layer.settings:
            assign(tree, key, copy.deepcopy(value))
        origins |= dict.fromkeys(layer.values, layer)
    if beside is not None:
        tree = expanded(tree, beside)
    return Resolved(_validate(tree, origins), origins)


def derived(config: Config, name: str, settings: Mapping[str, Any]) -> Config:
    """Returns the config of a job that another starts, such as a warm-up: the starter's, under one more layer."""
    starter = config.model_dump(mode="json", exclude_unset=True) | {"accept_changes": config.accept_changes}
    return resolve([Layer.of("the job that starts it", starter), Layer.of(name, settings)]).config


def _drop_conflicting_keys(tree: dict[str, Any], values: Mapping[str, Any]) -> None:
    """Takes out of the earlier layers the settings that cannot stand beside a new layer's `values`."""
    conflicting = []
    if values.get("train.loss") == "dr_grpo":
        conflicting.append(("train", "scale_advantages"))
    if "train.max_steps" in values:
        conflicting.append(("train", "epochs"))
    for section in ("train", "sft"):
        if values.get(f"{section}.schedule") == "cosine":
            conflicting.append((section, "decay"))
    for section, name in conflicting:
        if isinstance(tree.get(section), dict):
            tree[section].pop(name, None)


def _validate(tree: dict[str, Any], origins: Mapping[str, Layer]) -> Config:
    remember_environment()
    without_secrets(tree)  # so that no message from here on shows one
    try:
        config = Config.model_validate(tree)
    except ValidationError as error:
        raise _refusal(*_explain(error.errors()[0]), origins) from None
    validated = dict(flatten(config.model_dump()))
    for key, value in flatten(tree):
        if isinstance(value, bool) and type(validated.get(key)) in (int, float):  # pydantic reads `on` as 1
            raise _refusal(key, "Input should be a number, not true or false", origins)
    return config


def _explain(fault: Any) -> tuple[str, str]:
    """Returns the key that one of pydantic's errors is about, and what is wrong with it."""
    key = ".".join(str(name) for name in fault["loc"] if name not in ("<one>", "<many>"))
    if fault["type"] != "extra_forbidden":
        message = fault["msg"].removeprefix("Value error, ")
        if isinstance(fault["input"], dict) or key in declaring(Secret):
            return key, message
        return key, f"{message}, not {str(without_secrets(fault['input']))[:80]!r}"

    key = next(flatten(fault["input"], key))[0]
    if re.search("top_[kp]|min_p|penalty", key) and not key.startswith("eval."):
        return key, "top-k, top-p and penalties are only for `eval`, since they bias the importance ratio"
    known = [name for name, _ in keys()]
    if in_other_sections := [name for name in known if name.endswith(f".{fault['loc'][-1]}")]:
        nearest = difflib.get_close_matches(key, in_other_sections, 1, cutoff=0)
    else:
        nearest = difflib.get_close_matches(key, known, 1)
    return key, "there is no such key" + (f"; did you mean {nearest[0]}?" if nearest else "")


def _refusal(key: str, message: str, origins: Mapping[str, Layer]) -> UserError:
    """Returns the error about a key, which names the user's file if that is where the key was set."""
    related = [
        layer for name, layer in origins.items() if f"{key}.".startswith(f"{name}.") or name.startswith(f"{key}.")
    ]
    files = [layer for layer in related if layer.is_file]
    return UserError(f"{files[0].name}: {key}: {message}" if files else f"{key}: {message}")
