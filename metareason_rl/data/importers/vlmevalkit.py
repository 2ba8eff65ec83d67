"""Imports VLMEvalKit's TSV, where a picture is base64, or the `index` of a row with the same picture."""

import re
from collections.abc import Iterator
from pathlib import Path

from metareason_rl.data.importers import cells, tables
from metareason_rl.data.importers.row import Row, each_row

_INSTRUCTION = re.compile(r"\A(?:Hint: )?Please (?![^\n]*decimal)[^\n]*answer the question[^\n]*\nQuestion: ?")
"""How MathVista and MathVerse ask for the answer, which would fight our prompt. One that gives a precision stays."""


def read(path: Path, encoding: str | None) -> Iterator[Row] | None:
    """Reads the rows of a VLMEvalKit TSV, or returns None if the path is not one."""
    if path.suffix.lower() != ".tsv" or not path.is_file():
        return None
    first = next((row for row in tables.read(path, encoding) or () if not row.fault), None)
    return _rows(path, encoding) if first and {"index", "image", "question"} <= first.fields.keys() else None


def _rows(path: Path, encoding: str | None) -> Iterator[Row]:
    def rows() -> Iterator[Row]:
        return tables.read(path, encoding) or iter(())

    wanted = {image for row in rows() if 0 < len(image := row.fields.get("image", "")) < 64}
    shared = {row.fields["index"]: row.fields.get("image") for row in rows() if row.fields.get("index") in wanted}

    def problem(row: Row) -> Row:
        fields = row.fields
        row.table = None  # A program wrote the file, so no spreadsheet has rewritten its cells.
        if image := fields.get("image"):
            fields["image"] = shared.get(image, image)
            fields.pop("image_path", None)  # a name on its publisher's disk
        fields.setdefault("id", fields["index"])
        fields["question"] = _INSTRUCTION.sub("", fields["question"])
        if not cells.NO_VALUE.fullmatch(fields.get("hint", "")):
            fields["question"] = f"{fields.pop('hint')}\n{fields['question']}"
        return row

    return each_row(problem, rows())
