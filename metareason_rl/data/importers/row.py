"""Defines `Row`, the raw record that every importer yields."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rollouts.errors import UserError


@dataclass
class Table:
    """What the rows of one CSV file or sheet share."""

    delimiter: str = ""
    """Empty for a sheet."""
    numbers: dict[str, str] = field(default_factory=dict)
    """The last number that had a decimal `comma`, and the last whose `point` may mark thousands."""


@dataclass
class Row:
    where: str
    """The file and the row, for messages."""
    fields: dict[str, Any]
    """Under our names or the usual ones. A picture is a path, bytes, or a list of these."""
    folder: Path
    """Where relative picture paths start."""
    notes: list[str] = field(default_factory=list)
    """What the user should know. Equal notes are counted together in the report."""
    table: Table | None = None
    """Set if the row may have been typed into a spreadsheet."""
    pasted: list[bytes] = field(default_factory=list)
    """The pictures that lie on the row in a sheet."""
    image_root: Path | None = None
    """The folder in which the user said that relative picture paths start."""
    fault: str | None = None
    """Why the row cannot be read, as a message that starts with `where`."""


def each_row(step: Callable[[Row], Row], rows: Iterable[Row]) -> Iterator[Row]:
    """Applies `step` to every sound row. An error becomes that row's fault, so that the later rows are still read."""
    for row in rows:
        try:
            result = row if row.fault else step(row)
        except UserError as error:
            result = row
            result.fault = f"{row.where}: {error}"
        yield result
