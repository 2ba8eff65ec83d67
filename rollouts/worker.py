"""One engine with its sandbox and its episodes. Ray runs this class as an actor."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from rollouts.endpoint import Endpoint
from rollouts.engines import Engine, EngineSpec
from rollouts.environment import EnvironmentFactory, Opening
from rollouts.episode import run_episode
from rollouts.errors import RunError
from rollouts.helper_model import Model, start_policy
from rollouts.hint_levels import Hint
from rollouts.messages import Message
from rollouts.policy import Reply, Sampling
from rollouts.sandbox import Sandbox
from rollouts.trajectory import Group, Problem, Score, Trajectory
from rollouts.weights import Weights

Scorer = Callable[[Sequence[Trajectory]], Awaitable[Sequence[Score]]]


@dataclass(frozen=True)
class WorkerSpec:
    engine: EngineSpec | Endpoint
    environment: EnvironmentFactory
    scorer: Callable[[Sandbox, Model], Awaitable[Scorer]]
    sandbox: Callable[[], Sandbox]
    hints: Callable[[Problem, Sandbox], Awaitable[Sequence[Hint]]] | None = None


class RolloutWorker:
    def __init__(self, spec: WorkerSpec) -> None:
        self._spec = spec
        self._engine: Engine | None = None
        self._checksums: tuple[int, int] | None = None

    async def start(self) -> tuple[str, ...]:
        """Returns the sandbox's protections."""
        self._sandbox = self._spec.sandbox()
        self._policy, self._engine = start_policy(self._spec.engine)
        self._score = await self._spec.scorer(self._sandbox, self)
        return self._sandbox.protections

    async def ask(self, messages: Sequence[Message], sampling: Sampling) -> Reply:
        """Has the policy answer one question. For a judge that has the same model as the policy."""
        return await self._policy.converse(Opening(tuple(messages)), sampling).reply()

    async def rollout(self, problem: Problem, samples: int, sampling: Sampling) -> Group:
        """Samples and scores a group of episodes.

        A group stays on one worker, so that its episodes share the engine's caches.
        """
        episodes = [
            run_episode(
                problem, self._spec.environment(problem, self._sandbox), self._policy, sampling.seeded(problem.id, n)
            )
            for n in range(samples)
        ]
        # Episodes are not cancelled when one fails: cancelling a request that vLLM is preparing spoils its image cache.
        results = await asyncio.gather(*episodes, return_exceptions=True)
        trajectories = []
        for result in results:
            if isinstance(result, BaseException):
                raise result
            trajectories.append(result)
        group = await self.score(Group(problem, tuple(trajectories)))
        return replace(group, caches=self._engine.cache_counts() if self._engine else {})

    async def hints(self, problem: Problem) -> Sequence[Hint]:
        """Returns a problem's hints, from the smallest up."""
        assert self._spec.hints, "this job has no hints"
        return await self._spec.hints(problem, self._sandbox)

    async def score(self, group: Group) -> Group:
        pairs = zip(group.trajectories, await self._score(group.trajectories), strict=True)
        return Group(group.problem, tuple(replace(trajectory, score=score) for trajectory, score in pairs))

    async def load(self, weights: Weights) -> None:
        assert self._engine, "a remote model cannot be trained"
        held = await self._engine.load(weights)
        if self._checksums and weights.checksum != self._checksums[0] and held == self._checksums[1]:
            raise RunError(
                f"the learner's weights changed at step {weights.version} but the engine's checksum did not: "
                "the update did not arrive, and the engine would keep sampling from old weights"
            )
        self._checksums = weights.checksum, held

    async def ping(self) -> None:
        if not self._sandbox.alive:
            raise RuntimeError("the sandbox's fork server has died")
        if self._engine:
            await self._engine.ping()

    async def close(self) -> None:
        if self._engine:
            self._engine.close()
        self._sandbox.close()
