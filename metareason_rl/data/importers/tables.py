"""Imports plain files of rows: JSON Lines, JSON, CSV, TSV and parquet."""

import csv
import itertools
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from metareason_rl.data.importers import sheets
from metareason_rl.data.importers.columns import NAMES, is_header, named, plain_name
from metareason_rl.data.importers.row import Row, Table
from metareason_rl.files import reading
from rollouts.errors import UserError

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", *sheets.SUFFIXES)
_PACKED = {b"PK\x03\x04": "a zip archive", b"\x1f\x8b": "compressed", b"\xd0\xcf": "an Office file"}
_DELIMITERS = ",\t;|"


def read(path: Path, encoding: str | None) -> Iterator[Row] | None:
    """Reads the rows of a file, or of a folder that holds just one such file. Returns None for any other path."""
    if path.is_dir():
        inside = [child for child in path.iterdir() if child.suffix.lower() in SUFFIXES and child.name[0] not in ".~"]
        return read(inside[0], encoding) if len(inside) == 1 else None
    if not path.is_file():
        raise UserError(f"{path}: is a pipe or a device; save it as a file")
    if path.suffix.lower() in sheets.SUFFIXES:
        return sheets.read(path, None)
    with path.open("rb") as file:
        head = file.read(256)
    for magic, kind in _PACKED.items():
        if head.startswith(magic):
            raise UserError(f"{path}: is {kind}; unpack it, or if it is a spreadsheet, end its name in .xlsx or .xls")
    if head.startswith(b"version https://git-lfs"):
        raise UserError(f"{path}: is a Git LFS pointer; fetch the data with `git lfs pull`")
    # Pictures lie beside the file that a link leads to, unless that is a nameless blob in a cache.
    folder = path.resolve().parent if path.is_symlink() and path.resolve().suffix == path.suffix else path.parent
    start = head.translate(None, b"\0\xef\xbb\xbf\xff\xfe").lstrip()
    suffix = path.suffix.lower()
    if head.startswith(b"PAR1") or suffix == ".parquet":
        records = _parquet(path)
    elif suffix in (".csv", ".tsv") or (suffix not in SUFFIXES and not start.startswith((b"{", b"["))):
        return _csv(path, folder, encoding)
    elif suffix in (".jsonl", ".ndjson") and not re.match(rb"\[|\{\s*\n", start):
        return _json_lines(path, folder, encoding)
    else:
        records = _json(path, encoding)
    return (_row(f"{path}, {place}", fields, folder) for place, fields in records)


def _row(where: str, fields: Any, folder: Path) -> Row:
    if isinstance(fields, dict):
        return Row(where, fields, folder)
    return Row(where, {}, folder, fault=f"{where}: expected a JSON object, found {str(fields)[:40]!r}")


def _json_lines(path: Path, folder: Path, encoding: str | None) -> Iterator[Row]:
    for number, line in enumerate(reading.read_lines(path, encoding), 1):
        # Files that were joined end to end have a byte order mark at each seam.
        if line := line.lstrip("\ufeff").strip():
            where = f"{path}, line {number}"
            try:
                yield _row(where, reading.parse_json(line, where, written=True), folder)
            except UserError as error:
                yield Row(where, {}, folder, fault=str(error))


def _json(path: Path, encoding: str | None) -> Iterator[tuple[str, Any]]:
    items = reading.read_json_items(path, encoding)
    head = list(itertools.islice(items, 2))
    if len(head) == 1 and isinstance(head[0][1], dict):
        return _unwrap(head[0][1], path)
    return ((f"row {n} (line {line})", row) for n, (line, row) in enumerate(itertools.chain(head, items), 1))


def _unwrap(document: dict[str, Any], path: Path) -> Iterator[tuple[str, Any]]:
    """Yields the rows of a file that is one object: a problem, a list under a key, rows by id, or pandas' columns."""
    questions = [
        value
        for key, value in document.items()
        if plain_name(key) in (*NAMES["question"], "response") and not _is_rows(key, value)
    ]
    lists = [key for key, value in document.items() if isinstance(value, list) and value and isinstance(value[0], dict)]
    nested = all(isinstance(value, dict) for value in document.values())
    if questions and nested:
        for key in dict.fromkeys(key for column in document.values() for key in column):
            yield f"row {key!r}", {name: column[key] for name, column in document.items() if key in column}
    elif nested:
        for key, row in document.items():
            yield f"key {key!r}", row if any(plain_name(name) in NAMES["id"] for name in row) else {"id": key, **row}
    elif questions or not lists:
        yield "row 1", document
    elif len(lists) > 1:
        raise UserError(f"{path}: holds several lists of rows ({', '.join(lists)[:200]}); save each in its own file")
    else:
        yield from ((f"row {n} of {lists[0]!r}", row) for n, row in enumerate(document[lists[0]], 1))


def _is_rows(key: str, value: Any) -> bool:
    """Returns whether a key holds a list of rows, as in `{"questions": [{…}, {…}]}`."""
    return key.endswith("s") and isinstance(value, list)


def _csv(path: Path, folder: Path, encoding: str | None) -> Iterator[Row]:
    csv.field_size_limit(max(reading.MAX_ROW, csv.field_size_limit()))
    lines = reading.read_lines(path, encoding)
    head = list(itertools.islice(lines, 20))
    if not (candidates := [(n, mark) for n, line in enumerate(head) if line.strip() for mark in _DELIMITERS]):
        return

    def likeness(candidate: tuple[int, str]) -> tuple[int, int, int]:
        """The header is the first line that names a question and an answer; failing that, the first with cells."""
        cells = {plain_name(cell.strip(' "\n')) for cell in head[candidate[0]][:10_000].split(candidate[1])} - {""}
        return is_header(cells), -candidate[0] if len(cells) > 1 else -len(head), len(cells)

    skipped, delimiter = max(candidates, key=likeness)
    if any(line.strip(_DELIMITERS + " \n") for line in head[:skipped]):
        logging.getLogger(__name__).warning(f"{path}: the header is line {skipped + 1}; what is above it is not read")
    lines = itertools.chain(head[skipped:], lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line, table = skipped + 1, Table(delimiter)
    try:
        header = [cell.strip() for cell in next(reader)]
        if twice := [name for name in header if name and header.count(name) > 1]:
            raise UserError(f"{path}, line {line}: the column {twice[0]!r} appears twice")
        while True:
            line = skipped + reader.line_num + 1
            if (cells := next(reader, None)) is None:
                return
            cells = [cell.strip().lstrip("\ufeff") for cell in cells]
            if not any(cells) or cells == header:
                continue
            row = Row(f"{path}, line {line}", named(header, cells), folder, table=table)
            if any(cells[len(header) :]) or len(cells) < len(header) - header.count(""):
                row.fault = (
                    f"{row.where}: {len(cells)} cells, but the header has {len(header)}; "
                    f"a cell that holds {delimiter!r} or a line break needs quotes"
                )
            yield row
    except csv.Error as error:
        raise UserError(f"{path}, line {line}: not valid CSV ({error}); check the quotes") from error


def _parquet(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    import pyarrow
    import pyarrow.parquet

    try:
        with path.open("rb") as raw, pyarrow.parquet.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False) as file:
            rows = (row for batch in file.iter_batches(32, use_threads=False) for row in arrow_rows(batch))
            yield from ((f"row {n}", row) for n, row in enumerate(rows, 1))
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise UserError(f"{path}: not a readable parquet file: {error}") from error


def arrow_rows(table: Any) -> list[dict[str, Any]]:
    """Returns an Arrow table's rows as dicts, with 32-bit floats as they would be printed."""
    rows: list[dict[str, Any]] = table.to_pylist()
    for field in table.schema:
        if field.type == "float":  # As a double, the 32-bit 8.7 would be 8.699999809265137.
            for row, text in zip(rows, table[field.name].cast("string").to_pylist(), strict=True):
                row[field.name] = text and reading.Written(text)
    return rows


def first_row_has(path: Path, *columns: str) -> bool:
    """Returns whether a JSON file opens with rows that have these columns. It reads the start alone."""
    if path.suffix.lower() not in (".json", ".jsonl") or not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(1 << 16).replace(b"\0", b"")
    return all(re.search(rb'(?<!\\)"%b"\s*:' % column.encode(), start) for column in columns)
