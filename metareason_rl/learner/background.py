"""Work that the learner hands over and does not wait for: writing weights and checkpoints, evaluating, logging.

Jobs run in order on one thread. So an evaluation sees one version of the weights, a step's metrics are on disk before
its checkpoint, and a folder is announced only when its files are whole.
"""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait

import psutil

from rollouts.errors import RunError, UserError

_MOST_BYTES = 32 << 30

Submit = Callable[[Callable[[], object], int], None]
"""Takes a job and the bytes that it holds until it has run."""


def at_once(work: Callable[[], object], size: int) -> None:
    work()


class Stopped(Exception):
    """The user asked the job to stop."""


ORDERLY = (RunError, UserError, Stopped)
"""These end a run, but leave it fit to be saved."""


class Background:
    def __init__(self, room: int | None = None) -> None:
        self._room = room or min(_MOST_BYTES, psutil.virtual_memory().total // 8)
        self._thread = ThreadPoolExecutor(1)
        self._jobs: deque[tuple[Future[None], int]] = deque()
        self._broken = False

    def submit(self, work: Callable[[], object], size: int = 0) -> None:
        """Waits while earlier jobs hold too much memory. It never raises, since other ranks may be in a collective."""
        held = size + sum(bytes_ for _, bytes_ in self._jobs)
        for job, bytes_ in self._jobs:
            if held > self._room:
                wait([job])
                held -= bytes_
        self._jobs.append((self._thread.submit(self._run, work), size))

    def _run(self, work: Callable[[], object]) -> None:
        try:
            if not self._broken:
                work()
        except Exception as error:
            self._broken = not isinstance(error, ORDERLY)  # later jobs would vouch for a file that was not written
            raise

    def check(self) -> None:
        """Raises the error of a job that has failed."""
        while self._jobs and self._jobs[0][0].done():
            self._jobs.popleft()[0].result()

    def finish(self) -> None:
        """Waits for every job. An error that stopped later ones is raised in preference to an orderly one."""
        errors = [error for job, _ in self._jobs if (error := job.exception())]
        self._jobs.clear()
        if errors:
            raise errors[-1 if self._broken else 0]
