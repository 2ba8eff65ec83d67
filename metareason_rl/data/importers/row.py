"""Defines `Row`, the raw record that every importer yields."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Table:
    """What the rows of one CSV file or sheet share."""

    delimiter: str = ""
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
