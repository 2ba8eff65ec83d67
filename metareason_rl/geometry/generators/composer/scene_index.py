"""Indexes a finished scene for the theorems: its quantities, their values, and the shapes that are or could be drawn.

A quantity is a string: `O` is a radius, `AB` a length, `ABC` an angle, `#ABCD` an area, and `~AOB` an arc's length.
Coordinates give values and the order of points. They never make a fact true.
"""

import cmath
import math
from collections.abc import Sequence
from functools import cache, cached_property
from itertools import combinations, pairwise, permutations

from metareason_rl.geometry.generators.composer import exact_numbers
from metareason_rl.geometry.generators.composer.scene import MOST_MOVES, Scene, pair

_MOST_JOINS = 2
"""In one polygon."""


@cache
def area(corners: str) -> str:
    turned = (way[start:] + way[:start] for way in (corners, corners[::-1]) for start in range(len(corners)))
    return "#" + min(turned)


@cache
def sides(corners: str) -> tuple[str, ...]:
    outline = corners + corners[0] if len(corners) > 2 else corners
    return tuple(pair(*ends) for ends in pairwise(outline))


@cache
def kind(quantity: str) -> str:
    return {"#": "area", "~": "arc"}.get(quantity[0]) or ("radius", "length", "angle")[len(quantity) - 1]


class Board:
    def __init__(self, scene: Scene) -> None:
        self.scene, self.points = scene, scene.points
        self.masks = dict(scene.masks)
        self.joins: dict[int, str] = {}
        """Each pair that is not drawn, by its bit."""
        for index, (a, b) in enumerate(scene.unjoined(), MOST_MOVES):
            self.joins[1 << index], self.masks[a + b] = a + b, 1 << index | self.masks[a] | self.masks[b]
        self.lines = {
            pair(*ends): line for line in [*scene.lines, *self.joins.values()] for ends in combinations(line, 2)
        }
        """The points in line with a pair, in order."""
        self._ray: dict[str, str] = {}
        for line in dict.fromkeys(self.lines.values()):
            for index, vertex in enumerate(line):
                for ray in line[:index], line[index + 1 :]:
                    # A ray goes by its oldest point, which is there whenever any of them is.
                    oldest = next((name for name in self.points if name in ray), "")
                    self._ray |= {vertex + name: oldest for name in ray}
        self.rays = {v: [name for name in self.points if self._ray.get(v + name) == name] for v in self.points}
        self._values: dict[str, float] = {}
        self._texts: dict[str, str | None] = {}
        self._needs: dict[str, int] = {}

    def angle(self, a: str, vertex: str, b: str) -> str:
        """Returns the canonical name of the angle at `vertex` between two points."""
        a, b = self._ray[vertex + a], self._ray[vertex + b]
        return a + vertex + b if a < b else b + vertex + a

    def line(self, ends: str) -> str:
        """Returns the canonical name of the line through two points."""
        return pair(*[name for name in self.points if name in self.lines[pair(*ends)]][:2])

    def value(self, quantity: str) -> float:
        """Returns the measure of a length, an angle, an area or an arc."""
        if quantity not in self._values:
            self._values[quantity] = self._measure(quantity)
        return self._values[quantity]

    def _measure(self, quantity: str) -> float:
        places = [self.points[name] for name in quantity.lstrip("#~")]
        match kind(quantity):
            case "radius":
                return self.scene.radii[quantity]
            case "length":
                return abs(places[0] - places[1])
            case "area":
                return abs(sum((p.conjugate() * q).imag for p, q in pairwise([*places, places[0]]))) / 2
        turn = abs(cmath.phase((places[0] - places[1]) / (places[2] - places[1])))
        return turn * self.scene.radii[quantity[2]] if quantity[0] == "~" else math.degrees(turn)

    def tidy(self, quantity: str) -> str | None:
        """Returns a quantity's value as text, or None if it is too untidy for a solution to use."""
        if quantity not in self._texts:
            read = {"angle": exact_numbers.degrees, "arc": exact_numbers.times_pi}.get(
                kind(quantity), exact_numbers.number
            )
            self._texts[quantity] = read(self.value(quantity))
        return self._texts[quantity]

    def same(self, first: str, second: str) -> bool:
        """Returns whether two quantities have the same value."""
        return exact_numbers.same(self.value(first), self.value(second))

    def measures(self, quantity: str, value: float) -> bool:
        """Returns whether a quantity has this value."""
        return exact_numbers.same(self.value(quantity), value)

    def needs(self, quantity: str) -> int:
        """Returns what must be drawn before a quantity can be spoken of, as a mask."""
        if quantity not in self._needs:
            mask = 0
            for stroke in self.strokes(quantity):
                mask |= self.masks[stroke]
            self._needs[quantity] = mask
        return self._needs[quantity]

    def strokes(self, quantity: str) -> Sequence[str]:
        """Returns the strokes that must be drawn for a quantity to be seen."""
        match kind(quantity):
            case "radius":
                return ["∘" + quantity]
            case "arc":
                return ["∘" + quantity[2], quantity[1], quantity[3]]
            case "angle":
                return [pair(*quantity[:2]), pair(*quantity[1:])]
        return sides(quantity.lstrip("#"))

    def left(self, a: str, b: str, point: str) -> int:
        """Returns 1 if the point is to the left of AB, -1 if it is to the right, and 0 if it is in line."""
        if point in self.lines[pair(a, b)]:
            return 0
        return 1 if ((self.points[point] - self.points[a]) / (self.points[b] - self.points[a])).imag > 0 else -1

    def _drawable(self, corners: str) -> bool:
        return sum(side not in self.scene.masks for side in sides(corners)) <= _MOST_JOINS

    @cached_property
    def betweens(self) -> list[str]:
        """Every three points that are in line, in order."""
        return ["".join(three) for line in self.scene.lines for three in combinations(line, 3)]

    def beyond(self, start: str, vertex: str) -> list[str]:
        """Returns the ray from `vertex` that points away from `start`, if it is drawn."""
        return [
            ray for ray in self.rays[vertex] if ray != self._ray[vertex + start] and not self.left(start, vertex, ray)
        ]

    @cached_property
    def triangles(self) -> list[str]:
        return [
            a + b + c for a, b, c in combinations(self.points, 3) if self.left(a, b, c) and self._drawable(a + b + c)
        ]

    @cached_property
    def corners(self) -> list[str]:
        """Each triangle three times, with each vertex in the middle."""
        return [turned for a, b, c in self.triangles for turned in (a + b + c, b + a + c, a + c + b)]

    @cached_property
    def right_triangles(self) -> list[str]:
        return [corner for corner in self.corners if self.measures(self.angle(*corner), 90)]

    @cached_property
    def isosceles(self) -> list[str]:
        return [a + v + b for a, v, b in self.corners if self.same(pair(a, v), pair(v, b))]

    @cached_property
    def quadrilaterals(self) -> list[str]:
        """The scene's convex quadrilaterals."""
        found = []
        for a, b, c, d in combinations(self.points, 4):
            for p, q, r, s in (a, b, c, d), (a, b, d, c), (a, c, b, d):
                crossed = self.left(p, r, q) * self.left(p, r, s) < 0 and self.left(q, s, p) * self.left(q, s, r) < 0
                if crossed and self._drawable(p + q + r + s):
                    found.append(p + q + r + s)
        return found

    @cached_property
    def parallels(self) -> list[tuple[str, str]]:
        """Pairs of lines, each with its points in order."""
        lines = dict.fromkeys(self.lines.values())
        ways = {line: self.points[line[0]] - self.points[line[-1]] for line in lines}
        return [(a, b) for a, b in combinations(lines, 2) if abs((ways[a] / ways[b]).imag) < 1e-9]

    def is_parallel(self, first: str, second: str) -> bool:
        lines = self.lines[pair(*first)], self.lines[pair(*second)]
        return lines in self.parallels or lines[::-1] in self.parallels

    @cached_property
    def fans(self) -> list[tuple[str, str, str]]:
        """The angles between three rays from one point, the largest first."""
        found = []
        for v in self.points:
            for a, b, c in combinations(self.rays[v], 3):
                angles = self.angle(a, v, b), self.angle(b, v, c), self.angle(a, v, c)
                small, middle, large = sorted(angles, key=lambda angle: round(self.value(angle), 6))
                found.append((large, middle, small))
        return found

    @cached_property
    def alike(self) -> list[tuple[str, str]]:
        """Pairs of similar triangles, with their vertices in matching order."""

        @cache
        def shape(corners: str) -> tuple[float, ...]:
            a, b, c = corners
            return round(self.value(self.angle(a, b, c)), 6), round(self.value(self.angle(b, c, a)), 6)

        groups: dict[tuple[float, ...], list[str]] = {}
        for triangle in self.triangles:
            short, middle, long = sorted(map(self.value, sides(triangle)))
            groups.setdefault((round(short / long, 8), round(middle / long, 8)), []).append(triangle)
        return [
            (first, "".join(way))
            for group in groups.values()
            for first, second in combinations(group, 2)
            if len({*sides(first), *sides(second)} - self.scene.masks.keys()) <= _MOST_JOINS
            for way in permutations(second)
            if shape("".join(way)) == shape(first)
        ]
