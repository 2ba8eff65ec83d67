"""Plane geometry on complex numbers: the point (x, y) is x + yj."""

import math
from collections.abc import Iterable
from typing import NamedTuple


class Stroke(NamedTuple):
    """A segment, or the whole line through its ends."""

    start: complex
    end: complex
    endless: bool = False


class Box(NamedTuple):
    """An upright rectangle, by its lower left and upper right corners."""

    low: complex
    high: complex

    @classmethod
    def around(cls, points: Iterable[complex]) -> "Box":
        xs, ys = zip(*((point.real, point.imag) for point in points), strict=True)
        return cls(complex(min(xs), min(ys)), complex(max(xs), max(ys)))

    @property
    def center(self) -> complex:
        return (self.low + self.high) / 2

    @property
    def size(self) -> float:
        """The longer side. A box around one point has size 1, so that there is always a scale."""
        longer = max((self.high - self.low).real, (self.high - self.low).imag)
        return longer if longer > 1e-12 else 1.0

    def distance(self, point: complex) -> float:
        """Returns a point's distance from the box, which is 0 inside it."""
        below, above = self.low - point, point - self.high
        return math.hypot(max(below.real, above.real, 0), max(below.imag, above.imag, 0))

    def clip(self, origin: complex, direction: complex) -> tuple[float, float]:
        """Returns the range of t for which origin + t * direction is inside. The origin must be inside."""
        first, last = -math.inf, math.inf
        below, above = self.low - origin, self.high - origin
        for step, low, high in (direction.real, below.real, above.real), (direction.imag, below.imag, above.imag):
            if abs(step) > 1e-9:
                first, last = max(first, min(low / step, high / step)), min(last, max(low / step, high / step))
        return first, last


def unit(vector: complex) -> complex:
    """Returns the unit vector along `vector`, or one to the right if it has no length."""
    return vector / abs(vector) if vector else 1 + 0j


def relative(point: complex, start: complex, end: complex) -> complex:
    """Returns how far `point` is along the line from `start` to `end` (real), and to its left (imaginary)."""
    return (point - start) * unit(end - start).conjugate()


def foot(point: complex, start: complex, end: complex) -> complex:
    """Returns the foot of the perpendicular from a point to the line through `start` and `end`."""
    return start + relative(point, start, end).real * unit(end - start)


def within(point: complex, start: complex, end: complex, tolerance: float) -> bool:
    """Returns whether the foot of `point` is on the segment."""
    return -tolerance <= relative(point, start, end).real <= abs(end - start) + tolerance


def uncovered(start: complex, end: complex, strokes: Iterable[Stroke], tolerance: float) -> list[Stroke]:
    """Returns the parts of a segment along which none of `strokes` runs."""
    length, direction = abs(end - start), unit(end - start)
    turn = direction.conjugate()
    covered = []
    for stroke in strokes:
        a, b = (stroke.start - start) * turn, (stroke.end - start) * turn
        if abs(b.imag - a.imag) >= abs(b.real - a.real) / 4:
            continue
        low, high = min(a.real, b.real), max(a.real, b.real)
        low, high = (0, length) if stroke.endless else (max(low, 0), min(high, length))
        slope = (b.imag - a.imag) / (b.real - a.real)
        if low < high and all(abs(a.imag + slope * (x - a.real)) <= tolerance for x in (low, high)):
            covered.append((low, high))
    parts, reached = [], 0.0
    for low, high in [*sorted(covered), (length, length)]:
        if low - reached > tolerance:
            parts.append(Stroke(start + reached * direction, start + low * direction))
        reached = max(reached, high)
    return parts
