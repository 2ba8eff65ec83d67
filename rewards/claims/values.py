"""Works out the values that one side of a relation may have, with the answer checker's parser."""

import functools
import itertools
import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rewards.answers.expressions import Unreadable, Void, evaluate
from rewards.claims.phrases import QUANTITY, UNIT

NAME = re.compile(
    rf"\\[A-Za-z]+|(?:arc)?(?:sin|cos|tan|cot|sec|csc)"
    rf"|(?P<name>{QUANTITY}|(?:[A-Z]+|[a-zα-ορ-ω])(?:_\{{[^{{}}]*\}}|_\w+)?'*)"
)
PLAIN_NUMBER = re.compile(r"-?\d{1,15}(?:\.\d{1,15})?°?")
_DECIMAL = re.compile(r"(?<![\d.\ue010])\d*\.\d+")
_MEASURED = "\ue010"
"""Stands before a number that was put in for a name, and so was not rounded by the writer."""
_MOST_READINGS, _MOST_TERMS = 24, 40

Meanings = Callable[[str], Sequence[str]]
"""Returns what may be put in for a name, from `number_for`. It is empty for an unknown."""


class Value(NamedTuple):
    number: float
    slack: float = 0
    """How far off it may be, because decimals in it were rounded."""


def number_for(value: float, degrees: bool = False) -> str:
    """Returns the text that stands for a name whose value is known."""
    sign, unit = "-" if value < 0 else "", "°" if degrees else ""
    return f"({sign}{_MEASURED}{abs(value):.12f}{unit})"


def names_in(side: str) -> list[str]:
    return list(dict.fromkeys(match["name"] for match in NAME.finditer(side) if match["name"]))


def values_of(side: str, meanings: Meanings) -> list[Value]:
    """Returns every value that a side may be meant to have, or none if one of its readings cannot be worked out."""
    side = re.sub(UNIT, "", side).strip()
    names = names_in(side)
    options = [meanings(name) for name in names]
    if not 0 < math.prod(map(len, options)) <= _MOST_READINGS or len(re.findall(r"[-+*/^√(\\]", side)) > _MOST_TERMS:
        return []
    values = []
    for chosen in itertools.product(*options):
        for reading in _readings(_filled(side, dict(zip(names, chosen, strict=True)))):
            if (value := _value(reading)) is None:
                return []
            values.append(value)
    return values


def _filled(side: str, numbers: dict[str, str]) -> str:
    return NAME.sub(lambda match: numbers.get(match["name"], match[0]), side).replace("°)°", "°)")


def _readings(text: str) -> list[str]:
    """Returns the ways to read a text that has no names."""
    if re.search(r"\d,\d|(?<![\d.])0\d|\d:\d\d.*[-+]|%.*[-+]|[-+].*%|arc.*[-+]|[-+].*arc|\.\.\.", text):
        return ["?"]  # a decimal comma, a time, a numeral in another base, a share that is added, or an open series
    if re.search(rf"√ ?(?:[\d.]+|\({_MEASURED}[\d.]+\))\^[^-+]*[-+]|\([^()]*:[^()]*\)", text):
        return ["?"]  # a root that has lost its bar, as in `√3^2+4^2`, or a ratio in brackets
    if text.count(":") == 1:
        text = "({})/({})".format(*text.split(":"))
    readings = [text]
    for pattern, ways in (
        (r"(?<![\d.^√/])(\d+)/(\d+) ?(?=[√π(])", (r"\\frac{\1}{\2}*", r"\1/\2/")),
        (r"(?<![\d.^√])(\d+) ?(\\frac ?\{\d+\} ?\{\d+\})", (r"\1\2", r"\1*\2")),
        (r"(sin|cos|tan) ?(\(?)(\d+(?:\.\d+)?+)(?!\d| ?[°π*/])", (r"\1\2\3°",)),
        ("%", ("", "/100")),
    ):
        if re.search(pattern, text):
            readings = list(dict.fromkeys(re.sub(pattern, way, one) for one in readings for way in ways))
    if re.search(r"/ ?[\d.]+ ?/ ?\d", text) and len(fractions := re.findall(r"[\d.]+ ?/ ?[\d.]+", text)) == 2:
        readings.append(text.replace(fractions[1], f"({fractions[1]})"))  # as in `1/2 / 1/4`
    return readings


@functools.lru_cache(maxsize=4096)
def _value(text: str) -> Value | None:
    if PLAIN_NUMBER.fullmatch(text):
        places = len(text.rstrip("°").partition(".")[2])
        return Value(float(text.rstrip("°")), 0.99 * 10**-places if places else 0)
    if (number := _number(text)) is None:
        return None
    slack = 0.0
    for decimal in itertools.islice(_DECIMAL.finditer(text), 8):
        digits = decimal[0].replace(".", "").lstrip("0")
        exact_digits = 1 if decimal[0].startswith("0") and len(decimal[0]) >= 4 else 2
        if len(digits) > exact_digits and not re.search(r"\.(0+|5|25|75)$", decimal[0]):
            if (nudged := _number(f"{text[: decimal.end()]}6{text[decimal.end() :]}")) is None:
                return None
            slack += abs(nudged - number)
    return Value(number, slack)


def _number(text: str) -> float | None:
    if measured := re.fullmatch(rf"\({_MEASURED}([\d.]+)°?\)", text):
        return float(measured[1])
    try:
        expression = evaluate(text.replace(_MEASURED, ""))
    except (Unreadable, Void):
        return None
    number = complex(expression.samples[0])
    if expression.variables:
        return None
    # A root of a negative number is negative if it is an odd one, and otherwise equals no length.
    return -abs(number) if number.imag else number.real
