"""Scores groups with the weighted sum of the configured terms."""

import asyncio
from collections.abc import Sequence

from rewards.answers import check
from rewards.metareason import metareason
from rewards.terms import Term
from rollouts.errors import UserError
from rollouts.sandbox import Sandbox
from rollouts.trajectory import Score, Trajectory


class Scorer:
    def __init__(self, terms: Sequence[Term], sandbox: Sandbox) -> None:
        self._terms, self._sandbox = terms, sandbox
        for term in terms:
            if term.name != "metareason":
                raise UserError(f"rewards: there is no reward {term.name!r}")

    async def __call__(self, trajectories: Sequence[Trajectory]) -> list[Score]:
        return await asyncio.gather(*map(self._score, trajectories))

    async def _score(self, trajectory: Trajectory) -> Score:
        problem = trajectory.problem
        share = (await check(trajectory.answer, problem.answer, problem.choices, self._sandbox)).score or 0.0
        values = {term.label: metareason(trajectory, share, **term.options) for term in self._terms}
        total = sum(term.weight * values[term.label] for term in self._terms)
        return Score(total, values, {"accuracy": float(share == 1)})
