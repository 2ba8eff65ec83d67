"""Reads settings as users write them: YAML files, and `key=value` words."""

import re
from pathlib import Path
from typing import Any

import yaml

from metareason_rl.config.declarations import AlwaysText
from metareason_rl.config.keys import declaring, section_of
from metareason_rl.config.schema import Config
from metareason_rl.config.trees import assign
from metareason_rl.files.reading import read_text
from rollouts.errors import UserError


def _is_always_text(key: str) -> bool:
    """Goes by the last name of the key, since the YAML loader does not know which section it is in."""
    return key.rpartition(".")[2] in {declared.rpartition(".")[2] for declared in declaring(AlwaysText)}


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, value in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value} appears twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
            if _is_always_text(str(key.value)) and value.tag.endswith((":int", ":float")):
                value.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


# YAML 1.1 reads 1e-6 as text, 010 as 8, 1:30 as 90, and 2026-01-01, a likely name for a run, as a date.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
_Loader.add_constructor(
    "tag:yaml.org,2002:int",
    lambda _, node: node.value if ":" in node.value else int(node.value, 0 if re.search("[xb]", node.value) else 10),
)


def _parse(text: str, where: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark and "\n" in text else ""
        odd = re.search(r"^ *\t|[:-]\xa0|^ *\xa0", text, re.MULTILINE)
        hint = ". It has a tab or a no-break space where YAML needs plain spaces" if odd else ""
        raise UserError(f"{where}{line}: not valid YAML: {error.problem}{hint}") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UserError(f"{where}: not valid YAML: {str(error).splitlines()[0]}") from error


def read_config(path: Path) -> dict[str, Any]:
    """Returns the settings of a YAML file as nested mappings."""
    tree = _parse(read_text(path), str(path))
    if not isinstance(tree, dict):
        raise UserError(f"{path}: a config is a YAML mapping, such as `preset: tiny`")
    nested: dict[str, Any] = {}
    for key, value in tree.items():
        field = Config.model_fields.get(key)
        # A section with nothing under it changes nothing, unless null turns it off, as it does the judge.
        if not (value is None and field and field.default is not None and section_of(field.annotation)):
            assign(nested, str(key), value)  # takes dotted keys too
    return nested


def parse_word(word: str) -> tuple[str, Any]:
    """Returns the key and the value of a `key=value` word. The value is YAML."""
    key, equals, text = word.partition("=")
    if not (key and equals):
        raise UserError(f"{word!r}: a setting is written key=value, such as train.max_steps=10")
    if not text.strip():  # most often a shell variable that is not set
        raise UserError(f"{key}: no value follows the =. Write null to unset it, or \"''\" for empty text")
    return key, text if _is_always_text(key) and text != "null" else _parse(text, key)
