"""Reads the one thing that a question asks for, and its unit, and holds an answer to them.

A question that asks for several things, or not in plain words, asks for nothing here.
"""

import functools
import re
from typing import NamedTuple

from rewards.answers.comparison import alternatives
from rewards.answers.expressions import Void
from rewards.answers.notation import normalize, split
from rewards.answers.things import Thing, differ, thing
from rewards.answers.units import Unit, split_unit
from rewards.answers.values import Quantity, is_name, read
from rewards.answers.word_patterns import MEASURE

_VERB = (
    r"(?i:\b(?:find|calculate|compute|determine|evaluate|work out|solve for|what(?: is|'s| are| was| will be)?"
    r"|which(?= of| one)|how(?: (?:big|large|long) is)?(?= [a-z]))\b)|(?<![要需所])求(?!证)出?"
)
_BLANK = r"多少|几(?![何个]体|何)|\(\s*\)|(?:\\?_){2,}"
_CONDITION = re.compile(r"\b(?:if|when|given|where|whose|which|that|with|using)\b|,\s*(?:若|其中|使)")
_UNIT = rf"(?P<unit>{MEASURE})(?!\s*(?:/|每|(?:per|an?|cubes|squares|blocks|tiles|and|or)\b))"
_ENDS = r"(?=\s*(?:[,)]|$|(?:of|to|correct|rounded|between|from|is|does|do)\b))"
_IN_UNIT = re.compile(rf"[\s,(]*\bin {_UNIT}{_ENDS}\s*[,)]?|\s*\((?:单位|[Uu]nit): ?(?P<noted>{MEASURE})\)")
_HOW_MANY = re.compile(rf"(?i:(?:the )?(?:total )?(?:many|number of)) (?:more |fewer )?{_UNIT}")
_INSTRUCTION = re.compile(
    rf"(?i:\b(?:answer|result)(?: should be| must be)?(?: given| expressed)? in) {_UNIT}{_ENDS}"
    rf"|(?:以|用)(?P<noted>{MEASURE})(?:[为作]单位|制?表示)|^In (?P<leading>{MEASURE}), (?:what|how|find)"
)
_TRAILER = re.compile(
    r"\s*(?:[,(]|\b(?:(?:correct |rounded )?to (?:the nearest|\w+ (?:dec|sig))"
    r"|in (?:the |this )?(?:figure|diagram|triangle|△)|in terms of)).*"
)
_LISTED = re.compile(r", ?(?!(?:correct|rounded|to|in|giving)\b|结果|精确|保留)\S|(?:sin|cos|tan) ?\(")
_DIMENSIONS = {("length", 1): "length", ("length", 2): "area", ("length", 3): "volume"}


class Asked(NamedTuple):
    thing: Thing | None = None
    unit: str = ""
    """As the question writes it."""


@functools.lru_cache(maxsize=256)
def asked(question: str) -> Asked:
    """Returns the thing and the unit that a question plainly asks for."""
    sentences = re.split(r"[.?;](?!\d)\s*", " ".join(normalize(question).split()))
    requests = [sentence for sentence in sentences if re.search(f"{_VERB}|{_BLANK}", sentence)]
    if len(requests) != 1 or any(len(re.findall(mark, requests[0])) > 1 for mark in (_VERB, _BLANK)):
        return Asked()
    wanted, unit = _request(requests[0])
    units = {unit} | {_written_unit(_INSTRUCTION.search(sentence)) for sentence in sentences}
    units.discard("")
    unit = units.pop() if len(units) == 1 else ""
    measured = _dimension(_unit(unit))
    if wanted and wanted.kind == "segment" and re.search(r"(?i)\barc\b|弧|⌒", requests[0]):
        wanted = None
    if wanted and measured and wanted.dimension not in ("", measured):
        return Asked()  # As in "the area in cm".
    return Asked(wanted, unit if measured else "")


def _request(sentence: str) -> tuple[Thing | None, str]:
    """Returns the thing and the unit in the sentence that asks."""
    phrase, unit = re.split(_VERB, sentence)[-1].strip(), ""
    if blank := re.search(_BLANK, phrase):
        after = re.match(rf"\s*{_UNIT}", phrase[blank.end() :])
        unit = _written_unit(after)
        phrase = re.split(r",|\bthen\b|则|那么|问", phrase[: blank.start()])[-1]
        phrase = re.sub(r"(?:大?约?[为是有]|等于|=|\bis(?: equal to)?|\bequals)\s*$", "", phrase.strip())
        if (counted := _unit(unit)) and counted.dimension == "count":
            return Thing("count"), ""
    phrase, *conditions = (piece.strip() for piece in _CONDITION.split(phrase))
    if conditions and (last := re.search(rf", in {_UNIT}$", conditions[-1])):
        unit = _written_unit(last)
    if counted_unit := _written_unit(_HOW_MANY.match(phrase)):
        if _dimension(_unit(counted_unit)):
            return None, counted_unit
    elif len(stated := list(_IN_UNIT.finditer(phrase))) == 1:
        unit, phrase = _written_unit(stated[0]), _IN_UNIT.sub(" ", phrase)
    if re.search(r"\b(?:(?:square|cube|reciprocal|product|ratio)s? of the|divided)\b", phrase):
        return None, ""  # The unit is that of a term, and not of the result.
    wanted = Thing("count") if phrase.startswith("many ") else thing(_without_trailer(phrase))
    if re.match(r"(?:far|tall|high|wide|deep)\b", phrase):
        wanted = Thing("length")
    if wanted and wanted.kind == "count" and _names_a_measure(phrase):
        wanted = None
    return wanted, unit


def _without_trailer(phrase: str) -> str:
    """Drops what follows the thing, such as how to round it. A list, as in `x, y`, stays whole."""
    return phrase if _LISTED.search(phrase) else _TRAILER.sub("", phrase)


def _names_a_measure(phrase: str) -> bool:
    words = re.findall(r"[a-z]{2,}|%", phrase)
    return any(_dimension(_unit(word)) for word in words if word != "in") or bool(re.search("percent|units", phrase))


def _written_unit(match: re.Match[str] | None) -> str:
    return next(filter(None, match.groupdict().values()), "") if match else ""


def _unit(text: str) -> Unit | None:
    return split_unit(f"1\t{text.replace('°', 'degrees')}")[1]


def _dimension(unit: Unit | None) -> str:
    """Returns what a unit measures. It is empty for "units", and for the names of things that are counted."""
    if unit is None or unit.size is None or unit.dimension in ("count", "other"):
        return ""
    return _DIMENSIONS.get((unit.dimension, unit.power), unit.dimension)


def _constant(text: str) -> Quantity | None:
    try:
        value = read(text).value
    except Void:
        return None
    return value if isinstance(value, Quantity) and not value.expression.variables else None


def in_asked_unit(reference: str, answer: str, question: str) -> str:
    """Returns a reference that is a bare number with the unit that is asked for, where the answer has a unit too."""
    wanted, unit = asked(question)
    given = [value for value in map(_constant, alternatives(answer)) if value]
    about_angle = _dimension(_unit(unit)) == "angle" or (wanted is not None and wanted.kind == "angle")
    if about_angle and given and all(value.unit is None and value.expression.radians for value in given):
        unit = unit or "degrees"
    elif not any(_dimension(value.unit) not in ("", "speed") or _same_dimension(value, unit) for value in given):
        return reference  # "How many km does it go in an hour?" may be answered in km/h.
    if _dimension(_unit(unit)) in ("", "percent"):
        return reference
    pieces = alternatives(reference)
    values = list(map(_constant, pieces))
    in_degrees = _unit(unit) == _unit("degrees")
    if not all(value and value.unit is None and not (in_degrees and value.expression.radians) for value in values):
        return reference
    measured = [f"{piece}\t{unit.replace('°', 'degrees')}" for piece in pieces]
    return " or ".join(measured) if all(map(_constant, measured)) else reference


def _same_dimension(value: Quantity, unit: str) -> bool:
    return _dimension(value.unit) == _dimension(_unit(unit)) != ""


def in_another_dimension(answer: str, reference: str, question: str) -> bool:
    """Returns whether an answer's unit measures another kind of quantity than is asked for, as degrees for an area."""
    wanted, given, right = asked(question).thing, _constant(answer), _constant(reference)
    if not (wanted and wanted.dimension and given and right) or right.unit:
        return False
    measured = _dimension(given.unit)
    if measured == "percent" and re.search(r"(?i)%|per\s?cent|百分", question):
        return False
    if measured == "angle" and wanted.kind == "segment" and re.search(r"(?i)circle|odot|[圆⊙]", question):
        return False  # Two letters may be an arc that has lost its mark.
    return measured in ("length", "area", "volume", "angle", "percent") and measured != wanted.dimension


def names_another_thing(answer: str, reference: str, question: str) -> bool:
    """Returns whether every name that an answer gives its value is plainly not that of the thing asked for."""
    wanted = asked(question).thing
    if not (wanted and _constant(answer)) or "=" in reference:
        return False
    given = [thing(term) for term in split(answer, "[=≈]") if is_name(term) and not _constant(term)]
    return bool(given) and all(one and differ(one, wanted) and not _equated(one, wanted, question) for one in given)


def _equated(one: Thing, other: Thing, question: str) -> bool:
    """Returns whether the question says that two things are equal, as in `AB = CD`."""
    name = r"(?:∠ ?)?[A-Za-z\d]+"
    for chain in re.findall(rf"(?<![A-Za-z\d]){name}(?: ?[=≅] ?{name})+", normalize(question)):
        things = [found for term in re.split("[=≅]", chain) if (found := thing(term))]
        if all(any(found.kind == side.kind and not differ(found, side) for found in things) for side in (one, other)):
            return True
    return False
