"""Takes a part of a source's problems, and hides their choices."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from string import ascii_uppercase
from typing import Any

from rollouts.errors import UserError
from rollouts.trajectory import ROW_FIELDS, Problem

_NEEDS_CHOICES = re.compile(r"(?i)\b(?:of the following|of these|the (?:choices|options)|closest to)\b|下列|以下|选项")
_NO_VALUE = re.compile(r"(?i)\b(?:of the above|of these|both|neither)\b|以上|\[Picture \d+\]")


def matching(problems: Sequence[Problem], where: Mapping[str, Any]) -> list[Problem]:
    """Returns the problems whose fields have the values in `where`.

    Values are compared as text. A field that is a list matches if any of its entries does.
    """
    kept = list(problems)
    for field, wanted in where.items():
        values, allowed = [_texts(_value(problem, field)) for problem in kept], _texts(wanted)
        if not (kept := [problem for problem, found in zip(kept, values, strict=True) if found & allowed]):
            seen = sorted(set().union(*values) - {"null"})
            has = f"its values are {', '.join(seen[:12])[:300]}" if seen else "none has that field"
            raise UserError(f"no problem has {field} = {', '.join(sorted(allowed))}; {has}")
    return kept


def _value(problem: Problem, field: str) -> Any:
    value: Any = {**problem.extra, **{name: getattr(problem, name) for name in ROW_FIELDS}}
    for name in [field] if field in value else field.split("."):
        value = value.get(name) if isinstance(value, Mapping) else None
    return [value, *value.split(", ")] if field == "category" and value else value


def _texts(value: Any) -> set[str]:
    items = value if isinstance(value, list | tuple) else [value]
    return {item if isinstance(item, str) else json.dumps(item, default=str).removesuffix(".0") for item in items}


def without_choices(problem: Problem) -> Problem | None:
    """Returns the problem with its answer as a value, or None if it makes no sense without its choices."""
    if not problem.choices or problem.answer is None:
        return replace(problem, choices=None)
    values = dict(zip(ascii_uppercase, problem.choices, strict=False))
    given = problem.answer if isinstance(problem.answer, tuple) else (problem.answer,)
    labels = [re.fullmatch(r"\(?([A-Z])(?:\)|$|[.:]).*", part) for part in given]
    parts = [values.get(label[1], part) if label else part for label, part in zip(labels, given, strict=True)]
    pictured = all(letter == value for letter, value in values.items())
    several = any(re.fullmatch("[A-E](?:[, ]*[A-E])+", part) and part not in problem.choices for part in parts)
    if pictured or several or _NEEDS_CHOICES.search(problem.question) or any(map(_NO_VALUE.search, parts)):
        return None
    return replace(problem, choices=None, answer=tuple(parts) if isinstance(problem.answer, tuple) else parts[0])
