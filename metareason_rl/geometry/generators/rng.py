"""Makes random choices that a seed fixes. It uses only `Random.random`, which no version of Python changes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from random import Random
from typing import TypeVar

T = TypeVar("T")


class Unsuitable(Exception):
    """Raised when random choices make a poor problem, or belong to the other split. They are then made again."""


class Rng:
    def __init__(self, random: Random) -> None:
        self.random = random

    def integer(self, low: float, high: float) -> int:
        """Returns a whole number from low to high, both included."""
        low, high = math.ceil(low), math.floor(high)
        self.need(low <= high)
        return low + int(self.random.random() * (high - low + 1))

    def choice(self, *options: T) -> T:
        """Returns one of the arguments at random."""
        return options[self.integer(0, len(options) - 1)]

    def need(self, condition: bool) -> None:
        """Raises `Unsuitable` unless the condition holds."""
        if not condition:
            raise Unsuitable

    def pick(self, options: Sequence[T]) -> T:
        """Returns one item of a sequence at random."""
        return self.choice(*options)

    def weighted(self, weights: Mapping[T, float]) -> T:
        """Returns a key at random, in proportion to its weight."""
        return max(weights, key=lambda option: self.random.random() ** (1 / weights[option]))

    def chance(self, probability: float) -> bool:
        """Returns True with this probability."""
        return self.random.random() < probability

    def shuffled(self, items: Iterable[T]) -> list[T]:
        return sorted(items, key=lambda _: self.random.random())
