"""What a person decided about figures in `data review`, as rows hold it, and how it is kept from being undone."""

import filecmp
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from metareason_rl.data.confidence import CONFIDENCE, DOUBTS
from metareason_rl.data.importers.row_to_problem import NO_FIGURE
from rollouts.errors import UserError
from rollouts.trajectory import Problem

VERDICT, TIME, REJECTED_FIGURE = "figure_review", "figure_review_time", "rejected_figure"
ACCEPTED, CORRECTED, REJECTED = "accepted", "corrected", "rejected"
_ORIGIN = (CONFIDENCE, DOUBTS, "solver_path", "solver_reason")
"""The fields that say how a figure was found."""
_FIELDS = ("figure", NO_FIGURE, REJECTED_FIGURE, VERDICT, TIME, *_ORIGIN)

Row = Mapping[str, Any]


def verdict_of(problem: Problem) -> str | None:
    """Returns `accepted`, `corrected` or `rejected`, or None if nobody has reviewed the problem's figure."""
    verdict = problem.extra.get(VERDICT)
    return verdict if verdict in (ACCEPTED, CORRECTED, REJECTED) else None


def accepted(row: Row) -> Row:
    """Returns the row with its figure accepted. One that was rejected comes back."""
    if not (figure := row.get("figure") or row.get(REJECTED_FIGURE)):
        raise UserError("there is no figure to accept; add its points, or reject it")
    verdict = CORRECTED if row.get(VERDICT) == CORRECTED else ACCEPTED
    return _decided(row, verdict, {"figure": figure}, dropped=())


def corrected(row: Row, figure: Row) -> Row:
    """Returns the row with a figure that a person has edited."""
    return _decided(row, CORRECTED, {"figure": figure}, dropped=_ORIGIN)


def rejected(row: Row) -> Row:
    """Returns the row with no figure. The one that it had is put aside, so that the person can think again."""
    fields: dict[str, Any] = {"figure": False}
    if figure := row.get("figure") or row.get(REJECTED_FIGURE):
        fields[REJECTED_FIGURE] = figure
    return _decided(row, REJECTED, fields, dropped=("solver_path", "solver_reason"))


def _decided(row: Row, verdict: str, fields: Row, dropped: Sequence[str]) -> Row:
    kept = {name: value for name, value in row.items() if name not in (REJECTED_FIGURE, *dropped)}
    return {**kept, **fields, VERDICT: verdict, TIME: datetime.now(UTC).isoformat(timespec="milliseconds")}


def holds_decisions(path: Path) -> bool:
    """Returns whether a file is JSON Lines with a row that was reviewed."""
    if path.suffix != ".jsonl" or not path.is_file():
        return False
    with path.open("rb") as file:
        return any(_is_decided(line) for line in file if VERDICT.encode() in line)


def _is_decided(line: bytes) -> bool:
    try:
        row = json.loads(line)
    except ValueError:
        return True  # A damaged row may still be mended.
    return isinstance(row, dict) and row.get(VERDICT) in (ACCEPTED, CORRECTED, REJECTED)


def check_among(saved: Sequence[Problem], problems: Sequence[Problem], output: Path) -> None:
    """Raises a `UserError` unless each problem saved in `output` is among `problems`, by its id and its picture."""
    by_id = {problem.id: problem for problem in problems}
    for one in saved:
        if one.id not in by_id or not _same_picture(one.image, by_id[one.id].image):
            raise UserError(
                f"{output}: holds the problem {one.id}, which the source lacks or has with another picture. "
                f"Choose another name for the output, or give {output} as the source of `data review`"
            )


def _same_picture(first: str | None, second: str | None) -> bool:
    if first == second:
        return True
    return bool(first and second and filecmp.cmp(first, second, shallow=False))


def with_decisions(problems: Sequence[Problem], others: Sequence[Problem]) -> list[Problem]:
    """Returns the problems, each with the decision that `others` holds for its id, if that is later than its own."""
    decided = {other.id: other for other in others if verdict_of(other)}
    merged = []
    for problem in problems:
        other = decided.get(problem.id)
        if other and (not verdict_of(problem) or str(other.extra.get(TIME)) > str(problem.extra.get(TIME))):
            kept = {name: value for name, value in problem.extra.items() if name not in _FIELDS}
            taken = {name: value for name, value in other.extra.items() if name in _FIELDS}
            problem = replace(problem, extra=kept | taken)
        merged.append(problem)
    return merged
