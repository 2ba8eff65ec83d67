"""Builds a figure from Geometry3K's annotations, or says why they do not give a faithful one."""

import itertools
import math
import re
from collections import Counter
from statistics import median
from typing import Any

from metareason_rl.data.importers.geometry3k_labels import labels
from metareason_rl.data.importers.snapping import (
    ON,
    Facts,
    Pair,
    Points,
    circumcenter,
    distance_to_segment,
    locate,
    snap,
    turn,
)

# Positions are rough. The distances here are shares of the figure's size.
MAX_SHIFT = 0.05
"""How far a point may move to lie where the logic forms say that it does."""
NEAR = 0.015
MAX_SKEW = math.sin(math.radians(8))
"""Lines that are marked perpendicular or parallel are made so only if they are drawn nearly so."""
WRONG_SKEW = math.sin(math.radians(15))
SLIVER = math.radians(165)

_CONTRADICTION = "the positions contradict the logic forms"
_NAME = r"([\w']+)"
_LINE = rf"Line\({_NAME},{_NAME}\)"


class NoFigure(Exception):
    """The message is the reason."""


def build_figure(logic: Any, question: str) -> tuple[dict[str, Any], bool]:
    """Returns the figure, and whether it shows every measure and mark that the annotations give."""
    points, names, centers, forms, statement = _annotations(logic)
    lines = list(dict.fromkeys(pair for name in names if (pair := _ends(name, points))))
    facts = _facts(forms, centers)
    _complete(points, lines, facts)
    radii = [abs(points[center] - points[rim[0]]) for (center, _), rim in facts.circles.items()]
    size = max([abs(a - b) for a, b in itertools.combinations(points.values(), 2)] + [2 * r for r in radii])
    if any(abs(points[a] - points[b]) <= NEAR * size / 2 for a, b in lines) or 0 in radii:
        raise NoFigure("both ends of a line are at one position")
    _keep_usable(facts, points, lines, size)
    snapped = snap(points, facts, size)
    if snapped is None or any(abs(snapped[name] - points[name]) > MAX_SHIFT * size for name in points):
        raise NoFigure(_CONTRADICTION)
    # The arms of a marked right angle are drawn, though the list of lines leaves out some dashed ones.
    lines += [(a, b) for four in facts.perpendicular for a, b in (four[:2], four[2:]) if {*four[:2]} & {*four[2:]}]
    segments = _longest(lines, snapped, size)
    _refuse_slivers(segments, snapped, size)
    marks, complete = labels(forms, snapped, facts.perpendicular, segments, size)
    asked = {name for name in re.findall(r"(?<=[(,])[A-Z]'*(?=[,)])", statement) if name in _letters(question)}
    used = {name for group in (*lines, *facts.circles, *facts.circles.values()) for name in group}
    used |= asked | {name for mark in marks for name in mark["at"]} | {name for name, _, _ in facts.on_line}
    name_of = _names([name for name in snapped if name in used], asked, statement, {c for c, _ in facts.circles})
    shapes: list[dict[str, Any]] = [{"type": "segment", "points": [name_of[a], name_of[b]]} for a, b in segments]
    for (center, _), rim in facts.circles.items():
        radius = median(abs(snapped[name] - snapped[center]) for name in rim)
        shapes.append({"type": "circle", "center": name_of[center], "radius": round(radius, 3)})
    return {
        "points": {new: [round(snapped[old].real, 3), round(snapped[old].imag, 3)] for old, new in name_of.items()},
        "shapes": shapes,
        "labels": [{**mark, "at": [name_of[name] for name in mark["at"]]} for mark in marks],
    }, complete


def _complete(points: Points, lines: list[Pair], facts: Facts) -> None:
    """Works out the positions that are missing, and those of feet that were put down far from their place."""
    for (center, _), rim in facts.circles.items():
        # Three points fit a circle whether or not they are right; a fourth tests it.
        known = [z for name, z in points.items() if name in rim]
        if center not in points and len(known) > 3 and (place := circumcenter(known)) is not None:
            points[center] = place
    for name in dict.fromkeys(name for line in lines for name in line if name not in points):
        if (place := locate(name, points, facts)) is None:
            raise NoFigure("a line ends at a point that has no position")
        points[name] = place
    for four in facts.perpendicular:
        vertex = set(four[:2]) & set(four[2:])
        if len(vertex) == 1 and (angle := turn(four, points)) is not None and abs(math.cos(angle)) > WRONG_SKEW:
            name = vertex.pop()
            place = locate(name, {other: z for other, z in points.items() if other != name}, facts)
            points[name] = points[name] if place is None else place
    for (center, _), rim in facts.circles.items():
        rim[:] = [name for name in dict.fromkeys(rim) if name in points and name != center]
        if not rim or center not in points:
            raise NoFigure("a circle lacks its centre or any point on it")
    if not lines and not facts.circles:
        raise NoFigure("no line or circle is annotated")


def _letters(question: str) -> list[str]:
    """The capitals that should be points of the picture: not words, an area A, or points that the text brings in."""
    text = re.sub(r"area A\b|(?<![A-Z] )\bA ?=|\bLet [^.]*\..*", "", question)
    return re.findall(r"[A-Z](?![a-z])'*", text)


def _names(points: list[str], asked: set[str], statement: str, centers: set[str]) -> dict[str, str]:
    """Where a name was misread from the picture, the question gives it back, if only one point can be meant."""
    names = {name: name for name in points}
    missing, spare = sorted(asked - set(points)), [name for name in points if name not in asked]
    if len(missing) == 1:
        spare = [name for name in spare if (name in centers) == (f"Circle({missing[0]}" in statement)]
        if len(spare) == 1:
            return names | {spare[0]: missing[0]}
    if missing:
        raise NoFigure("the question names a point that is not annotated")
    return names


def _refuse_slivers(segments: list[Pair], points: Points, size: float) -> None:
    """A line that runs just beside a path of two others is, nearly always, one that the picture does not have."""
    on = [
        {n for n, z in points.items() if distance_to_segment(z, points[a], points[b]) < ON * size} for a, b in segments
    ]
    for (a, b), own in zip(segments, on, strict=True):
        for name in points.keys() - own:
            joined = all(any({end, name} <= line for line in on) for end in (a, b))
            if joined and abs(turn((name, a, name, b), points) or 0) > SLIVER:
                raise NoFigure("a line is annotated twice, once straight and once bent")


def _annotations(logic: Any) -> tuple[Points, list[str], list[str], list[str], str]:
    try:
        positions = logic["point_positions"] or {}
        points = {name: complex(x, -y) for name, (x, y) in positions.items() if name not in ("", "null")}
        names, centers, forms = (
            [text for item in logic[key] or () if (text := "".join(item.split()))]
            for key in ("line_instances", "circle_instances", "diagram_logic_form")
        )
        statement = "".join(logic.get("text_logic_form") or ()).replace(" ", "")
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise NoFigure("logic_form.json is not in the usual layout") from error
    if len(points) > 100 or len(names) + len(forms) > 2000 or not all(abs(z) < 1e6 for z in points.values()):
        raise NoFigure("the annotations are too large for a picture")
    return points, names, centers, forms, statement


def _ends(name: str, points: Points) -> Pair | None:
    """A line's name is two points' names run together: AB, AA', Apoint_12."""
    splits = [(name[:n], name[n:]) for n in range(1, min(len(name), 20))]
    known = [pair for pair in splits if pair[0] in points and pair[1] in points]
    usual = [pair for pair in splits if all(re.fullmatch(r"[A-Z]'*", end) for end in pair)]
    if not known + usual:
        raise NoFigure("a line ends at a point that has no position")
    a, b = sorted((known + usual)[0])
    return None if a == b else (a, b)


def _facts(forms: list[str], centers: list[str]) -> Facts:
    facts = Facts()
    for form in dict.fromkeys(forms):
        if found := re.match(rf"PointLiesOnLine\({_NAME},{_LINE}", form):
            facts.on_line.append((found[1], found[2], found[3]))
        elif found := re.match(rf"PointLiesOnCircle\({_NAME},(?:Circle\()?{_NAME}(?:,(radius\w+))?", form):
            # Circles about one centre differ in the name of the radius.
            facts.circles.setdefault((found[2], found[3] or ""), []).append(found[1])
        elif found := re.match(rf"(Perpendicular|Parallel)\({_LINE},{_LINE}", form):
            pairs = facts.perpendicular if found[1] == "Perpendicular" else facts.parallel
            pairs.append((found[2], found[3], found[4], found[5]))
    for center in set(centers) - {center for center, _ in facts.circles}:
        facts.circles[center, ""] = []
    return facts


def _keep_usable(facts: Facts, points: Points, lines: list[Pair], size: float) -> None:
    facts.on_line = [three for three in facts.on_line if len({points[n] for n in three if n in points}) == 3]
    # A line is also listed in pieces, and the forms do not always say that the joint lies on the whole.
    joined = {*lines, *((b, a) for a, b in lines)}
    degree = Counter(a for a, _ in joined)
    for (a, b), name in itertools.product(lines, points):
        if (a, name) in joined and (b, name) in joined:
            gap = distance_to_segment(points[name], points[a], points[b])
            # A line that ends on another is taken to do so from further off.
            foot = degree[name] in (3, 4) and not any(name == center for center, _ in facts.circles)
            if gap < (2 if foot else 1) * min(NEAR * size, abs(points[a] - points[b]) / 40):
                facts.on_line.append((name, a, b))
    skews: dict[tuple[str, ...], float] = {}
    for pairs, error in ((facts.parallel, math.sin), (facts.perpendicular, math.cos)):
        skews |= {four: abs(error(angle)) for four in pairs if (angle := turn(four, points)) is not None}
        pairs[:] = [four for four in pairs if skews.get(four, 1) < MAX_SKEW]
    # The right angle at the top of an altitude is often written with the altitude for one arm. Only the form is wrong.
    arms = [{*arm} for four in facts.perpendicular for arm in (four[:2], four[2:])]
    if any(skew > WRONG_SKEW and {*four[:2]} not in arms and {*four[2:]} not in arms for four, skew in skews.items()):
        raise NoFigure(_CONTRADICTION)


def _longest(lines: list[Pair], points: Points, size: float) -> list[Pair]:
    """Leaves out each line that is a piece of a longer one."""
    kept: list[Pair] = []
    for line in sorted(lines, key=lambda line: -abs(points[line[0]] - points[line[1]])):
        gaps = (max(distance_to_segment(points[end], points[a], points[b]) for end in line) for a, b in kept)
        if all(gap > ON * size for gap in gaps):
            kept.append(line)
    return sorted(kept)
