"""Starts fork servers. Their imports take seconds, so the sandboxes of one command can share them."""

import contextlib
import itertools
import json
import os
import socket
import subprocess
import sys
import sysconfig
import threading
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Self

from rollouts.errors import RunError

_BOOT = (
    "import sys; sys.path[:] = sys.argv[2:]; import json; from rollouts.sandbox.server import fork_workers; "
    "fork_workers(*json.loads(sys.argv[1]))"
)
# Workers inherit only these variables, so that keys and tokens stay out.
_INHERITED = (
    *("PATH", "HOME", "TMPDIR", "LANG", "LC_ALL", "LC_CTYPE", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"),
    *("PYTHONHOME", "PYTHONDONTWRITEBYTECODE", "MPLCONFIGDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"),
)
_FIXED = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"),
    "PYTHONHASHSEED": "0",
    "PYTHONUNBUFFERED": "1",  # Workers are killed, so what a trusted one prints would never be flushed.
}


class Server:
    """A fork server, which runs until everyone who holds it has released it."""

    def __init__(self, memory_mb: int | None, preload: Sequence[str]) -> None:
        self._control, theirs = socket.socketpair()
        self.lock, self._holders = threading.RLock(), 1
        self.slots = itertools.count()
        settings = json.dumps([theirs.fileno(), os.getpid(), memory_mb, list(preload)])
        with theirs:
            try:
                self._process = subprocess.Popen(
                    [sys.executable, "-c", _BOOT, settings, *map(os.path.abspath, sys.path)],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL if memory_mb else 2,
                    pass_fds=[theirs.fileno()],
                    env={name: value for name, value in os.environ.items() if name in _INHERITED or not memory_mb}
                    | _FIXED,
                    start_new_session=True,  # Out of reach of the terminal's Ctrl-C.
                )
            except OSError as error:
                raise RunError(f"the sandbox cannot start: {error}") from error

    def fork(self, slot: int) -> Connection:
        """Kills the slot's worker, if it has one, and starts another. If the server is gone, the line is dead."""
        ours, theirs = socket.socketpair()
        for end in (ours, theirs):
            end.setblocking(True)  # Whatever socket.setdefaulttimeout says.
        with theirs, self.lock, contextlib.suppress(OSError):
            socket.send_fds(self._control, [slot.to_bytes(4)], [theirs.fileno()])
        return Connection(ours.detach())

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def held(self) -> Self:
        with self.lock:
            self._holders += 1
        return self

    def release(self, slots: Sequence[int] = ()) -> None:
        """Kills the workers of these slots and, if no one else holds it, ends the server."""
        with self.lock:
            self._holders -= 1
            if self._holders:
                with contextlib.suppress(OSError):
                    for slot in slots:
                        self._control.sendall(slot.to_bytes(4))
                return
            # The signal alone can be lost: Python ignores an exception that is raised in a hook around a fork.
            self._control.shutdown(socket.SHUT_RDWR)
            self._process.terminate()
            self._process.wait()
            self._control.close()


_shared: list[dict[str, Server]] = []
"""Inside `shared_servers`, one entry: the servers by all that they were started with."""


@contextlib.contextmanager
def shared_servers() -> Iterator[None]:
    """Lets the sandboxes that are opened during the block share fork servers. Each still has new workers of its own."""
    if _shared:
        yield
        return
    _shared.append({})
    try:
        yield
    finally:
        for server in _shared.pop().values():
            server.release()


def server_for(memory_mb: int | None, preload: Sequence[str]) -> Server:
    """Returns a server that the caller must `release`. One for trusted code, with no `memory_mb`, is never shared."""
    if not (_shared and memory_mb):
        return Server(memory_mb, preload)
    # Libraries such as Ray add folders of their own to the path, which a worker does not need.
    path = [folder for folder in sys.path if not folder.startswith(sysconfig.get_path("purelib"))]
    key = json.dumps([memory_mb, list(preload), path, [os.environ.get(name) for name in _INHERITED]])
    servers = _shared[0]
    if key not in servers or not servers[key].alive:
        servers[key] = Server(memory_mb, preload)
    return servers[key].held()
