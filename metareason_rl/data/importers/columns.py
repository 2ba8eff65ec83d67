"""Tells which of a row's columns is which field of a problem."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rollouts.errors import UserError

NAMES = {
    "id": ("id", "problem_id", "question_id", "pid", "qid", "uid"),
    "question": (
        "question",
        "problem",
        "problem_text",
        "question_text",
        "prompt",
        "query",
        "text",
        "questions",
        "problems",
        "题目",
        "问题",
    ),
    "answer": (
        "answer",
        "final_answer",
        "correct_answer",
        "ground_truth",
        "gt_answer",
        "target",
        "answers",
        "correct_option",
        "答案",
        "ans",
    ),
    "image": (
        "image",
        "images",
        "decoded_image",
        "image_path",
        "image_file",
        "img",
        "picture",
        "diagram",
        "file_name",
        "pictures",
    ),
    "choices": ("choices", "options", "选项"),
    "figure": ("figure",),
    "solution": ("solution", "rationale", "explanation"),
    "level": ("level", "difficulty"),
    "category": ("category", "subject", "topic"),
}
"""Each field's column names, in order of preference."""

GROUPS = {
    "level": (*NAMES["level"], "grade", "problem_version"),
    "category": (*NAMES["category"], "subfield", "knowledge_concept"),
}
"""The names under which a row that has no level or category, or its `metadata`, may hold one. They stay in the row."""

_ABSENT: Any = object()


def check_columns(columns: Mapping[str, str]) -> None:
    """Raises a `UserError` if a mapping of columns names a field that problems do not have."""
    if unknown := sorted(set(columns) - set(NAMES)):
        raise UserError(f"columns: {unknown[0]!r} is not a field; write FIELD=COLUMN with one of {', '.join(NAMES)}")


def plain_name(column: str) -> str:
    """Returns a column's name in snake case.

    `Final Answer`, `finalAnswer` and `final-answer` are all `final_answer`.
    """
    return re.sub(r"[\s-]+|(?<=[a-z])(?=[A-Z])", "_", column.strip()).lower()


def has_column(names: Iterable[Any], field: str) -> bool:
    """Returns whether one of the names is a usual name of the field."""
    return any(plain_name(str(name)) in NAMES[field] for name in names)


def is_header(cells: Iterable[Any]) -> bool:
    """Returns whether a table's line names a question and an answer.

    The rows of `grade` have a response for a question.
    """
    names = {plain_name(str(cell)) for cell in cells}
    return sum(not names.isdisjoint(spellings) for spellings in (NAMES["question"], NAMES["answer"], ["response"])) >= 2


def named(header: Sequence[str], cells: Sequence[Any]) -> dict[str, Any]:
    """Returns a line's cells by their columns' names."""
    pairs = enumerate(zip(header, cells, strict=False), 1)
    return {name or f"column_{number}": cell for number, (name, cell) in pairs if name or cell != ""}


def split(fields: Mapping[str, Any], columns: Mapping[str, str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Splits a row's columns into a problem's fields and all the others."""
    found, extra = {}, dict(fields)
    for field, column in columns.items():
        value = fields.get(column, _ABSENT)
        if value is _ABSENT:
            value = fields
            for key in column.split("."):
                value = value.get(key, _ABSENT) if isinstance(value, Mapping) else _ABSENT
        if value is _ABSENT:
            raise UserError(f"no column {column!r} for the {field}; the row has: {', '.join(fields)[:300]}")
        found[field] = value
        extra.pop(column, None)
    for field in columns:
        if field in extra:
            extra[f"original_{field}"] = extra.pop(field)
    spelled: dict[str, list[str]] = {}
    for column in extra:
        spelled.setdefault(plain_name(column), []).append(column)
    for field, names in NAMES.items():
        if field in found or not (present := [column for name in names for column in spelled.get(name, ())]):
            continue
        if field not in ("question", "answer"):
            for column in [column for column in present if extra[column] in (None, "", [])]:
                del extra[column]
            if not (present := [column for column in present if column in extra]):
                continue
        # A picture that the row carries beats a path on its publisher's disk.
        column = next((c for c in present if field == "image" and isinstance(extra[c], dict)), present[0])
        if len(twins := [other for other in present if plain_name(other) == plain_name(column)]) > 1:
            if field not in twins:
                raise UserError(f"both {twins[0]!r} and {twins[1]!r} could be the {field}; choose with --columns")
            column = field
        found[field] = extra.pop(column)
        if field in extra:
            extra[f"original_{field}"] = extra.pop(field)
    return found, extra
