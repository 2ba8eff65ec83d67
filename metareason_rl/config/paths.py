"""Makes the paths in a config absolute, since workers and resumed runs have other working directories."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from metareason_rl.config.home import home
from metareason_rl.config.keys import path_kind
from metareason_rl.config.schema import ENVIRONMENTS, Config
from metareason_rl.config.secrets import HIDDEN, with_variables, without_secrets
from rollouts.errors import UserError

_BUILT_IN = ("", "tiny", "physvlm", *ENVIRONMENTS)
"""Values that name something of ours, even if a folder has the same name."""


def expanded(tree: Any, beside: Path, place: tuple[str, ...] = ()) -> Any:
    """Returns the settings with environment variables filled in, and with absolute paths.

    A path is looked for in the working directory, and then in `beside`, which is the config file's folder.
    """
    if isinstance(tree, dict):
        return {name: expanded(value, beside, (*place, str(name))) for name, value in tree.items()}
    if isinstance(tree, list):
        return [expanded(value, beside, (*place, str(index))) for index, value in enumerate(tree)]
    if not isinstance(tree, str):
        return tree
    key = ".".join(place)
    if _was_hidden(tree, place):
        raise UserError(
            f"{key} holds a secret, which the saved config leaves out; give it again, "
            "or name its environment variable as ${env:NAME}"
        )
    text, kind = with_variables(tree, key), path_kind(place)
    if not kind or (kind != "data" and text in _BUILT_IN):
        return text
    if kind == "code" and ":" in text:
        file, _, function = text.rpartition(":")
        return f"{_absolute(file, [beside])}:{function}" if file.endswith(".py") else text
    if kind == "code":
        return text
    # A relative output_dir puts a run, and so its models, under the home folder.
    return _absolute(text, [beside, home()] if kind == "model" else [beside])


def _absolute(name: str, folders: Sequence[Path]) -> str:
    """Returns the absolute path of what `name` names, or `name` itself if nothing lies there."""
    for path in (Path(os.path.expanduser(name)), *(folder / name for folder in folders)):
        if name and os.path.exists(path):
            # A linked file keeps its own name and folder: in the Hugging Face cache, the target has no suffix.
            return str(path.resolve() if path.is_dir() else path.parent.resolve() / path.name)
    return name


def _was_hidden(text: str, place: Sequence[str]) -> bool:
    return HIDDEN in text and any(without_secrets(text.replace(HIDDEN, "x"), name) == text for name in place)


def named_paths(config: Config) -> Iterator[tuple[str, str, str]]:
    """Yields each setting that may be a path: its key, what kind of thing lies there, and the path."""

    def walk(tree: Any, place: tuple[str, ...]) -> Iterator[tuple[str, str, str]]:
        if isinstance(tree, dict):
            for name, value in tree.items():
                yield from walk(value, (*place, name))
        elif isinstance(tree, list):
            for value in tree:
                yield from walk(value, place)
        elif isinstance(tree, str) and (kind := path_kind(place)):
            yield ".".join(place), kind, tree.rpartition(":")[0] if kind == "code" else tree

    return walk(config.model_dump(mode="json"), ())
