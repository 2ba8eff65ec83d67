"""Reads a relation between parts of a figure, such as `AB ∥ CD`, in signs or in English or Chinese words."""

import re
from dataclasses import dataclass

from rewards.answers.expressions import canonical


@dataclass(frozen=True)
class Fact:
    sign: str
    """One of ∥ ⊥ ≅ ∽."""
    terms: frozenset[str] | frozenset[tuple[str, str]]
    """The two things or, for polygons, the pairs of vertices that correspond."""


_SIGNS = {
    "∥": (r"∥|//|\|\||\\\|", "parallel", "平行"),
    "⊥": ("⊥|⟂", "perpendicular", "垂直"),
    "≅": ("≅", "congruent", "全等"),
    "∽": ("∽|∼|(?<=[A-Z]) (?=△)", "similar", "相似"),  # A typed ~ has become a space.
}
_NOUN = r"(?:(?i:(?:the )?(?:line|segment|side)s?) |直线|线段)?"
_TERM = r"[△∠⌒]? ?(?:[A-Z]'*(?:_?\{?\d\}?)?){1,6}|∠ ?\d|[a-z](?:_?\{?\d\}?)?"
_SIDE = rf"{_NOUN}({_TERM})"
_PATTERNS = [
    (sign, re.compile(pattern))
    for sign, (symbol, english, chinese) in _SIGNS.items()
    for pattern in (
        rf"{_SIDE} ?(?:{symbol}|(?:is )?{english} to|{chinese}于?) ?{_SIDE}",
        rf"{_SIDE} ?(?:and|[与和]) ?{_SIDE} ?(?:are {english}|(?:互相)?{chinese})",
    )
]


def read_fact(text: str) -> Fact | None:
    """Returns the relation that a normalized text states, in a form that is the same however it is turned."""
    text = re.sub(r"(?i:triangle) ?|三角形", "△", re.sub("(?i:(?<![a-z])angle) ?", "∠", " ".join(text.split())))
    text = re.sub("(?<=[A-Z]) (?=[A-Z])", "", text)
    for sign, pattern in _PATTERNS:
        if match := pattern.fullmatch(text):
            first, second = sorted((match[1], match[2]), key=lambda term: sorted(_vertices(term)))
            if sign in "≅∽" and "∠" not in text and len(_vertices(first)) == len(_vertices(second)) > 2:
                return Fact(sign, frozenset(zip(_vertices(first), _vertices(second), strict=True)))
            return Fact(sign, frozenset(canonical(term).replace("_", "") for term in (first, second)))
    return None


def _vertices(term: str) -> list[str]:
    return re.findall(r"[A-Z]'*\d?", re.sub("[_{}]", "", term))
