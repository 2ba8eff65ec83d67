"""One engine with its sandbox and its episodes. Ray runs this class as an actor."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from rollouts.engines import EngineSpec, start_engine
from rollouts.environment import EnvironmentFactory
from rollouts.episode import run_episode
from rollouts.errors import RunError
from rollouts.policy import Sampling, TokenPolicy
from rollouts.sandbox import Sandbox
from rollouts.trajectory import Group, Problem, Score, Trajectory

if TYPE_CHECKING:
    from rollouts.weights import Weights

Scorer = Callable[[Sequence[Trajectory]], Awaitable[Sequence[Score]]]


@dataclass(frozen=True)
class WorkerSpec:
    engine: EngineSpec
    environment: EnvironmentFactory
    scorer: Callable[[Sandbox], Awaitable[Scorer]]
    sandbox: Callable[[], Sandbox]


class RolloutWorker:
    def __init__(self, spec: WorkerSpec) -> None:
        self._spec = spec
        self._checksums: tuple[int, int] | None = None

    async def start(self) -> tuple[str, ...]:
        """Returns the sandbox's protections."""
        from rollouts.transcript import ChatFormat

        spec = self._spec
        self._sandbox = spec.sandbox()
        chat = ChatFormat.load(spec.engine.model)
        self._engine = start_engine(spec.engine, chat)
        self._policy = TokenPolicy(self._engine, chat, spec.engine.max_prompt_tokens)
        self._score = await spec.scorer(self._sandbox)
        return self._sandbox.protections

    async def rollout(self, problem: Problem, samples: int, sampling: Sampling) -> Group:
        """A group stays on one worker, so that its episodes share the engine's caches."""
        episodes = [
            run_episode(problem, self._spec.environment(problem, self._sandbox), self._policy, sampling)
            for _ in range(samples)
        ]
        # Episodes are not cancelled when one fails: cancelling a request that vLLM is preparing spoils its image cache.
        results = await asyncio.gather(*episodes, return_exceptions=True)
        trajectories = []
        for result in results:
            if isinstance(result, BaseException):
                raise result
            trajectories.append(result)
        scores = await self._score(trajectories)
        return Group(problem, tuple(replace(t, score=score) for t, score in zip(trajectories, scores, strict=True)))

    async def load(self, weights: Weights) -> None:
        held = await self._engine.load(weights)
        if self._checksums and weights.checksum != self._checksums[0] and held == self._checksums[1]:
            raise RunError(
                f"the learner's weights changed at step {weights.version} but the engine's checksum did not: "
                "the update did not arrive, and the engine would keep sampling from old weights"
            )
        self._checksums = weights.checksum, held

    async def ping(self) -> None:
        await self._engine.ping()

    async def close(self) -> None:
        self._engine.close()
        self._sandbox.close()
