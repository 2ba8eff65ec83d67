"""The draft on which a family writes one problem, and the registry of families."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from random import Random
from typing import Any

from metareason_rl.geometry.generators import EVAL_ONE_IN
from metareason_rl.geometry.generators.notation import listed, simplest_root, surd
from metareason_rl.geometry.generators.passage import Passage
from metareason_rl.geometry.generators.plane import along, crossing
from metareason_rl.geometry.generators.rng import Rng

MAX_RADICAND = 150
MAX_DENOMINATOR = 24


@dataclass(frozen=True)
class Family:
    name: str
    level: str
    category: str
    write: Callable[["Draft"], None]


FAMILIES: dict[str, Family] = {}


def family(level: str, category: str) -> Callable[[Callable[["Draft"], None]], Family]:
    """Registers a function that writes one family of textbook problems."""

    def register(write: Callable[["Draft"], None]) -> Family:
        FAMILIES[write.__name__] = Family(write.__name__, level, category, write)
        return FAMILIES[write.__name__]

    return register


class Draft(Rng):
    """A textbook problem while a family writes it.

    Points are single capitals, which are renamed later. Text is in the shorthand of `notation.latex`.
    """

    def __init__(self, family: str, split: str, random: Random, in_parts: bool) -> None:
        super().__init__(random)
        self.family, self.split, self.in_parts = family, split, in_parts
        self.statement = ""
        self.labels: dict[str, str] = {}
        self.points: dict[str, complex] = {}
        self.strokes: list[str] = []
        self.circles: dict[str, float] = {}
        self.new_points: dict[str, complex] = {}
        self.new_strokes: list[str] = []
        self.parts: list[tuple[str, str]] = []
        self.passages = [Passage()]

    def root(self, numerator: int, denominator: int = 1) -> str:
        """Returns √(numerator/denominator) in simplest form, and rejects the draft if a textbook would not print it."""
        p, n, q = simplest_root(numerator, denominator)
        self.need(n <= MAX_RADICAND and q <= MAX_DENOMINATOR)
        return surd(p, n, q)

    def ratio(self, numerator: int, denominator: int) -> str:
        """Returns a fraction in lowest terms, and rejects the draft if a textbook would not print it."""
        common = math.gcd(numerator, denominator)
        self.need(denominator // common <= MAX_DENOMINATOR)
        return surd(numerator // common, 1, denominator // common)

    def given(self, **quantities: int) -> str:
        """Labels every given length (`AB=5`) and angle (`ABC=60`), and returns them as a phrase.

        The family and these numbers alone decide the split. They are sorted, so a mirrored problem goes with its twin.
        """
        content = f"{self.family} {sorted(quantities.values())}"
        held_out = int.from_bytes(hashlib.sha256(content.encode()).digest()) % EVAL_ONE_IN == 0
        self.need(held_out == (self.split == "eval"))
        self.labels = {at: f"{value}°" if len(at) == 3 else str(value) for at, value in quantities.items()}
        facts = [f"$∠{at} = {text}$" if len(at) == 3 else f"${at} = {text}$" for at, text in self.labels.items()]
        return listed(self.shuffled(facts))

    def figure(self, paths: str, **points: complex) -> None:
        """Sets the figure's points and strokes.

        `paths` are walks through the points: "ABCA AD" is a triangle and a cevian.
        """
        self.points = points
        self.strokes = [a + b for path in paths.split() for a, b in pairwise(path)]

    def circle(self, centre: str, through: str) -> None:
        """Adds the circle around `centre` that passes through a point."""
        self.circles[centre] = abs(self.points[through] - self.points[centre])

    def state(self, *wordings: str) -> None:
        """Sets the statement to one of the wordings, each of which can follow "In the figure, "."""
        self.statement = self.choice(*wordings)

    def ask(self, quantity: str, answer: str | int, *, optional: bool = False) -> None:
        """Adds a part to the question. An optional part is asked in only some of the family's problems."""
        self.need(str(answer) not in self.labels.values())
        if self.in_parts or not optional:
            self.parts.append((quantity, str(answer)))

    def say(self, sentence: str) -> None:
        """Adds a step of the solution. After a construction, it begins a new turn."""
        if self.passages[-1].calls:
            self.passages.append(Passage())
        self.passages[-1].sentences.append(sentence)

    def join(self, *segments: str) -> None:
        """Adds a construction that draws segments, with its sentence and its tool calls."""
        self.new_strokes += segments
        self.passages[-1].sentences.append(f"{self.choice('Join', 'Draw')} {listed([f'${s}$' for s in segments])}.")
        self.passages[-1].calls += [("draw_segment", {"start": a, "end": b}) for a, b in map(tuple, segments)]

    def drop(self, point: str, onto: str, foot: str) -> None:
        """Drops a perpendicular from a point onto a side, or its extension."""
        a, b = self._at(onto[0]), self._at(onto[1])
        self.new_points[foot] = a + (b - a) * along(self._at(point), a, b)
        self.new_strokes.append(point + foot)
        linear = self._linear(onto, foot)
        target = f"${onto}$" if linear["type"] == "segment" else f"the extension of ${self._towards(onto, foot)}$"
        sentence = self.choice(
            f"Drop the perpendicular from ${point}$ to {target}, with foot ${foot}$.",
            f"Draw ${point}{foot}$ perpendicular to {target} at ${foot}$.",
        )
        self.passages[-1].sentences.append(sentence)
        self.passages[-1].calls.append(
            ("draw_perpendicular_to_linear", {"point": point, "linear": linear, "name": foot})
        )

    def meet(self, first: str, second: str, name: str) -> None:
        """Marks where two segments meet, extending either if need be."""
        self.new_points[name] = crossing(*map(self._at, first + second))
        linears = {"first": self._linear(first, name), "second": self._linear(second, name)}
        short = [f"${self._towards(s, name)}$" for s in (first, second) if not self._holds(s, name)]
        whole = [f"${s}$" for s in (first, second) if self._holds(s, name)]
        lead = f"Extend {listed(short)} to {' '.join(['meet', *whole])}" if short else f"Let {listed(whole)} meet"
        self.passages[-1].sentences.append(f"{lead} at ${name}$.")
        self.passages[-1].calls.append(("draw_intersection_point", {**linears, "name": name}))

    def _at(self, name: str) -> complex:
        return self.points[name] if name in self.points else self.new_points[name]

    def _holds(self, segment: str, point: str) -> bool:
        return 0 <= along(*map(self._at, point + segment)) <= 1

    def _towards(self, segment: str, point: str) -> str:
        """Returns the segment, named in the direction in which it is extended to reach the point."""
        return segment if along(*map(self._at, point + segment)) > 0 else segment[::-1]

    def _linear(self, segment: str, point: str) -> dict[str, Any]:
        if self._holds(segment, point):
            return {"type": "segment", "points": list(segment)}
        self.new_strokes.append(self._towards(segment, point)[1] + point)
        return {"type": "line", "points": list(segment)}
