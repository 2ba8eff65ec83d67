"""Samples held-out problems and measures the result, during training and in `metareason eval` alike."""

import asyncio
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from statistics import fmean, stdev
from typing import Any

from metareason_rl.runs import journal
from metareason_rl.runs.episode_metrics import FAILURES, behaviour, means
from rewards import answers
from rollouts.fleet import ProblemFailed
from rollouts.policy import Sampling
from rollouts.pool import Pool
from rollouts.sandbox import Sandbox
from rollouts.trajectory import Group, Problem, Trajectory

Z95 = 1.959964
_EPISODES_IN_FLIGHT = 256  # for each worker


def concurrency(samples: int, workers: int) -> int:
    return max(1, _EPISODES_IN_FLIGHT * workers // samples)


async def sample_groups(
    pool: Pool, problems: Sequence[Problem], samples: int, sampling: Sampling, workers: int
) -> tuple[list[Group], dict[str, str]]:
    """Returns the groups, and why a problem has none.

    Sampling ends at the first such problem, since no accuracy is left.
    """
    waiting = iter(problems)
    groups, failed = [], dict[str, str]()

    async def work() -> None:
        for problem in itertools.takewhile(lambda _: not failed, waiting):
            try:
                group = await pool.sample(problem, samples, sampling)
            except ProblemFailed as error:
                failed[problem.id] = str(error)
                continue
            for pause in journal.PAUSES:
                if group.outage:
                    await asyncio.sleep(pause)
                    group = await pool.score(group)
            if group.outage:
                failed[problem.id] = group.outage
            else:
                groups.append(group)

    await asyncio.gather(*(work() for _ in range(concurrency(samples, workers))))
    return groups, failed


async def with_votes(groups: Sequence[Group]) -> list[Group]:
    """Returns the groups with their votes counted, if they have several episodes. A proof gets no votes."""
    if all(len(group.trajectories) == 1 for group in groups):
        return list(groups)

    async def counted(group: Group, sandbox: Sandbox) -> Group:
        problem = group.problem
        if problem.answer is None:
            return group
        given = [trajectory.answer for trajectory in group.trajectories]
        return replace(group, votes=await answers.vote(given, problem.choices, sandbox, problem.question))

    with Sandbox(preload=answers.PRELOAD) as sandbox:
        return await asyncio.gather(*(counted(group, sandbox) for group in groups))


def share(name: str, marks: Sequence[float]) -> dict[str, float | None]:
    """Returns the mean of marks between 0 and 1, with Wilson's 95% interval.

    Give one mark a problem. Several samples of one problem are not independent, and must not narrow the interval.
    """
    if not marks:
        return {name: None}
    mean, pull = fmean(marks), Z95**2 / len(marks)
    centre, spread = mean + pull / 2, math.sqrt(pull * mean * (1 - mean) + pull**2 / 4)
    low, high = ((centre + sign * spread) / (1 + pull) for sign in (-1, 1))
    return {name: mean, f"{name}_low": max(0.0, low), f"{name}_high": min(1.0, high)}


def pass_at(k: int, samples: int, right: int) -> float:
    """Returns the chance that k of the samples, drawn without replacement, hold a right one."""
    return 1 - math.comb(samples - right, k) / math.comb(samples, k)


def _marks(group: Group) -> list[float]:
    return [trajectory.score.metrics["accuracy"] for trajectory in group.trajectories]


def accuracy(group: Group) -> float:
    return fmean(_marks(group))


def majority_accuracy(group: Group) -> float:
    """Returns the accuracy of the commonest answer. A tie, or a group with no votes, counts as a draw by lot."""
    marks = _marks(group)
    winners = [place for places in group.votes if len(places) == len(group.votes[0]) for place in places]
    return fmean(marks[place] for place in winners or range(len(marks)))


def measure(groups: Sequence[Group], left_out: int = 0) -> dict[str, Any]:
    """Returns the accuracy and the other metrics of evaluated groups.

    Every trajectory must be scored. `left_out` counts the problems that were set aside before sampling.
    """
    trajectories = [t for group in groups for t in group.trajectories]
    marks = list(map(_marks, groups))
    samples = len(marks[0])
    acts = behaviour(trajectories)
    return {
        **means((t.metrics for t in trajectories), "eval/"),
        **share("eval/accuracy", list(map(fmean, marks))),
        **(share("eval/majority_accuracy", list(map(majority_accuracy, groups))) if samples > 1 else {}),
        **{
            f"eval/pass_at_{k}": fmean(pass_at(k, len(tries), int(sum(tries))) for tries in marks)
            for k in range(2, samples + 1)
            if k == samples or k.bit_count() == 1
        },
        "eval/problems": len(marks),
        "eval/left_out": left_out,
        "eval/tools_offered": acts["tools/offered"],
        "eval/tool_use": acts["tools/use_rate"],
        "eval/tool_success": acts["tools/success_rate"],
        **means({"eval/reward": t.score.total or 0} for t in trajectories),
        **means(
            ({key: t.score.metrics.get(key, 0) for key in ("undecided", *FAILURES)} for t in trajectories), "eval/"
        ),
        **{f"eval/{key}": value for key, value in acts.items() if key.startswith("stop/")},
    }


def breakdown(groups: Sequence[Group]) -> dict[str, Any]:
    """Returns the accuracy by level and by category."""
    marks = defaultdict(list)
    for group in groups:
        for kind in ("level", "category"):
            if name := getattr(group.problem, kind):
                marks[f"eval/{kind}/{name}"].append(accuracy(group))
    metrics: dict[str, Any] = {}
    for name in sorted(marks):
        key = name
        while key in metrics:  # such as the level `a_low`, beside the lower bound of the level `a`
            key += "_"
        metrics |= share(key, marks[name]) | {f"{key}_problems": len(marks[name])}
    return metrics


def paired(changes: Sequence[float]) -> tuple[float, float, float]:
    """Returns the mean of each problem's change in accuracy, and the ends of its 95% normal interval."""
    spread = Z95 * stdev(changes) / math.sqrt(len(changes)) if len(changes) > 1 else 2
    return fmean(changes), max(-1, fmean(changes) - spread), min(1, fmean(changes) + spread)


def result(group: Group) -> dict[str, Any]:
    """Returns a problem's line among the results."""
    problem, marks = group.problem, _marks(group)
    return {
        "id": problem.id,
        "accuracy": fmean(marks),
        **({"majority_accuracy": majority_accuracy(group)} if len(marks) > 1 else {}),
        "question": problem.question,
        "reference": problem.answer,
        "level": problem.level,
        "category": problem.category,
        "path": problem.path or None,
        "reason": problem.path_reason or None,
        "samples": [
            {"answer": t.answer, "right": bool(mark), "stop_reason": t.stop_reason, "calls": len(t.calls)} | _why(t)
            for t, mark in zip(group.trajectories, marks, strict=True)
        ],
    }


def _why(episode: Trajectory) -> dict[str, Any]:
    """Returns what was found of an episode's reasoning, as far as it was checked."""
    found: dict[str, Any] = {}
    if "sound_accuracy" in episode.score.metrics:
        found = {"fault": episode.score.fault, "false_claims": list(map(asdict, episode.score.false_claims))}
    if "construction_match" in episode.metrics:
        found["construction_match"] = bool(episode.metrics["construction_match"])
    return found


def shown(value: float | None) -> str:
    if value is None or isinstance(value, int):
        return "undefined" if value is None else str(value)
    return f"{value:.1%}" if -1 <= value <= 1 else f"{value:.3g}"


def readable(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """Returns one line for each measure, with its interval.

    Ways of ending, paths and faults that never occurred are left out.
    """
    lines = {}
    for key, value in metrics.items():
        base, _, last = key.rpartition("_")
        if not key.startswith("eval/") or (last in ("low", "high", "problems") and base in metrics):
            continue
        if not value and (re.search("/(stop|path|first_fault)/", key) or key.endswith(tuple(FAILURES))):
            continue
        text = shown(value)
        if f"{key}_low" in metrics:
            count = f", {metrics[f'{key}_problems']} problems" if f"{key}_problems" in metrics else ""
            text += f" ({metrics[f'{key}_low']:.1%} to {metrics[f'{key}_high']:.1%}{count})"
        lines[key.removeprefix("eval/")] = f"{value:.3f}" if key.endswith("/reward") else text
    return lines
