"""Reads Excel's workbooks.

It takes the cells from openpyxl's parser, because openpyxl's worksheets fill in every empty or merged cell.
"""

import datetime
import re
import warnings
from collections.abc import Iterator
from functools import cache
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

_RELATIONS = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"
_RICH_RELATIONS = "xl/richData/richValueRel.xml"
_WPS_PICTURES = "xl/cellimages.xml"
_EMU_PER_POINT = 12_700
_DEFAULT_HEIGHT = 15


class _Parser(WorkSheetParser):
    """Also gives each cell's `vm`, the number of the rich value that it holds, such as a picture."""

    def parse_cell(self, element: ElementTree.Element) -> dict[str, Any]:
        return {**super().parse_cell(element), "vm": element.get("vm")}


def read(path: Path) -> list[Sheet]:
    # openpyxl warns of each feature that it could not write back.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False, rich_text=True)
        in_cells = _pictures_in_cells(book._archive)
        return [_sheet(book, source, in_cells) for source in book.worksheets]


def _sheet(book: Any, source: Any, in_cells: dict[str, bytes]) -> Sheet:
    sheet = Sheet(source.title)
    with source._get_source() as xml:
        parser = _Parser(
            xml, source._shared_strings, True, book.epoch, book._date_formats, book._timedelta_formats, rich_text=True
        )
        for row, cells in parser.parse():
            for cell in cells:
                key = cell.pop("vm")
                if formula := re.search(r'DISPIMG\("(\w+)"', str(cell["value"])):  # as WPS Office names a picture
                    key = formula[1]
                if key in in_cells:
                    sheet.drawings.append(Drawing(row, cell["column"], in_cells[key]))
                elif formula or (key and cell["value"] == "#VALUE!"):
                    sheet.faults[row] = "the picture in a cell is not stored in the file; paste it over the cells"
                elif cell["value"] is not None:
                    sheet.put(row, cell["column"], _shown(ReadOnlyCell(source, **cell)))
    for merged in parser.merged_cells.mergeCell if parser.merged_cells else ():
        sheet.merges.append(Merge(range(merged.min_row, merged.max_row + 1), range(merged.min_col, merged.max_col + 1)))
    heights = {int(row): float(about["ht"]) for row, about in parser.row_dimensions.items() if "ht" in about}
    sheet.drawings.extend(_drawings(book._archive, source._worksheet_path, heights))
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
                file = files.get(blip.get(f"{_RELATIONS}embed", ""))
                yield Drawing(row, column, archive.read(file.target) if file else None)
            if not blips and anchor.find(".//{*}cNvPr[@hidden='1']") is None:
                yield Drawing(row, column, None)


def _pictures_in_cells(archive: ZipFile) -> dict[str, bytes]:
    """Returns the pictures that are placed in cells, by Excel's `vm` or by WPS Office's name."""

    def elements(part: str, path: str) -> list[ElementTree.Element]:
        return ElementTree.fromstring(archive.read(part)).findall(path) if part in archive.namelist() else []

    @cache
    def files(part: str) -> dict[str, bytes]:
        related = _related(archive, part).items()
        return {key: archive.read(file.target) for key, file in related if file.TargetMode != "External"}

    pictures = {}
    for picture in elements(_WPS_PICTURES, ".//{*}pic"):
        name, blip = picture.find(".//{*}cNvPr"), picture.find(".//{*}blip")
        if name is not None and blip is not None and blip.get(f"{_RELATIONS}embed") in files(_WPS_PICTURES):
            pictures[name.attrib["name"]] = files(_WPS_PICTURES)[blip.attrib[f"{_RELATIONS}embed"]]
    if not (relations := elements(_RICH_RELATIONS, "{*}rel")):
        return pictures
    # Each of these lists gives a place in the next.
    records = elements("xl/metadata.xml", "{*}valueMetadata/{*}bk/{*}rc")
    blocks = elements("xl/metadata.xml", "{*}futureMetadata[@name='XLRICHVALUE']//{*}rvb")
    values = elements("xl/richData/rdrichvalue.xml", "{*}rv")
    structures = elements("xl/richData/rdrichvaluestructure.xml", "{*}s")
    for number, record in enumerate(records, 1):
        value = values[int(blocks[int(record.attrib["v"])].attrib["i"])]
        for key, item in zip(structures[int(value.attrib["s"])], value.findall("{*}v"), strict=False):
            if key.get("n") == "_rvRel:LocalImageIdentifier":
                pictures[str(number)] = files(_RICH_RELATIONS)[relations[int(item.text or 0)].attrib[f"{_RELATIONS}id"]]
    return pictures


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
