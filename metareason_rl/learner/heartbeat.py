"""Tells the driver, every few seconds, that this rank is alive, what it is doing and whether it is getting anywhere.

Progress is anything that has not been seen since the last step began: an event that the learner names, or a new stack
of the training thread. So a compilation makes progress without knowing of this module, while a wait, or a loop that
polls, soon has nothing new to show.
"""

import contextlib
import faulthandler
import os
import re
import socket
import tempfile
import threading
import time
from collections import deque
from collections.abc import Hashable, Iterator
from pathlib import Path

import psutil

from metareason_rl.console import scrubbed
from metareason_rl.runs.hangs import Heartbeat
from metareason_rl.runs.periodic import every

BEAT_SECONDS = 2.0

_lock = threading.Lock()
_seen: set[Hashable] = set()
_progress = 0
_step_seconds: deque[float] = deque(maxlen=10)
_activities: dict[threading.Thread, tuple[str, ...]] = {}

DOWNLOADING = "fetching its model"
"""This activity has no limit, since it takes as long as the network does."""


def mark(event: Hashable) -> None:
    """Counts an event as progress, unless it has already been seen in this step."""
    global _progress
    with _lock:
        if event not in _seen:
            _seen.add(event)
            _progress += 1


def end_step(seconds: float) -> None:
    """Records how long a step took, which sets how long the driver will wait for the next sign of progress."""
    with _lock:
        _seen.clear()
        _step_seconds.append(seconds)
    mark("a step ended")


@contextlib.contextmanager
def activity(description: str) -> Iterator[None]:
    """Says what the calling thread does during the block, in words that follow "rank 1 is"."""
    thread = threading.current_thread()
    outer = _activities.get(thread, ())
    _activities[thread] = (*outer, description)
    try:
        yield
    finally:
        if outer:
            _activities[thread] = outer
        else:
            del _activities[thread]


@contextlib.contextmanager
def beating(folder: Path, rank: int, node: str) -> Iterator[None]:
    """Keeps this rank's file in `folder` up to date while the calling thread trains."""
    trainer = threading.current_thread()
    folder.mkdir(parents=True, exist_ok=True)

    def beat() -> None:
        with contextlib.suppress(OSError):  # The learner itself will report a full disk.
            _take_heartbeat(rank, node, trainer).write(folder)

    try:
        with every(BEAT_SECONDS, beat):
            yield
    finally:
        Heartbeat.path(folder, rank).unlink(missing_ok=True)


def _stacks() -> dict[int, list[str]]:
    """Returns the lines of each thread's stack, outermost first, by the thread's ident.

    They come from faulthandler, which keeps no frame. A frame from `sys._current_frames` can outlive a function that
    torch compiled, and reading it then crashes the process.
    """
    with tempfile.TemporaryFile("w+", errors="replace") as file:
        faulthandler.dump_traceback(file, all_threads=True)
        file.seek(0)
        threads = re.findall(r"(?m)^(?:Current t|T)hread (0x\w+).*\n((?:  .*\n)*)", file.read())
    return {int(ident, 16): lines.splitlines()[::-1] for ident, lines in threads}


def _take_heartbeat(rank: int, node: str, trainer: threading.Thread) -> Heartbeat:
    by_ident, activities, stacks = _stacks(), dict(_activities), []
    for thread in threading.enumerate():
        if thread is threading.current_thread() or thread.ident not in by_ident:
            continue
        lines = by_ident[thread.ident]
        stacks.append("\n".join([f"Thread {'training' if thread is trainer else thread.name}:", *lines]))
        if thread is trainer:
            mark(hash(tuple(lines)))
    training = activities.pop(trainer, ("starting",))
    if DOWNLOADING in training:
        mark(time.monotonic())
    with _lock:
        progress, slowest_step = _progress, max(_step_seconds, default=None)
    return Heartbeat(
        rank=rank,
        host=socket.gethostname(),
        node=node,
        pid=os.getpid(),
        created=psutil.Process().create_time(),
        sent=time.monotonic(),
        progress=progress,
        slowest_step=slowest_step,
        training=scrubbed(", ".join(training)),
        background=[scrubbed(", ".join(nested)) for nested in activities.values()],
        stacks="\n\n".join(stacks),
    )
