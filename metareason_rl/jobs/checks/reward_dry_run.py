"""Tries the user's rewards and `claims` on one made-up episode, so that a fault shows before any model starts."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from metareason_rl.config.schema import Config
from metareason_rl.data.traces import replay
from metareason_rl.jobs.problems.preparing import prepared
from metareason_rl.task import Task
from rewards.compose import Scorer
from rewards.custom import CustomReward
from rollouts.errors import RunError, UserError
from rollouts.trajectory import Problem


class _Agreeing:
    """Stands in for the judge, which is not up yet."""

    async def rule(self, *args: Any, **kwargs: Any) -> bool:
        return True

    verdict = rule


def try_rewards(config: Config, task: Task, problem: Problem, model: str | None) -> None:
    """Calls each of the user's reward functions, and the `claims` reward, on a made-up right answer.

    `model` is None for a model at an endpoint, whose episodes have no tokens.
    """
    terms = [term for term in config.rewards if ":" in term.name]
    of_claims = [term for term in config.rewards if term.name == "claims"]
    if not (terms or of_claims):
        return
    from rollouts.transcript import ChatFormat

    chat = ChatFormat.load(model, config.model.thinking) if model else None
    [problem] = prepared(config, task, [problem], ask=False)
    parts: Sequence[str] = problem.answer if isinstance(problem.answer, tuple) else [problem.answer or "proved"]
    reply = "This follows from the givens.\n<answer>" + ", ".join(rf"\boxed{{{part}}}" for part in parts) + "</answer>"

    async def rehearse() -> None:
        trace, trajectory = await replay(problem, task.environment(problem, sandbox), [reply])
        group = [replace(trajectory, tokens=trace.tokens(chat)) if chat else trajectory] * 2
        for term in terms:
            services = {"judge": _Agreeing() if config.judge else None, "sandbox": sandbox}
            with contextlib.closing(CustomReward(term, services)) as reward:
                await reward(group)
        if of_claims:
            judge: Any = _Agreeing() if config.judge else None
            [score] = await Scorer(of_claims, sandbox, judge)(group[:1])
            if score.metrics["claims_unfinished"]:
                raise RunError(f"the checker of claims could not read problem {problem.id}")

    with task.sandbox(1) as sandbox:
        try:
            asyncio.run(rehearse())
        except RunError as error:
            raise UserError(f"rewards: when it was tried on a right answer, {error}") from error
