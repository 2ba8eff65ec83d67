"""Runs a user's reward function so that nothing it does can pass for a score, or stall the episodes."""

import asyncio
import contextlib
import inspect
import math
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, Self, TypeGuard

from rewards import signatures
from rewards.judge import Judge
from rewards.terms import Term
from rollouts.errors import RunError, describe
from rollouts.plugins import load_function
from rollouts.policy import Unavailable
from rollouts.sandbox import Sandbox, SandboxError, SandboxTimeout
from rollouts.trajectory import Trajectory

_TICK = 0.1  # seconds between looks at a function that runs in a thread


class CustomReward:
    """Runs a user's reward function under a deadline.

    A plain function runs in the main thread of a process of its own: there it can be killed, and libraries that use
    signals, such as math-verify, work. One that is async or asks for `services` runs in a thread of this process.
    """

    def __init__(self, term: Term, services: Mapping[str, Any]) -> None:
        self._term, self._function = term, load_function(term.name)
        parameters = inspect.signature(self._function).parameters
        self._services = {name: service for name, service in services.items() if name in parameters}
        self._process: Sandbox | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        if is_async(self._function):
            self._loop = asyncio.new_event_loop()
            threading.Thread(target=_serve, args=(self._loop,), daemon=True).start()
        elif not self._services:
            self._process = Sandbox(1, timeout=term.timeout, preload=[__name__], trusted=True)

    async def __call__(self, trajectories: Sequence[Trajectory]) -> list[dict[str, float] | Unavailable]:
        """Returns each trajectory's reward, if it applies, under the key `""`, and any other metrics."""
        calls = signatures.calls(self._function, trajectories, self._term.options | self._services)
        where = f"on problem {trajectories[0].problem.id}"
        tasks = [asyncio.ensure_future(self._call(arguments, where)) for arguments in calls]
        try:
            results = await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()  # after one fault, the queued calls need not each hang in turn
        if signatures.takes_all(self._function):
            results = [results[0]] * len(trajectories) if isinstance(results[0], Unavailable) else results[0]
            if not isinstance(results, list) or len(results) != len(trajectories):
                raise self._fault(f"must return a list of {len(trajectories)} numbers, not {results!r:.80}, {where}")
        return [self._numbers(result, where) for result in results]

    def close(self) -> None:
        if self._process:
            self._process.close()
        if self._loop:
            self._loop.call_soon_threadsafe(self._loop.stop)

    async def _call(self, arguments: signatures.Arguments, where: str) -> Any:
        try:
            if self._process:
                result = await self._process.run(_call, _Named(self._term.name), arguments)
            else:
                result = await self._within_timeout(arguments)
        except (TimeoutError, SandboxTimeout):
            raise self._fault(f"did not return within its timeout of {self._term.timeout:g} s {where}") from None
        except SandboxError as error:
            raise self._fault(f"failed {where}: {str(error).replace('_call', 'it', 1)}") from None
        if isinstance(result, _Raised):
            if signatures.took_a_message_for_a_character(result) and (texts := signatures.as_text(arguments)):
                with contextlib.suppress(RunError):  # If that fails too, the first error is the one to report.
                    return await self._call(texts, where)
            raise self._fault(f"raised {result} {where}")
        return result

    async def _within_timeout(self, arguments: signatures.Arguments) -> Any:
        """Awaits the function under its timeout, not counting its waits for the judge.

        The judge keeps its own deadline. Counting the wait for it would report its outage as a hung function.
        """
        judge = _WatchedJudge(self._services["judge"]) if self._services.get("judge") else None
        running = asyncio.wrap_future(
            self._in_thread((arguments[0], arguments[1] | ({"judge": judge} if judge else {})))
        )
        left = self._term.timeout
        try:
            while not (await asyncio.wait([running], timeout=_TICK))[0]:
                if not (judge and judge.waiting) and (left := left - _TICK) <= 0:
                    raise TimeoutError
            return running.result()
        finally:
            running.cancel()

    def _in_thread(self, arguments: signatures.Arguments) -> Future[Any]:
        if self._loop:
            return asyncio.run_coroutine_threadsafe(_await(self._function, arguments), self._loop)
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()
        # A daemon, since a thread that hangs cannot be ended and must not keep the process alive.
        threading.Thread(target=lambda: future.set_result(_call(self._function, arguments)), daemon=True).start()
        return future

    def _numbers(self, result: Any, where: str) -> dict[str, float] | Unavailable:
        if result is None or isinstance(result, Unavailable):
            return result or {}
        figures = dict(result) if isinstance(result, dict) else {"score": result}
        value = figures.pop("score" if "score" in figures else "overall", None)  # verl's key, or EasyR1's
        if not _is_number(value):
            raise self._fault(f"returned {result!r:.80} {where}; a reward is a finite number or None")
        return {key: figure for key, figure in figures.items() if _is_number(figure)} | {"": value}

    def _fault(self, what: str) -> RunError:
        return RunError(f"the reward {self._term.name} {what}")


def _is_number(value: Any) -> TypeGuard[float]:
    return isinstance(value, float) and math.isfinite(value)


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop):  # which cancels what is left when the loop is stopped
        loop.run_forever()


class _WatchedJudge:
    def __init__(self, judge: Judge) -> None:
        self._judge, self.waiting = judge, 0

    async def rule(self, *args: Any, **kwargs: Any) -> bool:
        """Asks the judge, and counts the call as waiting meanwhile."""
        self.waiting += 1
        try:
            return await self._judge.rule(*args, **kwargs)
        finally:
            self.waiting -= 1


class _Named(str):
    """A stand-in that a process unpickles as the named function, so its import is outside the deadline."""

    def __reduce__(self) -> tuple[Any, ...]:
        return load_function, (str(self),)


class _Raised(str):
    """What a function raised and where, as text, since the exception itself may not cross processes."""

    @classmethod
    def of(cls, error: BaseException) -> Self:
        frames = traceback.extract_tb(error.__traceback__)[1:2]
        return cls(describe(error) + "".join(f" at line {frame.lineno}" for frame in frames))


def _plain(value: Any) -> Any:
    """Arrays, tensors and numbers of any kind become Python's own lists and floats."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return float(value) if hasattr(value, "__float__") else value if isinstance(value, str | None) else repr(value)


def _call(function: Callable[..., Any], arguments: signatures.Arguments) -> Any:
    """Calls a user's function, and returns its result as plain values, or a record of the error that it raised."""
    try:
        return _plain(function(*arguments[0], **arguments[1]))
    except BaseException as error:  # noqa: BLE001 (reported by name)
        return _Raised.of(error)


async def _await(function: Callable[..., Any], arguments: signatures.Arguments) -> Any:
    try:
        return _plain(await function(*arguments[0], **arguments[1]))
    except Unavailable as outage:
        return outage
    except BaseException as error:  # noqa: BLE001 (reported by name)
        return _Raised.of(error)
