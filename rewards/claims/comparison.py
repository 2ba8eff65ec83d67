"""Decides whether two sides of a relation can agree, once rounding, units and other conventions are allowed for."""

import math
import re
from typing import NamedTuple

from rewards.claims.diagram import EXACT
from rewards.claims.phrases import SEGMENT, UNIT
from rewards.claims.statements import Side
from rewards.claims.values import PLAIN_NUMBER, Meanings, Value, names_in, values_of

_ROUGHLY, _CARRIED = 0.02, 0.005
"""The relative error that `≈` allows, and that a decimal may carry from earlier rounding."""
_METRIC_FACTORS = tuple(10**power for power in range(1, 7))
_OTHER_FACTORS = (3, 7, 12, 24, 36, 60, 144, 3600)
"""Between units that are known only as a word after a number, such as days and weeks."""


class Term(NamedTuple):
    """A side that has been worked out."""

    side: Side
    values: list[Value]
    names: list[str]

    @classmethod
    def of(cls, side: Side, meanings: Meanings) -> "Term":
        """Works out a side. It has no values unless its first spelling, or else its last, can be read."""
        values = [value for spelling in side.spellings for value in values_of(spelling, meanings)]
        return cls(side, values, names_in(side.spellings[0]) if side.spellings else [])

    @property
    def text(self) -> str:
        return re.sub(UNIT, "", self.side.spellings[0]).strip() if self.side.spellings else ""

    @property
    def is_number(self) -> bool:
        return bool(PLAIN_NUMBER.fullmatch(self.text))

    @property
    def name(self) -> str:
        """The name that is all of it, if there is one."""
        return self.text if [self.text] == self.names else ""

    @property
    def is_angle(self) -> bool:
        return bool(re.search("[∠°]", self.text)) and not re.search("(?<!arc)(?:sin|cos|tan|cot)", self.text)


def agree(left: Term, right: Term, roughly: bool = False) -> bool | None:
    """Returns whether two terms are equal in some reading, or None if they may differ only by a convention."""
    exact = EXACT if left.names or right.names else 1e-9
    has_decimals = bool(re.search(r"\.\d*[1-9]", left.text + right.text))
    share = _ROUGHLY if roughly else _CARRIED if has_decimals and (left.names or right.names) else exact
    pairs = [(a, b) for a in left.values for b in right.values]
    for a, b in pairs:
        if abs(a.number - b.number) <= a.slack + b.slack + share * max(abs(a.number), abs(b.number)) + 1e-9:
            return True
    if any(_is_convention(left, a, right, b, roughly) or _is_convention(right, b, left, a, roughly) for a, b in pairs):
        return None
    units = set(re.findall(UNIT, "".join(left.side.spellings + right.side.spellings)))
    # In a running calculation, such as `2 + 3 = 5 * 4 = 20`, each side starts with the value of the one before.
    start = re.match(r"\(?([\d.]+)°? ?[-+*/]", right.text)
    is_running = start and not left.names and not left.is_number and _starts_with(start[1], left)
    return None if len(units) > 1 or is_running else False


def _starts_with(digits: str, term: Term) -> bool:
    return digits.count(".") < 2 and digits != "." and math.isclose(float(digits), term.values[0].number, rel_tol=1e-3)


def _is_convention(one: Term, a: Value, other: Term, b: Value, roughly: bool) -> bool:
    """Returns whether `other` may be `one` in another unit, or rounded as people round."""

    def near(number: float, share: float = 1e-6) -> bool:
        return abs(number - b.number) <= b.slack + share * abs(number)

    has_unit = other.side.counts_things or re.search(f"{UNIT}|%", other.side.spellings[0] + one.side.spellings[0])
    is_untidy = abs(a.number * 4 - round(a.number * 4)) > 1e-3
    is_angle = one.is_angle or "arc" in one.text
    gap = abs(a.number - b.number)
    factors = (*_METRIC_FACTORS, *_OTHER_FACTORS) if other.side.counts_things else _METRIC_FACTORS

    in_another_unit = has_unit and any(near(a.number * factor) or near(a.number / factor) for factor in factors)
    in_degrees = (
        re.search("π|arc", one.text) and (other.is_angle or "arc" in one.text) and near(math.degrees(a.number), 0.01)
    )
    in_radians = one.is_angle and "°" not in other.text and not other.names and near(math.radians(a.number), 0.01)
    with_pi_rounded = "π" in one.text and "π" not in other.text and near(a.number, 0.001)
    is_reflex = one.name[:1] == "∠" and b.number > 180 and near(360 - a.number)
    is_arc_without_sign = re.fullmatch(SEGMENT, one.name) and other.is_angle and not other.names
    is_whole_number = other.is_number and "." not in other.text
    is_rounded = is_whole_number and (gap < 1 if roughly else is_angle and is_untidy and gap < 0.5)
    is_count = other.is_number and other.side.counts_things and is_untidy and gap < 1
    return any(
        (in_another_unit, in_degrees, in_radians, with_pi_rounded, is_reflex, is_arc_without_sign, is_rounded, is_count)
    )


def is_ordered(left: Term, relation: str, right: Term) -> bool:
    """Returns whether an inequality holds in some reading."""
    for a in left.values:
        for b in right.values:
            sign = 0 if math.isclose(a.number, b.number, rel_tol=1e-7) else math.copysign(1, a.number - b.number)
            if sign in {"<": (-1,), ">": (1,), "≤": (-1, 0), "≥": (0, 1), "≠": (-1, 1)}[relation]:
                return True
    return False
