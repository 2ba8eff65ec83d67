"""The order in which training problems come."""

import random
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from rollouts.trajectory import Group, Problem


class Draw(NamedTuple):
    """Names a problem in a way that holds whatever the order."""

    source: str
    id: str


class Record(NamedTuple):
    """How the policy has done on a problem."""

    rate: float
    """The share of its episodes that were right. The last group counts as much as all before it."""
    episodes: int
    right: int


@lru_cache(maxsize=4)
def _order(size: int, seed: int, epoch: int) -> list[int]:
    return random.Random(f"{seed}/{epoch}").sample(range(size), size)


def shuffled_index(position: int, size: int, seed: int) -> int:
    """Returns the item at `position` in an endless stream that shuffles the data anew for each epoch."""
    epoch, offset = divmod(position, size)
    return _order(size, seed, epoch)[offset]


class Sampler:
    """Chooses the next problem. Its state is JSON for a checkpoint, and only it reads that."""

    problems: Mapping[Draw, Problem]

    def draw(self) -> Draw:
        raise NotImplementedError

    def state(self) -> dict[str, Any]:
        raise NotImplementedError

    def restore(self, state: Mapping[str, Any]) -> None:
        raise NotImplementedError

    def observe(self, group: Group) -> None:
        """Takes note of a group that a step consumed, of whichever source."""

    def records(self) -> dict[Draw, Record]:
        """Returns how the policy has done on each problem, if the sampler keeps track."""
        return {}


class Shuffled(Sampler):
    """Goes through the problems of one source without end, in a new order each epoch."""

    def __init__(
        self, problems: Sequence[Problem], seed: int, among: Sequence[Problem] = (), name: str = "train"
    ) -> None:
        """`among` is the whole source, if a part of it is not trained on. The rest keeps its order."""
        self.problems = {Draw(name, problem.id): problem for problem in problems}
        self._draws = [Draw(name, problem.id) for problem in among or problems]
        self._seed, self._drawn = seed, 0

    def at(self, position: int) -> Draw:
        return self._draws[shuffled_index(position, len(self._draws), self._seed)]

    def draw(self) -> Draw:
        while True:
            draw, self._drawn = self.at(self._drawn), self._drawn + 1
            if draw in self.problems:
                return draw

    def state(self) -> dict[str, Any]:
        return {"drawn": self._drawn}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._drawn = state.get("drawn", 0)


class Mixture(Sampler):
    """Takes its sources in turn. Each draw goes to the one that is furthest behind its share, so no batch is skewed."""

    def __init__(self, sources: Mapping[str, Sampler], weights: Mapping[str, float]) -> None:
        self.problems = {draw: problem for one in sources.values() for draw, problem in one.problems.items()}
        self._sources, self._shares = sources, {name: weights[name] / sum(weights.values()) for name in sources}
        self._owed = dict.fromkeys(sources, 0.0)

    def draw(self) -> Draw:
        self._owed = {name: owed + self._shares[name] for name, owed in self._owed.items()}
        name = max(self._owed, key=self._owed.__getitem__)
        self._owed[name] -= 1
        return self._sources[name].draw()

    def state(self) -> dict[str, Any]:
        return {"owed": dict(self._owed), "sources": {name: one.state() for name, one in self._sources.items()}}

    def restore(self, state: Mapping[str, Any]) -> None:
        for name, source in self._sources.items():
            self._owed[name] = state.get("owed", {}).get(name, 0.0)
            source.restore(state.get("sources", {}).get(name, {}))

    def observe(self, group: Group) -> None:
        for source in self._sources.values():
            source.observe(group)

    def records(self) -> dict[Draw, Record]:
        return {draw: record for source in self._sources.values() for draw, record in source.records().items()}
