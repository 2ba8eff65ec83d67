"""`metareason data review`: a local page on which a person checks and corrects figures."""

import os
from collections.abc import Sequence
from pathlib import Path

import uvicorn

from metareason_rl.config.schema import Config
from metareason_rl.console import say
from metareason_rl.data.decisions import check_among, with_decisions
from metareason_rl.data.importers.row_to_problem import NO_FIGURE
from metareason_rl.data.problems import load_problems
from metareason_rl.files import input_guard
from metareason_rl.jobs.problems.preparing import prepared
from metareason_rl.jobs.problems.sources import read
from metareason_rl.jobs.reviewing.app import build
from metareason_rl.jobs.reviewing.review_file import ReviewFile, can_be_reviewed
from metareason_rl.jobs.serving.addresses import bound
from metareason_rl.launch.tasks import load_task
from metareason_rl.task import Task
from rollouts.errors import UserError
from rollouts.trajectory import Problem


def review(config: Config, source: str, output: Path, port: int) -> None:
    """Writes the problems and their figures to `output`, and serves the page that edits it until it is stopped."""
    with bound("127.0.0.1", port, has_key=False) as listener:
        file = open_review(config, source, output)
        print(f"Review {len(file.order):,} pictures at http://127.0.0.1:{listener.getsockname()[1]}/", flush=True)
        say(f"Each change is saved to {output} at once. Ctrl-C ends the review, and the same command resumes it.")
        uvicorn.Server(uvicorn.Config(build(file), log_level="warning", timeout_graceful_shutdown=5)).run([listener])


def open_review(config: Config, source: str, output: Path) -> ReviewFile:
    """Reads the source and any earlier output, finds the figures that are lacking, and writes the output."""
    task = load_task(config)
    problems = _problems(config, source, output)
    if not any(map(can_be_reviewed, problems)):
        raise UserError(f"{source}: nothing to review, as each problem has no picture, or a figure that is not on it")
    return ReviewFile(_with_figures(config, task, problems), output, task.preparation.warnings)


def _problems(config: Config, source: str, output: Path) -> list[Problem]:
    """Returns the source's problems, each as the output has it if it is there already."""
    source_path = os.path.expanduser(source)
    if output.is_file() and os.path.isfile(source_path) and output.samefile(source_path):
        input_guard.release()
        return read(config.data, source)
    given = read(config.data, source)
    input_guard.release()
    if not (output.is_file() and output.stat().st_size):
        return given
    saved = load_problems(str(output))
    check_among(saved, given, output)
    by_id = {problem.id: problem for problem in saved}
    resumed = [by_id.get(problem.id, problem) for problem in given]
    for ours, theirs in zip(resumed, given, strict=True):
        if (ours.question, ours.answer, ours.choices) != (theirs.question, theirs.answer, theirs.choices):
            raise UserError(
                f"{output}: the text of its problem {ours.id} is not the source's. To keep it, give {output} as the "
                "source. To take the source's and keep your decisions, first run `data convert` with these paths"
            )
    return with_decisions(resumed, given)


def _with_figures(config: Config, task: Task, problems: Sequence[Problem]) -> list[Problem]:
    """Looks for the figures that are lacking. The others are not checked, since a wrong one is to be corrected."""
    lacking = [p for p in problems if p.image and "figure" not in p.extra and not p.extra.get(NO_FIGURE)]
    if not lacking:
        return list(problems)
    found = {problem.id: problem for problem in prepared(config, task, lacking, ask=False)}
    return [found.get(problem.id, problem) for problem in problems]
