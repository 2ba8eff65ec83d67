"""Reads the settings that a trained model brings with it, which say how it is to be shown problems.

A folder that came from elsewhere must not choose code for us to run. A model that lies in its own run may.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from metareason_rl.config.schema import ENVIRONMENTS
from metareason_rl.runs import migrations, model_folders
from metareason_rl.runs.directory import run_of
from rollouts.errors import UserError


def settings_of_model(model: object, users_values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the settings in a model's card, or nothing if it has none or another built-in environment is named."""
    if not isinstance(model, str) or not os.path.isabs(model):
        return {}
    run = run_of(model)
    saved = run.saved_config() if run else {}
    if not (card := migrations.card(model_folders.read_card(Path(model)), saved)):
        return {}
    settings = model_folders.settings_of_card(card)
    _trust_no_code(settings, users_values, saved)

    environment, asked = settings["environment"], users_values.get("environment")
    if environment in ENVIRONMENTS and asked in (None, *ENVIRONMENTS):
        return settings if asked in (None, environment) else {}
    if environment in ENVIRONMENTS:  # The user's may wrap it, and must then show problems as the model knows them.
        return {key: value for key, value in settings.items() if key not in ("preset", "data")} | {"environment": asked}
    if asked:
        return {} if asked in ENVIRONMENTS else settings | {"environment": asked}
    if not saved:
        name = os.path.basename(environment)
        raise UserError(f"model.name: it was trained on an environment of its own; name it, as in environment={name}")
    return settings | {"environment": saved["environment"]}


def _trust_no_code(settings: dict[str, Any], users_values: Mapping[str, Any], saved: Mapping[str, Any]) -> None:
    """Replaces the card's own generator and tools by those of the run's `saved` config, or takes them out."""
    if ":" in settings["data"]["generator"]:
        settings["data"] = {"generator": saved["data"]["generator"]} if saved else {}
    tools = settings.get("geometry", {}).get("tools", ())
    if any(":" in entry for entry in tools):
        if not saved and "geometry.tools" not in users_values:
            names = ", ".join(map(os.path.basename, tools))
            raise UserError(
                f"model.name: it was trained with tools of its own; name them, as in 'geometry.tools=[{names}]'"
            )
        settings["geometry"]["tools"] = saved["geometry"]["tools"] if saved else []
