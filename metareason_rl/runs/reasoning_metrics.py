"""Measures how an evaluation's episodes reasoned: their false claims, their first faults and their constructions."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from metareason_rl.runs.evaluation import share
from rewards.claims import FAULTS
from rollouts.trajectory import Group


def measure(groups: Sequence[Group]) -> dict[str, Any]:
    """Returns `sound_accuracy`, the number of wrong episodes with each first fault, and accuracy by construction."""
    scores = [episode.score for group in groups for episode in group.trajectories]
    if not all("sound_accuracy" in score.metrics for score in scores):
        return _by_construction(groups)
    faults = Counter(score.fault for score in scores)
    sound = [fmean(episode.score.metrics["sound_accuracy"] for episode in group.trajectories) for group in groups]
    return {
        **share("eval/sound_accuracy", sound),
        "eval/claims_checked": sum(int(score.metrics["claims_checked"]) for score in scores),
        "eval/episodes_with_a_false_claim": sum(bool(score.false_claims) for score in scores),
        **{f"eval/first_fault/{fault}": faults[fault] for fault in FAULTS},
        **_by_construction(groups),
    }


def _by_construction(groups: Sequence[Group]) -> dict[str, Any]:
    """Returns the accuracy of the episodes that drew their problem's reference construction, and of the others."""
    marks: dict[float, list[float]] = {1: [], 0: []}
    for episode in (episode for group in groups for episode in group.trajectories):
        if isinstance(match := episode.metrics.get("construction_match"), int | float) and match in marks:
            marks[match].append(episode.score.metrics["accuracy"])
    if not any(marks.values()):
        return {}
    return {
        "eval/construction_episodes": len(marks[1]) + len(marks[0]),
        "eval/accuracy_with_match": fmean(marks[1]) if marks[1] else None,
        "eval/accuracy_without_match": fmean(marks[0]) if marks[0] else None,
    }
