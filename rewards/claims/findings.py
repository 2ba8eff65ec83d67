"""What the checker of claims is given, and what it finds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rollouts.trajectory import FalseClaim


@dataclass(frozen=True)
class Case:
    turns: tuple[str, ...]
    question: str = ""
    answer: str = ""
    solution: str = ""
    """The reference solution, if the work is to be compared with it."""
    figure: Mapping[str, Any] | None = None
    """The problem's figure. Its labels are givens, even if it is not to scale."""
    to_scale: bool = False
    drawn: Mapping[str, Any] | None = None
    """The figure after the policy's last call."""


@dataclass(frozen=True)
class Findings:
    checked: int = 0
    false: tuple[FalseClaim, ...] = ()
    work: float = 0
    """How much checkable work is shown, from 0 for none to 1 for enough."""
    progress: float = 0
    """The share of the reference solution's quantities that were rightly derived."""
    is_whole: bool = True
    """False if the text was too long or too costly to check to its end."""
