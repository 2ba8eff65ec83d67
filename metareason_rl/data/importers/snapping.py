"""Moves roughly placed points as little as it takes to make stated facts exact. A point is a complex number."""

import cmath
import itertools
from dataclasses import dataclass, field

import numpy as np

Points = dict[str, complex]
Pair = tuple[str, str]
ON = 0.002
"""After snapping, a point within this share of the figure's size lies on a line."""


@dataclass
class Facts:
    on_line: list[tuple[str, str, str]] = field(default_factory=list)
    """A point, then the two that give its line."""
    circles: dict[Pair, list[str]] = field(default_factory=dict)
    """The points on each circle, by its centre and the name of its radius."""
    perpendicular: list[tuple[str, str, str, str]] = field(default_factory=list)
    parallel: list[tuple[str, str, str, str]] = field(default_factory=list)


def snap(points: Points, facts: Facts, size: float) -> Points | None:
    """Gauss-Newton with damped steps of least norm. None if the facts cannot all hold."""
    # Each fact compares two vectors, b - a and d - c: by cross product (0), dot product (1) or length (2).
    rows = [(0, a, b, a, p) for p, a, b in facts.on_line]
    rows += [(0, *four) for four in facts.parallel] + [(1, *four) for four in facts.perpendicular]
    rows += [(2, center, rim[0], center, p) for (center, _), rim in facts.circles.items() for p in rim[1:]]
    if not rows:
        return points
    index = {name: n for n, name in enumerate(points)}
    kind, a, b, c, d = np.array([(row[0], *(index[name] for name in row[1:])) for row in rows]).T
    z, each = np.array(list(points.values())) / size, np.arange(len(rows))
    scale = np.maximum(abs(z[b] - z[a]), abs(z[d] - z[c]))
    for _ in range(30):
        u, v = z[b] - z[a], z[d] - z[c]
        product = u.conj() * v
        error = np.choose(kind, [product.imag, product.real, (abs(v) ** 2 - abs(u) ** 2) / 2]) / scale
        if abs(error).max() < 1e-7:
            break
        by_u, by_v = np.choose(kind, [-1j * v, v, -u]) / scale, np.choose(kind, [1j * u, u, v]) / scale
        gradient = np.zeros((len(rows), len(z)), complex)
        for column, value in ((a, -by_u), (b, by_u), (c, -by_v), (d, by_v)):
            gradient[each, column] += value
        jacobian = gradient.view(float)
        # Facts repeat one another, and damping keeps their near-dependence from throwing the points far.
        damping = max(abs(error).max(), 1e-6) * np.eye(2 * len(z))
        z = z - np.linalg.solve(jacobian.T @ jacobian + damping, jacobian.T @ error).view(complex)
    return dict(zip(points, (z * size).tolist(), strict=True)) if abs(error).max() < 1e-3 else None


def distance_to_segment(point: complex, a: complex, b: complex) -> float:
    along = min(1.0, max(0.0, ((point - a) / (b - a)).real)) if a != b else 0.0
    return abs(point - (a + along * (b - a)))


def locate(name: str, points: Points, facts: Facts) -> complex | None:
    """Places a point where two lines through it cross, or at the foot of a perpendicular."""
    triples = [three for three in facts.on_line if name in three and len(set(three) & points.keys()) == 2]
    through = [[other for other in three if other != name] for three in triples]
    rays = [(points[a], points[b] - points[a]) for a, b in through]
    for a, b, c, d in facts.perpendicular:
        for leg, base in (({a, b}, {c, d}), ({c, d}, {a, b})):
            for top in (leg - {name}) & points.keys() if name in leg else ():
                along = [line for line in through if base - {name} <= set(line) and top not in line]
                rays += [(points[top], (points[v] - points[u]) * 1j) for u, v in along]
    for (p, u), (q, v) in itertools.combinations(rays[:50], 2):
        if abs(_cross(u, v)) > 0.3 * abs(u) * abs(v):
            place = p + u * _cross(q - p, v) / _cross(u, v)
            spots = [[place if other == name else points[other] for other in three] for three in triples]
            between = all(distance_to_segment(z, start, end) < 0.03 * abs(end - start) for z, start, end in spots)
            if between and min(abs(place - other) for other in points.values()) > 0.05 * abs(u):
                return place
    return None


def circumcenter(rim: list[complex]) -> complex | None:
    a, b, c = max(itertools.combinations(rim, 3), key=lambda t: abs(_cross(t[1] - t[0], t[2] - t[0])))
    u, v = b - a, c - a
    if abs(_cross(u, v)) <= 0.1 * max(abs(u), abs(v)) ** 2:
        return None
    return a + 1j * (v * abs(u) ** 2 - u * abs(v) ** 2) / (-2 * _cross(u, v))


def turn(four: tuple[str, str, str, str], points: Points) -> float | None:
    """The angle between the line of the first two points and that of the last two, if both exist."""
    if not all(name in points for name in four):
        return None
    a, b, c, d = (points[name] for name in four)
    return None if a == b or c == d else cmath.phase((b - a) / (d - c))


def _cross(u: complex, v: complex) -> float:
    return (u.conjugate() * v).imag
