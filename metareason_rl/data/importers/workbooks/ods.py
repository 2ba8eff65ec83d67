"""Reads OpenDocument's workbooks, which store each cell's text as it is shown.

Empty rows and cells are stored as a count, and are never expanded.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile

from metareason_rl.data.importers.cells import MAX_TEXT, Converted
from metareason_rl.data.importers.workbooks.sheet import Drawing, Merge, Run, Sheet, plain_number, shown_text

_MAX_CELLS = 5_000_000
_POINTS = {"pt": 1, "in": 72, "cm": 72 / 2.54, "mm": 7.2 / 2.54}
_DEFAULT_HEIGHT = "12.8pt"

Styles = dict[str, dict[str, str]]


def read(path: Path) -> list[Sheet]:
    with ZipFile(path) as archive:
        content = fromstring(archive.read("content.xml"))
        styles = {
            _attributes(style)["name"]: {key: value for part in style for key, value in _attributes(part).items()}
            for style in content.iterfind("{*}automatic-styles/{*}style")
        }
        return [_sheet(table, styles, archive) for table in content.iterfind("{*}body/{*}spreadsheet/{*}table")]


def _name(tag: str) -> str:
    return tag.rpartition("}")[2]


def _attributes(element: Element) -> dict[str, str]:
    return {_name(key): value for key, value in element.attrib.items()}


def _points(length: str) -> float:
    return float(length[:-2]) * _POINTS[length[-2:]]


def _sheet(table: Element, styles: Styles, archive: ZipFile) -> Sheet:
    sheet, row, top, filled = Sheet(_attributes(table)["name"]), 1, 0.0, 0
    on_page = [(_points(_attributes(shape).get("y", "0pt")), shape) for shape in table.iterfind("{*}shapes/*")]
    for line in table.iterfind(".//{*}table-row"):
        about = _attributes(line)
        rows = range(row, row + int(about.get("number-rows-repeated", 1)))
        height = _points(styles.get(about.get("style-name", ""), {}).get("row-height", _DEFAULT_HEIGHT))
        for y, shape in on_page:
            # As in a cell, a drawing whose edge reaches up into a row belongs to the next.
            if top <= y + _points("2mm") < top + height * len(rows):
                sheet.drawings.append(
                    Drawing(row + int((y + _points("2mm") - top) / height), 1, _picture(shape, archive))
                )
        column = 1
        for cell in line:
            about = _attributes(cell)
            columns = range(column, column + int(about.get("number-columns-repeated", 1)))
            if _name(cell.tag) == "table-cell" and (value := _shown(cell, styles)) != "":
                if (filled := filled + len(rows) * len(columns)) > _MAX_CELLS:
                    raise ValueError(f"a sheet has more than {_MAX_CELLS:,} filled cells")
                for number in rows:
                    sheet.rows.setdefault(number, {}).update(dict.fromkeys(columns, value))
            down, across = (int(about.get(f"number-{what}-spanned", 1)) for what in ("rows", "columns"))
            if down * across > 1:
                sheet.merges.append(Merge(range(row, row + down), range(column, column + across)))
            sheet.drawings += [Drawing(row, column, _picture(one, archive)) for one in cell if ":drawing:" in one.tag]
            column = columns.stop
        row, top = rows.stop, top + height * len(rows)
    sheet.drawings += [Drawing(row, 1, _picture(shape, archive)) for y, shape in on_page if y + _points("2mm") >= top]
    return sheet


def _picture(shape: Element, archive: ZipFile) -> bytes | None:
    names = [_attributes(image).get("href", "") for image in shape.iterfind(".//{*}image")]
    # A vector picture is followed by a copy in pixels.
    return next((archive.read(name) for name in reversed(names) if name in archive.namelist()), None)


def _shown(cell: Element, styles: Styles) -> Any:
    about = _attributes(cell)
    text = "\n".join(shown_text(_runs(paragraph, Run(""), styles)) for paragraph in cell.iterfind("{*}p")).strip()
    if "date-value" in about:
        return Converted(about["date-value"][:10])
    if "time-value" in about:
        hours, minutes, seconds = (int(float(part)) for part in re.findall(r"[\d.]+", about["time-value"])[-3:])
        return Converted(f"{hours}:{minutes:02}" + (f":{seconds:02}" if seconds else ""))
    if "value" in about and about.get("value-type") in ("float", "percentage", "currency"):
        return _number(text, float(about["value"]))
    return text or about.get("string-value", "")


def _number(text: str, value: float) -> str | float:
    """Returns a number's text with a decimal point, whatever the language in which it was saved."""
    digits = re.search(r"\d(?:[.,\xa0\u202f]?\d)*", text)
    if not digits or re.search(r"\dE[+-]", text) or (value < 0 and "-" not in text):
        return plain_number(value)
    wanted = abs(value) * (100 if "%" in text else 1)
    english, european = re.sub(r"[^\d.]", "", digits[0]), re.sub(r"[^\d,]", "", digits[0]).replace(",", ".")
    readings = [reading for reading in (english, european) if reading.count(".") < 2] or [digits[0]]
    text = text.replace(digits[0], min(readings, key=lambda reading: abs(float(reading) - wanted)), 1)
    return plain_number(value) if text == str(plain_number(value)) else " ".join(text.split())


def _runs(element: Element, style: Run, styles: Styles) -> Iterator[Run]:
    about = _attributes(element)
    properties = styles.get(about.get("style-name", ""), {})
    if position := properties.get("text-position"):
        on_line = position.startswith("0")
        lowered = position.startswith(("sub", "-"))
        style = style._replace(position=None if on_line else "subscript" if lowered else "superscript")
    style = style._replace(
        font=properties.get("font-name"), struck=properties.get("text-line-through-style", "none") != "none"
    )
    blanks = {"s": " " * min(int(about.get("c", 1)), MAX_TEXT), "tab": "\t", "line-break": "\n"}
    yield style._replace(text=blanks.get(_name(element.tag), element.text or ""))
    for child in element:
        yield from _runs(child, style, styles)
        yield style._replace(text=child.tail or "")
