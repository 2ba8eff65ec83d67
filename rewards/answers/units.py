"""Reads the unit at the end of a value."""

import re
from dataclasses import dataclass
from typing import Any

from rewards.answers.notation import split
from rewards.answers.precision import MATH


@dataclass(frozen=True)
class Unit:
    dimension: str
    size: Any
    """In the dimension's base unit. None for "units", which stands for any length."""
    power: int = 1


_NAMES = {
    ("length", "0.001"): "mm|millimet(?:er|re)s?|毫米",
    ("length", "0.01"): "cm|centimet(?:er|re)s?|厘米|公分",
    ("length", "0.1"): "dm|decimet(?:er|re)s?|分米",
    ("length", "1"): "m|met(?:er|re)s?|米",
    ("length", "1000"): "km|kilomet(?:er|re)s?|千米|公里",
    ("length", "0.0254"): "in|inch(?:es)?|英寸",
    ("length", "0.3048"): "ft|foot|feet|英尺",
    ("length", "0.9144"): "yds?|yards?|码",
    ("length", "1609.344"): "mi|miles?|英里",
    ("length", "1852"): r"n\s?mile|nautical\smiles?|海里",
    ("length", None): "u|units?|个?单位(?:长度)?",
    ("angle", "1"): "deg|degrees?|度",
    ("angle", "radian"): "rads?|radians?|弧度",
    ("percent", "1"): r"%|per\s?cent",
    ("time", "1"): "s|secs?|seconds?|秒",
    ("time", "60"): "mins?|minutes?|分钟",
    ("time", "3600"): "h|hours?|小时",
    ("mass", "1"): "g|grams?|克",
    ("mass", "1000"): "kg|kilograms?|千克|公斤",
    ("mass", "453.59237"): "lbs?|pounds?",
    ("mass", "28.349523125"): "oz|ounces?",
    ("mass", "1e6"): "tonnes?|tons?|吨",
    ("volume", "1e-3"): "L|lit(?:er|re)s?|升",
    ("volume", "1e-6"): "ml|cc|millilit(?:er|re)s?|毫升",
    ("volume", "0.003785411784"): "gal|gallons?",
    ("area", "1e4"): "ha|hectares?|公顷",
    ("area", "4046.8564224"): "acres?",
    ("speed", "3.6"): "m/s|met(?:er|re)s per second|米/秒",
    ("speed", "1"): "km/h|kph|kilomet(?:er|re)s per hour|千米/小?时",
    ("speed", "1.609344"): "mph|mi/h|miles per hour",
    ("speed", "1.852"): "knots?|海里/小?时",
    ("speed", "1.09728"): "ft/s|feet per second",
    ("speed", "0.036"): "cm/s|厘米/秒",
    ("money", "1"): "dollars?|yuan|euros?|元",
    ("count", "1"): "(?:side|edge|face|diagonal|triangle|line|point|pair|piece|tile|way)s?|vertices|[个条边种块次对]",
}
UNIT = "|".join(reversed(_NAMES.values()))
"""The names of all units. Those that start with another's name, as `m/s` does, come before it."""
# A plural that is set as text says what was counted, as in `48\text{ bricks}`, unless it is itself a number.
_NUMBERS = r"halves|thirds|quarters|\w+ths|times|plus|minus|less|tens|hundreds|thousands|\w+illions|dozens|roots"
_NAMES["other", "1"] = rf"(?<=\t)(?:(?!{_NUMBERS})[a-z]{{3,}}s|(?-i:N))"
_POWERS = {"area": 2, "volume": 3}
_UNITS = [Unit(dimension, 180 / MATH.pi if size == "radian" else size and MATH.mpf(size)) for dimension, size in _NAMES]
_UNIT = re.compile(
    r"(?P<bracket>\(\s*)?(?:(?P<square>square|sq\.?|平方)\s*|(?P<cubic>cubic|cu\.?|立方)\s*|(?<![a-z\\])|(?=[^a-z]))"
    + "(?P<name>{})".format("|".join(f"(?P<u{index}>{names})" for index, names in enumerate(_NAMES.values())))
    + r"\.?(?:\s*\^\s*(?:\{\s*(?P<braced>[23])\s*\}|(?P<raised>[23]))|(?P<typed>[23])|\s+(?P<word>squared|cubed))?"
    + r"(?(bracket)\s*\))$",
    re.IGNORECASE,
)
METRE = Unit("length", MATH.one)
DEGREE = Unit("angle", MATH.one)
RADIAN = Unit("angle", 180 / MATH.pi)


def split_unit(text: str) -> tuple[str, Unit | None]:
    """Splits a value into its text and its unit.

    Degree signs are left for `expressions`, since they can be anywhere.
    """
    match = _UNIT.search(text)
    if match is None:
        return text, None
    before = text[: match.start()]
    number = before.strip()
    if not number or number[-1] in "+-*/^_(√∠" or (len(match["name"]) == 1 and _is_variable(match, before)):
        return text, None
    unit = next(unit for index, unit in enumerate(_UNITS) if match[f"u{index}"])
    mark = match["braced"] or match["raised"] or match["typed"] or (match["word"] or "").lower()
    power = 2 if match["square"] or mark in ("2", "squared") else 3 if match["cubic"] or mark else 1
    if length_power := _POWERS.get(unit.dimension):  # A litre is a cubic decimetre.
        return (number, Unit("length", unit.size, length_power)) if power == 1 else (text, None)
    return number, Unit(unit.dimension, unit.size and unit.size**power, power)


def _is_variable(match: re.Match[str], before: str) -> bool:
    """Returns whether a final letter is a variable and not a unit.

    A lone letter is a unit if it is set as text. So are `m` and `L` after one number, as in `4√3m`.
    """
    letter = match["name"]
    if not (letter.isascii() and letter.isalpha()):
        return False
    if letter.isupper() and letter not in "LN":
        return True
    if before.endswith("\t") or match["square"] or match["cubic"]:
        return False
    has_variables = re.search("[A-Za-zα-ορ-ω]", before.replace("\\frac", ""))
    return letter not in "mL" or bool(has_variables) or len(split(before.lstrip("-"), "[-+]")) > 1
