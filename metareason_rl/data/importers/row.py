"""What an importer yields."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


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
