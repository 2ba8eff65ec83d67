"""Has a teacher score the tokens that the policy sampled."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from rollouts.engines import Request
from rollouts.policy import Unavailable
from rollouts.trajectory import Group, Score, Tokens, Trajectory

if TYPE_CHECKING:
    from rollouts.vision import Vision

OUTAGE = "the teacher gave no scores"


async def with_teacher_logprobs(teacher: Any, student: str, group: Group) -> Group:
    """Returns the group with the scores of `teacher`, a `ServedModel`. An episode that gets none becomes unscored."""

    async def scored(trajectory: Trajectory) -> Trajectory:
        if trajectory.score.total is None or not trajectory.tokens.sampled:
            return trajectory
        try:
            logprobs = await teacher.logprobs(trajectory.tokens, student)
        except Unavailable as error:
            return replace(trajectory, score=Score(None, outage=f"{OUTAGE}: {error}"))
        return replace(trajectory, tokens=replace(trajectory.tokens, teacher_logprobs=tuple(logprobs)))

    return replace(group, trajectories=tuple(await asyncio.gather(*map(scored, group.trajectories))))


def request_to_score(tokens: Tokens, student: str, teacher: Vision) -> tuple[Request, list[int]]:
    """Returns an episode as the teacher reads it, and the places in that of the tokens that the student sampled.

    The two may give a picture different numbers of tokens.
    """
    compact: list[int] = []
    ids: list[int] = []
    places: list[int] = []
    waiting = [(_vision_of(student).run(picture), teacher.run(picture)) for picture in tokens.pictures]
    place = 0
    while place < len(tokens.ids):
        run, teachers_run = waiting[0] if waiting else ([], [])
        if run and tokens.ids[place] == run[0] and list(tokens.ids[place : place + len(run)]) == run:
            compact.append(teacher.placeholder)
            ids += teachers_run
            place += len(run)
            del waiting[0]
            continue
        if tokens.loss_mask[place]:
            places.append(len(ids))
        compact.append(tokens.ids[place])
        ids.append(tokens.ids[place])
        place += 1
    return Request(tuple(compact), tuple(ids), tokens.pictures, 1, 1.0, frozenset()), places


@cache
def _vision_of(model: str) -> Vision:
    from rollouts.transcript import ChatFormat

    return ChatFormat.load(model).vision
