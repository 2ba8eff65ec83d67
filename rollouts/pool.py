"""Keeps the workers supplied with problems and weights, and the learner with batches of scored groups."""

import asyncio
import shutil
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any

from rollouts.errors import RunError, UserError, describe
from rollouts.fleet import Fleet, ProblemFailed
from rollouts.hint_levels import HintLevels
from rollouts.policy import Sampling
from rollouts.sampler import Draw, Sampler
from rollouts.schedule import Cursor, Schedule, Ticket
from rollouts.trajectory import Group, Problem
from rollouts.weights import Weights

MAX_FAILURES_IN_A_ROW = 32
"""In the order of the data, not of arrival: a prompt that is too long fails before any good one is done."""
MAX_UNSCORED = 5
"""Tries at a problem whose whole group an outage leaves unscored. A lasting outage stops the run in fewer steps."""


@dataclass(frozen=True)
class PoolSpec:
    sampler: Sampler
    batch_size: int
    """Groups in a step."""
    group_size: int
    sampling: Sampling
    max_steps: int
    max_staleness: int = 0
    max_resampled: int = 0
    """Groups with equal rewards that may be replaced for one batch."""
    hints: bool = False
    hints_at_once: bool = False
    """Whether a problem that fails is sampled again with its hints in the same step, since it will not come again."""
    teacher: Callable[[Group], Awaitable[Group]] | None = None
    """For distillation, adds a teacher's log-probs to a group."""


@dataclass
class Batch:
    groups: list[Group] = field(default_factory=list)
    resampled: list[Group] = field(default_factory=list)
    """Groups that were replaced because their rewards were all equal, or by a group with a hint."""
    set_aside: dict[str, str] = field(default_factory=dict)
    """Problems that could not be sampled, by id, with the reason."""
    losses: list[str] = field(default_factory=list)
    """Why workers were replaced since the batch before."""
    cursor: Cursor = field(default_factory=Cursor)
    """What a run that has trained on this batch has consumed."""
    metrics: dict[str, float] = field(default_factory=dict)


class Pool:
    def __init__(self, spec: PoolSpec, fleet: Fleet) -> None:
        self._spec, self._fleet = spec, fleet
        self._tasks: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        self._publishing = asyncio.Lock()
        self._failure: Exception | None = None
        self._failed: set[int] = set()
        self._weights: Weights | None = None
        self._next = Batch()
        self._idle_seconds = 0.0
        self._losses = 0
        self._unscored: Counter[Draw] = Counter()

    async def start(self) -> tuple[str, ...]:
        """Starts the workers, once, and returns their sandboxes' protections."""
        await self._fleet.start()
        return self._fleet.protections

    async def begin(self, weights: Weights, cursor: Cursor) -> None:
        """Starts from a learner's weights and place in the data. Work for an earlier learner is thrown away."""
        await self.start()
        spec = self._spec
        async with self._publishing:
            self._schedule = Schedule(
                spec.sampler, cursor, spec.batch_size, spec.max_staleness, spec.max_steps, weights.version
            )
            self._hints = HintLevels(cursor.hints if spec.hints else {})
            self._next, self._idle_seconds, self._failed = Batch(), self._fleet.idle_seconds(), set()
            self._changed.set()
            await self._load(weights)

    async def publish(self, weights: Weights) -> None:
        """Returns at once. The engines load the weights in the background, and only then is more work admitted."""

        async def update() -> None:
            async with self._publishing:
                await self._load(weights)
                self._admit()

        self._background(update)
        await asyncio.sleep(0)  # lets it queue for the lock, ahead of whatever is asked next

    async def batch(self) -> Batch:
        self._admit()
        schedule = self._schedule
        while not self._failure and not (groups := schedule.take()):
            self._changed.clear()
            await self._changed.wait()
            if schedule is not self._schedule:
                raise RunError("another learner has taken over")
        if self._failure:
            raise self._failure
        batch, self._next = self._next, Batch()
        for group in (*batch.resampled, *(groups or ())):
            if self._spec.hints:
                self._hints.observe(group)
            if not group.problem.hint:
                self._spec.sampler.observe(group)
        batch.groups, batch.cursor = groups or [], replace(schedule.cursor, hints=dict(self._hints.levels))
        idle, self._idle_seconds = self._idle_seconds, self._fleet.idle_seconds()
        batch.metrics = {
            "time/engines_idle": self._idle_seconds - idle,
            "rollout/workers_replaced": len(self._fleet.losses),
        }
        if self._spec.hints:
            batch.metrics["hints/problems"] = len(self._hints.levels)
        if records := self._spec.sampler.records().values():
            batch.metrics |= {
                "curriculum/seen": len(records),
                "curriculum/always_wrong": sum(not record.right for record in records),
                "curriculum/always_right": sum(record.right == record.episodes for record in records),
            }
        batch.losses, self._losses = self._fleet.losses[self._losses :], len(self._fleet.losses)
        return batch

    async def sample(self, problem: Problem, samples: int, sampling: Sampling) -> Group:
        """Samples a group for evaluation, on the weights last published."""
        await self.start()
        async with self._publishing:
            if self._failure:
                raise self._failure
        return await self._fleet.rollout(problem, samples, sampling)

    async def score(self, group: Group) -> Group:
        return await self._fleet.score(group)

    async def progress(self) -> int:
        """Returns a count that rises for as long as the workers get anywhere."""
        return self._fleet.progress()

    async def fail(self, error: Exception) -> None:
        """Makes the learner's next request raise `error`."""
        self._failure = self._failure or error
        self._changed.set()

    async def close(self) -> None:
        await self.fail(RunError("the rollout pool was closed"))
        for task in self._tasks:
            task.cancel()
        await self._fleet.close()

    async def _load(self, weights: Weights) -> None:
        await self._fleet.load(weights)
        old, self._weights = self._weights, weights
        if old and old.path != weights.path:
            await asyncio.to_thread(shutil.rmtree, old.path, ignore_errors=True)

    def _admit(self) -> None:
        assert self._weights, "begin() comes first"
        for ticket in self._schedule.admit(self._weights.version):
            self._background(self._fill, ticket, self._schedule)

    async def _fill(self, ticket: Ticket, schedule: Schedule) -> None:
        spec = self._spec
        problem = spec.sampler.problems[ticket.draw]
        try:
            group, failed = await self._training_group(problem)
        except ProblemFailed as error:
            if schedule is not self._schedule:
                return
            self._failed.add(ticket.number)
            if self._failures_around(ticket.number) >= MAX_FAILURES_IN_A_ROW:
                raise RunError(f"{MAX_FAILURES_IN_A_ROW} problems failed in a row. {problem.id}: {error}") from error
            self._next.set_aside[problem.id] = str(error)
            schedule.withdraw(ticket)
        else:
            if schedule is not self._schedule:
                return
            self._next.resampled += failed
            if not group.scored:
                self._unscored[ticket.draw] += 1
                ticket.again = self._unscored[ticket.draw] < MAX_UNSCORED
                if not ticket.again:
                    outage = group.trajectories[0].score.outage
                    self._next.set_aside[problem.id] = f"it went unscored {MAX_UNSCORED} times: {outage}"
            if not ticket.again:
                del self._unscored[ticket.draw]
            if self._teaches_nothing(group) and len(self._next.resampled) < spec.max_resampled:
                self._next.resampled.append(group)
                schedule.withdraw(ticket)
            else:
                ticket.group = group
        self._admit()
        self._changed.set()

    async def _training_group(self, problem: Problem) -> tuple[Group, list[Group]]:
        """Samples a group, with the hint that is due and the teacher's scores. An evaluation has neither.

        Also returns the groups that failed before it, with no hint or a smaller one.
        """
        spec, levels = self._spec, self._hints
        if levels.levels.get(problem.id):
            hints = await self._fleet.ask(lambda worker: worker.hints(problem))
            problem = replace(problem, hint=levels.choose(problem.id, hints))
        group = await self._fleet.rollout(problem, spec.group_size, spec.sampling)
        failed = []
        if spec.hints_at_once and group.scored and not group.right:
            for hint in await self._fleet.ask(lambda worker: worker.hints(problem)):
                failed.append(group)
                group = await self._fleet.rollout(replace(problem, hint=hint), spec.group_size, spec.sampling)
                if group.right or not group.scored:
                    break
        return await spec.teacher(group) if spec.teacher else group, failed

    def _teaches_nothing(self, group: Group) -> bool:
        if self._spec.teacher or (group.problem.hint and group.right):
            return False
        return len({trajectory.score.total for trajectory in group.scored}) == 1

    def _failures_around(self, number: int) -> int:
        first = last = number
        while first - 1 in self._failed:
            first -= 1
        while last + 1 in self._failed:
            last += 1
        return last - first + 1

    def _background(self, work: Callable[..., Awaitable[None]], *arguments: Any) -> None:
        async def guarded() -> None:
            try:
                await work(*arguments)
            except Exception as error:  # noqa: BLE001 (the learner's next request raises it)
                await self.fail(error if isinstance(error, RunError | UserError) else RunError(describe(error)))

        task = asyncio.create_task(guarded())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
