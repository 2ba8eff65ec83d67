"""Work that the learner hands over and does not wait for, in three lanes that do not hold each other up.

A job gets host memory and plain values, never a tensor of the model or the optimiser: see `host_copy.py`.
"""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from metareason_rl.learner import heartbeat, ranks
from metareason_rl.learner.endings import RESUMABLE_ERRORS

T = TypeVar("T")


class Lane:
    """Runs jobs in order on one thread. Every rank must make the same lanes."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._thread = ThreadPoolExecutor(1, thread_name_prefix=name)
        self._group = ranks.new_message_group()
        self._broken: Exception | None = None
        self._last_write: Future[Any] | None = None
        self.jobs: deque[Future[Any]] = deque()
        self.seconds_waited = 0.0
        """How long the training thread has waited for this lane's writes."""

    def submit(self, work: Callable[[], T]) -> Future[T]:
        self.jobs.append(job := self._thread.submit(self._run, work))
        return job

    def write_on_all_ranks(self, write: Callable[[], T]) -> Future[list[T]]:
        """Submits this rank's part of a write. Each rank then gets the results of all, or the error of any."""

        def write_part() -> T:
            with heartbeat.activity(f"writing its part of the {self._name}"):
                return write()

        self._last_write = self.submit(lambda: ranks.results_of(write_part, self._group))
        return self._last_write

    def wait_for_last_write(self) -> None:
        """Waits until the lane has written what it was last given.

        Call this before making the next copy in host memory, so that a slow disk cannot pile copies up.
        """
        if self._last_write:
            began = time.monotonic()
            with heartbeat.activity(f"waiting for the last {self._name} to be written"):
                wait([self._last_write])
            self.seconds_waited += time.monotonic() - began

    def _run(self, work: Callable[[], T]) -> T:
        if self._broken:  # A later job would vouch for a file that was not written.
            raise self._broken
        try:
            return work()
        except Exception as error:
            if not isinstance(error, RESUMABLE_ERRORS):
                self._broken = error
            raise


class Background:
    """The learner's three lanes."""

    def __init__(self) -> None:
        self.weights, self.checkpoints = Lane("weights"), Lane("checkpoint")
        self.steps = Lane("step")
        """Rank 0 announces a step's weights, evaluates and logs, so an evaluation sees one version of the weights."""
        self._lanes = self.weights, self.steps, self.checkpoints

    def check(self) -> None:
        """Raises the error of a job that has failed."""
        for lane in self._lanes:
            while lane.jobs and lane.jobs[0].done():
                lane.jobs.popleft().result()

    def take_seconds_waited(self) -> float:
        """Returns how long training has waited for writes since the last call."""
        seconds = sum(lane.seconds_waited for lane in self._lanes)
        for lane in self._lanes:
            lane.seconds_waited = 0
        return seconds

    def finish(self) -> None:
        """Waits for every job. An error that stopped later ones is raised in preference to a resumable one."""
        with heartbeat.activity("waiting for its background work to end"):
            errors = [error for lane in self._lanes for job in lane.jobs if (error := job.exception())]
        for lane in self._lanes:
            lane.jobs.clear()
        if errors:
            raise min(errors, key=lambda error: isinstance(error, RESUMABLE_ERRORS))
