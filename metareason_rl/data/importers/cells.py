"""Reads one value of a row as its author meant it, or refuses it where a program has garbled it."""

import ast
import json
import math
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from metareason_rl.data.importers.row import Row
from metareason_rl.files.reading import parse_json
from rollouts.errors import UserError

MAX_TEXT = 100_000
"""Characters in a question, an answer or a choice."""

NO_VALUE = re.compile(r"null|nan|n/?a|none|[-–—]*|#n/a|#(value|ref|div/0|num)!|#name\?", re.IGNORECASE)
# LaTeX's commands, after JSON has taken a single backslash and their first letter for a control character.
_LOST_BACKSLASH = re.compile(
    r"\t(?=imes|riangle|heta|herefore|ext|frac|ilde|(?:an|au)\b)|\r(?=ight|angle|(?:ho|m)\b)"
    r"|\n(?=abla|parallel|(?:eq|cong|leq|geq|sim)\b|ot[\\=]|e ?[\dA-Z\\])"
)
_CONTROL = re.compile(r"[\a\b\f\v]")
_MONTH = (
    r"(?:jan(?:uary?)?|feb(?:ruary?)?|m[aä]r(?:ch|z)?|mrz|apr(?:il)?|ma[yi]|jun[ei]?|jul[yi]?|aug(?:ust)?"
    r"|sep(?:t|tember)?|o[ck]t(?:ober)?|nov(?:ember)?|de[cz](?:ember)?)"
)
_DATE = re.compile(
    rf"\d+[-. ]+{_MONTH}(?:[-. ]+\d+)?|{_MONTH}[- ]\d+|\d+月\d+日"
    r"|(?:\d\d?([-/.])\d\d?\1(?:19|20)\d\d|(?:19|20)\d\d([-/])\d\d?\2\d\d?|\d\d?/\d\d?/[2-3]\d)(?:[ T][\d:]+)?",
    re.IGNORECASE,
)
_TIME = re.compile(r"\d+:0[1-9](?::\d\d)?(?: [AP]M)?|\d+:\d\d:00(?: [AP]M)?")
_COMMA = re.compile(r"(?<![\d,.])(?:\d+|\d{1,3}(?:[.\s]\d{3})+),\d+(?![\d,.])")


class Converted(str):
    """The text of a cell that a spreadsheet holds as a date or a time."""


def text(value: Any, field: str) -> str | None:
    """Returns a cell's value as text, or None if it is empty."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, bool):
        return json.dumps(value)
    if not isinstance(value, str | int | float | Decimal):
        raise UserError(f"the {field} must be text or a number, not {str(value)[:60]}")
    if isinstance(value, float) and "e" in str(value) and abs(value) < 1e30 and abs(value) > 1e-30:
        return format(Decimal(str(value)), "f")  # In an answer, 1e-05 would read as Euler's number minus 5.
    written = str(value)
    if isinstance(value, float) and field in ("answer", "choice"):
        return written.removesuffix(".0")  # A data frame's 12.0 must not gain a rounded answer's leeway.
    return written.strip() or None


def checked(value: Any, field: str, row: Row) -> str:
    """Reads a question, an answer or a choice, and refuses one that is too long or has lost a backslash."""
    written = text(value, field) or ""
    if len(written) > MAX_TEXT:
        raise UserError(f"the {field} has {len(written):,} characters, and the limit is {MAX_TEXT:,}")
    # A table has no escapes, so its tabs and line breaks were typed.
    if lost := _CONTROL.search(str(value)) or (not row.table and _LOST_BACKSLASH.search(str(value))):
        escape = json.dumps(lost[0]).strip('"')
        raise UserError(f"the {field} holds the control character {escape}; in JSON, write LaTeX's backslash twice")
    return written


def graded(value: Any, field: str, row: Row) -> str:
    """Reads a cell that holds an answer or a choice, and refuses one that a spreadsheet has garbled."""
    written = checked(value, field, row)
    # A sheet knows which of its cells are dates. A CSV file that was saved from one does not.
    may_be_converted = isinstance(value, Converted) or (row.table and row.table.delimiter)
    if may_be_converted and (_DATE.fullmatch(written) or _TIME.fullmatch(written)):
        raise UserError(
            f"the {field} {written} is a date or a time, which a spreadsheet makes of a fraction, a range or a ratio; "
            "format the column as text, and type it again"
        )
    return _with_decimal_points(written, row) if row.table and isinstance(value, str) else written


def _with_decimal_points(written: str, row: Row) -> str:
    """Rewrites decimal commas as points.

    A spreadsheet writes semicolons between cells where its numbers have a decimal comma.
    """
    assert row.table
    european, seen = row.table.delimiter == ";", row.table.numbers

    def point(match: re.Match[str]) -> str:
        thousands = re.fullmatch(r"[1-9]\d{0,2},\d{3}", match[0])
        if thousands and not european:
            return match[0]
        if thousands:
            raise UserError(f"the comma in {match[0]} may mark decimals or thousands; use a point, or leave it out")
        if not european and not re.match("0,|.*[.]", match[0]):
            raise UserError(f"the comma in {match[0]} may mark decimals or a list; write a point, or a space after it")
        seen["comma"] = match[0]
        return re.sub(r"[.\s]", "", match[0]).replace(",", ".")

    if grouped := re.search(r"(?<![\d,.])[1-9]\d{0,2}(?:\.\d{3})+(?![\d,.])", written):
        seen["point"] = grouped[0]
    result = (
        written if re.search(r"[(\[][^)\]]*,", written) else _COMMA.sub(point, written)
    )  # not in a point's brackets
    clashes = "point" in seen and "comma" in seen and (grouped or result != written)
    if clashes or (grouped and european and grouped[0].endswith("0")):
        beside = f", beside {seen['comma']}," if "comma" in seen else ""
        raise UserError(
            f"the point in {seen['point']}{beside} may mark decimals or thousands; leave it out, or write a comma"
        )
    return result


def listed(value: Any) -> Any:
    """Reads a cell that holds a list of quoted strings, as JSON or pandas write it. `[1, 2]` may be an interval."""
    if not isinstance(value, str) or not re.fullmatch(r"""\s*\[\s*(["'].*["']\s*)?\]\s*""", value, re.DOTALL):
        return value
    if value.lstrip("[ \n").startswith('"') and "'" not in value:
        return parse_json(value, "a list in a cell", written=True)
    # NumPy leaves out the commas, and Python would join the strings.
    items = re.findall(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"|[^\s,]""", value.strip()[1:-1])
    try:
        if all(len(item) > 1 for item in items):
            with warnings.catch_warnings(action="error"):
                return [ast.literal_eval(item) for item in items]
    except (ValueError, SyntaxError):
        pass
    raise UserError(f'cannot read the list {value[:60]!r}; write it as JSON, such as ["3", "4"]')


def mapping(value: Any) -> Mapping[str, Any]:
    """Returns the object that a cell holds, itself or as JSON or pandas write it. Anything else gives an empty one."""
    if isinstance(value, str) and value.startswith("{") and len(value) < MAX_TEXT:
        unreadable = suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
        with unreadable, warnings.catch_warnings(action="ignore"):
            value = json.loads(value) if value.startswith('{"') else ast.literal_eval(value)
    return value if isinstance(value, Mapping) else {}
