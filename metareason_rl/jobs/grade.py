"""Grades responses that were written elsewhere, with the code that grades a run's."""

import asyncio
import contextlib
import itertools
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from metareason_rl.config.models import instructions
from metareason_rl.data.bad_rows import BadRows
from metareason_rl.data.importers import read_rows
from metareason_rl.data.importers.row_to_problem import to_graded
from metareason_rl.files.reading import seekable
from rewards.answers import PRELOAD
from rewards.answers.extraction import extract
from rewards.claims import Findings, check_claims
from rewards.grading import Grade, grade
from rewards.judge import Judge
from rollouts.errors import UserError
from rollouts.messages import CALL_OPEN
from rollouts.sandbox import Sandbox
from rollouts.trajectory import Problem, StopReason, Trajectory, Turn

_BATCH = 256


def read_responses(path: Path, encoding: str | None, with_figures: bool = False) -> list[Trajectory]:
    """Returns each row as an episode of one turn. A problem's id is its place in the file."""
    trajectories, bad = [], BadRows()
    with seekable(path) if path.is_fifo() or path.is_char_device() else contextlib.nullcontext(path) as file:
        for row in read_rows(str(file), encoding):
            row.where = row.where.replace(str(file), str(path), 1)
            if row.fault:
                bad.add(row.where, row.fault.replace(str(file), str(path), 1))
                continue
            try:
                problem, response = to_graded(row, with_figures)
            except UserError as error:
                bad.add(row.where, f"{row.where}: {error}")
                continue
            boxes = extract(response, problem.parts)
            stop = StopReason.ANSWERED if boxes else StopReason.NO_ANSWER
            trajectories.append(Trajectory(problem, (), (_turn(problem, response),), stop, boxes))
    if bad:
        total = len(trajectories) + len(bad)
        raise UserError(f"{path}: {len(bad)} of {total} rows cannot be read\n{bad.listing(total)}")
    if not trajectories:
        raise UserError(f"{path} holds no rows")
    return trajectories


def _turn(problem: Problem, response: str) -> Turn:
    """Returns a response as a turn, with the figure that its calls would have drawn."""
    if "figure" not in problem.extra or CALL_OPEN not in response:
        return Turn(response)
    from metareason_rl.launch.tasks import figure_after

    return Turn(response, info={"figure": figure_after(problem.extra["figure"], response)})


def grade_all(
    rows: Sequence[Trajectory],
    settings: Sequence[str],
    always: bool,
    show: Callable[[Trajectory, Grade, Findings | None], None],
    with_claims: bool = False,
) -> None:
    """Grades the rows, and passes each to `show` with its grade and, if they are asked for, its claims.

    `settings` are `key=value` words for a judge.
    """

    async def work(models: Mapping[str, Any], instructions: str = "") -> None:
        judge = Judge(models["judge"], instructions) if models else None
        if always and not judge:
            raise UserError("--always needs a judge; set judge.model")
        for row in rows:
            if judge and row.problem.answer is None and not row.problem.question:
                raise UserError(f"{row.problem.id}: `question` is missing, and the judge needs it for a proof")
        with Sandbox(2, preload=PRELOAD) as sandbox:
            for start in range(0, len(rows), _BATCH):
                batch = rows[start : start + _BATCH]
                # A local engine may print as it starts, and standard output is for the results.
                with contextlib.redirect_stdout(sys.stderr):
                    grades = await asyncio.gather(*(grade(row, sandbox, judge, always) for row in batch))
                found = await asyncio.gather(*(check_claims(row, sandbox) for row in batch if with_claims))
                for row, graded, findings in itertools.zip_longest(batch, grades, found):
                    show(row, graded, findings)

    if not settings:
        return asyncio.run(work({}))
    from metareason_rl.launch import cluster, engines
    from metareason_rl.launch.settings import load_config

    config = load_config(None, settings)
    models = engines.Roles({"judge": config.judge}, cluster.local_gpus).here()
    engines.with_models(models, work(models, instructions("judge", config.judge, Judge.PROMPT)))
