"""Draws most often the problems whose groups disagree, since a group that is all right or all wrong teaches nothing."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rollouts.sampler import Draw, Record, Sampler
from rollouts.trajectory import Group, Problem

REVISIT = 0.02
"""The weight of a problem that is always right or always wrong. One that is right half of the time has 1."""
EXPLORE = 0.5
"""The least share of the draws that goes to problems not yet seen, while there are any."""


def _worth(rate: float) -> float:
    """Returns the deviation of a group's marks, which is the size of its advantages."""
    return 2 * float(np.sqrt(rate * (1 - rate)))


class Curriculum(Sampler):
    def __init__(self, problems: Sequence[Problem], seed: int, name: str = "train") -> None:
        self.problems = {Draw(name, problem.id): problem for problem in problems}
        self._draws, self._seed = list(self.problems), f"{seed}/{name}"
        self._places = {problem.id: place for place, problem in enumerate(problems)}
        families = [str(one.extra.get("family") or (one.category, one.level)) for one in problems]
        self._families = np.unique(families, return_inverse=True)[1]
        self.restore({})

    def draw(self) -> Draw:
        seen = ~np.isnan(self._worths)
        # A problem not yet seen is taken to be like the seen ones of its family, with one hopeful case among them.
        sums, counts = (np.bincount(self._families, np.where(seen, values, 0)) for values in (self._worths, 1))
        weights = np.maximum(np.where(seen, self._worths, ((sums + 1) / (counts + 1))[self._families]) ** 2, REVISIT)
        weights[[self._places[name] for name in self._waiting]] = 0  # until it is known how the last draw went
        if fresh := weights[~seen].sum():
            weights[~seen] *= max(1, EXPLORE / (1 - EXPLORE) * weights[seen].sum() / fresh)
        totals = np.cumsum(weights if weights.any() else weights + 1)
        luck = random.Random(f"{self._seed}/{self._drawn}").random()
        draw = self._draws[int(np.searchsorted(totals, luck * totals[-1], side="right"))]
        self._drawn += 1
        self._waiting.add(draw.id)
        return draw

    def observe(self, group: Group) -> None:
        name = group.problem.id
        self._waiting.discard(name)
        # A proof that no judge has read is neither right nor wrong.
        marked = [t.score.metrics for t in group.scored if t.problem.answer is not None or t.score.metrics["judged"]]
        if name in self._places and (marks := [metrics["accuracy"] for metrics in marked]):
            rate = sum(marks) / len(marks)
            old = self._records.get(name, Record(rate, 0, 0))
            self._keep(name, Record((old.rate + rate) / 2, old.episodes + len(marks), old.right + int(sum(marks))))

    def _keep(self, name: str, record: Record) -> None:
        self._records[name], self._worths[self._places[name]] = record, _worth(record.rate)

    def records(self) -> dict[Draw, Record]:
        return {self._draws[self._places[name]]: record for name, record in self._records.items()}

    def state(self) -> dict[str, Any]:
        return {"drawn": self._drawn, "records": dict(self._records), "waiting": sorted(self._waiting)}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._drawn, self._waiting = state.get("drawn", 0), self._places.keys() & state.get("waiting", ())
        self._records, self._worths = dict[str, Record](), np.full(len(self._draws), np.nan)
        for name, record in state.get("records", {}).items():
            if name in self._places:
                self._keep(name, Record(*record))
