"""Defines `Passage`, one turn of a generated solution."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Passage:
    """One turn of the solution: some reasoning, then the calls that it leads to."""

    sentences: list[str] = field(default_factory=list)
    calls: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
