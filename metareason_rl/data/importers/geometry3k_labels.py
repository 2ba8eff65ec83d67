"""Reads side and angle labels from Geometry3K's logic forms."""

import cmath
import math
import re
from typing import Any

from metareason_rl.data.importers.snapping import ON, Pair, Points, distance_to_segment

_MEASURE = re.compile(r"LengthOf\(Line\(([\w']+),([\w']+)\)\)|MeasureOf\(Angle\(([\w']+),([\w']+),([\w']+)\)\)")
_CALLED = re.compile(r"MeasureOf\((?:angle(\d+)|Angle\((\d+)\))\)|LengthOf\(([a-z])\)")
_TERM = r"(?:\d+(?:\.\d+)?|\d+/\d+|\(\d+/\d+\))?(?:√\d+)?(?:[a-zπθ]²?)?(?:/\d+)?"


def labels(
    forms: list[str], points: Points, right_angles: list[tuple[str, str, str, str]], segments: list[Pair], size: float
) -> tuple[list[dict[str, Any]], bool]:
    """Returns the labels, and whether they show all that the forms say of measures."""
    texts: dict[tuple[str, ...], list[str]] = {}
    complete = True
    for form in forms:
        if form.startswith(("PointLiesOn", "Perpendicular")):
            continue
        at, text = _label(form, points)
        if not text:
            complete = False
            continue
        same = next((other for other in texts if _same_place(at, other, points)), at)
        if text not in texts.setdefault(same, []):
            texts[same].append(text)
    for four in right_angles:
        corner = _corner(four, points, segments, size)
        if corner and not any(_same_place(corner, other, points) for other in texts):
            texts[corner] = ["90°"]
    # Of two values for one place, one belongs elsewhere. An angle may have a number for a name as well as a value.
    clear = {at: found for at, found in texts.items() if sum(len(at) == 2 or "°" in text for text in found) < 2}
    if len(clear) < len(texts):
        complete = False
    return [{"text": " = ".join(sorted(found, key=len)), "at": list(at)} for at, found in clear.items()], complete


def plain_text(latex: str) -> str | None:
    """`4\\sqrt{3}` is `4√3`. None for what is not a sum of simple terms, which is a slip in the annotation."""
    text = re.sub(r"\\sqrt\{(\d+)\}", r"√\1", latex).replace(r"\pi", "π").replace(r"\theta", "θ")
    text = re.sub(r"\^\{?2\}?(?!\d)", "²", re.sub(r"(?<=\d)\*(?=[a-z])", "", text))
    text = re.sub(r"(?<!\d)\\frac\{(\d+)\}\{(\d+)\}(?=[a-z])", r"(\1/\2)", text)
    text = re.sub(r"(?<!\d)\\frac\{([\w√]+)\}\{(\d+)\}(?![\w√])", r"\1/\2", text)
    terms = re.split("[+-]", text.removeprefix("-"))
    if len(text) > 24 or not all(term and re.fullmatch(_TERM, term) for term in terms):
        return None
    return re.sub(r"(?<=.)([+-])", r" \1 ", text)


def _label(form: str, points: Points) -> tuple[tuple[str, ...], str | None]:
    body = form.removeprefix("Equals(")[:-1]
    measure = _MEASURE.search(body)
    if not form.startswith("Equals(") or not measure:
        return (), None
    at = tuple(name for name in measure.groups() if name)
    value = body.removeprefix(measure[0] + ",").removesuffix("," + measure[0])
    if len({points[name] for name in at if name in points}) < len(at):
        return (), None
    if called := _CALLED.fullmatch(value):
        return at, called[1] or called[2] or called[3]
    text = plain_text(value)
    if len(at) == 2 or not text:
        return at, None if text == "0" else text
    drawn = abs(math.degrees(cmath.phase((points[at[0]] - points[at[1]]) / (points[at[2]] - points[at[1]]))))
    if re.fullmatch(r"[\d.]+", text):
        # Pictures are not to scale, but so wide a gap means that the label belongs to another angle.
        return at, f"{text}°" if abs(float(text) - drawn) < 40 and float(text) <= 180 else None
    return at, f"{text}°" if text.isalnum() else f"({text})°"


def _same_place(first: tuple[str, ...], second: tuple[str, ...], points: Points) -> bool:
    if len(first) == 2 or len(second) == 2:
        return set(first) == set(second)
    if first[1] != second[1]:
        return False
    a, b, c, d = (points[name] - points[first[1]] for name in (*first[::2], *second[::2]))
    return any(abs(cmath.phase(a / u)) + abs(cmath.phase(b / v)) < 0.02 for u, v in ((c, d), (d, c)))


def _corner(four: tuple[str, ...], points: Points, segments: list[Pair], size: float) -> tuple[str, ...] | None:
    """The right angle at the named point where two perpendicular lines meet, if both of its arms are drawn."""
    first, second = four[:2], four[2:]

    def on(name: str, line: tuple[str, ...]) -> bool:
        return distance_to_segment(points[name], points[line[0]], points[line[1]]) < ON * size

    vertex = next((name for name in (*four, *points) if on(name, first) and on(name, second)), None)
    if vertex is None:
        return None
    arms = [max(line, key=lambda end: abs(points[end] - points[vertex])) for line in (first, second)]
    drawn = all(any(on(vertex, line) and on(arm, line) for line in segments) for arm in arms)
    return (arms[0], vertex, arms[1]) if drawn else None
