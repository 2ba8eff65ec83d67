"""Moves points as little as it takes to make near incidences exact, so that tools land where a person expects."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from metareason_rl.figures.plane import unit

Points = dict[str, complex]
# Each fact compares the vector from its first point to its second with that from its third to its fourth.
PARALLEL, SQUARE, EQUAL = range(3)
Fact = tuple[int, str, str, str, str]
_SKEW = np.sin(np.radians(1.2))
_MOST_SHIFT = 0.008  # of the figure's size


def made_exact(
    points: Points, lines: Sequence[Sequence[str]], rims: Sequence[tuple[str, Sequence[str]]], size: float
) -> Points:
    """Returns the points, moved a little so that near incidences are exact.

    `lines` lists the points along each segment, and `rims` each circle's centre with the points on it.
    """
    straight = [(PARALLEL, on[0], on[-1], on[0], name) for on in lines for name in on[1:-1]]
    round_ = [(EQUAL, centre, rim[0], centre, name) for centre, rim in rims for name in rim[1:]]
    angles = []
    sides = [(on[0], on[-1]) for on in lines]
    radii = [
        ((centre, name), side)
        for centre, rim in rims
        for name in rim
        for side, on in zip(sides, lines, strict=True)
        if name in on
    ]
    for (a, b), (c, d) in [*itertools.combinations(sides, 2), *radii]:
        turn = unit(points[b] - points[a]) / unit(points[d] - points[c])
        if min(abs(turn.real), abs(turn.imag)) < _SKEW:
            angles.append((SQUARE if abs(turn.real) < _SKEW else PARALLEL, a, b, c, d))
    for facts in (straight + round_ + angles, straight + round_, straight):
        moved = _solved(points, facts, size)
        if moved and all(abs(moved[name] - points[name]) <= _MOST_SHIFT * size for name in points):
            return moved
    return points


def _solved(points: Mapping[str, complex], facts: Sequence[Fact], size: float) -> Points | None:
    """Moves the points until the facts hold, by damped Gauss-Newton steps of least norm.

    Returns None if they cannot.
    """
    if not facts:
        return dict(points)
    index = {name: n for n, name in enumerate(points)}
    kind, a, b, c, d = np.array([(fact[0], *(index[name] for name in fact[1:])) for fact in facts]).T
    z, each = np.array(list(points.values())) / size, np.arange(len(facts))
    scale = np.maximum(abs(z[b] - z[a]), abs(z[d] - z[c]))
    for _ in range(30):
        u, v = z[b] - z[a], z[d] - z[c]
        product = u.conj() * v
        error = np.choose(kind, [product.imag, product.real, (abs(v) ** 2 - abs(u) ** 2) / 2]) / scale
        if abs(error).max() < 1e-7:
            break
        by_u, by_v = np.choose(kind, [-1j * v, v, -u]) / scale, np.choose(kind, [1j * u, u, v]) / scale
        gradient = np.zeros((len(facts), len(z)), complex)
        for column, value in ((a, -by_u), (b, by_u), (c, -by_v), (d, by_v)):
            gradient[each, column] += value
        jacobian = gradient.view(float)
        # Facts repeat one another, and damping keeps their near-dependence from throwing the points far.
        damping = max(abs(error).max(), 1e-6) * np.eye(2 * len(z))
        z = z - np.linalg.solve(jacobian.T @ jacobian + damping, jacobian.T @ error).view(complex)
    return dict(zip(points, (z * size).tolist(), strict=True)) if abs(error).max() < 5e-4 else None
