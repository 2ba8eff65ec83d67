"""The parent's side of the sandbox: hands calls to workers, and has those that fail replaced."""

import asyncio
import contextlib
import os
import pickle
import queue
import signal
import sys
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import Any, Self, TypeVar

import psutil

from rollouts.errors import RunError
from rollouts.sandbox.launcher import Server, server_for
from rollouts.sandbox.server import Greeting

T = TypeVar("T")

_START_SECONDS = 300


class SandboxError(Exception):
    """The function raised, ran out of memory or killed its worker."""


class SandboxTimeout(SandboxError):
    """The function ran past its deadline."""


class _Killed(SandboxError):
    """Something outside ended the worker, such as the kernel when the machine is short of memory."""


class Sandbox:
    """Runs module-level functions in worker processes. Starting does not block; the first calls wait for it.

    `timeout` is in seconds, and leaves out time spent in the queue or waiting for a core. `memory_mb` is what a worker
    may take on top of its imports. `preload` names modules to import before workers are forked and locked down.
    `trusted` is for a user's own code: it keeps the deadline, and lifts every other limit.
    """

    def __init__(
        self,
        workers: int = 2,
        *,
        timeout: float = 2.0,
        memory_mb: int = 1024,
        preload: Sequence[str] = (),
        trusted: bool = False,
    ) -> None:
        if workers < 1 or timeout <= 0 or memory_mb < 1:
            raise ValueError("a sandbox's workers, timeout and memory_mb must be positive")
        self._timeout = timeout
        self._server = server = server_for(None if trusted else memory_mb, preload)
        self._workers = [_Worker(server) for _ in range(workers)]
        self._idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
        for worker in self._workers:
            self._idle.put(worker)
        # Only these threads talk to workers, so a caller that is cancelled or interrupted leaves none half used.
        self._threads = ThreadPoolExecutor(workers, thread_name_prefix="sandbox")
        self._stop = weakref.finalize(self, _stop, server, self._workers)

    async def run(self, function: Callable[..., T], *args: Any, timeout: float | None = None) -> T:
        return await asyncio.wrap_future(self.submit(function, *args, timeout=timeout))

    def call(self, function: Callable[..., T], *args: Any, timeout: float | None = None) -> T:
        return self.submit(function, *args, timeout=timeout).result()

    @property
    def protections(self) -> tuple[str, ...]:
        """Those of "time", "memory", "no file writes", "no network" and "no programs" that are on."""
        if not any(worker.greeting for worker in self._workers):
            self.call(os.getpid)
        return next(worker.greeting.protections for worker in self._workers if worker.greeting)

    @property
    def alive(self) -> bool:
        return self._server.alive

    def close(self) -> None:
        """Ends the workers. Calls that are running or queued raise RunError."""
        self._stop()
        self._threads.shutdown()
        for worker in self._workers:
            worker.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def submit(self, function: Callable[..., T], *args: Any, timeout: float | None = None) -> Future[T]:
        if not self._stop.alive:
            raise RunError("the sandbox is closed")
        if timeout is not None and timeout <= 0:
            raise ValueError("timeout must be positive")
        return self._threads.submit(self._execute, function, args, timeout or self._timeout)

    def _execute(self, function: Callable[..., T], args: tuple[Any, ...], timeout: float) -> T:
        worker = self._idle.get()
        try:
            with contextlib.suppress(_Killed):  # or a fault of the machine would count against the policy
                return worker.execute(function, args, timeout)
            return worker.execute(function, args, timeout)
        finally:
            self._idle.put(worker)


class _Worker:
    """One slot of the pool. Its process changes whenever a call goes badly."""

    def __init__(self, server: Server) -> None:
        self._server, self.slot = server, next(server.slots)
        self.retired = False
        self.connection = server.fork(self.slot)
        self.greeting: Greeting | None = None

    def execute(self, function: Callable[..., T], args: tuple[Any, ...], timeout: float) -> T:
        name = getattr(function, "__name__", type(function).__name__)
        module = getattr(function, "__module__", None) or "builtins"
        if module == "__main__":
            raise RunError(f"the sandbox cannot load {name}: it must be defined in a module other than __main__")
        request = (module, getattr(sys.modules.get(module), "__file__", None), pickle.dumps((function, args)), timeout)
        if self.retired:
            raise RunError("the sandbox was closed")
        pid = (self.greeting or self._greet()).pid
        if self.connection.poll():  # It died while idle, which is no fault of this call.
            pid = self._replace().pid
        try:
            self.connection.send(request)
            reply = self.connection.recv_bytes() if self._wait(pid, timeout) else None
        except (EOFError, OSError):
            code = self._replace().predecessor
            if code != -signal.SIGPROF:
                kind = _Killed if code in (-signal.SIGKILL, -signal.SIGTERM) else SandboxError
                raise kind(f"{name} ended its worker with exit code {code}") from None
            raise SandboxTimeout(f"{name} ran past its deadline of {timeout:g} s") from None
        if reply is None:
            self._replace()
            raise SandboxTimeout(f"{name} ran past its deadline of {timeout:g} s")
        outcome, value = pickle.loads(reply)
        if outcome == "unloadable":
            raise RunError(f"the sandbox cannot load {name}: {value}")
        if outcome == "out of memory":
            self._replace()
            raise SandboxError(f"{name} ran out of memory")
        if outcome == "raised":
            raise SandboxError(f"{name} raised {value}")
        return value

    def _wait(self, pid: int, timeout: float) -> bool:
        """Waits for a reply or the worker's death. Its own timer ends a busy worker; this catches one that sleeps."""
        if self.connection.poll(timeout):
            return True
        while _is_runnable(pid):  # However busy the machine is, a worker gets all its CPU time.
            if self.connection.poll(0.02):
                return True
        return self.connection.poll()

    def _replace(self) -> Greeting:
        # The old line stays open until its worker is dead, so that the exit code is that of the real cause.
        with self.connection:
            self.connection, self.greeting = self._fork(), None
            return self._greet()

    def _fork(self) -> Connection:
        with self._server.lock:
            if self.retired:  # A shared server would go on forking for a sandbox that has been closed.
                raise RunError("the sandbox was closed")
            return self._server.fork(self.slot)

    def _greet(self) -> Greeting:
        try:
            ready = self.connection.poll(_START_SECONDS)
            message = self.connection.recv() if ready else f"it was not ready after {_START_SECONDS} s"
        except (EOFError, OSError):
            message = "the sandbox was closed, or its fork server has died"
        if not isinstance(message, Greeting):
            self.connection.close()
            self.connection = self._fork()
            raise RunError(f"a sandbox worker cannot start: {message}")
        self.greeting = message
        return message


def _stop(server: Server, workers: Sequence[_Worker]) -> None:
    with server.lock:
        for worker in workers:
            worker.retired = True
        server.release([worker.slot for worker in workers])


def _is_runnable(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
    except psutil.Error:
        return False
