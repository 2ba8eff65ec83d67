"""Imports GeoLaux: Chinese problems with written solutions and, for some, the construction and its picture."""

import re
from collections.abc import Iterator
from pathlib import Path

from metareason_rl.data.importers import tables
from metareason_rl.data.importers.row import Row, each_row
from rollouts.errors import UserError


def read(path: Path, encoding: str | None) -> Iterator[Row] | None:
    """Reads GeoLaux's rows, or returns None if the path is not GeoLaux."""
    files = path.glob("*.json") if path.is_dir() else [path]
    found = [f for f in files if tables.first_row_has(f, "problem_text", "number_answer", "original_image_name")]
    return each_row(_problem, tables.read(found[0], encoding) or ()) if len(found) == 1 else None


def _problem(row: Row) -> Row:
    fields = row.fields = {name: value for name, value in row.fields.items() if value not in ("null", None)}
    answer = fields.pop("number_answer", None)
    if answer is None and fields.get("type") != "proving":
        raise UserError("number_answer is missing, and the type is not 'proving'")
    # 、 and 和 ("and") separate parts. 或 ("or") joins the cases of a single answer.
    parts = re.split("[、和]", answer) if isinstance(answer, str) and "或" not in answer else [answer]
    fields["answer"] = parts if len(parts) > 1 else answer
    fields["category"] = fields.pop("type", None)
    for field, kind in (("image", "original"), ("auxiliary_image", "auxiliary")):
        if name := fields.pop(f"{kind}_image_name", None):
            file = f"{str(name).removesuffix('.png')}.png"
            # The full set and the mini set name their picture folders differently.
            found = (folder for folder in sorted(row.folder.glob(f"*{kind}_images")) if (folder / file).is_file())
            fields[field] = f"{next(found, Path(f'{kind}_images')).name}/{file}"
    return row
