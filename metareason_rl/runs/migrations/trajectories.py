"""Migrates saved trajectories."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from rollouts.errors import UserError
from rollouts.trajectory import TEXT_ONLY, Tokens, Trajectory


class _UnsavedTokens(Tokens):
    """The tokens of a trajectory from a file that holds none. A count of 0 would pass for a real one."""

    recorded = False

    def __getattribute__(self, name: str) -> Any:
        if name in ("ids", "loss_mask", "prompt_length", "sampled"):
            raise UserError("this trajectory was saved without its tokens, so they cannot be counted")
        return super().__getattribute__(name)

    def __repr__(self) -> str:
        return "UnsavedTokens()"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _UnsavedTokens)


def trajectory(row: Mapping[str, Any], read: Callable[[Mapping[str, Any]], Trajectory]) -> Trajectory:
    """Returns the trajectory in a row of any version. `read` knows only the current one."""
    migrated = read(trajectory_row(row))
    return migrated if "tokens" in row else replace(migrated, tokens=_UnsavedTokens())


def trajectory_row(row: Mapping[str, Any]) -> Mapping[str, Any]:
    """Returns a row in the current version."""
    if row["version"] != 1:
        return row
    problem = row["problem"] | typed_fields(row["problem"]["extra"])
    if problem["id"].endswith("#without-tools"):
        problem |= {"id": problem["id"].removesuffix("#without-tools"), "tools": False}
    return {"tokens": {"ids": [], "runs": [], "prompt_length": 0}, **row, "version": 2, "problem": problem}


def typed_fields(extra: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the fields of a problem that its `extra` stood for."""
    path = extra.get("solver_path", "")
    return {"tools": path != TEXT_ONLY, "path": path, "path_reason": extra.get("solver_reason", "")}
