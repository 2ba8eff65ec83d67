"""Turns a row with the usual column names into a checked Problem."""

import ast
import json
import math
import re
import warnings
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from metareason_rl.data.importers.pictures import picture_file
from metareason_rl.data.importers.row import Row
from metareason_rl.figures.figure import Figure
from metareason_rl.files.reading import parse_json
from rollouts.errors import UserError
from rollouts.trajectory import Problem

NAMES = {
    "id": ("id", "problem_id", "question_id", "pid", "qid", "uid"),
    "question": ("question", "problem", "problem_text", "question_text", "prompt", "query", "text"),
    "answer": ("answer", "final_answer", "correct_answer", "ground_truth", "gt_answer", "target"),
    "image": ("image", "images", "decoded_image", "image_path", "image_file", "img", "picture", "diagram", "file_name"),
    "choices": ("choices", "options"),
    "figure": ("figure",),
    "solution": ("solution", "rationale", "explanation"),
    "level": ("level", "difficulty"),
    "category": ("category", "subject", "topic"),
}
"""Each field's column names, in order of preference."""

PICTURE_EXTRAS = ("auxiliary_image",)
"""Other fields that hold a picture's path, which must stay right when the file is written elsewhere."""

_MARKER = re.compile(r"<image(?:[ _]?\d+)?>\n?")
_PROOF = re.compile(r"\b(prove|proof|show that)\b|证明|求证", re.IGNORECASE)
_NO_VALUE = re.compile(r"null|nan|n/a|#n/a|#(value|ref|div/0|num)!|#name\?|", re.IGNORECASE)
_ABSENT: Any = object()


def check_columns(columns: Mapping[str, str]) -> None:
    if unknown := sorted(set(columns) - set(NAMES)):
        raise UserError(f"columns: {unknown[0]!r} is not a field; write FIELD=COLUMN with one of {', '.join(NAMES)}")


def plain_name(column: str) -> str:
    """`Final Answer`, `finalAnswer` and `final-answer` are all `final_answer`."""
    return re.sub(r"[\s-]+|(?<=[a-z])(?=[A-Z])", "_", column.strip()).lower()


def to_problem(row: Row, default_id: str, columns: Mapping[str, str], pictures: Path) -> Problem:
    found, extra = _split(row.fields, columns)
    if "question" not in found:
        raise _no_column("question", row)
    question = _MARKER.sub("", _text(found["question"], "question") or "").strip()
    if not question:
        raise UserError("the question is empty")
    if "answer" not in found and not _PROOF.search(question):
        raise _no_column("answer", row)
    answer, choices = _reference(found, extra, question, row)
    image, figure = found.get("image"), found.get("figure")
    if isinstance(figure, str):
        figure = parse_json(figure, "figure") if figure.strip() else None
    if figure is not None:
        extra["figure"] = figure = _without_nulls(figure)
        try:
            Figure.from_json(figure)
        except UserError as error:
            raise UserError(f"figure: {error}") from error
    for name in PICTURE_EXTRAS:
        if name in extra:
            extra[name] = picture_file(extra[name], row, pictures)
    for name, value in extra.items():
        if isinstance(value, dict) and isinstance(value.get("bytes"), bytes):
            extra[name] = picture_file(value, row, pictures)
            row.notes.append(f"the picture in {name!r} is kept as a file, but the policy does not see it")
    return Problem(
        id=_text(found.get("id"), "id") or default_id,
        question=question,
        answer=answer,
        image=picture_file(_listed(image), row, pictures),
        choices=choices,
        solution=_text(_paragraphs(found.get("solution")), "solution"),
        level=_text(found.get("level"), "level"),
        category=_text(_paragraphs(found.get("category"), ", "), "category"),
        extra={name: _json_value(value, name) for name, value in extra.items()},
    )


def to_graded(row: Row) -> tuple[Problem, str]:
    """The problem and the response of a row for `grade`. It needs no question, and its picture is not read."""
    found, extra = _split(row.fields, {})
    responses = [value for column, value in extra.items() if plain_name(column) == "response"]
    if len(responses) != 1 or "answer" not in found:
        raise UserError(f"a row needs one response and an answer, and this one has: {', '.join(row.fields)[:300]}")
    if not isinstance(responses[0], str | None):
        raise UserError(f"the response must be text, not {str(responses[0])[:60]}")
    question = _MARKER.sub("", _text(found.get("question"), "question") or "").strip()
    answer, choices = _reference(found, extra, question, row)
    solution = _text(_paragraphs(found.get("solution")), "solution")
    return Problem(row.where, question, answer, choices=choices, solution=solution), responses[0] or ""


def _reference(found: Mapping[str, Any], extra: dict[str, Any], question: str, row: Row) -> tuple[Any, Any]:
    """The answer and the choices."""
    answer = _answer(found.get("answer", ""), question)
    choices = _choices(found.get("choices"), extra)
    if choices and isinstance(answer, str) and answer not in (*choices, *ascii_uppercase[: len(choices)]):
        if re.fullmatch("[A-H]", answer):
            raise UserError(f"the answer is {answer}, but there are only {len(choices)} choices")
        if not any(re.fullmatch(rf"{re.escape(answer)}(\.0+)?\s*(°|[a-z]*)", choice) for choice in choices):
            if found["answer"] in range(len(choices) + 1):
                raise UserError(f"the answer {answer} is not a choice; if it is a choice's number, give the letter")
            row.notes.append("the answer is neither a choice's letter nor its text, so it is read as a value")
    return answer, choices


def _split(fields: Mapping[str, Any], columns: Mapping[str, str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Our fields, and all the others."""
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


def _no_column(field: str, row: Row) -> UserError:
    proof = ', or give a proof "answer": null' if field == "answer" else ""
    return UserError(
        f"no {field} among the columns ({', '.join(row.fields)[:300]}); name it with "
        f"`metareason data import --columns {field}=COLUMN`{proof}"
    )


def _text(value: Any, field: str) -> str | None:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, bool):
        return json.dumps(value)
    if not isinstance(value, str | int | float | Decimal):
        raise UserError(f"the {field} must be text or a number, not {str(value)[:60]}")
    if isinstance(value, float) and "e" in str(value) and abs(value) < 1e30 and abs(value) > 1e-30:
        return format(Decimal(str(value)), "f")  # In an answer, 1e-05 would read as Euler's number minus 5.
    text = str(value)
    if isinstance(value, float) and field in ("answer", "choice"):
        return text.removesuffix(".0")  # A data frame saves 12 as 12.0, which must not gain a rounded answer's leeway.
    if field in ("question", "answer", "choice") and (lost := re.search("[\b\f]|\t(?=imes|riangle|heta|an\\b)", text)):
        escape = json.dumps(lost[0]).strip('"')
        raise UserError(f"the {field} holds the control character {escape}; in JSON, write LaTeX's backslash twice")
    return text.strip() or None


def _answer(value: Any, question: str) -> str | tuple[str, ...] | None:
    if value is None:
        return None
    value = _listed(value)
    parts = [_text(part, "answer") or "" for part in (value if isinstance(value, list | tuple) else [value])]
    if parts and not any(_NO_VALUE.fullmatch(part) for part in parts):
        return tuple(parts) if isinstance(value, list | tuple) else parts[0]
    if len(parts) <= 1 and _PROOF.search(question):  # A table has no null, so a blank has to stand for it.
        return None
    raise UserError(f'the answer is blank ({str(value)[:60]!r}); fill it in, or give a proof "answer": null')


def _choices(value: Any, extra: dict[str, Any]) -> tuple[str, ...] | None:
    if value is None and {"A", "B", "C"} <= extra.keys():
        letters = next(ascii_uppercase[:n] for n in range(2, 27) if n == 26 or ascii_uppercase[n] not in extra)
        value = {letter: extra.pop(letter) for letter in letters}
    if isinstance(value, str) and value.strip().startswith(('{"', "[")):
        value = _listed(value)
        value = parse_json(value, "choices", written=True) if isinstance(value, str) else value
    if isinstance(value, Mapping):
        if sorted(key.upper() for key in value) != list(ascii_uppercase[: len(value)]):
            raise UserError(f"the keys of the choices must be A, B, C and so on, not {', '.join(value)[:60]}")
        value = [value[key] for key in sorted(value, key=str.upper)]
    if not isinstance(value, list | tuple):
        if _text(value, "choices") is None:
            return None
        raise UserError(f'the choices must be a list, such as ["3", "4"], not {str(value)[:60]!r}')
    choices = [_text(choice, "choice") or "" for choice in value]
    while choices and not choices[-1]:
        choices.pop()
    if "" in choices or len(choices) > len(ascii_uppercase):
        raise UserError("a choice is blank" if "" in choices else "there are more than 26 choices")
    lettered = [
        re.fullmatch(rf"(?:[(（]{letter}[)）]|{letter}\s?[.．:：、)）])\s*(.+)", choice, re.DOTALL)
        for letter, choice in zip(ascii_uppercase, choices, strict=False)
    ]
    return tuple([match[1] for match in lettered if match] if all(lettered) else choices) or None


def _listed(value: Any) -> Any:
    """Reads a cell that holds a list of quoted strings, as JSON or pandas write it. `[1, 2]` may be an interval."""
    if not isinstance(value, str) or not re.fullmatch(r"""\s*\[\s*(["'].*["']\s*)?\]\s*""", value, re.DOTALL):
        return value
    if value.lstrip("[ \n").startswith('"') and "'" not in value:
        return parse_json(value, "a list in a cell", written=True)
    # NumPy leaves out the commas, and Python would join the strings.
    items = re.findall(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"|[^\s,]""", value.strip()[1:-1])
    try:
        if all(len(item) > 1 for item in items):
            with warnings.catch_warnings(action="error"):
                return [ast.literal_eval(item) for item in items]
    except (ValueError, SyntaxError):
        pass
    raise UserError(f'cannot read the list {value[:60]!r}; write it as JSON, such as ["3", "4"]')


def _paragraphs(value: Any, separator: str = "\n") -> Any:
    if isinstance(value, list) and all(isinstance(step, str) for step in value):
        return separator.join(value)
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | dict) else value


def _without_nulls(value: Any) -> Any:
    """Parquet gives every row the keys of all rows."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _json_value(value: Any, name: str) -> Any:
    if isinstance(value, float):
        return None if math.isnan(value) else str(value) if math.isinf(value) else float(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): _json_value(item, name) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_value(item, name) for item in value]
    if isinstance(value, bytes):
        raise UserError(f"the column {name!r} holds bytes; if it is the picture, say --columns image={name}")
    return str(value)  # Dates, times and decimals.
