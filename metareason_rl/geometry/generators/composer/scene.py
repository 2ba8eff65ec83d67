"""A figure under construction: a shape, and moves that a question may state or leave for the solver to draw.

What something needs is a mask: one bit for each move after the shape, and above those a bit for each join.
"""

import cmath
import copy
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from random import Random
from typing import Any

from metareason_rl.geometry.generators.composer import exact_numbers
from metareason_rl.geometry.generators.plane import POINT_GAP, along
from metareason_rl.geometry.generators.rng import Rng

MOST_POINTS = 8
MOST_MOVES = 4
MOVES = (1 << MOST_MOVES) - 1
Call = tuple[str, dict[str, Any]]


@dataclass(frozen=True)
class Move:
    """What one shape or construction adds. Points are capitals, and text is in the shorthand of `notation.latex`."""

    points: Mapping[str, complex]
    lines: str
    """Each word is the points of one straight stroke."""
    facts: str = ""
    """What defines it, with none to spare. The words are `AB=CD`, `ABC=DEF`, `AB:CD` (a stated ratio), `AB∥CD`,
    `AB⊥CD`, `A∘O` (A is on circle O) and `PT|O` (PT touches circle O at T)."""
    says: tuple[str, ...] = ()
    """Ways for a question to state it."""
    plain: str = ""
    """What the question says if marks in the picture give the facts."""
    implied: str = ""
    """More facts that anyone reads off its name, such as a rectangle's equal sides. `ABC°` is an angle's size."""
    because: str = ""
    """How a solution cites it, if the facts are not the question's own words."""
    circle: str = ""
    """The centre of a circle that it draws, and a point on that."""
    order: str = ""
    """How a solution announces it, before the `calls` that draw it."""
    calls: tuple[Call, ...] = ()


def pair(a: str, b: str) -> str:
    """Returns the canonical name of the segment between two points."""
    return a + b if a < b else b + a


class Scene(Rng):
    def __init__(self, random: Random) -> None:
        super().__init__(random)
        self.by_angles = self.chance(0.3)
        """Whether its angles are whole numbers. Otherwise its lengths are tidy."""
        self.points: dict[str, complex] = {}
        self.lines: list[str] = []
        """The points of each straight stroke, in order."""
        self.radii: dict[str, float] = {}
        self.moves: dict[int, Move] = {}
        """By their bits. The shape has 0."""
        self.needs: dict[int, int] = {}
        """Each move's own bit, with those of the moves that it builds on."""
        self.masks: dict[str, int] = {}
        """What a point, a drawn pair or a circle (`∘O`) needs."""

    def __getitem__(self, name: str) -> complex:
        return self.points[name]

    def plus(self, move: Move) -> "Scene":
        """Returns a copy of the scene with one more shape or construction."""
        scene = copy.copy(self)
        vars(scene).update({key: value.copy() for key, value in vars(self).items() if isinstance(value, list | dict)})
        scene._add(move)
        return scene

    def _add(self, move: Move) -> None:
        self.points |= move.points
        distances = [abs(p - q) for p, q in combinations(self.points.values(), 2)]
        self.need(len(self.points) <= MOST_POINTS and min(distances) >= POINT_GAP * max(distances))
        self.need(not self.moves or all(map(self._is_tidy, move.points)))
        bit = mask = (1 << len(self.moves)) >> 1
        pairs = (pair(*ends) for word in move.lines.split() for ends in combinations(word, 2))
        for name in *move.lines, *move.facts, *move.circle, *pairs:
            mask |= self.masks.get(name, 0)
        self.moves[bit], self.needs[bit] = move, mask
        self.masks |= dict.fromkeys(move.points, mask)
        if move.circle:
            self.radii[move.circle[0]] = self.length(move.circle)
            self.masks["∘" + move.circle[0]] = mask
        for word in move.lines.split():
            self._draw(word, mask)
        self._refuse_accidents(move)

    def _is_tidy(self, new: str) -> bool:
        """Returns whether a new point has enough tidy lengths or angles for a solution to pass through it."""
        ways = [place - self[new] for name, place in self.points.items() if name != new]
        if not self.by_angles:
            return sum(exact_numbers.number(abs(way)) is not None for way in ways) >= 3
        turns = (math.degrees(abs(cmath.phase(a / b))) for a, b in combinations(ways, 2))
        return any(exact_numbers.degrees(turn) not in (None, "90°") for turn in turns)

    def _draw(self, word: str, mask: int) -> None:
        joined = [line for line in self.lines if len(set(line) & set(word)) > 1]
        points = sorted(set(word).union(*joined), key=lambda name: along(self[name], self[word[0]], self[word[1]]))
        self.lines = [line for line in self.lines if line not in joined] + ["".join(points)]
        for ends in combinations(points, 2):
            self.masks.setdefault(pair(*ends), mask)

    def _refuse_accidents(self, move: Move) -> None:
        """Rejects a new point that lies on a line or a circle by accident.

        A solver would trust an incidence that the picture shows, so each must follow from a move.
        """
        for new in move.points:
            for a, b in combinations([name for name in self.points if name != new], 2):
                if abs(((self[new] - self[a]) / (self[b] - self[a])).imag) < 1e-6:
                    self.need(any(new in line and a in line and b in line for line in self.lines))
            for centre in self.radii:
                known = f"{new}∘{centre}" in move.facts or self.masks["∘" + centre]
                self.need(bool(known) or new not in self.on_circle(centre))

    def length(self, ends: str) -> float:
        return abs(self[ends[0]] - self[ends[1]])

    def on_circle(self, centre: str) -> list[str]:
        """Returns the points that lie on the circle around `centre`."""
        return [name for name in self.points if math.isclose(self.length(centre + name), self.radii[centre])]

    def holds(self, side: str, place: complex) -> bool:
        """Returns whether a place's foot lies between the ends of a side."""
        return 0 < along(place, self[side[0]], self[side[1]]) < 1

    def sides(self) -> list[str]:
        """Returns each stroke by its ends, or by the corners of the shape that are on it."""
        sides = []
        for line in self.lines:
            corners = [name for name in line if not self.masks[name]]
            sides.append(pair(corners[0], corners[-1]) if len(corners) > 1 else pair(line[0], line[-1]))
        return sides

    def unjoined(self) -> list[str]:
        """Returns the pairs of points that no stroke joins."""
        return [pair(*ends) for ends in combinations(self.points, 2) if pair(*ends) not in self.masks]

    def off(self, side: str) -> list[str]:
        """Returns the points that are not in line with a side."""
        a, b = self[side[0]], self[side[1]]
        return [name for name, place in self.points.items() if abs(((place - a) / (b - a)).imag) > 1e-6]

    def free_name(self) -> str:
        """Returns the next letter that no point has."""
        return next(name for name in "CDEFGHJK" if name not in self.points)

    def degrees(self, low: int, high: int) -> int:
        """Returns a random whole angle between `low` and `high`, most often a round one."""
        step = self.choice(5, 5, 2, 1)
        return step * self.integer(low / step, high / step)

    def height(self) -> float:
        """Returns a random height for a new shape."""
        if self.by_angles:
            return 2 * math.e  # so that no length is tidy
        if self.chance(0.12):
            return self.integer(1, 8) * math.sqrt(3)
        return self.choice(4, 6, 8, 12, 12, 12, 24) if self.chance(0.6) else self.integer(2, 16)

    def run(self, height: float) -> float:
        """Returns the other leg of a right triangle that has whole angles or a tidy hypotenuse."""
        if self.by_angles:
            return height / math.tan(math.radians(self.degrees(25, 72)))
        if not float(height).is_integer():
            return self.choice(height / math.sqrt(3), height / math.sqrt(3), height * math.sqrt(3), self.width(height))
        whole = [x for x in range(math.ceil(height / 2.5), int(height * 2.5)) if math.hypot(x, height).is_integer()]
        if whole and self.chance(0.75):
            return self.pick(whole)
        slant = self.integer(1.1 * height + 1, 2.2 * height)
        return self.choice(
            height * self.choice(1, math.sqrt(3)),
            self.width(height),
            self.width(height),
            math.sqrt(slant**2 - height**2),
        )

    def width(self, height: float) -> float:
        """Returns a random width that suits a shape of this height."""
        return self.run(height) if self.by_angles else self.integer(0.5 * height, 2 * height)


def parsed(facts: str) -> list[tuple[str, str, str]]:
    """Splits a string of facts into triples of a name, a sign and a name."""
    return re.findall(r"([A-Z]+)(\S)([A-Z]*)", facts)
