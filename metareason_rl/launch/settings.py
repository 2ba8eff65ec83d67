"""Puts a command's layers of settings in order, and resolves them. The order is the same for every command:

1. A base: the saved config of the run that `output_dir` names, or else a preset.
2. How the named model was shown problems in training, unless a run is being resumed.
3. The user's config file.
4. The user's `key=value` words.
5. What the command itself implies.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from metareason_rl.config.home import run_path
from metareason_rl.config.layers import Layer, Resolved, resolve
from metareason_rl.config.parsing import parse_word, read_config
from metareason_rl.config.paths import expanded
from metareason_rl.config.presets import preset_names, read_preset
from metareason_rl.config.schema import Config
from metareason_rl.config.trees import merged
from metareason_rl.console import say
from metareason_rl.launch import cluster
from metareason_rl.launch.model_settings import settings_of_model
from metareason_rl.launch.models import is_toy
from metareason_rl.runs.directory import RunDirectory, run_of
from rollouts.errors import UserError

Gpus = Callable[[], Sequence[float]]
"""Returns the GiB of each GPU. It may wait for a cluster, so it is called only if the base depends on it."""
Purpose = Literal["train", "sample", "data"]
"""What the command does, which decides its base if the user names no preset."""

COMMAND_LINE, SAVED_RUN = "the command line", "the saved run"
_ON_THE_CPU = {"model": {"dtype": "float32"}, "rollout": {"gpus": 0}, "train": {"gpus": 0}, "sft": {"gpus": 0}}


class UserOverrides:
    """What a user asked for: `--config`, which is a preset or a file, and `key=value` words."""

    def __init__(self, source: str | None, words: Sequence[str]) -> None:
        self.has_config = source is not None
        self.folder = Path(source or ".").expanduser().parent
        self.file = _config_layer(source)
        self.words = Layer(COMMAND_LINE, [parse_word(word) for word in words])
        for layer in (self.file, self.words):
            if layer.values.get("train.epochs") and layer.values.get("train.max_steps"):
                raise UserError("train: give either epochs or max_steps")
        self.values = self.file.values | self.words.values
        self.preset = self.values.get("preset")
        self.model = expanded(self.values.get("model.name"), self.folder, ("model", "name"))

    @property
    def is_complete(self) -> bool:
        """Whether the config file names a model and builds on no preset."""
        return self.preset is None and "model.name" in self.file.values

    @property
    def names_data(self) -> bool:
        """Whether the user says which problems to use."""
        return any(key.startswith(("data.train", "data.eval", "data.generator")) for key in self.values)


def load_config(
    source: str | None,
    words: Sequence[str] = (),
    gpus: Gpus | None = None,
    purpose: Purpose = "train",
    implied: Callable[[Resolved], Mapping[str, Any]] | None = None,
) -> Config:
    """Returns the config of a command that was given `--config source` and `words`.

    `implied` is shown what the other layers resolve to, and returns the settings of the last one.
    """
    user = UserOverrides(source, words)
    below = _layers_below(user, gpus, purpose)
    if user.model and user.model != below[0].values.get("model.name"):
        below.append(Layer.of("model.name, as the base's warm-up is for the base's model", {"warmup": None}))
    layers = [*below, user.file, user.words]
    resolved = resolve(layers, user.folder)
    if implied and (settings := implied(resolved)):
        resolved = resolve([*layers, Layer.of("the command", settings)], user.folder)
    return resolved.config


def _config_layer(source: str | None) -> Layer:
    if source is None:
        return Layer.of("--config", {})
    if source in preset_names():
        return Layer.of("--config", {"preset": source})
    if not os.path.exists(os.path.expanduser(source)):
        raise UserError(f"--config {source}: no such file, and the presets are {', '.join(preset_names())}")
    return Layer.of(source, read_config(Path(source).expanduser()), is_file=True)


def _layers_below(user: UserOverrides, gpus: Gpus | None, purpose: Purpose) -> list[Layer]:
    """Returns the base, and the named model's settings where they apply."""
    output_dir = user.values.get("output_dir")
    saved = RunDirectory(run_path(str(output_dir))).saved_config() if output_dir else {}
    if saved and (user.preset == saved.get("preset") or (user.preset is None and not user.is_complete)):
        return [Layer.of(SAVED_RUN, saved)]

    of_model = settings_of_model(user.model, user.values)
    trained_with = of_model.pop("preset", None)
    if user.preset is not None:
        base = read_preset(user.preset)
        environment = user.values.get("environment", base.get("environment", "geometry"))
        of_model.pop("data", None)  # A preset that the user names chooses the generator.
        if of_model.get("environment") != environment:
            of_model = {}
    elif user.is_complete:
        base = {}
    elif purpose == "data":  # Data is made for a real model, whatever this machine has.
        base = read_preset(cluster.REAL_PRESET) | {"data": {}}
    else:
        # A mistake in the user's own settings must show before the wait for the cluster.
        resolve([Layer.of("a trial", read_preset(cluster.TOY_PRESET)), user.file, user.words], user.folder)
        if purpose == "sample" and user.model and not user.has_config:
            base = _base_for_sampling(user, gpus or list)
        else:
            base, reason = _fitting_preset(gpus() if gpus else [], user.model, trained_with)
            if gpus:
                say(f"preset    {base['preset']}, because {reason}")
    return [Layer.of("the preset", base), Layer.of("the model", of_model)]


def _base_for_sampling(user: UserOverrides, gpus: Gpus) -> dict[str, Any]:
    """Returns the base for a model that is named with no config, which takes no preset's limits or judge."""
    on_gpu = not user.values.get("model.url") and user.values.get("rollout.gpus", 1) and gpus()
    base: dict[str, Any] = {"model": {"dtype": "float32"}, "rollout": {"gpus": 0}}
    if on_gpu:
        base = {"model": {"dtype": "bfloat16"}, "rollout": {"gpus": 1}}
    if (run := run_of(str(user.model))) and not user.names_data:  # It is evaluated on what its run held out.
        saved = run.saved_config()
        base["data"] = {"eval": str(run.held_out)} if run.held_out.exists() else saved["data"]
        base["eval"] = {"generated": saved["eval"]["problems"] or saved["eval"]["generated"]}
    return base


def _fitting_preset(memory: Sequence[float], model: object, trained_with: str | None) -> tuple[dict[str, Any], str]:
    """Returns the largest preset that GPUs of these sizes hold, and why. A real model never gets the toy's."""
    name, reason = cluster.choose_preset(memory)
    if trained_with in preset_names():
        earlier = read_preset(str(trained_with))
        runs_on_cpu = not earlier["train"].get("gpus", 1)
        if runs_on_cpu and (name == cluster.TOY_PRESET or is_toy(earlier["model"]["name"])):
            return earlier, "the model was trained with it"
    if name != cluster.TOY_PRESET or not model or is_toy(str(model)):
        return read_preset(name), reason
    real = read_preset(cluster.REAL_PRESET)
    return real if memory else merged(real, _ON_THE_CPU), f"it is the smallest for a real model, and {reason}"
