"""Writes docs/config.md from the config models: `python docs/write_config_page.py`."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from metareason_rl.config.keys import keys
from metareason_rl.config.models import RoleConfig
from metareason_rl.config.schema import ROLES

PAGE = Path(__file__).with_name("config.md")
_OPENING = """# Config reference

Every command builds its config from these layers, each over those before it. The result is checked, and never changes.

1. The defaults in the tables below.
2. The saved config of the run that `output_dir` names. For a new run it is a [preset](training.md#presets): the one
   that you name, or else the command's choice. There is no preset under a config file that names a model and no
   preset, or under a model that `eval`, `solve` or `serve` is given without `--config`.
3. For a new run, [how the model was shown problems](serving.md#how-a-model-is-shown-problems) in its own training.
4. Your config file.
5. Your `key=value` words, from left to right. A list's entries are numbered, as in `rewards.0.beta=0`.
6. What the command implies: `train.epochs` gives `train.max_steps`, `eval` drops an `eval.problems` that is meant for
   training, and `data convert` and `eval --module` give the model that you name the role that they need.

A job that starts another, such as a warm-up, a stage of SFT or `doctor`'s trial, gives it its own config under one
more layer. This page is written by `docs/write_config_page.py`.
"""


def _default(field: Any) -> str:
    if field.is_required():
        return "required"
    return f"`{json.dumps(to_jsonable_python(field.default), ensure_ascii=False)}`"


def page() -> str:
    sections: dict[str, list[str]] = {}
    for key, field in keys():
        section, dot, name = key.partition(".")
        of_every_role = section in ROLES and name in RoleConfig.model_fields
        if (
            field.description
            and not isinstance(field.default, BaseModel)
            and not (of_every_role and section != ROLES[0])
        ):
            title = "Top level" if not dot else ", ".join(ROLES) if of_every_role else section
            sections.setdefault(title, []).append(f"| `{key}` | {_default(field)} | {field.description} |\n")
    head = "| Key | Default | Meaning |\n|---|---|---|\n"
    return _OPENING + "".join(f"\n## {title}\n\n{head}{''.join(rows)}" for title, rows in sections.items())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
