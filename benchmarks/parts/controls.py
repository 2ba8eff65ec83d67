"""The benchmarks' controls: a reward that carries no signal, and actions whose pictures show nothing new."""

import random
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from metareason_rl.config.layers import derived
from metareason_rl.config.schema import Config
from metareason_rl.launch.tasks import load_task
from metareason_rl.task import Task
from rollouts.environment import EnvironmentFactory, Opening, Step
from rollouts.messages import Picture
from rollouts.sandbox import Sandbox
from rollouts.trajectory import Problem


def shuffled(completions: Sequence[str], answer: Sequence[str], id: Sequence[str], **_: Any) -> list[float]:
    """The 0 to 1.2 reward of the `tiny` task, dealt out at random within the group."""
    rewards = [
        text.endswith(f"\\boxed{{{right}}}</answer>") * (1.15 + 0.05 * ("<tool_call>" in text))
        for text, right in zip(completions, answer, strict=True)
    ]
    return random.Random(id[0]).sample(rewards, len(rewards))


class _Blind:
    """Actions work and say so, but the picture that comes back is the first one."""

    def __init__(self, make: EnvironmentFactory, problem: Problem, sandbox: Sandbox) -> None:
        self._real = make(problem, sandbox)
        self.metrics = self._real.metrics

    async def open(self) -> Opening:
        opening = await self._real.open()
        self._unchanged = opening.messages[-1].pictures[-1]
        return opening

    async def step(self, text: str) -> Step:
        step = await self._real.step(text)
        observation = tuple(
            replace(message, content=tuple(self._unchanged if isinstance(p, Picture) else p for p in message.content))
            for message in step.observation
        )
        return replace(step, observation=observation)


def _blinded(environment: str, config: Config) -> Task:
    task = load_task(derived(config, "the control", {"environment": environment}))
    return replace(task, environment=partial(_Blind, task.environment))


def blind(config: Config) -> Task:
    return _blinded("geometry", config)


def blind_avr(config: Config) -> Task:
    return _blinded("avr", config)
