"""Imports GeoQA as G-LLaVA publishes it: NAME_questions.jsonl, with choices in the text, and NAME_answers.jsonl."""

import re
from collections.abc import Iterator
from pathlib import Path
from string import ascii_uppercase

from metareason_rl.data.importers import tables
from metareason_rl.data.importers.row import Row, each_row
from rollouts.errors import UserError


def read(path: Path, encoding: str | None) -> Iterator[Row] | None:
    """Reads GeoQA's rows, or returns None if the path is not GeoQA."""
    found = [
        file
        for file in (path.glob("*questions.jsonl") if path.is_dir() else [path])
        if file.name.endswith("questions.jsonl")
        and tables.first_row_has(file, "question_id", "text")
        and not tables.first_row_has(file, "answer")
    ]
    return _problems(found[0], encoding) if len(found) == 1 else None


def _problems(path: Path, encoding: str | None) -> Iterator[Row]:
    key = path.with_name(path.name.removesuffix("questions.jsonl") + "answers.jsonl")
    if not key.is_file():
        raise UserError(f"{key}: no such file; GeoQA keeps the answers to {path.name} there")
    answers = {}
    for row in tables.read(key, encoding) or ():
        name = str(row.fields.get("question_id"))
        if name in answers or not row.fields.get("text"):
            raise UserError(row.fault or f"{row.where}: expected a new question_id, and its answer under 'text'")
        answers[name] = row.fields["text"]

    def problem(row: Row) -> Row:
        name = str(row.fields.get("question_id"))
        if name not in answers:
            raise UserError(f"{key.name} has no answer for question_id {name}")
        text = re.sub(r"\A\s*First perform reasoning.*\s*(Question:)?", "", str(row.fields.pop("text", "")))
        question, _, listed = text.partition("\nChoices:")
        _, *pieces = re.split(r"\n([A-Z])[:.]", listed)
        letters, choices = pieces[::2], [choice.strip() for choice in pieces[1::2]]
        if listed and (not letters or letters != list(ascii_uppercase[: len(letters)])):
            raise UserError("expected the choices on lines that start A:, B: and so on")
        row.fields |= {"question": question, "choices": choices, "answer": answers[name]}
        return row

    return each_row(problem, tables.read(path, encoding) or ())
