"""Which config a command runs with: what the user gave, over a model's card, over a preset or a saved run."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from metareason_rl.config.home import run_path
from metareason_rl.config.loading import Given, merged, preset_names, read_preset
from metareason_rl.config.schema import ENVIRONMENTS, Config
from metareason_rl.console import say
from metareason_rl.launch import cluster
from metareason_rl.launch.models import is_toy
from metareason_rl.runs import stored
from metareason_rl.runs.directory import RunDirectory, run_of
from rollouts.errors import UserError

Gpus = Callable[[], Sequence[float]]
_ON_THE_CPU = {"model": {"dtype": "float32"}, "rollout": {"gpus": 0}, "train": {"gpus": 0}, "sft": {"gpus": 0}}


def load_config(
    source: str | None, words: Sequence[str] = (), gpus: Gpus | None = None, base: Mapping[str, Any] | None = None
) -> Config:
    """`source` is a preset or a file. If it names no preset, start from `base`, or else from one that fits `gpus`."""
    given = Given(source, words)
    saved = _saved(given)
    if saved and (given.preset == saved.get("preset") or (given.preset is None and not given.complete)):
        return given.over(saved)
    card = _card(given)
    trained_with = card.pop("preset", None)
    if given.preset is not None:
        base = read_preset(given.preset)
        same = card.get("environment") == given.values.get("environment", base.get("environment", "geometry"))
        card = card | {"data": {}} if same else {}
    elif given.complete:
        base = {}
    elif base is None:
        given.over(read_preset(cluster.TOY_PRESET))  # finds a mistake before the wait for the cluster
        base, reason = _fitting(gpus() if gpus else [], given.model, trained_with)
        if gpus:
            say(f"preset    {base['preset']}, because {reason}")
    return given.over(merged(base, card))


def inference_config(source: str | None, words: Sequence[str], gpus: Gpus) -> Config:
    """A model that is named with no config takes the defaults, and no preset's settings."""
    given = Given(None, words)
    if source or not given.model:
        return load_config(source, words, gpus)
    named = load_config(None, words, base={}).model  # finds a mistake before the wait for the cluster
    on_gpu = not named.url and bool(given.typed.get("rollout.gpus", 1) and gpus())
    base: dict[str, Any] = {"model": {"dtype": "bfloat16" if on_gpu else "float32"}, "rollout": {"gpus": int(on_gpu)}}
    if (run := run_of(named.name)) and "data.eval" not in given.typed:  # it is evaluated on what its run held out
        data = run.saved_config()["data"]
        own = {key: data[key] for key in data.keys() & {"eval", "columns", "encoding"}}
        base["data"] = {"eval": str(run.held_out)} if run.held_out.exists() else own
    return load_config(None, words, base=base)


def _saved(given: Given) -> dict[str, Any]:
    output_dir = given.values.get("output_dir")
    return RunDirectory(run_path(str(output_dir))).saved_config() if output_dir else {}


def _card(given: Given) -> dict[str, Any]:
    """How the named model is to be shown problems, if it says."""
    if not isinstance(given.model, str) or not os.path.isabs(given.model):
        return {}
    run = run_of(given.model)
    card = stored.read_card(Path(given.model)) or (stored.shown_by(run.saved_config()) if run else {})
    _choose_no_code(card, given, run.saved_config() if run else {})
    environment, asked = card.get("environment"), given.values.get("environment")
    if environment is None or environment in ENVIRONMENTS:
        return card if asked in (None, environment) else {}
    if asked:
        return {} if asked in ENVIRONMENTS else card | {"environment": asked}
    if not run:  # A folder that came from elsewhere must not choose code for us to run.
        name = os.path.basename(environment)
        raise UserError(f"model.name: it was trained on an environment of its own; name it, as in environment={name}")
    return card | {"environment": run.saved_config()["environment"]}


def _choose_no_code(card: dict[str, Any], given: Given, saved: Mapping[str, Any]) -> None:
    """A folder that came from elsewhere must not choose code for us to run. A model that lies in its run may."""
    if ":" in card.get("data", {}).get("generator", ""):
        card["data"] = {"generator": saved["data"]["generator"]} if saved else {}
    tools = card.get("geometry", {}).get("tools", ())
    if any(":" in entry for entry in tools):
        if not saved and "geometry.tools" not in given.values:
            names = ", ".join(map(os.path.basename, tools))
            raise UserError(
                f"model.name: it was trained with tools of its own; name them, as in 'geometry.tools=[{names}]'"
            )
        card["geometry"]["tools"] = saved["geometry"]["tools"] if saved else []


def _fitting(memory: Sequence[float], model: object, trained_with: str | None) -> tuple[dict[str, Any], str]:
    """The largest preset that fits, and why. A real model never gets the toy's."""
    name, reason = cluster.choose_preset(memory)
    own = read_preset(trained_with) if trained_with in preset_names() else None
    if own and not own["train"].get("gpus", 1) and (name == cluster.TOY_PRESET or is_toy(own["model"]["name"])):
        return own, "the model was trained with it"
    if name != cluster.TOY_PRESET or not model or is_toy(str(model)):
        return read_preset(name), reason
    real = read_preset(cluster.REAL_PRESET)
    return real if memory else merged(real, _ON_THE_CPU), f"it is the smallest for a real model, and {reason}"
