"""The numbers that describe a set of trajectories."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

from rollouts.pool import Batch
from rollouts.trajectory import PREPARATION_FAILED, StopReason, Trajectory

FAILURES = {
    "checker_crash": "the answer checker crashed on {:.1%} of the episodes, which are right only if a judge says so",
    "checker_timeout": "{:.1%} of the episodes gave an answer that is too costly to check, and count as wrong",
    "claims_unfinished": "{:.1%} of the episodes were too long or too costly for all their claims to be checked",
    "judge_too_long": "{:.1%} of the episodes were too long for the judge, and count as wrong. Raise its limit",
}
"""The metrics of grading that went wrong, each with what the user is told."""


def grading_warnings(metrics: Mapping[str, Any], prefix: str) -> list[str]:
    """Returns a sentence for each kind of failure that these metrics show."""
    return [
        f"{text.format(metrics[prefix + key])} ({prefix}{key})."
        for key, text in FAILURES.items()
        if metrics.get(prefix + key)
    ]


def means(rows: Iterable[Mapping[str, float | Sequence[float]]], prefix: str = "") -> dict[str, Any]:
    """Returns the mean of each key over the rows that have it. Lists are pooled, and give None if all are empty."""
    columns: dict[str, list[float]] = defaultdict(list)
    for row in rows:
        for key, value in row.items():
            columns[key] += value if isinstance(value, Sequence) else [value]
    return {prefix + key: fmean(values) if values else None for key, values in columns.items()}


def behaviour(trajectories: Sequence[Trajectory]) -> dict[str, Any]:
    """Returns what the policy did, whatever it was paid. A drift here is often the first sign of reward hacking."""
    able = [trajectory for trajectory in trajectories if trajectory.problem.tools]
    calls = [call.ok for trajectory in able for call in trajectory.calls]
    tools: dict[str, Sequence[float]] = {
        "offered": [trajectory.problem.tools for trajectory in trajectories],
        "preparation_failed": [trajectory.problem.path == PREPARATION_FAILED for trajectory in trajectories],
        "success_rate": calls or ([False] if able else []),
        "use_rate": [any(call.ok for call in t.calls) for t in able],
        "calls_per_episode": [len(t.calls) for t in able],
        "refused_per_episode": [sum(not call.ok for call in t.calls) for t in able],
    }
    return means([tools], "tools/") | means(
        {
            "rollout/turns": len(t.turns),
            **({"rollout/answer_characters": sum(map(len, t.answer))} if t.answer else {}),
            **{f"stop/{reason}": t.stop_reason == reason for reason in StopReason},
        }
        for t in trajectories
    )


def of_batch(batch: Batch, version: int) -> dict[str, Any]:
    """Returns the metrics of a step's episodes.

    Rewards are over everything sampled for the step, before dynamic sampling replaced any group. Episodes that had
    a hint count only under `hints/` and in the totals.
    """
    everything = batch.groups + batch.resampled
    episodes = [t for group in everything for t in group.trajectories]
    groups = [group for group in everything if not group.problem.hint]
    sampled = [t for group in groups for t in group.trajectories]
    scored = [t for group in groups for t in group.scored]
    trained = [t for group in batch.groups for t in group.scored]
    ages = [version - v for t in trained for v in set(t.tokens.versions) if v >= 0]
    caches = sum((Counter(group.caches) for group in everything), Counter[str]())
    return {
        **means((t.score.terms for t in scored), "reward/"),  # first, so that a term named `mean` replaces nothing
        "problem_ids": [group.problem.id for group in batch.groups if group.scored],
        "reward/mean": fmean(t.score.total or 0 for t in scored) if scored else None,
        **means({"reward/equal_groups": len({t.score.total for t in g.scored}) == 1} for g in groups if g.scored),
        "reward/unscored": sum(t.score.total is None for t in episodes),
        **means((t.score.metrics for t in scored), "grading/"),
        **means((t.metrics for t in sampled), "environment/"),
        **behaviour(sampled),
        **means({"rollout/sampled_tokens": t.tokens.sampled} for t in sampled),
        "rollout/observation_images": sum(len(m.pictures) for t in trained for u in t.turns for m in u.observation),
        "rollout/tokens": sum(t.tokens.sampled for t in episodes),
        **{
            f"cache/{name}_hit_rate": caches[f"{name}_hits"] / caches[f"{name}_queries"]
            for name in ("prefix", "picture")
            if caches[f"{name}_queries"]
        },
        "rollout/staleness_max": max(ages, default=0),
        "rollout/resampled_groups": len(batch.resampled),
        "rollout/set_aside": len(batch.set_aside),
        "policy/logprob_gap": None,  # the learner's to fill in
        **(_of_hints(episodes) if "hints/problems" in batch.metrics else {}),
        **batch.metrics,
    }


def _of_hints(episodes: Sequence[Trajectory]) -> dict[str, Any]:
    hinted = [t for t in episodes if t.problem.hint]
    rows = [
        {"reward": t.score.total, "accuracy": t.score.metrics["accuracy"], "tokens": len(t.tokens.hinted)}
        for t in hinted
        if t.score.total is not None
    ]
    return means([{"share": len(hinted) / len(episodes)}, *rows], "hints/")


def by_source(batch: Batch, names: Iterable[str]) -> dict[str, Any]:
    groups, metrics = batch.groups + batch.resampled, dict[str, Any]()
    for name in names:
        in_source = [group for group in groups if group.problem.source == name]
        unhinted = [group for group in in_source if not group.problem.hint]
        scored = [t for group in unhinted for t in group.scored]
        rows = [
            {"reward": t.score.total or 0, "accuracy": t.score.metrics["accuracy"], "sampled_tokens": t.tokens.sampled}
            for t in scored
        ]
        rows += [
            {"equal_groups": len({t.score.total for t in group.scored}) == 1} for group in unhinted if group.scored
        ]
        metrics |= means([{"share": len(in_source) / len(groups)}, *rows], f"source/{name}/")
    return metrics
