"""The order in which training problems come."""

import random
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from rollouts.trajectory import Problem


class Draw(NamedTuple):
    """Names a problem in a way that holds whatever the order."""

    source: str
    id: str


@lru_cache(maxsize=4)
def _order(size: int, seed: int, epoch: int) -> list[int]:
    return random.Random(f"{seed}/{epoch}").sample(range(size), size)


def shuffled_index(position: int, size: int, seed: int) -> int:
    """The item at `position` in an endless stream that shuffles the data anew for each epoch."""
    epoch, offset = divmod(position, size)
    return _order(size, seed, epoch)[offset]


class Sampler:
    """Goes through the problems of one source without end, in a new order each epoch."""

    def __init__(self, problems: Sequence[Problem], seed: int, among: Sequence[Problem] = ()) -> None:
        """`among` is the whole source, if a part of it is not trained on. The rest keeps its order."""
        self.problems = {Draw("train", problem.id): problem for problem in problems}
        self._draws = [Draw("train", problem.id) for problem in among or problems]
        self._seed, self._drawn = seed, 0

    def at(self, position: int) -> Draw:
        return self._draws[shuffled_index(position, len(self._draws), self._seed)]

    def draw(self) -> Draw:
        while True:
            draw, self._drawn = self.at(self._drawn), self._drawn + 1
            if draw in self.problems:
                return draw

    def state(self) -> dict[str, Any]:
        """As JSON, for a checkpoint. Only the sampler reads it."""
        return {"drawn": self._drawn}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._drawn = state.get("drawn", 0)
