"""The two controls of `learning.py`: a reward that carries no signal, and a tool whose picture shows nothing."""

import random
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from metareason_rl.config.schema import Config
from metareason_rl.geometry.environment import GeometryEnvironment
from metareason_rl.geometry.task import task as geometry_task
from metareason_rl.task import Task
from rollouts.environment import Opening, Step
from rollouts.messages import Picture


def shuffled(completions: Sequence[str], answer: Sequence[str], id: Sequence[str], **_: Any) -> list[float]:
    """The 0 to 1.2 reward of the `tiny` task, dealt out at random within the group."""
    rewards = [
        text.endswith(f"\\boxed{{{right}}}</answer>") * (1.15 + 0.05 * ("<tool_call>" in text))
        for text, right in zip(completions, answer, strict=True)
    ]
    return random.Random(id[0]).sample(rewards, len(rewards))


class _Blind(GeometryEnvironment):
    """Calls succeed and say so, but the picture that comes back is the first one."""

    async def open(self) -> Opening:
        opening = await super().open()
        self._unchanged = opening.messages[-1].pictures[-1]
        return opening

    async def step(self, text: str) -> Step:
        step = await super().step(text)
        observation = tuple(
            replace(message, content=tuple(self._unchanged if isinstance(p, Picture) else p for p in message.content))
            for message in step.observation
        )
        return replace(step, observation=observation)


def blind(config: Config) -> Task:
    return replace(geometry_task(config), environment=partial(_Blind, options=config.geometry))
