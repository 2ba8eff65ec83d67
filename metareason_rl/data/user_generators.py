"""Loads a user's own generator of problems, and checks what it makes as the rows of a file are checked."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

from metareason_rl.config.home import home
from metareason_rl.data.importers.row import Row
from metareason_rl.data.importers.row_to_problem import to_problem
from rollouts.errors import UserError, describe
from rollouts.plugins import load_function
from rollouts.trajectory import ROW_FIELDS, Problem


def loaded(name: str) -> Callable[[int, int, str], Iterator[Problem]]:
    """Loads a user's generator, named as `file.py:function` or `package.module:function`, and wraps it in checks."""
    function = load_function(name)
    try:
        inspect.signature(function).bind(1, 0, "train")
    except TypeError:
        raise UserError(f"data.generator: {name} must take a count, a seed and a split") from None

    def generate(count: int, seed: int, split: str) -> Iterator[Problem]:
        ids: set[str] = set()
        try:
            for made in islice(function(count, seed, split), count):
                row = Row(name, _fields(made), Path.cwd())
                problem = to_problem(row, f"{split}-seed{seed}-{len(ids):06d}", {}, home() / "cache" / "pictures")
                if problem.id in ids:
                    raise UserError(f"the id {problem.id!r} is already used")
                ids.add(problem.id)
                yield problem
        except Exception as error:
            cause = error if isinstance(error, UserError) else f"it raised {describe(error)}"
            raise UserError(f"data.generator: {name}, at problem {len(ids) + 1}: {cause}") from error
        if len(ids) < count:
            raise UserError(f"data.generator: {name} made {len(ids)} problems when asked for {count}")

    return generate


def _fields(made: object) -> dict[str, Any]:
    if isinstance(made, Problem):
        row_fields: dict[str, Any] = {
            key: list(value) if isinstance(value, tuple) else value
            for key, value in asdict(made).items()
            if key in (*ROW_FIELDS, "extra")
        }
        return row_fields.pop("extra") | {
            key: value for key, value in row_fields.items() if value is not None or key == "answer"
        }
    if not isinstance(made, Mapping):
        raise UserError(f"it must yield a Problem or a dict, not {type(made).__name__}")
    return dict(made)
