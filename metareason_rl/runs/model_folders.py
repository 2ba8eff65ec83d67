"""The forms in which a run stores a model, and the card that says how that model is to be shown problems.

| Folder                | Holds                                                                          |
|-----------------------|--------------------------------------------------------------------------------|
| `final/`              | a whole model; after LoRA it is merged in fp32, and has the adapter inside too |
| `adapter/`            | an adapter, which needs its base                                               |
| `checkpoints/step-N/` | the trained weights, which need their base                                     |
| `start/`              | a whole model, or a base with an adapter that is not merged                    |
"""

import copy
import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from metareason_rl.config.home import home
from metareason_rl.config.schema import ENVIRONMENTS, Config
from metareason_rl.config.secrets import without_secrets
from metareason_rl.files.reading import read_json, read_text
from metareason_rl.files.writing import write_once
from rollouts.errors import UserError
from rollouts.weights import adapter_config, own_adapter

CARD, MANIFEST = "metareason.json", "checkpoint.json"
VERSION = 2
_LIMITS = ("max_calls", "max_calls_per_turn")


def manifest(folder: Path) -> dict[str, Any]:
    """Returns the content of a checkpoint's `checkpoint.json`. Empty unless the folder is a checkpoint."""
    return read_json(folder / MANIFEST) if (folder / MANIFEST).is_file() else {}


def adapter_of(folder: Path) -> Path | None:
    """Returns the adapter that the folder is, or holds."""
    places = (folder, folder / "adapter", own_adapter(folder))
    return next((place for place in places if place and (place / "adapter_config.json").is_file()), None)


def base_of(folder: Path) -> str | None:
    """Returns the model that the folder's weights go on top of, unless they are a whole model."""
    if saved := manifest(folder):
        name = saved["model"]["name"]
        return os.path.normpath(folder / name) if name.startswith("..") else name
    if adapter_of(folder) != folder:
        return str(folder) if own_adapter(folder) else None
    start = folder.with_name("start")  # which is still found when the run has moved
    return str(start) if start.is_dir() else adapter_config(folder)["base_model_name_or_path"]


def card(config: Config) -> dict[str, Any]:
    """Returns the card of a model that is trained under this config."""
    tree = config.model_dump(mode="json", include={*config.shown, "preset", "data", "model"})
    return without_secrets(card_of_tree(tree, config.shown))


def card_of_tree(tree: Mapping[str, Any], shown_keys: Iterable[str]) -> dict[str, Any]:
    """Returns how problems are shown, with the text of any prompt. It says nothing of how they are graded."""
    shown = {key: copy.deepcopy(tree[key]) for key in shown_keys if key in tree}
    for section in map(shown.get, ENVIRONMENTS):
        if section and section["system_prompt"]:
            section["system_prompt"] = read_text(Path(section["system_prompt"]).expanduser())
    return {
        "version": VERSION,
        "preset": tree["preset"],
        "generator": tree["data"]["generator"],
        "shown": shown,
        "thinking": tree["model"].get("thinking"),
    }


def write_card(content: Mapping[str, Any], folder: Path) -> None:
    (folder / CARD).write_text(json.dumps(content, indent=1) + "\n")


def read_card(folder: Path) -> dict[str, Any]:
    """Returns a model's card as it was written, or nothing if it has none."""
    if not os.path.isfile(folder / CARD):
        return {}
    content = read_json(folder / CARD)
    if not isinstance(content, dict) or content.get("version") not in range(1, VERSION + 1):
        raise UserError(f"{folder / CARD} is damaged, or from a newer release of metareason-rl")
    return content


def settings_of_card(content: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a card as a layer of the config. The limits on calls are left out, as all other limits are."""
    settings = copy.deepcopy(content["shown"])
    for section in filter(None, map(settings.get, ENVIRONMENTS)):
        for key in _LIMITS:
            section.pop(key, None)
        if text := section["system_prompt"]:
            # A copy at home, since a run that starts from this model must outlive the model's folder.
            path = home() / "prompts" / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.txt"
            write_once(path, text.encode())
            section["system_prompt"] = str(path)
    if content.get("thinking") is not None:
        settings["model"] = {"thinking": content["thinking"]}
    return settings | {"preset": content["preset"], "data": {"generator": content["generator"]}}
