"""Writes docs/config.md from the config models: `python docs/write_config_page.py`."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from metareason_rl.config.loading import keys
from metareason_rl.config.schema import Config, RoleConfig

PAGE = Path(__file__).with_name("config.md")
_OPENING = """# Config reference

Written by `docs/write_config_page.py`. The defaults are those of a config that starts from no preset; the presets are
in `configs/`. On the command line, a list's entries are numbered, as in `rewards.0.beta=0`.
"""


def _default(field: Any) -> str:
    if field.is_required():
        return "required"
    return f"`{json.dumps(to_jsonable_python(field.default), ensure_ascii=False)}`"


def page() -> str:
    roles = [name for name, field in Config.model_fields.items() if field.annotation == RoleConfig | None]
    sections: dict[str, list[str]] = {}
    for key, field in keys():
        section, dot, _ = key.partition(".")
        if field.description and not isinstance(field.default, BaseModel) and not (dot and section in roles[1:]):
            title = "Top level" if not dot else ", ".join(roles) if section in roles else section
            sections.setdefault(title, []).append(f"| `{key}` | {_default(field)} | {field.description} |\n")
    head = "| Key | Default | Meaning |\n|---|---|---|\n"
    return _OPENING + "".join(f"\n## {title}\n\n{head}{''.join(rows)}" for title, rows in sections.items())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
