"""Samples and scores every problem of an evaluation, keeping each result so that the same command resumes."""

import json
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from metareason_rl.config.schema import Config
from metareason_rl.data.messages import PictureFolder
from metareason_rl.jobs.evaluating.workers import Workers
from metareason_rl.runs import evaluation, fingerprint
from metareason_rl.runs.directory import RunDirectory
from metareason_rl.runs.eval_set import EvalSet
from metareason_rl.runs.journal import run_journal
from metareason_rl.runs.trajectory_files import (
    read_trajectories,
    trajectory_from_json,
    trajectory_to_json,
    write_trajectories,
)
from rollouts.errors import BadProblem, RunError, UserError
from rollouts.fleet import ProblemFailed
from rollouts.policy import PromptTooLong, Unavailable
from rollouts.trajectory import Group, Problem


def sample_all(
    config: Config, workers: Workers, run: RunDirectory, eval_set: EvalSet, given: Sequence[Problem]
) -> list[Group]:
    """Returns a scored group for each of the set's tries, with its votes.

    A problem that has none stops the evaluation, and is never left out.
    """
    problems = eval_set.tries
    keys = [problem.id for problem in eval_set.problems]
    keys += [f"{problem.id} without tools" for problem in eval_set.second_tries]
    rollout, work = config.rollout, run.read("run")["work"]
    sampling, pictures = config.eval_sampling, PictureFolder(run.path)
    # Episodes that wait for the judge are kept until it rules, even across a stop.
    waiting = run.path / f"unscored-{fingerprint.digest([json.dumps(work, sort_keys=True)])[1:]}.jsonl"
    saved = groupby(read_trajectories(waiting) if waiting.exists() else [], lambda trajectory: trajectory.problem)
    unscored = {(problem.id, problem.tools): Group(problem, tuple(episodes)) for problem, episodes in saved}

    async def sample(problem: Problem) -> dict[str, Any]:
        fleet = await workers.fleet(config, run.path.parent)  # only now, since a finished evaluation needs no engine
        try:
            old = unscored.get((problem.id, problem.tools))
            group = await (fleet.score(old) if old else fleet.rollout(problem, config.eval.samples, sampling))
        except ProblemFailed as error:
            kind = UserError if isinstance(error.__cause__, PromptTooLong | BadProblem) else RunError
            raise kind(f"problem {problem.id} cannot be evaluated, so there is no accuracy: {error}") from error
        if group.outage:
            unscored[problem.id, problem.tools] = group
            raise Unavailable(group.outage)
        unscored.pop((problem.id, problem.tools), None)
        return {"trajectories": [trajectory_to_json(trajectory, pictures) for trajectory in group.trajectories]}

    at_once, accept = evaluation.concurrency(config.eval.samples, rollout.workers), config.accept_changes
    sampled = run_journal(
        run.journal, work, problems, sample, label="eval", concurrency=at_once, among=given, keys=keys, accept=accept
    )
    try:
        results = workers.loop.run(sampled)
    finally:
        waiting.unlink(missing_ok=True)
        if unscored:
            write_trajectories((t for group in list(unscored.values()) for t in group.trajectories), waiting)

    episodes = (tuple(trajectory_from_json(row, pictures) for row in result["trajectories"]) for result in results)
    groups = [Group(problem, trajectories) for problem, trajectories in zip(problems, episodes, strict=True)]
    return workers.loop.run(evaluation.with_votes(groups))
