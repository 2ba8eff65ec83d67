"""Imports a folder that holds a JSON file for each problem."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from metareason_rl.data.importers.columns import NAMES, has_column, plain_name
from metareason_rl.data.importers.pictures import SUFFIXES, is_picture_name
from metareason_rl.data.importers.row import Row
from metareason_rl.files.reading import MAX_ROW, NotUnicode, parse_json, read_text
from rollouts.errors import UserError


def read(path: Path, encoding: str | None) -> Iterator[Row] | None:
    """Reads the files in the order of their names, or returns None if the path is not such a folder."""
    files = [file for file in path.glob("*.json") if not file.name.startswith(".")] if path.is_dir() else []
    files.sort(key=lambda file: (len(file.name), file.name))
    samples = (_row(file, encoding) for file in files[:5] if file.stat().st_size < MAX_ROW)
    if len(files) < 2 or not any(_is_problem(row.fields) for row in samples):
        return None
    return (_row(file, encoding) for file in files)


def _is_problem(fields: dict[str, Any]) -> bool:
    return any(plain_name(name) in NAMES["question"] and isinstance(value, str) for name, value in fields.items())


def _row(file: Path, encoding: str | None) -> Row:
    """Returns a file's problem. Its id and its picture, unless it names them, go by the file's name."""
    try:
        fields = parse_json(read_text(file, encoding), str(file), written=True)
    except NotUnicode:
        raise
    except UserError as error:
        return Row(str(file), {}, file.parent, fault=str(error))
    if not isinstance(fields, dict):
        return Row(str(file), {}, file.parent, fault=f"{file}: expected one JSON object, as in the other files")
    if not has_column(fields, "id"):
        fields["id"] = file.stem
    if not has_column(fields, "image") and not any(map(is_picture_name, fields.values())):
        beside = (file.with_suffix(suffix) for suffix in SUFFIXES)
        fields["image"] = next((picture.name for picture in beside if picture.is_file()), None)
    return Row(str(file), fields, file.parent)
