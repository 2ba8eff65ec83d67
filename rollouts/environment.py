"""The seam between the episode loop and a task."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from rollouts.messages import Message
from rollouts.sandbox import Sandbox
from rollouts.trajectory import Call, Problem, StopReason


@dataclass(frozen=True)
class Opening:
    """The first observation."""

    messages: tuple[Message, ...]
    tools: tuple[Mapping[str, Any], ...] = ()
    """Schemas in OpenAI's function format."""

    def with_tools_as_text(self) -> tuple[Message, ...]:
        """Returns the messages, with the tools listed in the system message, for a model whose template knows none."""
        if not self.tools:
            return self.messages
        listing = "Tools:\n" + "\n".join(json.dumps(tool["function"], ensure_ascii=False) for tool in self.tools)
        listing += '\nCall one with <tool_call>\n{"name": ..., "arguments": {...}}\n</tool_call>'
        first, *rest = self.messages
        if first.role == "system":
            return (Message("system", (f"{first.text}\n\n{listing}",)), *rest)
        return (Message("system", (listing,)), *self.messages)


@dataclass(frozen=True)
class Step:
    """The reply to one turn: an observation, or the reason to stop."""

    observation: tuple[Message, ...] = ()
    stop: StopReason | None = None
    answer: tuple[str, ...] = ()
    """The final answer, with `StopReason.ANSWERED`."""
    calls: tuple[Call, ...] = ()
    info: Mapping[str, Any] = field(default_factory=dict)
    """JSON values, kept with the turn."""


class Environment(Protocol):
    """One episode's world. Nothing the policy writes may make it raise."""

    async def open(self) -> Opening: ...

    async def step(self, text: str) -> Step: ...

    def metrics(self) -> Mapping[str, float | Sequence[float]]:
        """Measures of the episode so far. Each is logged as a mean over the episodes that report it.

        A list has one value for each event, such as an action, and its mean is over the events of all episodes.
        """
        ...


EnvironmentFactory = Callable[[Problem, Sandbox], Environment]
