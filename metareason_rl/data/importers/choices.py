"""Finds a row's choices: in one cell, in a column each, or at the end of the question."""

import itertools
import re
from collections.abc import Mapping
from string import ascii_uppercase
from typing import Any

from metareason_rl.data.importers import cells
from metareason_rl.data.importers.columns import plain_name
from metareason_rl.data.importers.row import Row
from metareason_rl.files.reading import parse_json
from rollouts.errors import UserError

_COLUMN = re.compile(r"(?:(?:option|opt|choice|answer|ans|alternative|alt|选项)s?_?([a-z]|\d)|\(?([a-z])[).]?)")
_HEADING = re.compile(r"(?:(?i:(?:answer )?(?:choices|options))|选项)\s*[:：]?\s*$")
_TASK = re.compile(r"(?i)\s*(?:(?:find|prove|show|calculate|compute|determine|what|hence|explain)\b|求|证明)")


def _marker(letter: str) -> str:
    return rf"(?:[(（]{letter}[)）]|(?<![A-Za-z∠△]){letter}\s?[.．:：、)）])"


def choices_of(value: Any, extra: dict[str, Any], row: Row) -> tuple[str, ...] | None:
    """Returns a row's choices, or None if it has none.

    `value` is the cell that holds them all, if there is one. Columns that are used are taken out of `extra`.
    """
    value = _from_columns(extra) if value is None else _from_cell(value) if isinstance(value, str) else value
    if isinstance(value, Mapping):
        if sorted(key.upper() for key in value) != list(ascii_uppercase[: len(value)]):
            raise UserError(f"the keys of the choices must be A, B, C and so on, not {', '.join(value)[:60]}")
        value = [value[key] for key in sorted(value, key=str.upper)]
    if not isinstance(value, list | tuple):
        if cells.NO_VALUE.fullmatch(cells.text(value, "choices") or ""):
            return None
        raise UserError(f'the choices must be a list, such as ["3", "4"], not {str(value)[:60]!r}')
    choices = [cells.graded(choice, "choice", row) for choice in value]
    while choices and cells.NO_VALUE.fullmatch(choices[-1]) and choices[-1].lower() != "none":
        choices.pop()
    if "" in choices or len(choices) > len(ascii_uppercase):
        raise UserError("a choice is blank" if "" in choices else "there are more than 26 choices")
    lettered = [
        re.fullmatch(rf"{_marker(letter)}\s*(.+)", choice, re.DOTALL)
        for letter, choice in zip(ascii_uppercase, choices, strict=False)
    ]
    return tuple([match[1] for match in lettered if match] if all(lettered) else choices) or None


def _from_columns(extra: dict[str, Any]) -> list[Any] | None:
    """Returns the choices in columns such as `A`, `B`, `C` or `Option 1`, `Option 2`.

    Small letters alone are more often a triangle's sides.
    """
    series: dict[str, dict[str, str]] = {}
    for column in extra:
        if (match := _COLUMN.fullmatch(name := plain_name(column))) and (match[1] or not column.islower()):
            series.setdefault(name[: match.start(1)] if match[1] else "", {})[match[1] or match[2]] = column
    for stem, columns in series.items():
        for order in ("abcdefghijklmnopqrstuvwxyz", "0123456789", "123456789"):
            count = next((index for index, key in enumerate(order) if key not in columns), len(order))
            parts = stem.startswith("ans") and order[0] != "a"  # `answer_1` and `answer_2` may be two parts.
            if count >= (2 if stem else 3) and not parts:
                return [extra.pop(columns[key]) for key in order[:count]]
    return None


def _from_cell(cell: str) -> Any:
    if cell.strip().startswith(('{"', "[")) and not isinstance(cell := cells.listed(cell), list):
        return parse_json(cell, "choices", written=True)
    if isinstance(cell, list):
        return cell
    if (found := _lettered(cell)) and not found[0].strip() and not found[2].strip():
        return [choice.rstrip("|") for choice in found[1]]
    for separator in ("\n", "|", ";", "；", ", "):
        pieces = [piece.strip() for piece in cell.strip().split(separator)]
        if len(pieces) > 1 and all(piece and piece.count("(") == piece.count(")") for piece in pieces):
            return pieces
    return cell


def _lettered(text: str) -> tuple[str, list[str], str] | None:
    """Returns the text before the last run of `A. … B. …`, its entries, and the lines after it."""
    for first in reversed(list(re.finditer(_marker("A"), text))[-8:]):
        marks = [first]
        for letter in "BCDEFGH":
            if not (mark := re.compile(_marker(letter)).search(text, marks[-1].end() + 1)):
                break
            marks.append(mark)
        last, _, after = text[marks[-1].end() :].strip().partition("\n")
        entries = [text[a.end() : b.start()].strip().rstrip(",;，；").strip() for a, b in itertools.pairwise(marks)]
        if entries and all([*entries, last]):
            return text[: first.start()], [*entries, last.strip()], after
    return None


def lifted(question: str) -> tuple[str, list[str] | None]:
    """Returns the question without the choices that it lists, and those choices."""
    if not (found := _lettered(question)):
        return question, None
    before, entries, after = found
    # In running text, "… at A. It meets it at B. …" only names points.
    set_apart = before.rstrip(" ").endswith("\n") or _HEADING.search(before)
    follows = len(entries) > 2 and re.search(r"[?.。？:：)）_=]\s*$", before)
    if not (before.strip() and (set_apart or follows)) or any(_TASK.match(entry) or "\n" in entry for entry in entries):
        return question, None
    return f"{_HEADING.sub('', before).strip()}\n{after.strip()}".strip(), entries
