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
_LIST_COLUMN = re.compile(
    r"(?:(?:answer|multiple|multi|mcq?|possible)_)?(?:option|choice|candidate|alternative)s?(?:_list|_text)?"
)
_HEADING = re.compile(r"(?:(?i:(?:answer )?(?:choices|options))|选项)\s*[:：]?\s*$")
_TASK = re.compile(r"(?i)\s*(?:(?:find|prove|show|calculate|compute|determine|what|hence|explain)\b|求|证明)")


def _marker(letter: str) -> str:
    return rf"(?:[(（]{letter}[)）]|(?<![A-Za-z∠△]){letter}\s?[.．:：、)）])"


def choices_of(value: Any, extra: dict[str, Any], row: Row) -> tuple[str, ...] | None:
    """Returns a row's choices, or None if it has none.

    `value` is the cell that holds them all, if there is one. Columns that are used are taken out of `extra`.
    """
    if value is None:
        value = _from_list_column(extra)
    in_columns = value is None
    value = _from_columns(extra) if in_columns else _from_cell(value) if isinstance(value, str) else value
    if isinstance(value, Mapping):
        if sorted(key.upper() for key in value) != list(ascii_uppercase[: len(value)]):
            raise UserError(f"the keys of the choices must be A, B, C and so on, not {', '.join(value)[:60]}")
        value = [value[key] for key in sorted(value, key=str.upper)]
    if not isinstance(value, list | tuple):
        if cells.NO_VALUE.fullmatch(cells.text(value, "choices") or ""):
            return None
        raise UserError(f'the choices must be a list, such as ["3", "4"], not {str(value)[:60]!r}')
    choices = [cells.graded(choice, "choice", row) for choice in value]
    # Columns that a row does not need are filled in some way. In a list, `N/A` and `-` are choices.
    filler = cells.NO_VALUE if in_columns else re.compile("(?i)null|nan|")
    while choices and filler.fullmatch(choices[-1]) and choices[-1].lower() != "none":
        choices.pop()
    if "" in choices or len(choices) > len(ascii_uppercase):
        raise UserError("a choice is blank" if "" in choices else "there are more than 26 choices")
    lettered = [
        re.fullmatch(rf"{_marker(letter)}\s*(.+)", choice, re.DOTALL)
        for letter, choice in zip(ascii_uppercase, choices, strict=False)
    ]
    return tuple([match[1] for match in lettered if match] if all(lettered) else choices) or None


def is_choice_column(column: str) -> bool:
    """Returns whether a column's name is that of a single choice, such as `B` or `Option 2`."""
    return bool(_COLUMN.fullmatch(plain_name(column)))


def holds_choices(value: Any) -> bool:
    """Returns whether a cell is nothing but a run of `A. … B. …`."""
    found = _lettered(value) if isinstance(value, str) else None
    return found is not None and not found[0].strip()


def _from_list_column(extra: dict[str, Any]) -> Any:
    """Returns the list in a column with a name such as `option` or `answer_choices`, if there is one."""
    for column, value in extra.items():
        if _LIST_COLUMN.fullmatch(plain_name(column)):
            listed = _from_cell(value) if isinstance(value, str) else value
            if isinstance(listed, list | dict) and len(listed) > 1:
                del extra[column]
                return listed
    return None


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
    """Returns the text before the last run of `A. … B. …`, its entries, and the lines after it.

    An entry may itself hold a letter and a point, so markers that start a line or follow a separator are tried first.
    """
    starts = (r"(?m)^[ \t]*{0}", r"(?m)(?:^|(?<=[;；|]))[ \t]*{0}", r"{0}(?!\s+{0})", "{0}")
    runs = [run for start in starts if (run := _run(text, start))]
    return max(runs, key=lambda run: len(run[1]), default=None)


def _run(text: str, start: str) -> tuple[str, list[str], str] | None:
    """Returns what `_lettered` does, for the markers that match the template `start`."""
    for first in reversed(list(re.finditer(start.format(_marker("A")), text))[-8:]):
        marks = [first]
        for letter in ascii_uppercase[1:]:
            if not (mark := re.compile(start.format(_marker(letter))).search(text, marks[-1].end() + 1)):
                break
            marks.append(mark)
        last, _, after = text[marks[-1].end() :].strip().partition("\n")
        entries = [text[a.end() : b.start()].strip().rstrip(",;，；").strip() for a, b in itertools.pairwise(marks)]
        if entries and all([*entries, last]):
            return text[: first.start()], [*entries, last.strip()], after
    return None


def with_one_list(question: str, choices: tuple[str, ...] | None) -> tuple[str, tuple[str, ...] | None]:
    """Returns a question without the choices that it lists, and the choices. Two lists that differ are refused."""
    shorter, listed = lifted(question)
    if not listed:
        return question, choices
    if not choices or list(choices) == list(ascii_uppercase[: len(listed)]):
        return shorter, tuple(listed)
    ours, theirs = list(map(_bare, choices)), list(map(_bare, listed))
    if ours[: len(theirs)] == theirs:  # Each letter means the same in both.
        return shorter, choices
    if set(ours).isdisjoint(theirs) and any(re.search(r"\b[A-H]\b", choice) for choice in choices):
        return question, choices  # The question lists statements, and the choices refer to them.
    raise UserError(
        f"the question lists the choices {' | '.join(listed)[:80]!r}, but the row's are {' | '.join(choices)[:80]!r}; "
        "make the two lists equal, or remove one"
    )


def _bare(choice: str) -> str:
    """Returns a choice without the spacing and the markup in which two copies of it may differ."""
    return re.sub(r"\\(?:circ|degree|text|mathrm|left|right)|[\s${}^°~]|[.。;,]$", "", choice).lower()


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
