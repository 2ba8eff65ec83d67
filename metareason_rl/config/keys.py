"""Lists the config's dotted keys, and finds those that declare themselves paths, secrets or part of a fingerprint."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar, get_args

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from metareason_rl.config.declarations import Affects, PathTo, Work
from metareason_rl.config.schema import Config

T = TypeVar("T")
_NAMED_SETS = "data.eval"
"""The keys under this one are the names of the user's evaluation sets."""


def flatten(tree: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields the dotted keys of nested mappings with their values. A list is one value."""
    if isinstance(tree, Mapping) and (tree or not prefix):
        for key, value in tree.items():
            yield from flatten(value, f"{prefix}.{key}" if prefix else str(key))
    else:
        yield prefix, tree


def section_of(annotation: Any) -> type[BaseModel] | None:
    """Returns the section that a field of this type holds, alone or in a list."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(section_of, get_args(annotation))), None)


def _fields(section: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, field in section.model_fields.items():
        yield prefix + name, field
        if inner := section_of(field.annotation):
            yield from _fields(inner, f"{prefix}{name}.")


def keys() -> list[tuple[str, FieldInfo]]:
    """Returns every key that a user can set, with its pydantic field."""
    return [(key, field) for key, field in _fields(Config) if not key.startswith(f"{_NAMED_SETS}.")]


@cache
def declaring(declaration: type[T]) -> dict[str, T]:
    """Returns the keys whose fields make a declaration of this class, each with the declaration."""
    return {key: entry for key, field in _fields(Config) for entry in field.metadata if isinstance(entry, declaration)}


def affecting(*work: Work) -> list[str]:
    """Returns the keys that any of these parts of a job depend on."""
    found = []
    for key, declared in declaring(Affects).items():
        if declared.work.intersection(work):
            found += [f"{key}.{name}" for name in declared.only] or [key]
    return found


def path_kind(place: Sequence[str]) -> str | None:
    """Returns what the value at a place in the config is a path to, or None if it is never a path.

    `place` is the names that lead there, which may include numbers of list entries and the name of an evaluation set.
    """
    if ".".join(place[:2]) == _NAMED_SETS:
        place = (*place[:2], *place[3:])
    names = [name for name in place if not name.isdecimal()]
    paths = declaring(PathTo)
    if declared := paths.get(".".join(names)):
        return declared.kind
    if (outer := paths.get(".".join(names[:-1]))) and outer.inner_key == names[-1]:
        return outer.kind
    return None
