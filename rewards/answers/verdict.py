"""Defines `Verdict`, the result of checking an answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self


@dataclass(frozen=True)
class Verdict:
    verdict: Literal["right", "wrong", "partial", "undecided"]
    score: float | None
    """The share of the parts that are right; None while any is undecided."""
    parts: tuple[bool | None, ...]
    """One entry a part; None where it is undecided."""
    answers: tuple[str, ...]
    """The policy's text for each part, so that a judge can settle just those. Empty where it is missing, hedged or
    too costly, which no judge may overrule."""
    failure: str = ""
    """`timeout` or `crash`, if the checker did not finish."""

    @classmethod
    def of(cls, parts: Sequence[bool | None], answers: Sequence[str], failure: str = "") -> Self:
        if None in parts:
            return cls("undecided", None, tuple(parts), tuple(answers), failure)
        score = parts.count(True) / len(parts)
        return cls(
            "right" if score == 1 else "partial" if score else "wrong", score, tuple(parts), tuple(answers), failure
        )
