"""The rollout workers as one: work goes to the least loaded, weights go to all, and a lost one is replaced."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from rollouts.errors import BadProblem, RunError, UserError, describe
from rollouts.policy import PromptTooLong, Sampling, Unavailable
from rollouts.trajectory import Group, Problem
from rollouts.weights import Weights

T = TypeVar("T")
ATTEMPTS = 3
"""Tries at one group before its problem is given up, and at starting one worker."""
_PING_SECONDS = 10


class Worker(Protocol):
    async def start(self) -> tuple[str, ...]: ...
    async def rollout(self, problem: Problem, samples: int, sampling: Sampling) -> Group: ...
    async def score(self, group: Group) -> Group: ...
    async def load(self, weights: Weights) -> None: ...
    async def ping(self) -> None: ...
    async def close(self) -> None:
        """Ends the worker whatever its state, so that every call still waiting on it raises."""
        ...


class ProblemFailed(Exception):
    """No group could be sampled for this problem, though the workers are well."""


@dataclass(eq=False)
class _Member:
    worker: Worker
    load: int = 0


class Fleet:
    def __init__(self, new_worker: Callable[[int], Worker], size: int, patience: float = 300) -> None:
        """`new_worker` is given a number that no earlier worker had. One that is silent for `patience` is replaced."""
        self._new_worker, self._size, self._patience = new_worker, size, patience
        self._numbers = itertools.count()
        self._workers: list[Worker] = []
        self._ready: list[_Member] = []
        self._weights: Weights | None = None
        self._loading = asyncio.Lock()
        self._changed = asyncio.Condition()
        self._tasks: set[asyncio.Task[None]] = set()
        self._failure: Exception | None = None
        self._losses_in_a_row = 0
        self._idle_since = time.monotonic()
        self._idle = 0.0
        self._busy = 0
        self._progress = 0
        self._started: asyncio.Future[None] | None = None
        self._start_seconds: float | None = None
        self.losses: list[str] = []
        """Why each worker that was replaced was given up."""
        self.protections: tuple[str, ...] = ()

    async def start(self) -> None:
        """Starts the workers, once, however many callers wait for that."""
        self._started = self._started or asyncio.ensure_future(self._start())
        await asyncio.shield(self._started)

    async def _start(self) -> None:
        clock = asyncio.get_running_loop().time
        began = clock()
        await asyncio.gather(*(self._join() for _ in range(self._size)))
        # A first start may download a model, and has no limit. A replacement that takes far longer never will.
        self._start_seconds = self._patience + 3 * (clock() - began)

    async def close(self) -> None:
        await self._fail("the rollout workers were closed")
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*(worker.close() for worker in self._workers))

    async def rollout(self, problem: Problem, samples: int, sampling: Sampling) -> Group:
        return await self.ask(lambda worker: worker.rollout(problem, samples, sampling), samples)

    async def ask(self, work: Callable[[Any], Awaitable[T]], load: int = 1, turn: int | None = None) -> T:
        """Gives work to a worker, and to another if that one is lost. Work with one `turn` goes to one worker."""
        faults = 0
        # One lost node takes several workers with it, and the work may be sent to each before that is known.
        for _ in range(ATTEMPTS + self._size - 1):
            member = await self._least_loaded()
            member = member if turn is None else self._ready[turn % len(self._ready)]
            self._count(member, +load)
            try:
                result = await work(member.worker)
            except (PromptTooLong, BadProblem) as error:
                raise ProblemFailed(str(error)) from error
            except (UserError, Unavailable):
                raise
            except Exception as error:  # tried again, then reported
                cause = describe(error)
                await self._check(member)
                if isinstance(error, RunError) and member in self._ready:
                    raise  # from a sound worker it is a diagnosis; from a dying one, a symptom
                faults += member in self._ready
                if faults == ATTEMPTS:
                    break
            else:
                self._losses_in_a_row = 0
                return result
            finally:
                self._count(member, -load)
                self._progress += 1
        raise ProblemFailed(cause)

    async def score(self, group: Group) -> Group:
        """Scores a group again after an outage. Sampling it again would favour the answers that need no judge."""
        member = await self._least_loaded()
        self._progress += 1
        try:
            return await member.worker.score(group)
        except Exception:
            await self._check(member)
            if member in self._ready:
                raise
            return group

    async def _least_loaded(self) -> _Member:
        async with self._changed:
            await self._changed.wait_for(lambda: self._ready or self._failure)
        if self._failure:
            raise self._failure
        return min(self._ready, key=lambda member: member.load)

    async def load(self, weights: Weights) -> None:
        async def send(member: _Member) -> None:
            try:
                await asyncio.wait_for(member.worker.load(weights), self._patience)
            except RunError:
                raise
            except TimeoutError:
                await self._lose(member, f"it did not load the weights in {self._patience:g} s (rollout.patience)")
            except Exception as error:  # noqa: BLE001 (its replacement gets the weights, or stops the run)
                await self._lose(member, describe(error))

        async with self._loading:
            self._weights = weights
            await asyncio.gather(*map(send, list(self._ready)))

    def progress(self) -> int:
        """Returns a count that rises with each piece of work, and while a worker starts, which has its own limit."""
        if len(self._ready) < self._size:
            self._progress += 1
        return self._progress

    def idle_seconds(self) -> float:
        """Returns the time so far in which a worker had nothing to sample, as a mean over the workers."""
        now = time.monotonic()
        self._idle += (now - self._idle_since) * max(0, 1 - self._busy / self._size)
        self._idle_since = now
        return self._idle

    def _count(self, member: _Member, episodes: int) -> None:
        self.idle_seconds()
        self._busy += bool(member.load + episodes) - bool(member.load)
        member.load += episodes

    async def _join(self) -> None:
        worker = self._new_worker(next(self._numbers))
        self._workers.append(worker)
        try:
            self.protections = await asyncio.wait_for(worker.start(), self._start_seconds)
            async with self._loading:
                if self._weights:
                    await asyncio.wait_for(worker.load(self._weights), self._patience)
                self._ready.append(member := _Member(worker))
        except Exception as error:
            self._workers.remove(worker)
            await worker.close()
            if isinstance(error, UserError):
                raise
            hint = "RAY_LOG_TO_DRIVER=1 shows the workers' own logs."
            late = "it hung, or the cluster has no room for it."
            cause = late if isinstance(error, TimeoutError) else describe(error)
            raise RunError(f"a rollout worker could not start: {cause} {hint}") from error
        self._spawn(asyncio.create_task(self._watch(member)))
        async with self._changed:
            self._changed.notify_all()

    async def _watch(self, member: _Member) -> None:
        while member in self._ready:
            await asyncio.sleep(min(_PING_SECONDS, self._patience))
            await self._check(member)

    async def _check(self, member: _Member) -> None:
        try:
            if member in self._ready:
                await asyncio.wait_for(member.worker.ping(), self._patience)
        except TimeoutError:
            await self._lose(member, f"its engine did not answer for {self._patience:g} s")
        except Exception as error:  # noqa: BLE001 (whatever it is, the worker is unusable)
            await self._lose(member, describe(error))

    async def _lose(self, member: _Member, cause: str) -> None:
        if member in self._ready and not self._failure:
            self._ready.remove(member)
            self.losses.append(cause)
            self._losses_in_a_row += 1
            self._spawn(asyncio.create_task(self._replace(member.worker, cause)))

    async def _replace(self, worker: Worker, cause: str) -> None:
        await worker.close()
        self._workers.remove(worker)
        if self._losses_in_a_row <= ATTEMPTS * self._size:
            for _ in range(ATTEMPTS):
                try:
                    return await self._join()
                except (RunError, UserError) as error:
                    cause = str(error)
        await self._fail(f"rollout workers keep failing. The last cause: {cause}")

    async def _fail(self, message: str) -> None:
        self._failure = self._failure or RunError(message)
        async with self._changed:
            self._changed.notify_all()

    def _spawn(self, task: asyncio.Task[None]) -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
