"""Migrates trained models and their cards."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from metareason_rl.config.schema import ENVIRONMENTS
from metareason_rl.files.reading import read_json
from metareason_rl.runs import model_folders


def card(content: Mapping[str, Any], saved_config: Mapping[str, Any]) -> Mapping[str, Any]:
    """Returns a model's card. The first release wrote none, so its models take theirs from their run's config."""
    if not content and saved_config:
        return model_folders.card_of_tree(saved_config, ["environment", "options", *ENVIRONMENTS])
    if content and content["version"] == 1:
        shown = dict(content["shown"])
        if "geometry" in shown:
            shown["geometry"] = shown["geometry"] | as_once_shown(shown["geometry"])
        return {**content, "version": 2, "shown": shown}
    return content


def as_once_shown(geometry: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the settings under which problems are shown as releases 0.1 and 0.2 showed them under `geometry`.

    Those rendered a figure afresh at every turn, and looked for none in a picture if there were no tools.
    """
    settings = {"redraw": True, "print_size": None}
    return settings if geometry["tools"] else settings | {"digitise": False}


def exact_model(folder: Path) -> Path:
    """Returns the folder that holds a trained policy without rounding.

    The first release merged LoRA into a `final/` in bf16, which rounded it. The adapter beside it is the policy.
    """
    adapter, run = folder.with_name("adapter"), folder.parent
    if folder.name != "final" or (folder / model_folders.CARD).exists() or not model_folders.adapter_of(adapter):
        return folder
    base = Path(str(model_folders.base_of(adapter)))
    # A base that is gone, or that another run may have replaced, is of no use.
    lost = base.is_absolute() and base.parent != run and (not base.is_dir() or (base.parent / "run.json").exists())
    return folder if lost or read_json(folder / "config.json").get("dtype") != "bfloat16" else adapter
