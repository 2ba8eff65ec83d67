"""Imports spreadsheets, named as FILE or FILE@SHEET."""

import datetime
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from metareason_rl.data.importers.columns import is_header, named
from metareason_rl.data.importers.pictures import is_picture_name
from metareason_rl.data.importers.row import Row, Table
from metareason_rl.files.reading import MAX_DOCUMENT
from rollouts.errors import UserError

SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")


def read(path: Path, sheet: str | None) -> Iterator[Row]:
    """Yields the rows of a spreadsheet."""
    pasted = _has_pasted_pictures(path)
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = {name: book.get_sheet_by_name(name) for name in book.sheet_names}
            lines = {name: one.to_python(skip_empty_area=False) for name, one in sheets.items() if one.height}
    except CalamineError as error:
        raise UserError(f"{path}: not a readable spreadsheet: {error}") from error
    headed = {
        name: next((n for n, line in enumerate(sheet_lines[:20]) if is_header(line)), None)
        for name, sheet_lines in lines.items()
    }
    chosen = (
        [name for name in lines if name == sheet] if sheet else [n for n in lines if headed[n] is not None] or [*lines]
    )
    if len(chosen) != 1:
        raise UserError(f"{path}: has the sheets {', '.join(lines)}; name one, as in {path}@{[*lines, 'SHEET'][0]}")
    [name], table = chosen, Table()
    start = headed[name] or next(n for n, line in enumerate(lines[name]) if any(cell != "" for cell in line))
    header = [str(_cell(cell)) for cell in lines[name][start]]
    if twice := [column for column in header if column and header.count(column) > 1]:
        raise UserError(f"{path}, row {start + 1}: the column {twice[0]!r} appears twice")
    if pasted and not any(is_picture_name(cell) for line in lines[name] for cell in line):
        raise UserError(
            f"{path}: has pictures pasted into it; save them as files, and give their paths in a column `image`"
        )
    for number, line in enumerate(lines[name][start + 1 :], start + 2):
        if any(cell != "" for cell in line):
            yield Row(f"{path}, row {number}", named(header, list(map(_cell, line))), path.parent, table=table)


def _has_pasted_pictures(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_DOCUMENT:
            raise UserError(f"{path}: unpacks to more than the limit of {MAX_DOCUMENT:,} bytes")
        return any(name.startswith(("xl/media/", "Pictures/")) and name[-1] != "/" for name in archive.namelist())


def _cell(value: Any) -> Any:
    """Returns a cell's value as the sheet shows it, which is to 15 digits."""
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(f"{value:.15g}")
    if isinstance(value, datetime.timedelta):
        return f"{value // datetime.timedelta(hours=1)}:{value.seconds // 60 % 60:02}:00"
    if isinstance(value, datetime.time):
        return f"{value:%H:%M}:00"
    return str(value).strip() if isinstance(value, str | datetime.date) else value
