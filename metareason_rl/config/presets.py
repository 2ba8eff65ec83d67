"""Reads the packaged presets. A preset's `extends` names a file in `base/` with the settings that it shares."""

import itertools
from pathlib import Path
from typing import Any

import yaml

from metareason_rl.config.parsing import read_config
from metareason_rl.config.trees import merged
from metareason_rl.files.reading import read_text
from rollouts.errors import UserError

_PACKAGE = Path(__file__).parents[1]
# The wheel ships the presets inside the package; a checkout has them beside it.
PRESETS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yaml"))


def read_preset(name: str) -> dict[str, Any]:
    """Returns all of a preset's settings, with its name as `preset`."""
    return _with_base(_path(name)) | {"preset": name}


def preset_text(name: str) -> str:
    """Returns a preset as a config file that needs no other. Its first line is a comment that says what it is for."""
    path = _path(name)
    text = read_text(path)
    if "extends" not in read_config(path):
        return text
    comments = itertools.takewhile(lambda line: line.startswith("#"), text.splitlines(keepends=True))
    return "".join(comments) + yaml.safe_dump(_with_base(path), sort_keys=False)


def _path(name: str) -> Path:
    if name not in preset_names():
        raise UserError(f"preset: there is no {name!r}; the presets are {', '.join(preset_names())}")
    return PRESETS / f"{name}.yaml"


def _with_base(path: Path) -> dict[str, Any]:
    settings = read_config(path)
    if base := settings.pop("extends", None):
        return merged(_with_base(PRESETS / "base" / f"{base}.yaml"), settings)
    return settings
