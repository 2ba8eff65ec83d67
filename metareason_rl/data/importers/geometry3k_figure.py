"""Builds a figure from Geometry3K's annotations, or says why they do not give a faithful one."""

import cmath
import itertools
import math
import re
from collections.abc import Iterable
from statistics import median
from typing import Any

from metareason_rl.data.importers.geometry3k_labels import labels
from metareason_rl.data.importers.snapping import Facts, Pair, Points, distance_to_segment, snap

# Positions were clicked by hand. These are shares of the figure's size.
MAX_SHIFT = 0.05
"""How far a point may move to lie where the logic forms say that it does."""
NEAR = 0.015
MAX_SKEW = math.sin(math.radians(8))
"""Lines that are marked perpendicular or parallel are made so only if they are drawn nearly so."""

_NAME = r"([\w']+)"
_LINE = rf"Line\({_NAME},{_NAME}\)"


class NoFigure(Exception):
    """The message is the reason."""


def build_figure(logic: Any) -> tuple[dict[str, Any], bool]:
    """Returns the figure, and whether it shows every measure and mark that the annotations give."""
    points, names, centers, forms = _annotations(logic)
    lines = list(dict.fromkeys(pair for name in names if (pair := _ends(name, points))))
    facts = _facts(forms, centers)
    for name in dict.fromkeys(name for line in lines for name in line if name not in points):
        points[name] = _recover(name, points, facts)
    for (center, _), rim in facts.circles.items():
        rim[:] = [name for name in rim if name in points and name != center]
        if center not in points and len(rim) > 2:
            points[center] = _circumcenter([points[name] for name in rim])
    if not all(rim and center in points for (center, _), rim in facts.circles.items()):
        raise NoFigure("a circle lacks its centre or any point on it")
    if not lines and not facts.circles:
        raise NoFigure("no line or circle is annotated")
    radii = [abs(points[center] - points[rim[0]]) for (center, _), rim in facts.circles.items()]
    size = max([abs(a - b) for a, b in itertools.combinations(points.values(), 2)] + [2 * r for r in radii])
    if any(abs(points[a] - points[b]) <= NEAR * size / 2 for a, b in lines) or 0 in radii:
        raise NoFigure("both ends of a line are at one position")
    _keep_usable(facts, points, lines, size)
    snapped = snap(points, facts, size)
    if snapped is None or any(abs(snapped[name] - points[name]) > MAX_SHIFT * size for name in points):
        raise NoFigure("points are far from the lines or circles that they should lie on")
    segments = _longest(lines, snapped, size)
    shapes: list[dict[str, Any]] = [{"type": "segment", "points": list(line)} for line in segments]
    for (center, _), rim in facts.circles.items():
        radius = median(abs(snapped[name] - snapped[center]) for name in rim)
        shapes.append({"type": "circle", "center": center, "radius": round(radius, 3)})
    marks, complete = labels(forms, snapped, facts.perpendicular, segments, size)
    positions = {name: [round(z.real, 3) + 0.0, round(z.imag, 3) + 0.0] for name, z in snapped.items()}
    return {"points": positions, "shapes": shapes, "labels": marks}, complete


def _annotations(logic: Any) -> tuple[Points, list[str], list[str], list[str]]:
    try:
        positions = logic["point_positions"] or {}
        points = {name: complex(x, -y) for name, (x, y) in positions.items() if name not in ("", "null")}
        names, centers, forms = (
            [text for item in logic[key] or () if (text := "".join(item.split()))]
            for key in ("line_instances", "circle_instances", "diagram_logic_form")
        )
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise NoFigure("logic_form.json is not in the usual layout") from error
    if len(points) > 100 or len(names) + len(forms) > 2000 or not all(abs(z) < 1e6 for z in points.values()):
        raise NoFigure("the annotations are too large for a picture")
    return points, names, centers, forms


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


def _recover(name: str, points: Points, facts: Facts) -> complex:
    """Places a point without a position where two lines that it lies on cross, or at the foot of a perpendicular."""
    through = [(a, b) for p, a, b in facts.on_line if p == name and a in points and b in points]
    spans = [(points[a], points[b]) for a, b in through]
    rays = [(a, b - a) for a, b in spans if a != b]
    for a, b, c, d in facts.perpendicular:
        for leg, base in (({a, b}, {c, d}), ({c, d}, {a, b})):
            tops, ends = leg - {name}, base - {name}
            if name in leg and len(tops) == 1 and tops <= points.keys():
                along = [line for line in through if ends <= set(line) and not tops <= set(line)]
                rays += [(points[top], (points[v] - points[u]) * 1j) for top in tops for u, v in along]
    for (p, u), (q, v) in itertools.combinations(rays, 2):
        if abs(_cross(u, v)) > 0.3 * abs(u) * abs(v):
            point = p + u * _cross(q - p, v) / _cross(u, v)
            inside = all(distance_to_segment(point, a, b) < 0.03 * abs(b - a) for a, b in spans)
            if inside and min(abs(point - other) for other in points.values()) > 0.05 * abs(u):
                return point
    raise NoFigure("a line ends at a point that has no position")


def _circumcenter(rim: list[complex]) -> complex:
    a, b, c = max(itertools.combinations(rim, 3), key=lambda t: abs(_cross(t[1] - t[0], t[2] - t[0])))
    u, v = b - a, c - a
    if abs(_cross(u, v)) <= 0.1 * max(abs(u), abs(v)) ** 2:
        raise NoFigure("a circle lacks its centre or any point on it")
    return a + 1j * (u * abs(v) ** 2 - v * abs(u) ** 2) / (2 * _cross(u, v))


def _keep_usable(facts: Facts, points: Points, lines: list[Pair], size: float) -> None:
    def known(names: Iterable[str]) -> bool:
        return all(name in points for name in names)

    def turn(a: str, b: str, c: str, d: str) -> float:
        return cmath.phase((points[b] - points[a]) * (points[d] - points[c]).conjugate())

    facts.on_line = [three for three in facts.on_line if known(three) and len({points[n] for n in three}) == 3]
    # A line is also listed in pieces, and the forms do not always say that the joint lies on the whole.
    joined = {*lines, *((b, a) for a, b in lines)}
    for (a, b), name in itertools.product(lines, points):
        near = distance_to_segment(points[name], points[a], points[b]) < min(
            NEAR * size, abs(points[a] - points[b]) / 40
        )
        if near and (a, name) in joined and (b, name) in joined:
            facts.on_line.append((name, a, b))
    for pairs, error in ((facts.perpendicular, math.cos), (facts.parallel, math.sin)):
        pairs[:] = [
            (a, b, c, d)
            for a, b, c, d in pairs
            if known((a, b, c, d))
            and points[a] != points[b]
            and points[c] != points[d]
            and abs(error(turn(a, b, c, d))) < MAX_SKEW
        ]


def _longest(lines: list[Pair], points: Points, size: float) -> list[Pair]:
    """Leaves out each line that is a piece of a longer one."""
    kept: list[Pair] = []
    for line in sorted(lines, key=lambda line: -abs(points[line[0]] - points[line[1]])):
        gaps = (max(distance_to_segment(points[end], points[a], points[b]) for end in line) for a, b in kept)
        if all(gap > 0.002 * size for gap in gaps):
            kept.append(line)
    return sorted(kept)


def _cross(u: complex, v: complex) -> float:
    return (u.conjugate() * v).imag
