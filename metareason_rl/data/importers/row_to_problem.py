"""Turns a row with the usual column names into a checked Problem."""

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from metareason_rl.data.importers import cells
from metareason_rl.data.importers.cells import text
from metareason_rl.data.importers.choices import choices_of, lifted
from metareason_rl.data.importers.columns import plain_name, split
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

_MARKER = re.compile(r"<image(?:[ _]?(\d+))?>\n?")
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
    question = text(found["question"], "question") or ""
    if not _MARKER.sub("", question).strip():
        raise UserError("the question is empty")
    choices = choices_of(found.get("choices"), extra, row)
    (question, *choice_texts), captioned = _with_captions([question, *(choices or ())], len(sources), "figure" in found)
    if "answer" not in found and "<answer>" in str(found.get("solution")):
        found["answer"] = found.pop("solution")
    if "answer" not in found and not _PROOF.search(question):
        raise _no_column("answer", row)
    question, answer, choices = _reference(found, question, tuple(choice_texts) or None, row)
    if not choices and isinstance(answer, str) and re.fullmatch("[A-E]", answer):
        _explain_letter(answer, question, bool(sources or "figure" in found), extra, row)
    figure = found.get("figure")
    if isinstance(figure, str):
        figure = None if cells.NO_VALUE.fullmatch(figure.strip()) else parse_json(figure, "figure")
    if figure is not None:
        extra["figure"] = figure = _without_nulls(figure)
        try:
            Figure.from_json(figure)
        except UserError as error:
            raise UserError(f"figure: {error}") from error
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
        level=text(found.get("level"), "level"),
        category=text(_paragraphs(found.get("category"), ", "), "category"),
        extra={name: _json_value(value, name) for name, value in extra.items()},
    )


def to_graded(row: Row) -> tuple[Problem, str]:
    """Returns the problem and the response of a row for `grade`. It needs no question, and its picture is not read."""
    found, extra = split(row.fields, {})
    responses = [value for column, value in extra.items() if plain_name(column) == "response"]
    if len(responses) != 1 or "answer" not in found:
        raise UserError(f"a row needs one response and an answer, and this one has: {', '.join(row.fields)[:300]}")
    if not isinstance(responses[0], str | None):
        raise UserError(f"the response must be text, not {str(responses[0])[:60]}")
    question = _MARKER.sub("", text(found.get("question"), "question") or "").strip()
    question, answer, choices = _reference(found, question, choices_of(found.get("choices"), extra, row), row)
    solution = text(_paragraphs(found.get("solution")), "solution")
    return Problem(row.where, question, answer, choices=choices, solution=solution), responses[0] or ""


def _with_captions(texts: list[str], pictures: int, has_figure: bool) -> tuple[list[str], bool]:
    """Takes the `<image>` markers out of the question and the choices, or makes captions of them if it matters which
    picture stands where."""
    markers = [marker for one in texts for marker in _MARKER.finditer(one)]
    if markers and not (pictures or has_figure):
        raise UserError("the text has an <image> marker, but the row has no picture; try --columns image=COLUMN")
    if pictures < 2 or not markers or re.search(rf"(?:<image>\s*){{{pictures}}}", texts[0]):
        question, *choices = (_MARKER.sub("", one).strip() for one in texts)
        # A choice that is only a part of the one picture goes by its letter.
        return [question, *(choice or letter for choice, letter in zip(choices, ascii_uppercase, strict=False))], False
    from_zero = any(marker[1] == "0" for marker in markers)
    numbers = [int(marker[1]) + from_zero if marker[1] else place for place, marker in enumerate(markers, 1)]
    if max(numbers) > pictures:
        raise UserError(f"the text marks {max(numbers)} pictures, but the row has {pictures}")

    def caption(marker: re.Match[str]) -> str:
        return f"[Picture {numbers.pop(0)}]" + marker[0].partition(">")[2]

    return [_MARKER.sub(caption, one).strip() for one in texts], True


def _reference(
    found: Mapping[str, Any], question: str, choices: tuple[str, ...] | None, row: Row
) -> tuple[str, str | tuple[str, ...] | None, tuple[str, ...] | None]:
    """Returns a row's question, answer and choices."""
    value = found.get("answer", "")
    shorter, listed = lifted(question)
    if listed and not choices and isinstance(cells.listed(value), str | int | float):
        question, choices = shorter, tuple(listed)
    answer = value if value in (choices or ()) else _answer(value, question, row)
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
        value = boxes[0] if len(boxes := extract(value)) == 1 else list(boxes)
    parts = [cells.graded(part, "answer", row) for part in (value if isinstance(value, list | tuple) else [value])]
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
