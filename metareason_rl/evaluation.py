"""Samples held-out problems on the rollout workers and measures the result."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

from metareason_rl.measures import behaviour, means
from rollouts.errors import RunError
from rollouts.fleet import ProblemFailed
from rollouts.policy import Sampling
from rollouts.trajectory import Group, Problem

_EPISODES_IN_FLIGHT = 256  # for each worker


async def sample_groups(
    pool: Any,
    problems: Sequence[Problem],
    samples: int,
    sampling: Sampling,
    workers: int,
    on_group: Callable[[Group], None],
) -> dict[str, str]:
    """Hands over each group as it ends. Returns the problems that could not be sampled, by id, with the reason."""
    waiting = iter(problems)
    failed = {}

    async def work() -> None:
        for problem in waiting:
            try:
                on_group(await pool.sample(problem, samples, sampling))
            except ProblemFailed as error:
                failed[problem.id] = str(error)

    await asyncio.gather(*(work() for _ in range(max(1, _EPISODES_IN_FLIGHT * workers // samples))))
    if problems and len(failed) == len(problems):
        raise RunError(f"no problem could be evaluated. {problems[0].id}: {failed[problems[0].id]}")
    return failed


def interval(accuracy: float, problems: int) -> tuple[float, float]:
    """Wilson's 95% interval. Problems are the unit, since several samples of one are not independent."""
    z = 1.959964
    centre = accuracy + z * z / (2 * problems)
    spread = z * math.sqrt(accuracy * (1 - accuracy) / problems + z * z / (4 * problems**2))
    return max(0, (centre - spread) / (1 + z * z / problems)), min(1, (centre + spread) / (1 + z * z / problems))


def measure(groups: Sequence[Group], failed: int = 0) -> dict[str, Any]:
    trajectories = [t for group in groups for t in group.trajectories]
    right = [fmean(t.score.metrics["accuracy"] for t in group.scored) for group in groups if group.scored]
    low, high = interval(fmean(right), len(right)) if right else (None, None)
    acts = behaviour(trajectories)
    return {
        "eval/accuracy": fmean(right) if right else None,
        "eval/accuracy_low": low,
        "eval/accuracy_high": high,
        "eval/problems": len(right),
        "eval/left_out": len(groups) - len(right) + failed,
        "eval/tool_use": acts["tools/use_rate"],
        "eval/tool_success": acts["tools/success_rate"],
        **means({"eval/reward": t.score.total or 0} for group in groups for t in group.scored),
        **means((t.metrics for t in trajectories), "eval/"),
    }
