"""What a user asks: a problem, and whatever a chat adds around it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from rollouts.environment import Environment, Opening, Step
from rollouts.messages import CALL_OPEN, Message, Picture
from rollouts.policy import Conversation, Policy, Reply, Sampling
from rollouts.trajectory import Problem, Tokens


@dataclass(frozen=True)
class Question:
    problem: Problem
    earlier: tuple[Message, ...] = ()
    """The turns of the chat before it."""
    other_pictures: tuple[Picture, ...] = ()
    """They are shown before the problem's own, and are not drawn on."""
    stop: tuple[str, ...] = ()
    """Texts before the first of which the episode ends."""
    tools: bool = True


class InChat:
    """One episode of a question. It stands for both its policy and its environment, and changes what they exchange."""

    def __init__(self, question: Question, environment: Environment, policy: Policy) -> None:
        self._question, self._environment, self._policy = question, environment, policy
        self._stopped = False

    async def open(self) -> Opening:
        opening = await self._environment.open()
        if not (self._question.earlier or self._question.other_pictures):
            return opening
        *instructions, asked = opening.messages
        asked = Message(asked.role, (*self._question.other_pictures, *asked.pictures, asked.text))
        return replace(opening, messages=(*instructions, *self._question.earlier, asked))

    async def step(self, text: str) -> Step:
        return await self._environment.step(text.partition(CALL_OPEN)[0] if self._stopped else text)

    def metrics(self) -> Mapping[str, float | Sequence[float]]:
        return self._environment.metrics()

    def converse(self, opening: Opening, sampling: Sampling) -> Conversation:
        self._conversation = self._policy.converse(opening, sampling)
        return self

    async def reply(self) -> Reply:
        reply = await self._conversation.reply()
        if places := [reply.text.index(text) for text in self._question.stop if text in reply.text]:
            self._stopped = True
            return Reply(reply.text[: min(places)])
        return reply

    def observe(self, messages: Sequence[Message]) -> bool:
        return self._conversation.observe(messages)

    def tokens(self) -> Tokens:
        return self._conversation.tokens()
