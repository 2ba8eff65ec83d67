"""Turns a row with the usual column names into a checked Problem."""

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from metareason_rl.data.importers import cells, markers
from metareason_rl.data.importers.cells import text
from metareason_rl.data.importers.chats import read_reply
from metareason_rl.data.importers.choices import choices_of, holds_choices, with_one_list
from metareason_rl.data.importers.columns import GROUPS, plain_name, split
from metareason_rl.data.importers.pictures import is_picture_name, picture_file, pictures_of
from metareason_rl.data.importers.row import Row
from metareason_rl.figures.figure import Figure
from metareason_rl.files.reading import parse_json
from rewards.answers.extraction import extract
from rollouts.errors import UserError
from rollouts.trajectory import Problem

PICTURE_EXTRAS = ("auxiliary_image",)
"""Other fields that hold a picture's path, which must stay right when the file is written elsewhere."""
NO_FIGURE = "no_figure"
"""The field of `extra` that stands for a row's `"figure": false`, which says that no figure is to be looked for."""
IN_THE_PICTURE = "Answer the question in the picture."

_PLACEHOLDER = re.compile(
    r"(?i)[(（]?(?:(?P<proof>证明题?|proof)[，,：:\s]*)?"
    r"(?:略|见(?:解析|解答|详解)|omitted|see (?:the )?(?:solution|proof))?[)）.。]*"
)
"""What stands in the place of an answer that is not given."""
_PROOF = re.compile(r"\b(prove|proof|show that)\b|证明|求证", re.IGNORECASE)


def to_problem(row: Row, default_id: str, columns: Mapping[str, str], pictures: Path) -> Problem:
    """Turns an imported row into a checked `Problem`."""
    found, extra = split(row.fields, columns)
    if "question" not in found:
        raise _no_column("question", row)
    if str(found.get("figure")).strip().lower() == "false":  # A table has it as text.
        del found["figure"]
        extra[NO_FIGURE] = True
    if "image" not in found and is_picture_name(found.get("figure")):
        found["image"] = found.pop("figure")
    sources = pictures_of(found.get("image"), extra, row)
    choices = choices_of(found.get("choices"), extra, row)
    solution = text(_paragraphs(found.get("solution")), "solution") or ""
    texts, sources = markers.with_linked([_question(found["question"]), *(choices or ())], sources, row)
    cells.checked(texts[0], "question", row)
    sources = markers.without_solutions(sources, texts, solution, row)
    (question, *choice_texts), captioned = markers.with_captions(texts, len(sources), "figure" in found)
    if not question and not sources:
        raise UserError("the question is empty")
    if not question:
        question = IN_THE_PICTURE
        row.notes.append("the question is empty, so the policy is asked to answer the one in the picture")
    if "answer" not in found and "<answer>" in solution:
        found["answer"] = found.pop("solution")
    if "answer" not in found and not _PROOF.search(question):
        if "query" not in row.fields or not isinstance(extra.get("response"), str) or extra.get("history"):
            raise _no_column("answer", row)
        found = read_reply(extra.pop("response")) | found  # as ms-swift writes a chat
    question, answer, choices = _reference(found, question, tuple(choice_texts) or None, row)
    if not choices and isinstance(answer, str) and re.fullmatch("[A-E]", answer):
        _explain_letter(answer, question, bool(sources or "figure" in found), extra, row)
    if (figure := _figure(found.get("figure"))) is not None:
        extra["figure"] = figure
    for name in PICTURE_EXTRAS:
        if extra.get(name):
            extra[name] = picture_file([extra[name]], row, pictures)
    for name, value in extra.items():
        if isinstance(value, dict) and isinstance(value.get("bytes"), bytes):
            extra[name] = picture_file([value], row, pictures)
            row.notes.append(f"the picture in {name!r} is kept as a file, but the policy does not see it")
    return Problem(
        id=text(found.get("id"), "id") or default_id,
        question=question,
        answer=answer,
        image=picture_file(sources, row, pictures, captioned),
        choices=choices,
        solution=text(_paragraphs(found.get("solution")), "solution"),
        level=text(found.get("level", _group("level", extra)), "level"),
        category=text(_paragraphs(found.get("category", _group("category", extra)), ", "), "category"),
        extra={name: _json_value(value, name) for name, value in extra.items()},
    )


def _figure(cell: Any) -> Any:
    """Returns the checked figure that a cell holds, or None if it is blank."""
    if isinstance(cell, str):
        cell = None if cells.NO_VALUE.fullmatch(cell.strip()) else parse_json(cell, "figure")
    if (figure := _without_nulls(cell)) is not None:
        try:
            Figure.from_json(figure)
        except UserError as error:
            raise UserError(f"figure: {error}") from error
    return figure


def to_graded(row: Row, with_figure: bool = False) -> tuple[Problem, str]:
    """Returns the problem and the response of a row for `grade`. It needs no question, and its picture is not read."""
    found, extra = split(row.fields, {})
    responses = [value for column, value in extra.items() if plain_name(column) == "response"]
    if len(responses) != 1 or "answer" not in found:
        raise UserError(f"a row needs one response and an answer, and this one has: {', '.join(row.fields)[:300]}")
    if not isinstance(responses[0], str | None):
        raise UserError(f"the response must be text, not {str(responses[0])[:60]}")
    question = markers.MARKER.sub("", cells.checked(found.get("question"), "question", row)).strip()
    question, answer, choices = _reference(found, question, choices_of(found.get("choices"), extra, row), row)
    solution = text(_paragraphs(found.get("solution")), "solution")
    cell, about = found.get("figure"), {}
    if with_figure and str(cell).strip().lower() != "false" and not is_picture_name(cell) and (figure := _figure(cell)):
        about = {"figure": figure, "to_scale": extra.get("to_scale")}
    return Problem(row.where, question, answer, choices=choices, solution=solution, extra=about), responses[0] or ""


def _question(value: Any) -> str:
    """Returns a question as text. It is not stripped, since a control character at its start is damage."""
    return value if isinstance(value, str) else text(value, "question") or ""


def _group(field: str, extra: Mapping[str, Any]) -> str | int | None:
    """Returns the level or the category that a row holds under a less usual name, or in its `metadata`."""
    for place in (extra, cells.mapping(extra.get("metadata"))):
        values = {plain_name(str(column)): value for column, value in place.items()}
        for name in GROUPS[field]:
            if isinstance(values.get(name), str | int) and values[name] != "":
                return values[name]
    return None


def _reference(
    found: Mapping[str, Any], question: str, choices: tuple[str, ...] | None, row: Row
) -> tuple[str, str | tuple[str, ...] | None, tuple[str, ...] | None]:
    """Returns a row's question, answer and choices."""
    value = found.get("answer", "")
    if choices or isinstance(cells.listed(value), str | int | float):
        question, choices = with_one_list(question, choices)
    answer = value if value in (choices or ()) else _answer(value, question, row)
    if choices and answer not in choices and (bracketed := re.fullmatch(r"[(（]([A-H])[)）]", str(answer))):
        answer = bracketed[1]
    if choices and isinstance(answer, str) and answer not in (*choices, *ascii_uppercase[: len(choices)]):
        if re.fullmatch("[A-H]", answer):
            raise UserError(f"the answer is {answer}, but there are only {len(choices)} choices")
        if not any(re.fullmatch(rf"{re.escape(answer)}(\.0+)?\s*(°|[a-z]*)", choice) for choice in choices):
            if value in range(len(choices) + 1):
                raise UserError(f"the answer {answer} is not a choice; if it is a choice's number, give the letter")
            row.notes.append("the answer is neither a choice's letter nor its text, so it is read as a value")
    return question, answer, choices


def _explain_letter(answer: str, question: str, pictured: bool, extra: Mapping[str, Any], row: Row) -> None:
    """Checks an answer that is a letter in a row without choices.

    A letter with no choices must be a point's name, or a choice in the picture.
    """
    if listing := next((column for column, value in extra.items() if holds_choices(value)), None):
        raise UserError(f"the answer is a letter, and {listing!r} may hold its choices; say --columns choices=COLUMN")
    stems = [re.sub(r"(?<=.)(?:\d|_[a-z])$", "", plain_name(column)) for column in extra]
    unread = [column for column, stem in zip(extra, stems, strict=True) if stems.count(stem) > 2]
    if unread or not (pictured or re.search(rf"{answer}(?![a-z])(?<!^A(?= [a-z]))", question)):
        hint = f"; if they are in {', '.join(unread)}, rename those to A, B, C and so on" if unread else ""
        raise UserError(
            f"the answer is the letter {answer}, but the row has no choices{hint or '; add a column `choices`'}"
        )
    row.notes.append("the answer is a letter and there are no choices; it must be a point, or a choice in the picture")


def _no_column(field: str, row: Row) -> UserError:
    proof = ', or give a proof "answer": null' if field == "answer" else ""
    return UserError(
        f"no {field} among the columns ({', '.join(row.fields)[:300]}); name it with "
        f"`metareason data import --columns {field}=COLUMN`{proof}"
    )


def _answer(value: Any, question: str, row: Row) -> str | tuple[str, ...] | None:
    if value is None:
        return None
    value = cells.listed(value)
    if isinstance(value, str) and "<answer>" in (text(value, "answer") or ""):
        value = boxes[0] if len(boxes := extract(value, with_name=False)) == 1 else list(boxes)
    parts = [cells.graded(part, "answer", row) for part in (value if isinstance(value, list | tuple) else [value])]
    if len(parts) == 1 and re.search(r"\w", parts[0]) and (placeholder := _PLACEHOLDER.fullmatch(parts[0])):
        if placeholder["proof"] or _PROOF.search(question):
            return None
        raise UserError(f"the answer {parts[0]!r} is a placeholder, and the question asks for no proof; fill it in")
    if parts and not any(cells.NO_VALUE.fullmatch(part) for part in parts):
        return tuple(parts) if isinstance(value, list | tuple) else parts[0]
    if len(parts) <= 1 and _PROOF.search(question):  # A table has no null, so a blank has to stand for it.
        return None
    raise UserError(f'the answer is blank ({str(value)[:60]!r}); fill it in, or give a proof "answer": null')


def _paragraphs(value: Any, separator: str = "\n") -> Any:
    if isinstance(value, list) and all(isinstance(step, str) for step in value):
        return separator.join(value)
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | dict) else value


def _without_nulls(value: Any) -> Any:
    """Drops null entries, since parquet gives every row the keys of all rows."""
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
