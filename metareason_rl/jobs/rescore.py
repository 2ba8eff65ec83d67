"""Scores a run's saved groups again under other rewards, and counts how the order inside each group changes."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import combinations, groupby
from statistics import fmean
from typing import Any

from metareason_rl.config.schema import Config
from metareason_rl.runs.directory import RunDirectory, numbered
from metareason_rl.runs.episode_metrics import means
from metareason_rl.runs.trajectory_files import load_trajectories
from rewards import answers
from rewards.compose import Scorer
from rewards.grading import Grade, grade
from rollouts.errors import RunError, UserError
from rollouts.sandbox import Sandbox
from rollouts.trajectory import Score, Trajectory

EXAMPLES = 5


class _Recorded:
    """Stands in for the judge, with the verdict that it gave in the run."""

    def __init__(self, verdict: bool | None = None) -> None:
        self._verdict = verdict

    async def rule(self, *_: Any, **__: Any) -> bool:
        if self._verdict is None:
            raise UserError("rescore starts no model, so a reward cannot ask the judge")
        return self._verdict

    verdict = rule


class _Rescorer(Scorer):
    async def grade(self, trajectory: Trajectory) -> Grade:
        saved = trajectory.score.metrics
        if self._always and trajectory.answer and not saved.get("judged") and saved["accuracy"]:
            raise UserError("rewards: the run's judge did not rule on every answer, and rescore starts no model")
        judge: Any = _Recorded(saved["accuracy"] == 1) if saved.get("judged") else None
        return await grade(trajectory, self._sandbox, judge, self._always)


def rescore(run: RunDirectory, config: Config) -> dict[str, Any]:
    if run.read("run")["kind"] != "grpo" or not numbered(run.trajectories):
        raise UserError(f"{run.path} has no saved groups. A training run saves tracking.groups of them in each step.")
    judge: Any = _Recorded() if config.judge else None
    max_tokens = run.read("run")["config"]["rollout"]["max_tokens"]

    async def score_all(scorer: Scorer) -> list[dict[str, Any]]:
        return [_change(step, group, await scorer(group)) for step, group in _groups(run)]

    with (
        Sandbox(preload=answers.PRELOAD) as sandbox,
        closing(_Rescorer(config.rewards, sandbox, judge, max_tokens)) as scorer,
    ):
        try:
            changes = asyncio.run(score_all(scorer))
        except RunError as error:
            raise UserError(f"rewards: {error}") from error
    if not changes:
        raise UserError(f"{run.path} has no saved group that was scored")

    def total(key: str) -> int:
        return sum(change[key] for change in changes)

    most = sorted(
        (one for one in changes if one["changed"]), key=lambda one: (-one["reversed"], -one["tied"] - one["split"])
    )
    return {
        "groups": len(changes),
        "groups_reordered": total("changed"),
        "groups_with_another_best": total("another_best"),
        "groups_that_teach": {when: sum(len(set(one[when])) > 1 for one in changes) for when in ("before", "after")},
        "pairs": total("pairs"),
        **{f"pairs_{key}": total(key) for key in ("reversed", "split", "tied", "wrong_above_right")},
        "mean_reward": {when: fmean(value for one in changes for value in one[when]) for when in ("before", "after")},
        "terms": means(terms for one in changes for terms in one["terms"]),
        "most_changed": [{key: one[key] for key in ("step", "id", "before", "after")} for one in most[:EXAMPLES]],
    }


def _groups(run: RunDirectory) -> Iterator[tuple[int, list[Trajectory]]]:
    size = run.read("run")["config"]["rollout"]["group_size"]
    for step, path in numbered(run.trajectories).items():
        for _, episodes in groupby(enumerate(load_trajectories(path)), lambda one: (one[0] // size, one[1].problem.id)):
            if scored := [trajectory for _, trajectory in episodes if trajectory.score.total is not None]:
                yield step, scored


def _change(step: int, group: Sequence[Trajectory], scores: Sequence[Score]) -> dict[str, Any]:
    before, after = ([round(score.total or 0, 9) for score in values] for values in ([t.score for t in group], scores))
    right = [score.metrics["accuracy"] for score in scores]
    pairs = [
        [values[i] - values[j] for values in (before, after, right)] for i, j in combinations(range(len(group)), 2)
    ]
    counts = {
        "reversed": sum(old * new < 0 for old, new, _ in pairs),
        "split": sum(not old and bool(new) for old, new, _ in pairs),
        "tied": sum(bool(old) and not new for old, new, _ in pairs),
    }
    best = [{place for place, value in enumerate(values) if value == max(values)} for values in (before, after)]
    return counts | {
        "step": step,
        "id": group[0].problem.id,
        "before": before,
        "after": after,
        "terms": [score.terms for score in scores],
        "pairs": len(pairs),
        "changed": any(counts.values()),
        "another_best": not best[0] & best[1],
        "wrong_above_right": sum(new * better < 0 for _, new, better in pairs),
    }
