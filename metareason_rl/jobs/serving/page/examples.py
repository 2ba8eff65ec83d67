"""Finds generated problems that the served model solves, from their picture and question alone."""

import asyncio
import tempfile
from pathlib import Path

from metareason_rl.jobs.serving.question import Question
from metareason_rl.jobs.serving.reasoner import Listener, Reasoner
from metareason_rl.runs.pages.prose import in_a_line
from rewards.answers import check
from rollouts.policy import PromptTooLong
from rollouts.trajectory import Problem

TRIED, SHOWN = 9, 3


async def solved_examples(reasoner: Reasoner) -> list[dict[str, str]]:
    """Returns a few problems that the model has just got right. Those on which it drew come first."""
    task = reasoner.task
    if not task.generate:
        return []
    problems = await asyncio.to_thread(lambda: list(task.problems(TRIED, 0, "eval")))

    async def attempt(problem: Problem, folder: Path) -> tuple[int, dict[str, str]] | None:
        if problem.choices or not (picture := await asyncio.to_thread(task.picture, problem)):
            return None
        (path := folder / f"{problems.index(problem)}.png").write_bytes(picture.png)
        question = Question(Problem("example", problem.question, None, str(path)))
        try:
            [solution] = await reasoner.solve(question, reasoner.config.eval_sampling, [Listener()])
        except PromptTooLong:
            return None
        if (await check(solution.answer, problem.answer, None, reasoner.sandbox, problem.question)).score != 1:
            return None
        example = {"question": problem.question, "html": in_a_line(problem.question), "picture": picture.data_url}
        return sum(call.ok for call in solution.trajectory.calls), example

    with tempfile.TemporaryDirectory() as folder:
        attempts = await asyncio.gather(*(attempt(problem, Path(folder)) for problem in problems))
    return [example for _, example in sorted(filter(None, attempts), key=lambda found: -found[0])[:SHOWN]]
