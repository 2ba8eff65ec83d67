"""Measures lengths, angles, areas and relations on a figure that is to scale."""

import cmath
import math
import re
from collections.abc import Hashable, Mapping, Sequence
from itertools import combinations
from typing import Any

from rewards.claims.phrases import points_in

EXACT = 1e-4
"""The relative error of a measurement. It allows for coordinates that were written with a few decimals."""


def close(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=EXACT, abs_tol=1e-9)


def angle(a: complex, vertex: complex, b: complex) -> float:
    """Returns an angle in degrees, from 0 to 180."""
    return math.degrees(abs(cmath.phase((a - vertex) * (b - vertex).conjugate())))


def area(corners: Sequence[complex]) -> float:
    return abs(sum((p.conjugate() * q).imag for p, q in _edges(corners))) / 2


def are_parallel(u: complex, v: complex) -> bool:
    """Returns whether two directions are the same or opposite."""
    return abs((u * v.conjugate()).imag) <= EXACT * abs(u) * abs(v)


def _edges(corners: Sequence[complex]) -> list[tuple[complex, complex]]:
    return list(zip(corners, [*corners[1:], corners[0]], strict=True))


def side_lengths(corners: Sequence[complex]) -> list[float]:
    return [abs(p - q) for p, q in _edges(corners)]


def _rounded(place: complex) -> tuple[float, float]:
    return round(place.real, 4), round(place.imag, 4)


class Diagram:
    """A figure's points, to which a solution may add its own. With no figure, nothing can be measured."""

    def __init__(self, figure: Mapping[str, Any] | None) -> None:
        places = {name: complex(*place) for name, place in (figure["points"] if figure else {}).items()}
        shapes = (figure or {}).get("shapes") or ()
        self.points = {re.sub(r"^([A-Z])_?\{?(\d)\}?", r"\1_\2", name): place for name, place in places.items()}
        self.lines = [[places[name] for name in shape["points"]] for shape in shapes if shape["type"] != "circle"]
        self.circles = [(places[shape["center"]], shape["radius"]) for shape in shapes if shape["type"] == "circle"]

    def places(self, name: str) -> list[complex] | None:
        """Returns where the points of a name are, if all are known and no two are in one place."""
        names = points_in(name)
        if not names or any(point not in self.points for point in names):
            return None
        places = [self.points[point] for point in names]
        return places if all(abs(p - q) > 1e-9 for p, q in combinations(places, 2)) else None

    def measure(self, quantity: str, triangles: Sequence[str] = ()) -> list[float]:
        """Returns each value that a quantity may be meant to have. `triangles` are those that the text has named."""
        if quantity == "®":
            return [radius for _, radius in self.circles]
        if not (places := self.places(quantity)):
            return []
        match quantity[0], places:
            case "∠", [a, vertex, b]:
                return [angle(a, vertex, b)]
            case "∠", [_]:
                return self._angles_at(quantity[1:], triangles)
            case "▦", [_, _, _, *_]:
                middle = sum(places) / len(places)
                return _distinct([area(places), area(sorted(places, key=lambda p: cmath.phase(p - middle)))])
            case "▢", [_, _, _, *_]:
                return [sum(side_lengths(places))]
            case "↧", [_, a, b]:
                return [2 * area(places) / abs(a - b)]
            case "⌒", [a, *_, b]:
                return self._arcs(a, b)
            case first, [a, b] if first.isalpha():
                return [abs(a - b)]
        return []

    def _angles_at(self, name: str, triangles: Sequence[str]) -> list[float]:
        """Returns the angles between the lines at a point, and its angle in the last triangles that it was named in."""
        vertex, rays = self.points[name], []
        for a, b in self.lines:
            if are_parallel(a - vertex, b - vertex):
                rays += [end for end in (a, b) if abs(end - vertex) > 1e-9]
        angles = [
            angle(a, vertex, b) for a, b in combinations(rays[:12], 2) if not are_parallel(a - vertex, b - vertex)
        ]
        for triangle in [one for one in triangles if name in points_in(one)][-2:]:
            if not (corners := self.places(triangle)):
                return []
            a, b = (corner for corner in corners if corner != vertex)
            angles.append(angle(a, vertex, b))
        return _distinct(angles)

    def _arcs(self, a: complex, b: complex) -> list[float]:
        """Returns the degrees and the lengths of both arcs between two points."""
        values = []
        for centre, radius in self.circles:
            if close(abs(a - centre), radius) and close(abs(b - centre), radius):
                for degrees in (minor := angle(a, centre, b)), 360 - minor:
                    values += [degrees, math.radians(degrees) * radius]
        return values

    def holds(self, first: str, relation: str, second: str) -> bool | None:
        """Returns whether two lines or two triangles are so related, or None if that cannot be measured.

        Triangles may be named with their corners in any order.
        """
        one, other = self.places(first), self.places(second)
        if not (one and other and len(one) == len(other) == (2 if relation in "∥⊥" else 3)):
            return None
        if relation in "∥⊥":
            return are_parallel(one[1] - one[0], (other[1] - other[0]) * (1 if relation == "∥" else 1j))
        ratios = [a / b for a, b in zip(sorted(side_lengths(one)), sorted(side_lengths(other)), strict=True)]
        return all(close(ratio, 1 if relation == "≅" else ratios[0]) for ratio in ratios)

    def identity(self, quantity: str) -> Hashable:
        """Returns what is the same for all the names of a quantity, also where solutions name a point differently."""
        kind = "" if quantity[0].isalpha() else quantity[0]
        if not (names := points_in(quantity)):
            return quantity
        if not (places := self.places(quantity)):
            apex = ""  # the one point whose place in the name matters
            if len(names) == 3 and kind in ("∠", "↧"):
                apex = names[1] if kind == "∠" else names[0]
            return kind, apex, frozenset(names)
        if kind == "∠" and len(places) == 3:
            a, vertex, b = places
            return kind, _rounded(vertex), frozenset(_rounded((end - vertex) / abs(end - vertex)) for end in (a, b))
        return kind, _rounded(places[0]) if kind == "↧" else None, frozenset(map(_rounded, places))


def _distinct(values: Sequence[float]) -> list[float]:
    return list({round(value, 6): value for value in values}.values())
