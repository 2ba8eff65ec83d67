"""Reads the workbooks of Excel 97 to 2003."""

import io
import itertools
from pathlib import Path
from typing import Any

import xlrd

from metareason_rl.data.importers.workbooks.sheet import Merge, Run, Sheet, shown_date, shown_number, shown_text
from rollouts.errors import UserError

_POSITIONS = {1: "superscript", 2: "subscript"}
_DRAWING_GROUP = b"\x0f\x00\x00\xf0"
_PICTURE_STORE = b"\x00\x01\xf0"
"""The headers of the record that holds a workbook's drawings, and of the one in it that holds their pictures."""


def read(path: Path) -> list[Sheet]:
    content = path.read_bytes()
    book = xlrd.open_workbook(file_contents=content, formatting_info=True, ragged_rows=True, logfile=io.StringIO())
    if (start := content.find(_DRAWING_GROUP)) >= 0 and _PICTURE_STORE in content[start : start + 4096]:
        raise UserError(f"{path}: has pictures, which cannot be read from this format; save it as .xlsx")
    return [_sheet(book, source) for source in book.sheets()]


def _sheet(book: Any, source: Any) -> Sheet:
    sheet = Sheet(source.name)
    for row in range(source.nrows):
        for column, cell in enumerate(source.row(row)):
            if cell.value != "":
                sheet.put(row + 1, column + 1, _shown(book, cell, source.rich_text_runlist_map.get((row, column), [])))
    for top, bottom, left, right in source.merged_cells:
        sheet.merges.append(Merge(range(top + 1, bottom + 1), range(left + 1, right + 1)))
    return sheet


def _shown(book: Any, cell: Any, runs: list[tuple[int, int]]) -> Any:
    """Returns a cell as it is shown. `runs` are the offsets at which its font changes, with the new fonts."""
    style = book.xf_list[cell.xf_index]
    if cell.ctype == xlrd.XL_CELL_TEXT:
        parts = []
        for (start, index), (end, _) in itertools.pairwise([(0, style.font_index), *runs, (len(cell.value), 0)]):
            font = book.font_list[index]
            parts.append(
                Run(cell.value[start:end], _POSITIONS.get(font.escapement), font.name, bool(runs and font.struck_out))
            )
        return shown_text(parts)
    if cell.ctype == xlrd.XL_CELL_DATE:
        moment = xlrd.xldate_as_datetime(cell.value, book.datemode)
        return shown_date(moment.time() if cell.value < 1 else moment)
    if cell.ctype == xlrd.XL_CELL_NUMBER:
        return shown_number(cell.value, book.format_map[style.format_key].format_str or "General")
    return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else xlrd.error_text_from_code[cell.value]
