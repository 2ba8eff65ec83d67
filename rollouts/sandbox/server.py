"""The fork server and its workers.

The server imports the preloaded modules once and then forks a worker on each request, which is why a replacement is
quick. Unlike multiprocessing's, it never imports the parent's `__main__`.
"""

import gc
import importlib
import os
import pickle
import select
import signal
import socket
import sys
import traceback
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Literal, NamedTuple

from rollouts.plugins import load_file
from rollouts.sandbox.limits import lock_down

Outcome = Literal["returned", "raised", "out of memory", "unloadable"]


class Greeting(NamedTuple):
    """A worker's first message. A worker that cannot start sends the reason, as a string, instead."""

    pid: int
    protections: tuple[str, ...]
    predecessor: int | None
    """The exit code of the worker that this one replaces; negative for a signal."""


def fork_workers(descriptor: int, parent: int, memory_mb: int | None, preload: Sequence[str]) -> None:
    """Forks a new worker for each slot that the parent asks for, ending the old one, until the parent is gone.

    A request is a slot's number with a socket for its new worker, or with none if the slot is given up.
    """
    control = socket.socket(fileno=descriptor)
    failure = _preload(preload)
    requests = select.poll()
    requests.register(control, select.POLLIN)
    workers: dict[bytes, int] = {}
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        # A fork of the parent can hold the control socket open after the parent's death, so its pid is watched too.
        while os.getppid() == parent:
            if not requests.poll(250):
                continue
            slot, descriptors, _, _ = socket.recv_fds(control, 4, 1)
            if not slot:
                break
            predecessor = _end(workers.pop(slot)) if slot in workers else None
            if not descriptors:
                continue
            with Connection(descriptors[0]) as connection:
                if failure:
                    connection.send(failure)
                elif pid := os.fork():
                    workers[slot] = pid
                else:
                    try:
                        control.close()
                        _work(connection, memory_mb, predecessor)
                    finally:
                        os._exit(1)
    finally:
        try:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)  # or it could cut short the wait for the workers' end
            for pid in workers.values():
                _end(pid)
        finally:
            # The server leads a session of its own, so this reaches only itself and whatever its workers forked.
            os.killpg(os.getpid(), signal.SIGKILL)


def _preload(modules: Sequence[str]) -> str | None:
    """Returns the reason if a module cannot be imported."""
    for module in modules:
        try:
            importlib.import_module(module)
        except Exception as error:  # noqa: BLE001 - the parent raises it
            return f"importing {module} raised {_describe(error)}"
    # Otherwise each worker's first collection would copy every page that holds an object.
    gc.freeze()
    return None


def _end(pid: int) -> int:
    os.kill(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _work(connection: Connection, memory_mb: int | None, predecessor: int | None) -> None:
    for number in (signal.SIGTERM, signal.SIGPROF):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
    try:
        protections = lock_down(memory_mb) if memory_mb else ("time",)
    except (OSError, ValueError) as error:
        connection.send(f"setting its limits raised {_describe(error)}")
        return
    connection.send(Greeting(os.getpid(), protections, predecessor))
    while True:
        connection.send_bytes(_answer(*connection.recv()))


def _answer(module: str, path: str | None, job: bytes, timeout: float) -> bytes:
    try:
        _import(module, path)
        function, args = pickle.loads(job)
    except MemoryError:
        return _reply("out of memory")
    except Exception as error:  # noqa: BLE001 - the parent raises it
        return _reply("unloadable", _describe(error))
    # This timer counts CPU time and its signal is fatal, so it stops even C code that holds the GIL.
    signal.setitimer(signal.ITIMER_PROF, timeout)
    try:
        return _reply("returned", function(*args))
    except MemoryError:
        return _reply("out of memory")
    except Exception as error:  # noqa: BLE001 - the parent raises it
        return _reply("raised", _describe(error))
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _import(name: str, path: str | None) -> None:
    """Imports a module by its name or, as for a user's file that was loaded under a private name, by its path."""
    try:
        importlib.import_module(name)
    except ModuleNotFoundError:
        if not (path and path.endswith(".py")):
            raise
        load_file(Path(path), name)
        # Pickle also looks up the package that a dotted name begins with.
        sys.modules.setdefault(name.partition(".")[0], sys.modules[name])


def _reply(outcome: Outcome, value: Any = None) -> bytes:
    return pickle.dumps((outcome, value))


def _describe(error: Exception) -> str:
    return "".join(traceback.format_exception_only(error)).strip()[:1000]
