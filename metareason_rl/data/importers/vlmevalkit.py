"""Imports VLMEvalKit's TSV, where a picture is base64, or the `index` of a row with the same picture."""

from collections.abc import Iterator
from pathlib import Path

from metareason_rl.data.importers import cells, tables
from metareason_rl.data.importers.row import Row


def read(path: Path, encoding: str | None) -> Iterator[Row] | None:
    """Reads the rows of a VLMEvalKit TSV, or returns None if the path is not one."""
    if path.suffix.lower() != ".tsv" or not path.is_file():
        return None
    first = next(tables.read(path, encoding) or iter(()), None)
    return _rows(path, encoding) if first and {"index", "image", "question"} <= first.fields.keys() else None


def _rows(path: Path, encoding: str | None) -> Iterator[Row]:
    def rows() -> Iterator[Row]:
        return tables.read(path, encoding) or iter(())

    wanted = {image for row in rows() if len(image := row.fields["image"]) < 64}
    shared = {row.fields["index"]: row.fields["image"] for row in rows() if row.fields["index"] in wanted}
    for row in rows():
        fields = row.fields
        fields["image"] = shared.get(fields["image"], fields["image"])
        fields.setdefault("id", fields["index"])
        fields.pop("image_path", None)  # a name on its publisher's disk
        if not cells.NO_VALUE.fullmatch(fields.get("hint", "")):
            fields["question"] = f"{fields.pop('hint')}\n{fields['question']}"
        yield row
