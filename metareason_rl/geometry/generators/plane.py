"""Does the generators' plane geometry, with points as complex numbers."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations

# The least room that a point needs, as a share of the figure's size. Neither is a ratio of small whole numbers,
# so rounding never decides whether a figure is kept.
POINT_GAP = 0.1003
STROKE_GAP = 0.0601


def polar(length: float, degrees: float) -> complex:
    """Returns the point at this distance and angle from the origin."""
    # Rounded, because maths libraries differ in the last bit.
    return length * complex(round(math.cos(math.radians(degrees)), 13), round(math.sin(math.radians(degrees)), 13))


def along(point: complex, a: complex, b: complex) -> float:
    """Returns where the point's foot lies on the line: 0 at a, 1 at b."""
    return ((point - a) / (b - a)).real


def crossing(a: complex, b: complex, c: complex, d: complex) -> complex:
    """Returns where line ab meets line cd."""
    return a + (b - a) * ((c - a) / (d - c)).imag / ((b - a) / (d - c)).imag


def is_roomy(points: Mapping[str, complex], strokes: Sequence[str], circles: Mapping[str, float]) -> bool:
    """Returns whether each point stands clear of the others, and of every stroke and circle that it is not on.

    No stroke may hide another, either: the toolbox refuses a call that draws nothing new.
    """
    distances = [abs(p - q) for p, q in combinations(points.values(), 2)]
    size = max(distances + [r + max(r, *(abs(p - points[o]) for p in points.values())) for o, r in circles.items()])
    if min(distances) < POINT_GAP * size:
        return False
    gaps = [abs(abs(p - points[o]) - r) for o, r in circles.items() for p in points.values()]
    for stroke in strokes:
        a, b = points[stroke[0]], points[stroke[1]]
        beside = {name: abs(z.imag * (b - a)) for name, p in points.items() if 0 < (z := (p - a) / (b - a)).real < 1}
        on = {*stroke, *(name for name, gap in beside.items() if gap <= 1e-9 * size)}
        if sum(on.issuperset(other) for other in strokes) > 1:
            return False
        gaps += beside.values()
    return not any(1e-9 < gap / size < STROKE_GAP for gap in gaps)
