"""A small process that waits for its parent to end, however that happens, and then kills those that it was given."""

import contextlib
import os
import sys
from collections.abc import Iterable

import psutil


def end_with_this_process(processes: Iterable[psutil.Process]) -> None:
    reading, _held_until_we_end = os.pipe()
    command = [sys.executable, "-P", __file__, *(str(process.pid) for process in processes)]
    os.posix_spawn(sys.executable, command, os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, reading, 0)], setsid=True)
    os.close(reading)


def _reap(pids: set[int]) -> None:
    processes = [process for process in psutil.process_iter() if process.pid in pids]
    sys.stdin.read()
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):  # which it also raises if the pid is now another's
            process.kill()


if __name__ == "__main__":
    _reap(set(map(int, sys.argv[1:])))
