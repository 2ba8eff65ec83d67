"""Reads one answer, already normalized: a quantity, a point, a ratio, a bearing, a relation, statements or words."""

import functools
import itertools
import re
from dataclasses import dataclass, replace
from typing import Any

from rewards.answers.bearings import split_bearing
from rewards.answers.expressions import NUMBER, Expression, Unreadable, Void, evaluate
from rewards.answers.facts import Fact, read_fact
from rewards.answers.notation import AND, inside, split
from rewards.answers.precision import EPSILON, MATH
from rewards.answers.units import DEGREE, Unit, split_unit


@dataclass(frozen=True)
class Quantity:
    expression: Expression
    unit: Unit | None = None
    places: int | None = None
    """Digits after the point, if it is written as a plain number; 0 for a whole one."""

    @property
    def value(self) -> Any:
        return self.expression.samples[0]


@dataclass(frozen=True)
class Sequence:
    kind: str
    """The brackets of a point or an interval, ":" for a ratio of three or more terms, or the joint of a series."""
    terms: tuple[Quantity, ...]


@dataclass(frozen=True)
class Relation:
    conditions: tuple[tuple[str, tuple[Any, ...]], ...]
    """Each is one of = ≠ < ≤, and the samples of an expression that stands in that relation to zero."""
    variables: frozenset[str]


@dataclass(frozen=True)
class Bearing:
    from_north: Quantity
    """The angle clockwise from north."""
    written: Quantity
    """The angle as it is written: 45° in `N 45° W`."""


@dataclass(frozen=True)
class Words:
    key: str


Value = Quantity | Sequence | Bearing | Relation | Fact | Words | frozenset[int] | bool


@dataclass(frozen=True)
class Reading:
    text: str
    value: Value
    name: str = ""
    """What stands before the first equals sign, as in `AB = 13`."""
    roundings: tuple[Quantity, ...] = ()
    """The other numbers in a chain such as `2√5 ≈ 4.47`."""


_TRUTH = dict.fromkeys(("yes", "true", "是", "是的", "对", "正确"), True)
_TRUTH |= dict.fromkeys(("no", "false", "否", "不是", "错", "错误"), False)
_COUNTING = "zero one two three four five six seven eight nine ten eleven twelve"
_NUMERALS = {
    word: str(number) for words in (_COUNTING.split(), "零一二三四五六七八九十") for number, word in enumerate(words)
}
_JOINTS = {"*": r"\*|\bby\b|(?<=[\d\s])x(?=\s*\d)", "-": r"(?<=.)-|∽|\bto\b|至|到"}
_PLAIN = re.compile(r"(?:[-\d./\s{}°]|\\frac)+")
_SIGNS = "[=≠<>≤≥]"


@functools.lru_cache(maxsize=4096)
def read(text: str) -> Reading:
    """Raises Void. What is not mathematics is read as words."""
    key = words_key(text)
    if key in _TRUTH:
        return Reading(text, _TRUTH[key])
    if re.fullmatch("[①-⑳]+", marks := re.sub(rf"{AND}|[\s,、;]", "", text)):
        return Reading(text, frozenset(ord(mark) - ord("①") + 1 for mark in marks))
    if fact := read_fact(text):
        return Reading(text, fact)
    try:
        if member := re.fullmatch(r"([a-zA-Zα-ω]+)\s*∈\s*(.+)", text):
            return Reading(text, read_interval(member[2], member[1]))
        if re.search("[≠<>≤≥]", text):
            return Reading(text, read_relation(re.sub(r"^[a-z]\s*\|(?!.*\|)", "", text)))
        return _chain(_NUMERALS.get(key, text))
    except Unreadable:
        return Reading(text, Words(key))


def read_interval(text: str, name: str) -> Relation:
    """Reads an interval as a relation: `(2, 10]` says of x that 2 < x ≤ 10."""
    if len(ends := split(inside(text) or "", ",")) != 2 or text[0] not in "([":
        raise Unreadable
    low = "" if re.fullmatch(r"-\s*∞", ends[0]) else ends[0] + ("≤" if text[0] == "[" else "<")
    high = "" if re.fullmatch(r"\+?\s*∞", ends[1]) else ("≤" if text[-1] == "]" else "<") + ends[1]
    return read_relation(f"{low} {name} {high}")


def read_series(text: str) -> Sequence | None:
    """Reads plain numbers as dimensions, such as `6 × 8`, or with hyphens, as in `4-5` and `30°-60°-90°`."""
    for kind, joint in _JOINTS.items():
        pieces = split(text.rpartition("=")[2].strip(), joint)
        if len(pieces) > 1 and all(_PLAIN.fullmatch(split_unit(piece)[0]) for piece in pieces):
            try:
                terms = list(map(_quantity, pieces))
            except (Unreadable, Void):
                return None
            if kind == "*":
                return Sequence(kind, tuple(sorted(terms, key=lambda term: term.value)))
            if len(terms) > 2 or terms[0].value < terms[1].value:  # `180-2m` is no range.
                return Sequence(kind, tuple(terms))
    return None


def read_relation(text: str) -> Relation:
    """Reads an equation, an inequality, or several that are joined by "and"."""
    if len(clauses := split(text, AND)) > 1:
        both = list(map(read_relation, clauses))
        return Relation(sum((one.conditions for one in both), ()), frozenset().union(*(one.variables for one in both)))
    sides = [_quantity(side).expression for side in split(text, _SIGNS)]
    signs = re.findall(_SIGNS, text)
    if not signs or len(signs) != len(sides) - 1:
        raise Unreadable
    conditions = []
    for sign, (left, right) in zip(signs, itertools.pairwise(sides), strict=True):
        if sign in ">≥":
            sign, left, right = {">": "<", "≥": "≤"}[sign], right, left
        conditions.append((sign, tuple(a - b for a, b in zip(left.samples, right.samples, strict=True))))
    return Relation(tuple(conditions), frozenset().union(*(side.variables for side in sides)))


def rounds_to(value: Any, rounded: Any, places: int) -> bool:
    """Returns whether `rounded` is `value` to that many places, with halves going away from zero."""
    if MATH.im(value):
        return False
    scale = MATH.mpf(10) ** places
    nearest = MATH.sign(value) * MATH.floor(abs(value) * scale + 0.5 + EPSILON)
    return abs(nearest - rounded * scale) < 0.25


def words_key(text: str) -> str:
    """Returns a key by which answers in words are compared.

    Words without what does not change them: case, articles, spacing and quotation marks.
    """
    text = re.sub(r"^(?:[Aa]n?|[Tt]he)\s+(?=[A-Za-z][a-z]{2})", "", text)
    if re.search("[a-z]{2}", text) or text.isalpha():
        text = text.casefold()
    return re.sub(r"(?<=[a-z]{2})-(?=[a-z]{2})|^['“]+|(?<=[a-zA-Z]{2})['!]+$|(?<!\d)\s|\s(?!\d)", "", text)


def _chain(text: str) -> Reading:
    """Reads `name = value ≈ value`, with any number of either, or else an equation."""
    terms = split(re.sub(r"(?<=[\dπ}])\s+\((\d+\.\d+)\)$", r"≈\1", text).lstrip("=≈ \t"), "[=≈]")
    if len(terms) == 1:
        return Reading(text, _value(terms[0]))
    if is_name(terms[-1]) and not any(map(is_name, terms[:-1])):
        terms.reverse()
    names = list(itertools.takewhile(is_name, terms[:-1]))
    values = [_value(term) for term in terms[len(names) :]]
    name = re.sub(r"[\s{}]|^m\s*(?=∠)", "", names[0]) if names else ""
    quantities = [value for value in values if isinstance(value, Quantity)]
    if len(quantities) < len(values):
        if len(values) > 1:
            raise Unreadable
        return Reading(text, values[0], name)
    if names and not quantities[-1].expression.variables:
        # A formula on the way to a number, as in `S = πr^2 = 25π`.
        quantities = list(itertools.dropwhile(lambda quantity: quantity.expression.variables, quantities))
    if not any(quantity.expression.variables for quantity in quantities):
        exact = _exact_one(quantities, approximate="≈" in text)
        unit = exact.unit or next((other.unit for other in quantities if other.unit and _near(exact, other)), None)
        return Reading(text, replace(exact, unit=unit), name, tuple(q for q in quantities if q is not exact))
    if len(quantities) == 1 and not quantities[0].expression.variables & {name.strip() for name in names}:
        return Reading(text, quantities[0], name)
    return Reading(text, read_relation(text))


def is_name(term: str) -> bool:
    """Returns whether a term is a name, such as `x`, `∠1`, `S_{△ABC}`, `tan C`, `AB:CD` or `Area`, and not `2x`."""
    bare = re.sub(r"_\s*(?:\{[^{}]*\}|\w)|∠\s*\d+|(?<=[A-Z])\d|\([a-z],\s*[a-z]\)", "x", term)
    return bool(re.search(r"[^\W\d]", bare)) and not re.search(
        r"[\dπ√,;、①-⑳]|^-|(?i:\bno[tr]?\b|never|n't)|不|非", bare
    )


def _exact_one(quantities: list[Quantity], approximate: bool) -> Quantity:
    """Returns the number in a chain of which all the others are restatements or roundings."""
    for exact in sorted(quantities, key=lambda quantity: (quantity.places is not None, -(quantity.places or 0))):
        if all(_restates(other, exact, approximate) for other in quantities):
            return exact
    raise Void


def _restates(other: Quantity, exact: Quantity, approximate: bool) -> bool:
    values = [exact.value]
    if exact.unit and other.unit:
        if (exact.unit.dimension, exact.unit.power) != (other.unit.dimension, other.unit.power):
            return False
        if exact.unit.size and other.unit.size:
            values = [exact.value * exact.unit.size / other.unit.size]
    elif unit := exact.unit or other.unit:
        factor = {"angle": MATH.pi / 180, "percent": MATH.one / 100}.get(unit.dimension, 1)
        values.append(exact.value * factor if exact.unit else exact.value / factor)
    for value in values:
        if abs(value - other.value) < EPSILON:
            return True
        if other.places is not None and (other.places or approximate):
            # Working with π = 3.14 misses the last digit, and takes nothing from an exact value beside it.
            sloppy = exact.places is None and abs(value - other.value) < 0.005 * abs(value)
            if sloppy or rounds_to(value, other.value, other.places):
                return True
    return False


def _near(exact: Quantity, other: Quantity) -> bool:
    return abs(exact.value - other.value) <= abs(exact.value) / 2


def _value(text: str) -> Quantity | Sequence | Bearing:
    if bearing := split_bearing(text):
        start, turn, angle = bearing
        written = _quantity(angle)
        samples = tuple((start + turn * sample) % 360 for sample in written.expression.samples)
        return Bearing(replace(written, expression=replace(written.expression, samples=samples)), written)
    point = re.sub(r"^[A-Z]'*(?:_?\{?\d\}?)?\s*(?=\()", "", text)
    if (content := inside(point)) and len(terms := split(content, ",")) > 1:
        if point[0] not in "([":
            raise Unreadable
        # The end of an interval that has none is read as a variable, which equals only itself.
        terms = [re.sub(r"^([-+]?)\s*∞$", r"\1ω_{∞}", term) for term in terms]
        return Sequence(point[0] + point[-1], tuple(map(_quantity, terms)))
    if len(terms := split(text, "[:比]")) == 1:
        return _quantity(text)
    quantities = tuple(map(_quantity, terms))
    if len({quantity.unit for quantity in quantities}) > 1:
        raise Unreadable
    if len(terms) > 2:
        return Sequence(":", quantities)
    return Quantity(replace(evaluate("({})/({})".format(*(split_unit(term)[0] for term in terms))), degrees=False))


def _quantity(text: str) -> Quantity:
    # Degrees and minutes in Chinese end in 分 or 秒, which are no units there.
    number, unit = (text, None) if re.search(r"度\s*\d", text) else split_unit(text)
    expression = evaluate(re.sub(r"(?<=\d)\.$", "", number))
    if expression.degrees and unit not in (None, DEGREE):
        raise Unreadable
    plain = re.fullmatch(rf"[-+]?\s*(?:\d+,)*({NUMBER})\s*°?", inside(number) or number)
    places = len(plain[1].partition(".")[2]) if plain else None
    return Quantity(expression, DEGREE if expression.degrees else unit, places)
