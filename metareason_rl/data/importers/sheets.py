"""Imports spreadsheets, named as FILE or FILE@SHEET."""

import itertools
import zipfile
from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path

from metareason_rl.console import say
from metareason_rl.data.importers.choices import is_choice_column
from metareason_rl.data.importers.columns import has_column, is_header
from metareason_rl.data.importers.pictures import REVEALING
from metareason_rl.data.importers.row import Row, Table
from metareason_rl.data.importers.workbooks.sheet import Drawing, Merge, Sheet
from metareason_rl.files.reading import MAX_DOCUMENT
from rollouts.errors import UserError

SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_HEADER_WITHIN = 20
"""The number of filled rows among which the header is looked for."""


def read(path: Path, name: str | None) -> Iterator[Row]:
    """Yields the rows of the sheet that is named, or else of the only one that may hold problems."""
    sheet = _choose(path, [sheet for sheet in _sheets(path) if sheet.rows], name)
    start = _header_row(sheet) or min(sheet.rows)
    header = {column: str(cell) for column, cell in sheet.rows[start].items()}
    names = list(header.values())
    if len(set(names)) < len(names):
        twice = next(column for column in names if names.count(column) > 1)
        raise UserError(f"{path}, row {start}: the column {twice!r} appears twice")
    if start > min(sheet.rows):
        say(f"{path}: the header is row {start}; what is above it is not read")
    numbers = _problem_rows(path, sheet, start)
    for merge in sheet.merges:
        top, left = merge.rows.start, merge.columns.start
        if top > start and left in sheet.rows.get(top, ()):
            for number in _within(merge, numbers):
                sheet.rows[number][left] = sheet.rows[top][left]
    drawings, table = _drawings_by_row(path, sheet, start, numbers), Table()
    for number in sorted({*numbers, *drawings}):
        cells = {header.get(column, f"column_{column}"): cell for column, cell in sheet.rows.get(number, {}).items()}
        row = Row(f"{path}, row {number}", dict.fromkeys(names, "") | cells, path.parent, table=table)
        fault = sheet.faults.get(number)
        if not cells:
            fault = "a picture or a shape lies between the problems; move its top left corner into its problem's row"
        for drawing in drawings.get(number, ()):
            if drawing.picture is None:
                fault = fault or "a shape, an equation or a chart lies on the row; paste it as a picture, or remove it"
            else:
                _add_picture(row, drawing.picture, header.get(drawing.column, ""))
        row.fault = fault and f"{row.where}: {fault}"
        yield row


def _sheets(path: Path) -> list[Sheet]:
    """Reads a workbook by its content, since its suffix may be wrong."""
    from metareason_rl.data.importers.workbooks import ods, xls, xlsx

    if not path.stat().st_size:
        raise UserError(f"{path}: the file is empty")
    try:
        with path.open("rb") as file:
            if file.read(2) != b"PK":
                return xls.read(path)
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_DOCUMENT:
                raise UserError(f"{path}: unpacks to more than the limit of {MAX_DOCUMENT:,} bytes")
            return ods.read(path) if "content.xml" in archive.namelist() else xlsx.read(path)
    except (UserError, PermissionError):
        raise
    except Exception as error:  # For a damaged file, the libraries raise whatever their parsers happen to meet.
        raise UserError(f"{path}: not a readable spreadsheet: {error}") from error


def _first_rows(sheet: Sheet) -> list[int]:
    return list(itertools.islice(sheet.rows, _HEADER_WITHIN))


def _header_row(sheet: Sheet) -> int | None:
    return next((number for number in _first_rows(sheet) if is_header(sheet.rows[number].values())), None)


def _choose(path: Path, sheets: list[Sheet], name: str | None) -> Sheet:
    """Returns the sheet to read. Another that may hold problems is an error, and the rest are named."""
    if not sheets:
        raise UserError(f"{path}: holds no problems")
    headed = [sheet for sheet in sheets if _header_row(sheet)]
    if name:
        chosen = [sheet for sheet in sheets if sheet.name == name]
    elif len(headed) == 1:
        width = len(headed[0].rows[_header_row(headed[0]) or 0])
        chosen = [sheet for sheet in sheets if _may_hold_problems(sheet, width)]
    else:
        chosen = sheets
    if len(chosen) != 1:
        names = ", ".join(sheet.name for sheet in sheets)
        raise UserError(f"{path}: has the sheets {names}; name one, as in {path}@{(headed or sheets)[0].name}")
    if not name and len(sheets) > 1:
        others = ", ".join(sheet.name for sheet in sheets if sheet is not chosen[0])
        say(f"{path}: the sheet {chosen[0].name} is read; these have no problems that can be seen: {others}")
    return chosen[0]


def _may_hold_problems(sheet: Sheet, width: int) -> bool:
    """Returns whether a sheet names a question or an answer in a row of cells, or is about as wide as the problems."""
    lines = [sheet.rows[number].values() for number in _first_rows(sheet) if len(sheet.rows[number]) > 1]
    return any(has_column(line, "question") or has_column(line, "answer") or len(line) >= width - 1 for line in lines)


def _problem_rows(path: Path, sheet: Sheet, start: int) -> list[int]:
    """Returns the filled rows below the header, less those that repeat it and the headings that span the table."""
    header = sheet.rows[start]
    spanning = {
        merge.rows.start for merge in sheet.merges if min(header) in merge.columns and max(header) in merge.columns
    }
    headings = sorted(number for number in spanning if number > start and len(sheet.rows.get(number, ())) == 1)
    if headings:
        say(f"{path}: these rows span the table, and are taken for headings: {', '.join(map(str, headings))}")
    return sorted(number for number in sheet.rows.keys() - headings if number > start and sheet.rows[number] != header)


def _within(merge: Merge, numbers: list[int]) -> list[int]:
    return numbers[bisect_left(numbers, merge.rows.start) : bisect_left(numbers, merge.rows.stop)]


def _drawings_by_row(path: Path, sheet: Sheet, start: int, numbers: list[int]) -> dict[int, list[Drawing]]:
    """Returns the drawings of each row, from left to right. One on merged cells belongs to all their rows."""
    found: dict[int, list[Drawing]] = {}
    tall = [merge for merge in sheet.merges if len(merge.rows) > 1 and merge.rows.start > start]
    last = max([start, *numbers, *(merge.rows[-1] for merge in tall)])
    decorations = 0
    for drawing in sorted(sheet.drawings, key=lambda drawing: (drawing.column, drawing.row)):
        if not start < drawing.row <= last + 1:
            decorations += 1
            continue
        beside = [merge for merge in tall if drawing.row in merge.rows]
        under = [merge for merge in beside if drawing.column in merge.columns]
        if drawing.row not in sheet.rows:  # It may lie in the lower part of a problem that takes several rows.
            under = under or beside
        for number in (under and _within(under[0], numbers)) or [drawing.row]:
            found.setdefault(number, []).append(drawing)
    if decorations:
        say(f"{path}: {decorations} pictures or shapes lie above or below the problems, and are not read")
    return found


def _add_picture(row: Row, picture: bytes, column: str) -> None:
    """Gives a row a pasted picture, which is a choice or a part of the solution if its column is."""
    if REVEALING.search(column) and not has_column([column], "answer") and not is_choice_column(column):
        row.fields[f"{column}_picture"] = {"bytes": picture}
        return
    row.pasted.append(picture)
    if is_choice_column(column) and row.fields[column] == "":
        row.fields[column] = f"<image {len(row.pasted)}>"
