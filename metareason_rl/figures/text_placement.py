"""Finds room for text among what is already on the page. Lengths are in pixels."""

import math
from collections.abc import Iterable

import numpy as np

from metareason_rl.figures.plane import Box, Stroke, unit

HOPELESS = 8.0
"""Places this crowded are not compared with each other, which bounds the time that a dense figure takes."""


def extent(half: complex, direction: complex) -> float:
    """Returns how far a box with this half-size reaches from its center in a direction."""
    return half.real * abs(direction.real) + half.imag * abs(direction.imag)


def boundary(half: complex, direction: complex) -> float:
    """Returns how far from its center a ray leaves a box with this half-size."""
    return 1 / max(abs(direction.real) / half.real, abs(direction.imag) / half.imag)


class Page:
    def __init__(self, width: int, height: int, clearance: float) -> None:
        self.width, self.height, self.clearance = width, height, clearance
        self._strokes: list[tuple[float, ...]] = []
        self._circles: list[tuple[float, float, float]] = []
        self._texts: list[tuple[float, float, float, float]] = []
        self._ink: np.ndarray | None = None

    def add_ink(self, ink: np.ndarray) -> None:
        """Keeps text off a picture's own marks, which are given as a mask of the whole page."""
        self._ink = np.pad(ink.cumsum(0).cumsum(1), ((1, 0), (1, 0)))

    def add_stroke(self, stroke: Stroke) -> None:
        """Keeps text off a stroke or, if it has no length, off a point."""
        middle, half = (stroke.start + stroke.end) / 2, (stroke.end - stroke.start) / 2
        normal = unit(half) * 1j
        self._strokes.append((middle.real, middle.imag, abs(half.real), abs(half.imag), normal.real, normal.imag))

    def add_circle(self, center: complex, radius: float) -> None:
        """Keeps text off a circle."""
        self._circles.append((center.real, center.imag, radius))

    def place(self, half: complex, candidates: Iterable[tuple[complex, float]]) -> complex:
        """Takes the cheapest center for a box, moved inside the page if need be.

        A candidate is a center and its price, cheapest first; crowding is added to the price. So the search ends at
        the first one that is clear, and text stays where it was until something comes in its way.
        """
        w, h = half.real, half.imag
        best, least = 0j, HOPELESS
        for center, price in candidates:
            if price >= least:
                break
            x, y = min(max(center.real, w + 2), self.width - w - 2), min(max(center.imag, h + 2), self.height - h - 2)
            price += abs(complex(x, y) - center) / self.clearance / 20
            cost = price + self._crowding(x, y, w, h, least - price)
            if cost < least or not best:
                best, least = complex(x, y), min(cost, least)
        self._texts.append((best.real, best.imag, w, h))
        return best

    def _crowding(self, x: float, y: float, w: float, h: float, enough: float) -> float:
        """Returns how crowded a box is: 1 for each thing that it touches, and more for each that it covers."""
        clearance, total = self.clearance, 0.0
        if self._ink is not None:
            left, right = (min(max(round(x + side * (w + clearance)), 0), self.width) for side in (-1, 1))
            low, high = (min(max(round(y + side * (h + clearance)), 0), self.height) for side in (-1, 1))
            if covered := self._ink[high, right] - self._ink[low, right] - self._ink[high, left] + self._ink[low, left]:
                total += 0.5 + 3 * covered / (w * h)
        for tx, ty, tw, th in self._texts:
            # Text side by side reads as one word, so it needs more room than text above text.
            if (up := abs(y - ty) - h - th) < clearance and (across := abs(x - tx) - w - tw - clearance) < clearance:
                total += 1.5 * (1 - max(across, up) / clearance)
                if total >= enough:
                    return total
        for cx, cy, radius in self._circles:
            dx, dy = abs(x - cx), abs(y - cy)
            gap = max(math.hypot(max(dx - w, 0), max(dy - h, 0)) - radius, radius - math.hypot(dx + w, dy + h))
            if gap < clearance:
                total += 1 - gap / clearance
        for sx, sy, sw, sh, nx, ny in self._strokes:
            if (across := abs(x - sx) - w - sw) < clearance and (up := abs(y - sy) - h - sh) < clearance:
                gap = max(across, up, abs((x - sx) * nx + (y - sy) * ny) - w * abs(nx) - h * abs(ny))
                if gap < clearance and (total := total + 1 - gap / clearance) >= enough:
                    return total
        return total

    @property
    def box(self) -> Box:
        return Box(0j, complex(self.width, self.height))
