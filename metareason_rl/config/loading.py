"""Builds a `Config` from a base, such as a preset, then a file, then `key=value` words, each over the last."""

import copy
import difflib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError

from metareason_rl.config.home import home
from metareason_rl.config.schema import ENVIRONMENTS, REFERENCES, Config
from metareason_rl.config.secrets import HIDDEN, remember_environment, with_variables, without_secrets
from metareason_rl.files.reading import read_text
from rollouts.errors import UserError

_PACKAGE = Path(__file__).parents[1]
# The wheel ships the presets inside the package; a checkout has them beside it.
PRESETS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
_BUILT_IN = ("", "tiny", "physvlm", *ENVIRONMENTS)
"""Values that name something of ours, even if a folder has the same name."""
_NAMES = ("output_dir", "experiment")
"""Keys whose values are never numbers: a folder named 007 or 1.10 keeps its name."""


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, value in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value} appears twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
            if str(key.value).endswith(_NAMES) and value.tag.endswith((":int", ":float")):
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


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yaml"))


def preset_text(name: str) -> str:
    """Its first line is a comment that says what it is for."""
    if name not in preset_names():
        raise UserError(f"preset: there is no {name!r}; the presets are {', '.join(preset_names())}")
    return read_text(PRESETS / f"{name}.yaml")


class Given:
    """What a user asked for: `source`, which is a preset or a file, and `key=value` words."""

    def __init__(self, source: str | None, words: Sequence[str]) -> None:
        self._source, self._file = source, dict[str, Any]()
        if source in preset_names():
            self._file["preset"] = source
        elif source is not None:
            if not os.path.exists(os.path.expanduser(source)):
                raise UserError(f"--config {source}: no such file, and the presets are {', '.join(preset_names())}")
            self._file = read_config(Path(source).expanduser())
        self._beside = Path(source or ".").expanduser().parent
        self._words = [setting(word) for word in words]
        self.typed = dict(flatten(dict(self._words)))
        self.values = dict(flatten(self._file)) | self.typed
        self.preset = self.values.get("preset")
        self.model = _with_absolute_paths(self.values.get("model.name"), self._beside, ("model", "name"))
        self.complete = self.preset is None and "model.name" in dict(flatten(self._file))
        """Whether it is a file that builds on no preset."""

    def over(self, base: Mapping[str, Any]) -> Config:
        tree = {"rewards": [{"name": "metareason"}]} | copy.deepcopy(dict(base))
        if self.model and self.model != dict(flatten(base)).get("model.name"):
            tree["warmup"] = None
        _make_way(tree, dict(flatten(self._file)))
        tree = merged(tree, copy.deepcopy(self._file))
        _make_way(tree, self.typed)
        for key, value in self._words:
            _assign(tree, key, value)
        for layer in (dict(flatten(self._file)), self.typed):
            if layer.get("train.epochs") and layer.get("train.max_steps"):
                raise UserError("train: give either epochs or max_steps")
        return _validate(_with_absolute_paths(tree, self._beside), self._source, self.typed)


def _make_way(tree: dict[str, Any], given: Mapping[str, Any]) -> None:
    """Takes out of an earlier layer what the `given` settings replace."""
    replaced = {
        "train.scale_advantages": given.get("train.loss") == "dr_grpo",
        "train.epochs": "train.max_steps" in given,
        "train.decay": given.get("train.schedule") == "cosine",
        "sft.decay": given.get("sft.schedule") == "cosine",
    }
    for key in filter(replaced.get, replaced):
        section, name = key.split(".")
        if isinstance(tree.get(section), dict):
            tree[section].pop(name, None)


def flatten(tree: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Dotted keys with their values. Lists are values."""
    if isinstance(tree, Mapping) and (tree or not prefix):
        for key, value in tree.items():
            yield from flatten(value, f"{prefix}.{key}" if prefix else str(key))
    else:
        yield prefix, tree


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
    tree = _parse(read_text(path), str(path))
    if not isinstance(tree, dict):
        raise UserError(f"{path}: a config is a YAML mapping, such as `preset: tiny`")
    nested: dict[str, Any] = {}
    for key, value in tree.items():
        field = Config.model_fields.get(key)
        # A section with nothing under it changes nothing, unless null turns it off, as it does the judge.
        if not (value is None and field and field.default is not None and _model_of(field.annotation)):
            _assign(nested, str(key), value)  # takes dotted keys too
    return nested


def read_preset(name: str) -> dict[str, Any]:
    preset_text(name)
    return read_config(PRESETS / f"{name}.yaml") | {"preset": name}


def setting(word: str) -> tuple[str, Any]:
    key, equals, text = word.partition("=")
    if not (key and equals):
        raise UserError(f"{word!r}: a setting is written key=value, such as train.max_steps=10")
    if not text.strip():  # most often a shell variable that is not set
        raise UserError(f"{key}: no value follows the =. Write null to unset it, or \"''\" for empty text")
    return key, text if key.endswith(_NAMES) and text != "null" else _parse(text, key)


def merged(base: Any, over: Any) -> Any:
    if isinstance(over, dict):  # always a copy: YAML anchors make two sections one object
        base = base if isinstance(base, dict) else {}
        return base | {key: merged(base.get(key), value) for key, value in over.items()}
    return over


def _assign(tree: Any, key: str, value: Any, above: str = "") -> None:
    name, _, rest = key.partition(".")
    slot: Any = name
    if isinstance(tree, list):
        if not name.isdecimal() or int(name) >= len(tree):
            raise UserError(f"{above}{key}: expected an index into a list of {len(tree)}")
        slot = int(name)
    old = tree[slot] if isinstance(tree, list) else tree.get(slot)
    if rest:
        tree[slot] = old if isinstance(old, dict | list) else {}
        _assign(tree[slot], rest, value, f"{above}{name}.")
    else:
        tree[slot] = merged(old, value)


def _with_absolute_paths(tree: Any, beside: Path, key: tuple[str, ...] = ()) -> Any:
    """Workers and resumed runs have other working directories. A path is looked for here, then beside the config."""
    if isinstance(tree, dict):
        return {name: _with_absolute_paths(value, beside, (*key, str(name))) for name, value in tree.items()}
    if isinstance(tree, list):
        return [_with_absolute_paths(value, beside, (*key, str(index))) for index, value in enumerate(tree)]
    if isinstance(tree, str) and _was_hidden(tree, key):
        raise UserError(
            f"{'.'.join(key)} holds a secret, which the saved config leaves out; give it again, "
            "or name its environment variable as ${env:NAME}"
        )
    tree = with_variables(tree, ".".join(key)) if isinstance(tree, str) else tree
    names = (*key[:2], *key[3:]) if key[:2] == ("data", "eval") else key
    kind = REFERENCES.get(".".join(name for name in names if not name.isdecimal()))
    if kind and isinstance(tree, str) and (kind == "data" or tree not in _BUILT_IN):
        name, colon, function = tree.rpartition(":") if kind == "code" else (tree, "", "")
        models = [home() / name] if kind == "model" else []  # where a relative output_dir put them
        for path in (Path(os.path.expanduser(name)), beside / name, *models):
            if name and os.path.exists(path) and (not colon or name.endswith(".py")):
                # A linked file keeps its own name and folder: in the Hugging Face cache, the target has no suffix.
                return f"{path.resolve() if path.is_dir() else path.parent.resolve() / path.name}{colon}{function}"
    return tree


def _was_hidden(text: str, key: Sequence[str]) -> bool:
    return HIDDEN in text and any(without_secrets(text.replace(HIDDEN, "x"), name) == text for name in key)


def references(config: Config) -> Iterator[tuple[str, str, str]]:
    """Each key that may name a path, what lies there, and the path."""
    values = [*flatten(config.model_dump()), *(("rewards.name", term.name) for term in config.rewards)]
    values += [("geometry.tools", entry) for entry in config.geometry.tools]
    for key, value in values:
        if isinstance(value, str) and (kind := REFERENCES.get(key)):
            yield key, kind, value.rpartition(":")[0] if kind == "code" else value


def _model_of(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_of, get_args(annotation))), None)


def keys(model: type[BaseModel] = Config, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every dotted key with its pydantic field."""
    for name, field in model.model_fields.items():
        yield prefix + name, field
        if (inner := _model_of(field.annotation)) and prefix + name != "data.eval":  # whose keys are its sets' names
            yield from keys(inner, f"{prefix}{name}.")


def _validate(tree: dict[str, Any], source: str | None, given: Mapping[str, Any]) -> Config:
    def refusal(key: str, message: str) -> UserError:
        typed = any(f"{key}.".startswith(f"{word}.") or word.startswith(f"{key}.") for word in given)
        where = f"{source}: " if source and source not in preset_names() and not typed else ""
        return UserError(f"{where}{key}: {message}")

    remember_environment()
    without_secrets(tree)  # so that no message from here on shows one
    try:
        config = Config.model_validate(tree)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(str(name) for name in fault["loc"] if name not in ("<one>", "<many>"))
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            known = [name for name, _ in keys()]
            typed = next(flatten(fault["input"], key))[0]
            same_name = [name for name in known if name.endswith(f".{fault['loc'][-1]}")]
            nearest = difflib.get_close_matches(typed, same_name or known, 1, 0 if same_name else 0.6)
            key, message = typed, "there is no such key" + (f"; did you mean {nearest[0]}?" if nearest else "")
            if re.search("top_[kp]|min_p|penalty", key) and not key.startswith("eval."):
                message = "top-k, top-p and penalties are only for `eval`, since they bias the importance ratio"
        elif not isinstance(fault["input"], dict) and not key.endswith("key_variable"):  # it may be the key itself
            message += f", not {str(without_secrets(fault['input']))[:80]!r}"
        raise refusal(key, message) from None
    resolved = dict(flatten(config.model_dump()))
    for key, value in flatten(tree):
        if isinstance(value, bool) and type(resolved.get(key)) in (int, float):  # pydantic reads `on` as 1
            raise refusal(key, "Input should be a number, not true or false")
    return config
