"""Watches a learner's ranks from the driver, and ends them when they hang."""

import contextlib
import time
from collections.abc import Sequence

import psutil

from metareason_rl.files.writing import write_file
from metareason_rl.launch import cluster
from metareason_rl.runs.directory import RunDirectory
from metareason_rl.runs.hangs import HangDetector, Heartbeat
from rollouts.errors import RunError

LOOK_SECONDS = 1.0
_LONGEST_GAP = 5.0
"""A longer time between looks means that the driver itself was paused, and the ranks probably with it."""
_BUSY_PERCENT = 5
"""Of one core. Ray's own threads in a process that is stuck use less."""
_SECONDS_TO_END = 10
"""What the other ranks get to end by themselves, once one has reported that the run failed."""


class Watchdog:
    def __init__(self, run: RunDirectory, detector: HangDetector) -> None:
        self._run, self._detector = run, detector
        self._looked = time.monotonic()
        self._failed_for = 0.0
        self.last_hang = ""
        """The message about the last hang, if there was one."""

    def look(self) -> bool:
        """Kills ranks that hang, so that Ray Train restarts them. Returns whether the run has ended without them.

        Raises `RunError` for a hang that a restart would not mend.
        """
        now = time.monotonic()
        elapsed, self._looked = min(now - self._looked, _LONGEST_GAP), now
        beats = Heartbeat.read_all(self._run.heartbeats)
        if self._run.read("summary")["status"] == "failed":
            self._failed_for += elapsed
            if self._failed_for > _SECONDS_TO_END:
                self._kill(beats)
                return True
        if not (hang := self._detector.look(beats, elapsed)):
            return False
        if not all(map(_is_running, beats)):  # A rank died, and Ray Train is finding room for new ones.
            self._forget(beats)
            return False
        if hang.silent and all(cluster.on_node_if_alive(beat.node, _is_computing, beat.pid) for beat in hang.silent):
            self._detector.excuse_silence(hang.silent)
            return False

        report = self._run.path / "hangs" / f"{time.strftime('%Y%m%d-%H%M%S')}.log"
        write_file(report, hang.report())
        self.last_hang = f"{hang.cause} Every rank's stacks are in {report}"
        self._kill(beats)
        if hang.in_rollouts or self._run.stop_request.exists():
            raise RunError(f"the job hung, and can be resumed from its last checkpoint. {self.last_hang}")
        self._run.note(f"warning: the learner hung, and restarts from its last checkpoint. {self.last_hang}")
        return False

    def _kill(self, beats: Sequence[Heartbeat]) -> None:
        for beat in beats:
            cluster.on_node_if_alive(beat.node, _kill_process, beat.pid, beat.created)
        self._forget(beats)

    def _forget(self, beats: Sequence[Heartbeat]) -> None:
        for beat in beats:
            Heartbeat.path(self._run.heartbeats, beat.rank).unlink(missing_ok=True)


def _is_running(beat: Heartbeat) -> bool:
    return bool(cluster.on_node_if_alive(beat.node, _process_exists, beat.pid, beat.created))


def _process_exists(pid: int, created: float) -> bool:
    try:
        process = psutil.Process(pid)
        # A start time is worked out from the time of the boot, which moves a little when the clock is set.
        return abs(process.create_time() - created) < 5 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _is_computing(pid: int) -> bool:
    """Whether a process is at work. One long call that holds Python's lock stops its heartbeat, and is no hang."""
    try:
        return psutil.Process(pid).cpu_percent(interval=2) > _BUSY_PERCENT
    except psutil.NoSuchProcess:
        return False


def _kill_process(pid: int, created: float) -> None:
    if _process_exists(pid, created):
        with contextlib.suppress(psutil.NoSuchProcess):
            psutil.Process(pid).kill()
