"""Reads what a question says of its answer: its rounding, its parts, its choices, and whether it has several values."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from rewards.answers.expressions import canonical
from rewards.answers.notation import normalize
from rewards.answers.precision import MATH
from rewards.answers.units import Unit, split_unit

_COUNT = r"(\d|one|two|three|four|[一两二三四])"
_COUNTS = dict(zip(("one", "two", "three", "four", *"一两二三四"), (1, 2, 3, 4, 1, 2, 2, 3, 4), strict=True))
_PLACES = {"thousandth": 3, "hundredth": 2, "tenth": 1, "whole": 0, "integer": 0, "ten": -1, "hundred": -2}
_PLACES |= {"千分位": 3, "百分位": 2, "十分位": 1, "个位": 0, "整数": 0, "10th": 1, "100th": 2}
_ROUNDING = re.compile(
    rf"{_COUNT}\s*(?:(?P<places>decimal|d\.?\s?p\b|位(?!有效|[于置]))|sig|s\.?\s?f\b|[位个]有效数字)"
    rf"|(?:nearest|to(?: the)?(?= \w+ths)|精确到|保留到?|取)\s*"
    rf"(?:(?P<word>{'|'.join(_PLACES)})s?(?![a-z-])|(?P<step>0\.0*1|1)(?![\d.])"
    r"|(?P<unit>(?:square |cubic )?[a-z]+))",
    re.IGNORECASE,
)
_ASKING = re.compile(
    r"(?:(?i:\b(?:find|what|calculate|compute|determine|solve for|give|how \w+)\b)|求(?!证)|则|那么)"
    r"(.*?)(?=(?i:\b(?:if|when|given|where|in terms of)\b)|[.?;](?!\d)|\(\d\)|$)"
)
_NAME = re.compile(r"(?<![A-Za-z\\])(?:∠\s*(?:\d|[A-Z]+)|[A-Z]{2,}|[b-zα-ω]|a(?=\s*(?:,|and\b|$)))(?![A-Za-z])")
_SEVERAL = re.compile(
    r"(?i)possib|\ball (?:the |real )?(?:values|solutions|roots|positions)|value\(s\)|\bevery\b|\bcould\b|可能|所有"
)
_SELECT_ALL = re.compile(
    r"(?i)all that apply|(?:select|choose|tick|check) (?:all|every)|more than one|多选|多项选择|不定项"
)
_IN_ORDER = re.compile(
    r"(?i:\b(?:and|respectively|order(?:ed)?)\b)|\b[A-Za-z]{1,2}\s*,\s*[A-Za-z]{1,2}\b|分别|依次|[和与及、]"
)


class Rounding(NamedTuple):
    digits: int
    significant: bool = False
    unit: Unit | None = None
    """The unit whose whole numbers are asked for."""

    def places(self, value: Any) -> int:
        """Returns the decimal places to which this value is to be rounded."""
        return self.digits - 1 - int(MATH.floor(MATH.log10(abs(value)))) if self.significant else self.digits


def roundings(question: str) -> list[Rounding]:
    """Returns the ways of rounding that a question asks for."""
    found = []
    for match in _ROUNDING.finditer(question.replace("$", "")):
        if match[1]:
            found.append(Rounding(_COUNTS.get(match[1].lower()) or int(match[1]), significant=not match["places"]))
        elif match["word"] or match["step"]:
            found.append(Rounding(_PLACES[match["word"].lower()] if match["word"] else len(match["step"][2:])))
        elif (unit := split_unit(f"1\t{match['unit']}")[1]) and unit.dimension != "time":  # A minute may be of arc.
            found.append(Rounding(0, unit=unit))
    return list(dict.fromkeys(found))


def wants_every_value(question: str) -> bool:
    """Returns whether a question asks for all possible values."""
    return bool(_SEVERAL.search(question))


def wants_every_choice(question: str) -> bool:
    """Returns whether a question says that several of its choices may be right."""
    return bool(_SELECT_ALL.search(question))


def has_parts(question: str) -> bool:
    """Returns whether a question numbers its parts, or asks more than once."""
    text = normalize(question)
    return bool(re.search(r"\((?:2|b|ii)\)", text)) or text.count("?") > 1 or len(_ASKING.findall(text)) > 1


def sets_an_order(question: str) -> bool:
    """Returns whether a question may ask for several things, each in its place in the answer."""
    text = normalize(question)
    requests = _ASKING.findall(text) or re.split(r"[.;](?!\d)", text)[-1:]
    return has_parts(question) or "respectively" in question or any(map(_IN_ORDER.search, requests))


def listed_choices(question: str) -> list[str]:
    """Returns the choices with which a question ends, as in `Is it a square? (A) Yes (B) No`."""
    _, *rest = re.split(r"\(([A-H])\)", normalize(question))
    letters, choices = "".join(rest[::2]), [choice.strip(" \t,;") for choice in rest[1::2]]
    return choices if len(letters) > 1 and "ABCDEFGH".startswith(letters) and all(choices) else []


def asked_names(question: str, used: Sequence[str], count: int) -> list[str]:
    """Returns the names of the `count` things that are asked for, in order, or none.

    `used` are the names in the answer.
    """
    text = " ; ".join(_ASKING.findall(normalize(question))) or normalize(question)
    text = re.sub(r"\bm\s*(?=∠)", "", text)
    places: dict[str, int] = {}
    for match in _NAME.finditer(text):
        places.setdefault(name_key(match[0]), match.start())
    for name in used:
        if len(name) > 2 and name.islower() and name in text.lower():  # a word, such as "area"
            places[name] = text.lower().index(name)
    if len(places) != count:
        places = {name: place for name, place in places.items() if name in used}
    return sorted(places, key=places.__getitem__) if len(places) == count else []


def name_key(name: str) -> str:
    """Returns a key by which names are compared, which is the same for `AD` and `|DA|`, and for `Area` and `area`."""
    name = canonical(name.strip().strip("|"))
    return name.lower() if name.istitle() and len(name) > 2 and name.isalpha() else name
