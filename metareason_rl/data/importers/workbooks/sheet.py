"""Defines `Sheet`, which every format is read into, and says how a cell's number and its styled text are shown."""

import datetime
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from xlfmt import format_value

from metareason_rl.data.importers.cells import Converted

_RAISED = dict(zip("0123456789+-−()°", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁽⁾°", strict=True))
_LOWERED = dict(zip("0123456789", "₀₁₂₃₄₅₆₇₈₉", strict=True))
_SYMBOL_FONT = str.maketrans("abgdeqlmprsjfwDSWÐÖ^´¸@£³¹»×¢", "αβγδεθλμπρσφφωΔΣΩ∠√⊥×÷≅≤≥≠≈·′")


class Drawing(NamedTuple):
    """Something that lies on a sheet, at the cell of its top left corner."""

    row: int
    column: int
    picture: bytes | None
    """None for a shape, a text box, an equation or a chart."""


class Merge(NamedTuple):
    """Merged cells. The ranges are never filled in, since they may span the whole sheet."""

    rows: range
    columns: range


@dataclass
class Sheet:
    """A sheet's filled cells, by row and then by column. Both count from 1."""

    name: str
    rows: dict[int, dict[int, Any]] = field(default_factory=dict)
    merges: list[Merge] = field(default_factory=list)
    drawings: list[Drawing] = field(default_factory=list)
    faults: dict[int, str] = field(default_factory=dict)
    """Why some rows cannot be read."""

    def put(self, row: int, column: int, value: Any) -> None:
        if value is not None and value != "":
            self.rows.setdefault(row, {})[column] = value


class Run(NamedTuple):
    """A stretch of a cell's text that has one style."""

    text: str
    position: str | None = None
    """`superscript`, `subscript`, or anything else for text on the line."""
    font: str | None = None
    struck: bool = False


def shown_text(runs: Iterable[Run]) -> str:
    """Returns styled text as plain text that says the same. What is struck through is left out."""
    shown = ""
    for run in runs:
        text = run.text.translate(_SYMBOL_FONT) if run.font == "Symbol" else run.text
        if run.struck:
            continue
        if run.position in ("superscript", "subscript") and (core := text.strip()):
            moved = _raised(core, shown) if run.position == "superscript" else _moved(core, _LOWERED, "_")
            text = text.replace(core, moved)
        shown += text
    return shown.strip()


def _raised(text: str, before: str) -> str:
    number = re.search(r"\d+(?:\.\d+)?$", before[-20:])
    # People type a degree sign as a raised o or zero. After a number that could hardly be an angle, zero is a power.
    if text in ("o", "O", "º") or (text == "0" and number and 10 <= float(number[0]) <= 360):
        return "°"
    if number and text in ("st", "nd", "rd", "th"):
        return text
    return _moved(text, _RAISED, "^")


def _moved(text: str, characters: dict[str, str], operator: str) -> str:
    return "".join(map(characters.__getitem__, text)) if set(text) <= set(characters) else f"{operator}{{{text}}}"


def plain_number(value: float) -> float:
    """Returns a number as a cell with no format shows it, which is to 15 digits."""
    return int(value) if float(value).is_integer() else float(f"{value:.15g}")


def shown_number(value: float, number_format: str) -> str | float:
    """Returns a number as its format shows it. It stays a number if the format adds nothing that could be graded."""
    if number_format.lower() in ("general", "@", "g/通用格式") or re.search(
        r"[0#.]E[+-]", number_format, re.IGNORECASE
    ):
        return plain_number(value)
    shown = " ".join(format_value(value, number_format).split())
    if value < 0 and "-" not in shown:  # Accountants' formats mark it with brackets or a colour.
        shown = "-" + " ".join(format_value(-value, number_format).split())
    return shown if re.search(r"\d", shown) else plain_number(value)


def shown_date(value: datetime.date | datetime.time | datetime.timedelta) -> Converted:
    """Returns a date in ISO's form, and a time in hours and minutes, with seconds if it has any."""
    if isinstance(value, datetime.date):
        return Converted(str(value).partition(".")[0].removesuffix(" 00:00:00"))
    if isinstance(value, datetime.time):
        value = datetime.timedelta(hours=value.hour, minutes=value.minute, seconds=value.second)
    minutes, seconds = divmod(round(value.total_seconds()), 60)
    return Converted(f"{minutes // 60}:{minutes % 60:02}" + (f":{seconds:02}" if seconds else ""))
