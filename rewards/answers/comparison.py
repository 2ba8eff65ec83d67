"""Compares a normalized answer with a normalized reference."""

import contextlib
import itertools
import re
from dataclasses import replace
from enum import IntEnum
from typing import Any

from rewards.answers.expressions import Unreadable, Void, evaluate
from rewards.answers.facts import Fact
from rewards.answers.notation import LIST, OR, VAGUE, inside, split
from rewards.answers.precision import EPSILON, MATH
from rewards.answers.things import same_name
from rewards.answers.units import DEGREE, METRE, RADIAN
from rewards.answers.values import (
    Bearing,
    Quantity,
    Reading,
    Relation,
    Sequence,
    Value,
    Words,
    read,
    read_interval,
    read_relation,
    read_series,
    rounds_to,
    words_key,
)

_VARIABLE = re.compile(r"(?<![a-z\\])[a-zα-ορ-ω]{1,2}(?![a-z])|∠|[A-Z].*[-+]|[-+].*[A-Z]")


class Match(IntEnum):
    """How well an answer matches a reference.

    It is ordered, so that `min` means "all of them" and `max` "any of them".
    """

    NO = 0
    UNKNOWN = 1
    REFERENCE_ROUNDED = 2
    ANSWER_ROUNDED = 3
    EXACT = 4

    @property
    def right(self) -> bool | None:
        return None if self is Match.UNKNOWN else self is not Match.NO


def compare(answer: str, reference: str) -> Match:
    """Returns how well a normalized answer matches a normalized reference."""
    if not answer:
        return Match.NO
    if answer.split() == reference.split():
        return Match.EXACT
    try:
        options = [read(text) for text in alternatives(reference)]
    except Void:
        return Match.UNKNOWN
    try:
        if len(options) > 1:
            return _all_alternatives(answer, options)
        if isinstance(options[0].value, Words) and len(pieces := items(reference)) > 1:
            return _listed(answer, pieces, options[0])
        return _single(answer, options[0])
    except Void:
        return Match.NO


def alternatives(text: str) -> list[str]:
    """Returns the values that `a or b`, `±a` or a set in braces stands for."""
    content = inside(text)
    if content and text[0] == "⦃":
        pieces = split(content, f"{OR}|,")
    else:
        pieces = split(content if content and len(split(content, OR)) > 1 else text, OR)
    signs = [("+", "-") if piece.count("±") == 1 else ("±",) for piece in pieces]
    return [piece.replace("±", sign) for piece, both in zip(pieces, signs, strict=True) for sign in both]


def items(text: str, count: int = 0) -> list[str]:
    """Returns the entries of a list. `30,120` is one number, unless it takes two entries to reach `count`."""
    pieces = [piece for piece in split(text, LIST) if piece]
    return pieces if len(pieces) >= count else [piece for piece in split(text, f"{LIST}|,") if piece]


def _all_alternatives(answer: str, options: list[Reading]) -> Match:
    offered = alternatives(answer)
    pieces = [item for text in offered for item in items(text, len(options) if len(offered) == 1 else 0)]
    table = [[_readings(read(piece), option) for option in options] for piece in pieces or [answer]]
    match = min(*map(max, table), *map(max, zip(*table, strict=True)))
    return min(match, Match.UNKNOWN) if len(pieces) != len(options) and match is not Match.EXACT else match


def _listed(answer: str, references: list[str], whole: Reading) -> Match:
    if read(answer).value == whole.value:
        return Match.EXACT
    pieces = items(answer, len(references))
    if len(pieces) != len(references):
        prose = any(isinstance(read(text).value, Words | Sequence) for text in (*items(answer), *references))
        return Match.UNKNOWN if prose and len(alternatives(answer)) == 1 else Match.NO
    table = [[compare(piece, reference) for reference in references] for piece in pieces]
    in_order = min(row[index] for index, row in enumerate(table))
    # Whether order matters in such a list is in the question, which we do not read.
    return max(in_order, min(Match.UNKNOWN, *map(max, table), *map(max, zip(*table, strict=True))))


def _single(answer: str, reference: Reading) -> Match:
    offered = alternatives(answer)
    if len(offered) > 1:
        return _hedge(offered, reference)
    reading = read(offered[0])
    if isinstance(reference.value, frozenset):
        return _statements(reading, reference.value)
    match = _readings(reading, reference)
    if (
        match is not Match.UNKNOWN
        or not isinstance(reading.value, Words)
        or isinstance(reference.value, Words | Relation)
    ):
        return match
    if isinstance(reference.value, Quantity):
        # `3 to 4` may also be a ratio, but then the reference is no plain number.
        is_range = reference.value.places is not None and re.search(r"[\d°]\s*(?:\\?to|∽|至|到)\s*\d", answer)
        if is_range or VAGUE.search(answer):
            return Match.NO
    pieces = [piece for piece in split(answer, rf"{LIST}|,|(?<=[\d°])\s+(?=\d)|(?<=[a-z])/(?=[A-Za-z]{{2}})") if piece]
    # `x = 3, y = 4` is a hedge where a number is wanted, but not where a point is.
    rivals = len(pieces) > 1 and all(type(read(piece).value) is type(reference.value) for piece in pieces)
    return _hedge(pieces, reference) if rivals else Match.UNKNOWN


def _hedge(pieces: list[str], reference: Reading) -> Match:
    """Compares several offered answers with one reference.

    Several answers where one is wanted are wrong, unless they are one value in several forms.
    """
    if any(len(re.findall(r"\b[a-z]{2,}\b", piece)) > 3 for piece in pieces):
        return Match.UNKNOWN  # A sentence that happens to hold an "or".
    if len(pieces) > 4 or not all(pieces):
        return Match.NO
    readings = [read(piece) for piece in pieces]
    match = min(_readings(reading, reference) for reading in readings)
    agree = all(max(_readings(a, b), _readings(b, a)).right for a, b in itertools.combinations(readings, 2))
    return match if agree and match.right else Match.NO


def _statements(answer: Reading, reference: frozenset[int]) -> Match:
    numbers = answer.value
    if not isinstance(numbers, frozenset):
        if not re.fullmatch(rf"(?:\(\d\)|\d(?!\d)|{LIST}|\s)+", answer.text):
            return Match.UNKNOWN
        numbers = frozenset(map(int, re.findall(r"\d", answer.text)))
    return Match.EXACT if numbers == reference else Match.NO


def _readings(answer: Reading, reference: Reading) -> Match:
    # A reference is in its final form, so its `4-5` is a range and not a difference. An answer's may be either.
    if theirs := read_series(reference.text):
        ours = read_series(answer.text)
        return (
            _values(ours, theirs)
            if ours and ours.kind == theirs.kind
            else min(_plain(answer, reference), Match.UNKNOWN)
        )
    for relation, other in ((answer, reference), (reference, answer)):
        if isinstance(relation.value, Relation) and len(relation.value.variables) == 1 and other.text[:1] in "([":
            with contextlib.suppress(Unreadable):
                return _relations(relation.value, read_interval(other.text, *relation.value.variables))
    match = _plain(answer, reference)
    return match if _same_bars(answer.text, reference.text) else min(match, Match.UNKNOWN)


def _same_bars(answer: str, reference: str) -> bool:
    """Returns whether two expressions take the absolute values of the same terms.

    Variables are tried at positive values, where `|k|` equals `k`. So the same terms must have bars.
    """
    try:
        ours, theirs = (
            [evaluate(term).samples for term in re.findall(r"\|([^|]+)\|", text) if _VARIABLE.search(term)]
            for text in (answer, reference)
        )
    except Unreadable:
        return False
    table = [[_proportional(a, b, any_sign=True) for b in theirs] for a in ours]
    return all(map(any, table)) and all(any(row[column] for row in table) for column in range(len(theirs)))


def _plain(answer: Reading, reference: Reading) -> Match:
    if isinstance(answer.value, Words) or isinstance(reference.value, Words):
        return Match.EXACT if words_key(answer.text) == words_key(reference.text) else Match.UNKNOWN
    match = _values(answer.value, reference.value)
    renamed = answer.name != reference.name and reference.name and (answer.name or re.search("[-+]", reference.name))
    if renamed and same_name(answer.name, reference.name):
        renamed = False
    if renamed or isinstance(answer.value, Relation) or isinstance(reference.value, Relation):
        return _as_relations(answer, reference, match)
    if match is Match.NO and any(_values(rounded, reference.value).right for rounded in answer.roundings):
        return Match.UNKNOWN  # `5√3 ≈ 9` is right for 9 only if the question asked for a whole number.
    if match is Match.NO:
        return max((_values(answer.value, rounded) for rounded in reference.roundings), default=match)
    return match


def _as_relations(answer: Reading, reference: Reading, as_values: Match) -> Match:
    try:
        ours, theirs = (
            r.value if isinstance(r.value, Relation) else read_relation(r.text) for r in (answer, reference)
        )
    except Unreadable:
        return min(as_values, Match.UNKNOWN)
    if ours.variables != theirs.variables:
        return min(as_values, Match.UNKNOWN)
    if _relations(ours, theirs).right:
        return Match.EXACT
    # `BA = 4.47` against `AB = 2√5`: the names are one variable, so the values decide.
    return as_values if as_values.right and len(ours.variables) == 1 and _same_letters(answer, reference) else Match.NO


def _relations(ours: Relation, theirs: Relation) -> Match:
    table = [
        [sign == other and _proportional(a, b, any_sign=sign in "=≠") for other, b in theirs.conditions]
        for sign, a in ours.conditions
    ]
    return Match.EXACT if all(map(any, table)) and all(map(any, zip(*table, strict=True))) else Match.NO


def _same_letters(answer: Reading, reference: Reading) -> bool:
    return sorted(answer.name) == sorted(reference.name)


def _proportional(ours: tuple[Any, ...], theirs: tuple[Any, ...], any_sign: bool) -> bool:
    top, bottom = max(zip(ours, theirs, strict=True), key=lambda pair: abs(pair[1]))
    if abs(top) < EPSILON or abs(bottom) < EPSILON or not (any_sign or MATH.re(top / bottom) > 0):
        return False
    return all(abs(a - b * top / bottom) < EPSILON for a, b in zip(ours, theirs, strict=True))


def _values(answer: Value, reference: Value) -> Match:
    match answer, reference:
        case Quantity(), Quantity():
            return _quantities(answer, reference)
        case Sequence(), Sequence():
            if answer.kind != reference.kind or len(answer.terms) != len(reference.terms):
                return Match.NO
            if answer.kind != ":":
                return min(map(_quantities, answer.terms, reference.terms))
            ours, theirs = (
                zip(*(t.expression.samples for t in side.terms), strict=True) for side in (answer, reference)
            )
            same = all(_proportional(a, b, any_sign=False) for a, b in zip(ours, theirs, strict=True))
            return Match.EXACT if same else Match.NO
        case Bearing(), Bearing():
            return _quantities(answer.from_north, reference.from_north)
        case (Bearing(), Quantity()) | (Quantity(), Bearing()):
            sides = (answer, reference)
            from_north = [side.from_north if isinstance(side, Bearing) else side for side in sides]
            written = [side.written if isinstance(side, Bearing) else side for side in sides]
            # The question may have given the directions, and asked only for the angle.
            return max(_values(*from_north), min(_values(*written), Match.UNKNOWN))
        case Fact(), Fact() if answer.terms == reference.terms and {answer.sign, reference.sign} == {"∥", "⊥"}:
            return Match.NO
        case (Fact(), _) | (_, Fact()):
            # Other letters may name the same line, and `AB ≅ CD` says that `AB = CD`.
            return Match.EXACT if answer == reference else Match.UNKNOWN
        case (Relation() as relation, other) | (other, Relation() as relation):
            bound = isinstance(other, Quantity) and all(sign != "=" for sign, _ in relation.conditions)
            return Match.NO if bound else Match.UNKNOWN
        case (frozenset(), Quantity()) | (Quantity(), frozenset()):
            return Match.UNKNOWN
    return Match.EXACT if answer == reference else Match.NO


def _quantities(answer: Quantity, reference: Quantity) -> Match:
    if "m" in answer.expression.variables | reference.expression.variables:
        answer, reference = _with_variable_m(answer), _with_variable_m(reference)
    ours, theirs = answer.unit, reference.unit
    if ours and theirs:
        if (ours.dimension, ours.power) != (theirs.dimension, theirs.power):
            return Match.UNKNOWN if "other" in (ours.dimension, theirs.dimension) else Match.NO
        return _numbers(answer, reference, ours.size / theirs.size if ours.size and theirs.size else 1)
    match, unit = _numbers(answer, reference, 1), ours or theirs
    bare = reference if ours else answer
    if unit is None:
        # 60 and π/3 are one answer only if the question is about an angle.
        for side, factor in ((answer, RADIAN.size), (reference, 1 / RADIAN.size)):
            if match is Match.NO and side.expression.radians and _numbers(answer, reference, factor).right:
                return Match.UNKNOWN
        return match
    if unit.dimension == "percent":
        if match.right and 0 < abs(bare.value) < 1:
            return Match.UNKNOWN  # 0.5 is more likely a half than half a percent.
        size = MATH.one / 100
    elif unit == DEGREE and bare.expression.radians:
        size = 1 / RADIAN.size
        match = max(match, Match.UNKNOWN) if bare.expression.variables else match
    elif unit == RADIAN and not bare.expression.radians:
        size = RADIAN.size
    else:
        return match
    return max(match, _numbers(answer, reference, size if ours else 1 / size))


def _with_variable_m(quantity: Quantity) -> Quantity:
    """Rereads the unit `m` as a variable. Beside `m/2`, the `m` of `0.5m` is not metres."""
    if quantity.unit is None or quantity.expression.variables or replace(quantity.unit, power=1) != METRE:
        return quantity
    power = evaluate(f"m^{quantity.unit.power}")
    return Quantity(replace(power, samples=tuple(quantity.value * sample for sample in power.samples)))


def _numbers(answer: Quantity, reference: Quantity, factor: Any) -> Match:
    """Compares two quantities by value. `factor` takes the answer to the reference's unit."""
    ours, theirs = answer.expression, reference.expression
    if all(abs(a * factor - b) < EPSILON for a, b in zip(ours.samples, theirs.samples, strict=True)):
        return Match.EXACT
    if ours.variables or theirs.variables:
        # A name that the reference does not use may be another name for the same thing.
        return Match.UNKNOWN if theirs.variables and ours.variables - theirs.variables else Match.NO
    if answer.places:
        three_digits = abs(answer.value) * 10**answer.places > 99.5
        if three_digits and rounds_to(reference.value / factor, answer.value, answer.places):
            return Match.ANSWER_ROUNDED
    value = answer.value * factor
    if reference.places and rounds_to(value, reference.value, reference.places):
        close = abs(value - reference.value) <= min(abs(value), abs(reference.value)) / 50 + EPSILON
        return Match.REFERENCE_ROUNDED if close else Match.NO
    return Match.NO
