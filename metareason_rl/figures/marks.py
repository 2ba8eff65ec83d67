"""The small strokes that say which sides are equal or parallel, and which angles are equal. Lengths are in pixels."""

import cmath
from collections.abc import Iterable
from itertools import pairwise

from metareason_rl.figures.plane import relative, unit

Polyline = list[complex]


def ticks(start: complex, end: complex, count: int, em: float) -> list[Polyline]:
    """Returns the ticks that mark a side as equal to another."""
    along = unit(end - start) * em
    middles = ((start + end) / 2 + shift * along for shift in _spread(count, 0.2))
    return [[middle - 0.28j * along, middle + 0.28j * along] for middle in middles]


def arrows(start: complex, end: complex, count: int, em: float, points: Iterable[complex]) -> list[Polyline]:
    """Returns the arrowheads that mark a side as parallel.

    They stand in the longest stretch between the `points` on the side, and off its middle, where ticks go.
    """
    length, along = abs(end - start), unit(end - start)
    places = (relative(point, start, end) for point in points)
    stops = sorted([0, length, *(place.real for place in places if abs(place.imag) < 2 and 0 < place.real < length)])
    low, high = max(pairwise(stops), key=lambda stretch: stretch[1] - stretch[0])
    tips = (start + along * (low + 0.68 * (high - low) + shift * em) for shift in _spread(count, 0.3))
    return [[tip + em * along * (-0.36 + 0.22j), tip, tip + em * along * (-0.36 - 0.22j)] for tip in tips]


def arc(start: complex, center: complex, end: complex, radius: float, steps: int) -> Polyline:
    """Returns an arc around `center`, the shorter way from the direction of `start` to that of `end`."""
    turn = cmath.phase(unit(end - center) / unit(start - center))
    return [center + unit(start - center) * cmath.rect(radius, turn * step / steps) for step in range(steps + 1)]


def angle_ticks(start: complex, vertex: complex, end: complex, count: int, radius: float, em: float) -> list[Polyline]:
    """Returns the ticks that mark an angle as equal to another.

    Ticks across an angle's arc, which tell it from the plain arc of a label.
    """
    middle = arc(start, vertex, end, 1, 2)[1] - vertex
    rays = (middle * cmath.rect(1, shift * em / radius) for shift in _spread(count, 0.18))
    return [[vertex + ray * (radius - 0.2 * em), vertex + ray * (radius + 0.2 * em)] for ray in rays]


def _spread(count: int, gap: float) -> list[float]:
    return [gap * (index - (count - 1) / 2) for index in range(count)]
