"""Random choices that a seed fixes. Of `Random`'s methods, Python keeps only `random` the same between versions."""

import math
from collections.abc import Iterable, Mapping, Sequence
from random import Random
from typing import TypeVar

T = TypeVar("T")


class Unsuitable(Exception):
    """These choices make a poor problem, or belong to the other split. They are made again."""


class Dice:
    def __init__(self, random: Random) -> None:
        self.random = random

    def integer(self, low: float, high: float) -> int:
        """A whole number from low to high, both included."""
        low, high = math.ceil(low), math.floor(high)
        self.need(low <= high)
        return low + int(self.random.random() * (high - low + 1))

    def choice(self, *options: T) -> T:
        return options[self.integer(0, len(options) - 1)]

    def need(self, condition: bool) -> None:
        if not condition:
            raise Unsuitable

    def pick(self, options: Sequence[T]) -> T:
        return self.choice(*options)

    def weighted(self, weights: Mapping[T, float]) -> T:
        return max(weights, key=lambda option: self.random.random() ** (1 / weights[option]))

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def shuffled(self, items: Iterable[T]) -> list[T]:
        return sorted(items, key=lambda _: self.random.random())
