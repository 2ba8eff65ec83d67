"""Work that the learner hands over and does not wait for, in three lanes that do not hold each other up."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from metareason_rl.learner import ranks
from rollouts.errors import RunError, UserError

T = TypeVar("T")


class Stopped(Exception):
    """The user asked the job to stop."""


ORDERLY = (RunError, UserError, Stopped)
"""These end a run, but leave it fit to be saved."""


class Lane:
    """Jobs that run in order on one thread. Every rank must make the same lanes."""

    def __init__(self) -> None:
        self._thread, self._group = ThreadPoolExecutor(1), ranks.side_group()
        self._broken: Exception | None = None
        self.jobs: deque[Future[Any]] = deque()

    def submit(self, work: Callable[[], T]) -> Future[T]:
        self.jobs.append(job := self._thread.submit(self._run, work))
        return job

    def together(self, work: Callable[[], T]) -> Future[list[T]]:
        """Every rank submits its own part. Each then gets the results of all, or the error of any."""
        return self.submit(lambda: ranks.results_of(work, self._group))

    def _run(self, work: Callable[[], T]) -> T:
        if self._broken:  # A later job would vouch for a file that was not written.
            raise self._broken
        try:
            return work()
        except Exception as error:
            self._broken = None if isinstance(error, ORDERLY) else error
            raise


class Background:
    def __init__(self) -> None:
        self.weights, self.checkpoints = Lane(), Lane()
        self.steps = Lane()
        """Rank 0 announces a step's weights, evaluates and logs, so an evaluation sees one version of the weights."""
        self._lanes = self.weights, self.steps, self.checkpoints

    def check(self) -> None:
        """Raises the error of a job that has failed."""
        for lane in self._lanes:
            while lane.jobs and lane.jobs[0].done():
                lane.jobs.popleft().result()

    def finish(self) -> None:
        """Waits for every job. An error that stopped later ones is raised in preference to an orderly one."""
        errors = [error for lane in self._lanes for job in lane.jobs if (error := job.exception())]
        for lane in self._lanes:
            lane.jobs.clear()
        for error in sorted(errors, key=lambda error: isinstance(error, ORDERLY)):
            raise error
