"""Facts, the steps that lead from some to another, and the registry of theorems.

A fact is a quantity, which stands for its value being known, or a tuple that begins with the name of a relation.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from metareason_rl.geometry.generators.composer.scene_index import Board

Fact = str | tuple[str, ...]


class Step(NamedTuple):
    fact: Fact
    premises: tuple[Fact, ...]
    text: str
    """A sentence in which `<>` stands for the fact, and `<0>`, `<1>`, … for the premises."""
    formula: str = ""
    """A value in terms of the first premises, as `a`, `b`, `c` and `d`. A quotient is written `[a]/[b]`."""
    seen: str = ""
    """Polygons and segments that must be drawn, besides those that the facts name."""


class Theorem(NamedTuple):
    name: str
    aim: str
    """What a line achieves if it lets this theorem apply. `{}` is the first shape that a step sees."""
    steps: Callable[[Board], Iterable[Step]]

    @property
    def is_minor(self) -> bool:
        """Whether this is only bookkeeping, which counts towards neither a solution's skeleton nor its depth."""
        return not self.aim


THEOREMS: list[Theorem] = []


def theorem(aim: str = "") -> Callable[[Callable[[Board], Iterable[Step]]], Theorem]:
    """Registers a function that yields a theorem's steps. `aim` says what a line that is drawn for it is for."""

    def register(steps: Callable[[Board], Iterable[Step]]) -> Theorem:
        THEOREMS.append(Theorem(steps.__name__, aim, steps))
        return THEOREMS[-1]

    return register


def ratio(first: str, second: str) -> Fact:
    """Returns the fact that the ratio of two quantities is known. Two angles are only ever known to be equal."""
    return ("ratio", first, second) if first < second else ("ratio", second, first)


def parallel(b: Board, first: str, second: str) -> Fact:
    """Returns the fact that two lines are parallel."""
    return ("parallel", *sorted([b.line(first), b.line(second)]))


def on(centre: str, *points: str) -> tuple[Fact, ...]:
    """Returns the facts that the points lie on the circle around `centre`."""
    return tuple(("on", centre, point) for point in points)


def sum_of(whole: str, first: str, second: str, text: str, seen: str = "") -> Iterator[Step]:
    """Yields the steps that find any one of a whole and its two parts from the other two."""
    yield Step(whole, (first, second), text, "a + b", seen)
    yield Step(first, (whole, second), text, "a - b", seen)
    yield Step(second, (whole, first), text, "a - b", seen)


def adding_to(total: int, angles: tuple[str, ...], text: str, *premises: Fact, seen: str = "") -> Iterator[Step]:
    """Yields the steps that find any one of some angles from the others, when their sum is `total`."""
    formula = " - ".join([f"{total}°", *"abc"[: len(angles) - 1]])
    for index, angle in enumerate(angles):
        yield Step(angle, (*angles[:index], *angles[index + 1 :], *premises), text, formula, seen)
