"""A model as the episode loop sees it: something that holds a conversation."""

from __future__ import annotations

import itertools
import random
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol

from rollouts.engines import Engine, Request
from rollouts.environment import Opening
from rollouts.errors import RunError
from rollouts.messages import Message
from rollouts.trajectory import StopReason, Tokens

if TYPE_CHECKING:
    from rollouts.transcript import ChatFormat


FILTERS = ("top_p", "top_k", "repetition_penalty", "presence_penalty", "frequency_penalty")
"""Under vLLM's names, and with its meanings."""
_CONVERSATIONS = itertools.count()


class PromptTooLong(Exception):
    """The first observation alone is past the limit."""


class Unavailable(Exception):
    """A model gave no usable reply, through no fault of what it was asked."""


@dataclass(frozen=True)
class Sampling:
    temperature: float = 1.0
    """0 is greedy."""
    max_tokens: int = 2048
    """For everything after the prompt: all turns and their observations."""
    max_turns: int = 8
    schema: Mapping[str, Any] | None = None
    """A JSON schema that each reply must follow."""
    filters: Mapping[str, float] = field(default_factory=dict)
    """Any of `FILTERS`. They are not for training, where each would bias the learner's importance ratio."""
    seed: int | None = None
    """With one, the tokens do not depend on what else the engine is sampling."""
    hint: tuple[str, ...] = ()
    """As in `Problem`."""
    max_sampled: int = sys.maxsize
    """A further limit, which counts only the tokens that the policy writes."""

    def seeded(self, *parts: object) -> Sampling:
        """Returns these settings with a seed of its own for the episode or the turn that `parts` name."""
        return (
            self if self.seed is None else replace(self, seed=random.Random(repr((self.seed, *parts))).getrandbits(31))
        )


@dataclass(frozen=True)
class Reply:
    text: str
    cut: StopReason | None = None
    """Why the policy could not finish its turn."""


class Conversation(Protocol):
    async def reply(self) -> Reply: ...

    def observe(self, messages: Sequence[Message]) -> bool:
        """Adds the messages whole and returns True or, if they do not fit, adds nothing."""
        ...

    def tokens(self) -> Tokens: ...


class Policy(Protocol):
    def converse(self, opening: Opening, sampling: Sampling) -> Conversation: ...


@dataclass(frozen=True)
class TokenPolicy:
    """A model on one of our engines. Its conversations are token-exact, so they can be trained on."""

    engine: Engine
    chat: ChatFormat
    max_prompt_tokens: int
    context: int = sys.maxsize
    """The most tokens that the model can hold, which may be fewer than the limits add up to."""
    on_text: Callable[[str], object] | None = None
    """Gets each new piece of a turn's text, whenever the engine returns."""

    def converse(self, opening: Opening, sampling: Sampling) -> Conversation:
        return _TokenConversation(self, opening, sampling)


class _TokenConversation:
    def __init__(self, policy: TokenPolicy, opening: Opening, sampling: Sampling) -> None:
        from rollouts.transcript import Transcript  # loads torch, which a remote policy does without

        self._engine, self._chat, self._sampling = policy.engine, policy.chat, sampling
        self._tools, self._on_text, self._last_turn = opening.tools, policy.on_text, ""
        self._hint, self._sampled = list(sampling.hint), 0
        # Its later turns go before newer episodes, while the engine still has its prefix.
        self._priority = next(_CONVERSATIONS)
        self._transcript = Transcript(policy.chat.opening(opening))
        length = self._transcript.prompt_length
        self._budget = min(sampling.max_tokens, policy.context - length)
        if length >= policy.context:
            raise PromptTooLong(f"the prompt has {length} tokens and the model's context is {policy.context}")
        if length > policy.max_prompt_tokens:
            raise PromptTooLong(f"the prompt has {length} tokens and max_prompt_tokens is {policy.max_prompt_tokens}")

    @property
    def _room(self) -> int:
        return self._budget - self._transcript.response_length

    @property
    def _room_to_write(self) -> int:
        return min(self._room, self._sampling.max_sampled - self._sampled)

    async def reply(self) -> Reply:
        transcript, chat = self._transcript, self._chat
        start, told = len(transcript.ids), 0
        cut: StopReason | None = StopReason.TOKEN_LIMIT
        if self._hint and self._write_hint():
            cut = None
        # A weight update makes the engine return early; the next request goes on from there, on the new weights.
        while cut == StopReason.TOKEN_LIMIT and self._room_to_write > 0:
            request = Request(
                compact=tuple(transcript.compact),
                ids=tuple(transcript.ids),
                pictures=tuple(transcript.pictures),
                max_tokens=self._room_to_write,
                temperature=self._sampling.temperature,
                # vLLM lets a grammar end on any stop token, so there only the end of the turn may be one.
                stop=frozenset({chat.end_of_turn}) if self._sampling.schema else chat.endings | chat.placeholders,
                schema=self._sampling.schema,
                filters=self._sampling.filters,
                seed=self._sampling.seeded(transcript.response_length).seed,
                priority=self._priority,
            )
            completion = await self._engine.generate(request)
            if completion.prompt_ids != request.ids:
                raise RunError(
                    f"the engine read {len(completion.prompt_ids)} prompt tokens that differ from the learner's "
                    f"{len(request.ids)}: they expand pictures differently. Check rollout.vllm for processor settings."
                )
            if not len(completion.logprobs) == len(completion.ids) <= request.max_tokens:
                raise RunError(
                    f"the engine returned {len(completion.ids)} tokens and {len(completion.logprobs)} log-probs "
                    f"when asked for at most {request.max_tokens}"
                )
            kept = next((i for i, token in enumerate(completion.ids) if token in chat.placeholders), None)
            if kept is not None:
                # A placeholder with no picture would crash the learner. Banning it would instead renormalise
                # the sampler's distribution and not the learner's.
                cut = StopReason.PLACEHOLDER
            elif completion.ids and completion.ids[-1] in chat.endings:
                cut = None
            transcript.write(completion.ids[:kept], completion.logprobs[:kept], completion.version)
            self._sampled += len(completion.ids[:kept])
            if self._on_text:
                finished = cut != StopReason.TOKEN_LIMIT or self._room_to_write <= 0
                text = chat.decode(transcript.ids[start:], self._tools, transcript.in_thought, finished)
                self._on_text(text[told:])
                told = max(told, len(text))
        self._last_turn = chat.decode(transcript.ids[start:], self._tools, transcript.in_thought)
        return Reply(self._last_turn, cut)

    def _write_hint(self) -> bool:
        """Writes this turn's part of the hint, if that leaves the policy room. Returns whether the turn is complete."""
        text = self._hint.pop(0)
        is_whole_turn = bool(self._hint)
        if is_whole_turn:
            given, ids = self._chat.lesson(text, self._transcript.in_thought)
        else:
            given, ids = [], self._chat.reply(text)[:-1] if text else []
        if 2 * len(given + ids) > self._room:
            self._hint = []
            return False
        self._transcript.write(given, [0.0] * len(given), version=-1)
        self._transcript.write_hint(ids)
        return is_whole_turn

    def observe(self, messages: Sequence[Message]) -> bool:
        segment = self._chat.observation(messages, self._last_turn)
        fits = len(segment.ids) < self._room
        if fits:
            self._transcript.read(segment)
        return fits

    def tokens(self) -> Tokens:
        return self._transcript.tokens()
