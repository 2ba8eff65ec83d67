"""Reads what a name or a phrase stands for, such as `CD`, `tan A`, "the radius of the circle" or `∠B的度数`."""

import re
from typing import NamedTuple

from rewards.answers.expressions import canonical
from rewards.answers.word_patterns import DENIAL, HEDGE, OPERATION, RETRACTION


class Thing(NamedTuple):
    kind: str
    """A key of `_NOUNS`, or one of segment, variable, sin, cos and tan."""
    letters: str = ""
    """Its name in the figure, if it has one."""

    @property
    def dimension(self) -> str:
        """One of length, area, volume, angle and number, or empty if it could be any."""
        if self.kind in ("segment", "radius", "diameter", "perimeter", "height", "length"):
            return "length"
        if self.kind in ("sin", "cos", "tan", "count"):
            return "number"
        return self.kind if self.kind in ("area", "volume", "angle") else ""

    @property
    def name(self) -> str:
        """What stands for it before an equals sign."""
        if self.kind in ("segment", "variable"):
            return self.letters
        if self.kind in ("sin", "cos", "tan"):
            return f"{self.kind} {self.letters}"
        return f"∠{self.letters}" if self.kind == "angle" and self.letters else self.kind


_NOUNS = {
    "radius": ("radius", "半径长?"),
    "diameter": ("diameter", "直径长?"),
    "perimeter": ("perimeter|circumference", "周长"),
    "area": ("area", "[表侧]?面积"),
    "volume": ("volume", "体积|容积"),
    "height": ("height|altitude", "高度?"),
    "length": ("length|width|depth|distance", "[边弧]?长度?|宽度?|距离"),
    "angle": ("angle", "度数|[夹内外]角"),
    "count": ("number(?= of)", "[个边条]数"),
    "slope": ("slope|gradient", "斜率"),
    "centre": ("centre|center", "圆心"),
    "domain": ("domain", "定义域"),
    "range": ("range", "值域"),
}
_ADJECTIVES = r"(?:(?:total|shaded|surface|lateral|exact|approximate|side|arc|slant|m(?:ax|in)imum|acute|obtuse) )*"
_LEAD = re.compile(r"(?i)(?:the )?(?:(?:exact )?(?P<noun>(?:degree )?measure|degree|size|value|length) of (?:the )?)?")
_ANGLE = r"[A-Z]{3}|[A-Z]|\d"
_NAMED = {
    "angle": rf"(?:m ?)?(?:∠|[Aa]ngle|角) ?({_ANGLE})(?: ?的?(?:度数|大小))?",
    "segment": r"(?:(?:line )?segment|side|chord|diagonal|线段|边|弦)? ?\|?(?!SA)([A-Z]{2})\|?(?: ?的?(?:长度?|值))?",
    "variable": r"([A-Za-zα-ορ-ω])(?: ?的值)?",
    **{name: rf"\\?{name} ?[({{]? ?∠? ?({_ANGLE}|[a-zα-ω]) ?[)}}]?(?: ?的值)?" for name in ("sin", "cos", "tan")},
    "area": r"S ?_? ?\{? ?△ ?([A-Z]{3}) ?\}?",
}
_TRIANGLE = re.compile(r"(?:(?i:(?:the )?area of (?:the )?))?(?:△|triangle|三角形) ?([A-Z]{3})(?: ?的面积)?")
_COMPOUND = re.compile(
    rf"{DENIAL}|{HEDGE}|{OPERATION}|{RETRACTION}|[-+*/:^=]|[比差积和倍]的|平方"
    r"|\b(?:or|plus|minus|divided|multiplied|squared|cubed|over|per|than|as|ratio|fraction|percent\w*)\b"
)
_SYMBOLS = {"r": "radius", "R": "radius", "d": "diameter", "h": "height", "V": "volume", "A": "area", "S": "area"}
_SYMBOLS |= {"SA": "area", "P": "perimeter", "C": "perimeter"}
_MISTAKEN = {
    "r": ("diameter", "perimeter", "area", "volume"),
    "R": ("diameter",),
    "d": ("radius",),
    "A": ("perimeter", "volume"),
    "S": ("perimeter", "volume"),
    "V": ("area",),
}
"""The things for which a usual symbol never stands."""


def thing(phrase: str) -> Thing | None:
    """Returns the one thing that a normalized phrase names, or None if that is not plain."""
    phrase = re.sub("(?<=[A-Z]) (?=[A-Z](?![a-z]))", "", " ".join(phrase.split()))
    lead = _LEAD.match(phrase)
    assert lead  # Every part of it is optional.
    rest = re.sub(r"^(sin|cos|tan)(?:e|ine|gent) of (?:angle )?", r"\1 ", phrase[lead.end() :])
    for kind, pattern in _NAMED.items():
        if match := re.fullmatch(pattern, rest):
            return Thing(kind, match[1])
    if _COMPOUND.search(re.sub("[面体容]积的", "", rest)) or re.search(
        r"\band (?:the|its|their)\b|的.*[和与及、].*的", rest
    ):
        return None
    for kind, (english, chinese) in _NOUNS.items():
        noun = rf"(?i:{_ADJECTIVES}(?:{english}))(?: (?:of|between|from|in)\b.*| [A-Z]{{2}}| [a-z])?"
        if re.fullmatch(rf"{noun}|(?:.*[的A-Z] ?|[圆塔楼树]|[^和与及、]*(?=.积|周长|.径))?(?:{chinese})", rest):
            triangle = _TRIANGLE.fullmatch(rest) if kind == "area" else None
            return Thing(kind, triangle[1] if triangle else "")
    return Thing("length") if (lead["noun"] or "").lower() == "length" else None


def differ(one: Thing, other: Thing) -> bool:
    """Returns whether the first thing is plainly not the second. A radius may be `OA`, and `∠ABC` may be `∠DBC`."""
    if one.kind == other.kind:
        return bool(one.letters and other.letters) and _letters_differ(one, other)
    kinds = {one.kind, other.kind}
    if one.kind == "variable":
        return other.kind in _MISTAKEN.get(one.letters, ())
    if one.dimension == other.dimension == "length":
        return not kinds & {"segment", "length"}
    return bool(one.dimension and other.dimension)


def _letters_differ(one: Thing, other: Thing) -> bool:
    if one.kind == "variable":
        return one.letters != other.letters and (one.letters + other.letters).islower()
    if one.kind in ("segment", "area"):
        return sorted(one.letters) != sorted(other.letters)
    if one.letters.isupper() and other.letters.isupper():
        return one.letters[len(one.letters) // 2] != other.letters[len(other.letters) // 2]  # the vertices
    return one.letters.isdigit() and other.letters.isdigit() and one.letters != other.letters


def same_name(one: str, other: str) -> bool:
    """Returns whether two names are for one thing, as `Volume` and `V` are, and `∠B` and `∠ABC`."""
    things = [Thing(_SYMBOLS[name]) if name in _SYMBOLS else thing(name) for name in (one, other)]
    first, second = things
    if first is None or second is None or first.kind != second.kind or max(len(one), len(other)) == 1:
        return False
    if first.kind == "angle" and {len(first.letters), len(second.letters)} == {1, 3}:
        return (first.letters + second.letters).isalpha() and not differ(first, second)
    return canonical(first.name) == canonical(second.name) and not differ(first, second)
