"""Reads Excel's workbooks.

It takes the cells from openpyxl's parser, because openpyxl's worksheets fill in every empty or merged cell.
"""

import datetime
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile

import openpyxl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.cell.rich_text import CellRichText
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import WorkSheetParser

from metareason_rl.data.importers.workbooks.sheet import (
    Drawing,
    Merge,
    Run,
    Sheet,
    shown_date,
    shown_number,
    shown_text,
)

_EMBED = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}embed"
_EMU_PER_POINT = 12_700
_DEFAULT_HEIGHT = 15


def read(path: Path) -> list[Sheet]:
    # openpyxl warns of each feature that it could not write back.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False, rich_text=True)
        return [_sheet(book, source) for source in book.worksheets]


def _sheet(book: Any, source: Any) -> Sheet:
    sheet = Sheet(source.title)
    in_cells = any(name.startswith(("xl/richData/", "xl/cellimages")) for name in book._archive.namelist())
    with source._get_source() as xml:
        parser = WorkSheetParser(
            xml, source._shared_strings, True, book.epoch, book._date_formats, book._timedelta_formats, rich_text=True
        )
        for row, cells in parser.parse():
            for cell in cells:
                if cell["value"] is None:
                    continue
                value = _shown(ReadOnlyCell(source, **cell))
                sheet.put(row, cell["column"], value)
                if in_cells and (value == "#VALUE!" or "DISPIMG(" in str(value)):
                    sheet.faults[row] = "a picture that is placed in a cell cannot be read; place it over the cells"
    for merged in parser.merged_cells.mergeCell if parser.merged_cells else ():
        sheet.merges.append(Merge(range(merged.min_row, merged.max_row + 1), range(merged.min_col, merged.max_col + 1)))
    heights = {int(row): float(about["ht"]) for row, about in parser.row_dimensions.items() if "ht" in about}
    sheet.drawings = list(_drawings(book._archive, source._worksheet_path, heights))
    return sheet


def _shown(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, CellRichText):
        return shown_text(
            Run(unescape(part), font=cell.font.name)
            if isinstance(part, str)
            else Run(unescape(part.text), part.font.vertAlign, part.font.rFont, bool(part.font.strike))
            for part in value
        )
    if isinstance(value, str):
        return shown_text([Run(unescape(value), font=cell.font.name)])
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return shown_date(value)
    return value if isinstance(value, bool) else shown_number(value, cell.number_format)


def _drawings(archive: ZipFile, part: str, heights: dict[int, float]) -> Iterator[Drawing]:
    """Yields what lies on a sheet. openpyxl's own reader leaves out shapes, groups and some formats of picture."""
    for drawing in _related(archive, part).values():
        if not drawing.Type.endswith("/drawing"):
            continue
        files = _related(archive, drawing.target)
        for anchor in ElementTree.fromstring(archive.read(drawing.target)).iter():
            if not anchor.tag.endswith("Anchor"):
                continue
            row, column = _row(anchor, heights), int(anchor.findtext("{*}from/{*}col", "0")) + 1
            blips = anchor.findall(".//{*}pic//{*}blip")
            for blip in blips:
                file = files.get(blip.get(_EMBED, ""))
                yield Drawing(row, column, archive.read(file.target) if file else None)
            if not blips and anchor.find(".//{*}cNvPr[@hidden='1']") is None:
                yield Drawing(row, column, None)


def _related(archive: ZipFile, part: str) -> dict[str, Any]:
    path = get_rels_path(part)
    return {related.Id: related for related in get_dependents(archive, path)} if path in archive.namelist() else {}


def _row(anchor: ElementTree.Element, heights: dict[int, float]) -> int:
    """Returns the row in which a drawing starts, or the next one if only its edge reaches up into that row."""

    def number(path: str) -> int:
        return int(anchor.findtext(path, "0"))

    def height(row: int) -> float:
        return heights.get(row, _DEFAULT_HEIGHT) * _EMU_PER_POINT

    row, top, size = number("{*}from/{*}row") + 1, number("{*}from/{*}rowOff"), anchor.find("{*}ext")
    if (position := anchor.find("{*}pos")) is not None:  # It is measured from the top of the sheet.
        top = int(position.get("y", "0"))
        while top > height(row) and row < 2**20:
            row, top = row + 1, top - int(height(row))
    inside = height(row) - top
    if size is not None:
        below = int(size.get("cy", "0")) - inside
    else:
        last = number("{*}to/{*}row") + 1
        below = 0 if last == row else number("{*}to/{*}rowOff") if last == row + 1 else height(row + 1)
    return row + 1 if top > inside and below > inside else row
