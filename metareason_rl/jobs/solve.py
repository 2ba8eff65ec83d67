"""Solves problems from Python."""

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from metareason_rl.data.pictures import load_original
from metareason_rl.jobs.running.background_loop import BackgroundLoop
from metareason_rl.jobs.serving.question import Question
from metareason_rl.jobs.serving.reasoner import Listener, Reasoner, Solution
from metareason_rl.launch import cluster
from metareason_rl.launch.quiet_libraries import quieten
from metareason_rl.launch.settings import load_config
from rollouts.errors import RunError, UserError
from rollouts.fleet import ProblemFailed
from rollouts.policy import PromptTooLong, Unavailable
from rollouts.trajectory import Problem, Turn

Show = Callable[[str], object]


class Solver:
    """Loads its models when it is first asked, and keeps them until it is closed. Any thread may use it."""

    def __init__(self, config: str | None = None, settings: Sequence[str] = ()) -> None:
        """`config` and `settings` are `--config` and the `key=value` words."""
        quieten()
        self._reasoner = Reasoner(load_config(config, settings, cluster.local_gpus, "sample"))
        self._loop = BackgroundLoop()

    def solve(
        self,
        question: str,
        image: str | os.PathLike[str] | None = None,
        *,
        figure: Mapping[str, Any] | None = None,
        show: Show = lambda text: None,
    ) -> Solution:
        """Solves one problem.

        `show` gets each turn as it ends or, with `eval.samples`, the turns of the episode that won the vote.
        Calls from several threads are batched in the engine.
        """
        if not question.strip():
            raise UserError("the question is empty")
        if self._loop.closed:
            raise UserError("this Solver has been closed")
        picture, reasoner = str(Path(image).expanduser().absolute()) if image else None, self._reasoner
        problem = Problem("question", question, None, picture, extra={} if figure is None else {"figure": figure})
        reasoner.task.environment(problem, reasoner.sandbox)  # A bad figure shows before a model is loaded.
        sampling = replace(reasoner.config.eval_sampling, seed=None)
        with tempfile.TemporaryDirectory() as folder:
            # It is copied, since pictures are cached by their paths and the caller may write over this one.
            if picture:
                load_original(problem, 64)
                problem = replace(problem, image=shutil.copy(picture, folder))
            try:
                [solution] = self._loop.run(reasoner.solve(Question(problem), sampling, [_Showing(show)]))
            except PromptTooLong as error:
                raise UserError(f"the problem is too long: {error}") from error
            except (Unavailable, ProblemFailed) as error:
                raise RunError(f"a model is unavailable: {error}") from error
        shown = replace(solution.trajectory.problem, image=picture)
        return replace(solution, trajectory=replace(solution.trajectory, problem=shown))

    def close(self) -> None:
        if not self._loop.closed:
            self._loop.run(self._reasoner.close())
            self._loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def solve(
    question: str,
    image: str | os.PathLike[str] | None = None,
    *,
    figure: Mapping[str, Any] | None = None,
    config: str | None = None,
    settings: Sequence[str] = (),
    show: Show = lambda text: None,
) -> Solution:
    """Solves one problem, with a `Solver` of its own."""
    with Solver(config, settings) as solver:
        return solver.solve(question, image, figure=figure, show=show)


class _Showing(Listener):
    def __init__(self, show: Show) -> None:
        self._show = show

    async def prepared(self, problem: Problem) -> None:
        self._show(f"[{problem.path}: {problem.path_reason}]")

    def turn(self, turn: Turn) -> None:
        self._show(turn.text)
        for call in turn.calls:
            self._show(f"[{'drawn' if call.ok else 'refused'}: {call.message}]")
