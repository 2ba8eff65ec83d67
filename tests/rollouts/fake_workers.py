"""Workers with no model, and a clock that skips every wait."""

import asyncio
import random

from rollouts.fleet import Fleet
from rollouts.trajectory import Group, Problem, Score, StopReason, Tokens, Trajectory

A_YEAR = 365 * 24 * 3600


def simulate(coroutine):
    """Runs on simulated time. A deadlock is a TimeoutError, after a simulated day."""
    loop, now = asyncio.SelectorEventLoop(), 0.0
    select = loop._selector.select

    def skip(timeout):
        nonlocal now
        now += timeout or 0
        return select(0)

    def inline(_, function, *arguments):
        future = loop.create_future()
        future.set_result(function(*arguments))
        return future

    loop._selector.select, loop.time, loop.run_in_executor = skip, lambda: now, inline
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        return runner.run(asyncio.wait_for(coroutine, 24 * 3600))


def problems(count):
    return [Problem(str(number), "?", "1") for number in range(count)]


class Workers(list):
    """Every worker that a fleet has made. Tests replace `delay`, `rewards` and `prepare`."""

    def __init__(self, size=2, seed=0):
        self.random = random.Random(seed)
        self.finished = []
        self.fleet = Fleet(self._new, size, patience=30)

    def delay(self, problem):
        return min(self.random.paretovariate(0.8), 100)

    def rewards(self, problem, samples):
        return range(samples)

    def prepare(self, worker):
        pass

    def _new(self, number):
        self.append(FakeWorker(self, number))
        self.prepare(self[-1])
        return self[-1]


class FakeWorker:
    def __init__(self, workers, number):
        self.workers, self.number = workers, number
        self.weights, self.given = None, []
        self.hangs, self.errors = set(), {}
        self.dead, self.closed = asyncio.Event(), False

    async def _work(self, name, seconds):
        try:
            await asyncio.wait_for(self.dead.wait(), A_YEAR if name in self.hangs else seconds)
        except TimeoutError:
            if name in self.errors:
                raise self.errors[name] from None
            return
        raise ConnectionError("the worker died")

    async def start(self):
        await self._work("start", 5)
        return ("memory",)

    async def rollout(self, problem, samples, sampling):
        self.given.append(problem.id)
        first = self.weights.version if self.weights else 0
        await self._work("rollout", self.workers.delay(problem))
        tokens = Tokens(versions=(-1, first, self.weights.version if self.weights else 0))
        rewards = self.workers.rewards(problem, samples)
        self.workers.finished.append(problem.id)
        return Group(
            problem,
            tuple(Trajectory(problem, (), (), StopReason.ANSWERED, tokens=tokens, score=Score(r)) for r in rewards),
        )

    async def load(self, weights):
        await self._work("load", self.workers.random.uniform(1, 3))
        self.weights = weights

    async def ping(self):
        await self._work("ping", 0.01)

    async def close(self):
        self.closed = True
        self.dead.set()
