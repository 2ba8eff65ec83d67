"""Moves roughly placed points as little as it takes to make stated facts exact. A point is a complex number."""

from dataclasses import dataclass, field

import numpy as np

Points = dict[str, complex]
Pair = tuple[str, str]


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
