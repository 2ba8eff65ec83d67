"""A model that answers single questions: a judge, a converter or a teacher."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Protocol, TypeVar

from rollouts.distillation import request_to_score
from rollouts.endpoint import Endpoint, RemotePolicy
from rollouts.engines import Engine, EngineSpec, start_engine
from rollouts.environment import Opening
from rollouts.errors import RunError, UserError, describe
from rollouts.messages import Message
from rollouts.policy import Policy, PromptTooLong, Reply, Sampling, TokenPolicy, Unavailable
from rollouts.trajectory import Tokens

T = TypeVar("T")


class Model(Protocol):
    async def ask(self, messages: Sequence[Message], sampling: Sampling) -> Reply:
        """Raises `Unavailable` in an outage and `PromptTooLong` if the messages do not fit."""
        ...


def context_length(model: str) -> int:
    from transformers import AutoConfig

    return AutoConfig.from_pretrained(model, trust_remote_code=False).get_text_config().max_position_embeddings


def fitted(spec: EngineSpec) -> tuple[EngineSpec, int]:
    """Returns the spec within what the model can hold, and the most tokens of an episode."""
    context = min(context_length(spec.model), spec.max_prompt_tokens + spec.max_tokens)
    return replace(spec, max_tokens=context - spec.max_prompt_tokens), context


def start_policy(spec: EngineSpec | Endpoint) -> tuple[Policy, Engine | None]:
    if isinstance(spec, Endpoint):
        return RemotePolicy(spec), None
    from rollouts.transcript import ChatFormat

    chat = ChatFormat.load(spec.model, spec.thinking)
    spec, context = fitted(spec)
    engine = start_engine(spec, chat)
    return TokenPolicy(engine, chat, spec.max_prompt_tokens, context), engine


class ServedModel:
    """Starts on first use, and again after its engine has died or hung. Ray runs this class as an actor."""

    def __init__(self, spec: EngineSpec | Endpoint, timeout: float = 120, concurrency: int = 64) -> None:
        self._spec = spec
        # An endpoint's client keeps a deadline for each try; this one also ends a reply that trickles for ever.
        self._timeout = (spec.timeout + 10) * (spec.retries + 1) if isinstance(spec, Endpoint) else timeout
        self._slots = asyncio.Semaphore(concurrency)
        self.policy: Policy | None = None
        self._engine: Engine | None = None

    async def start(self) -> None:
        if self.policy is None:
            try:
                self.policy, self._engine = start_policy(self._spec)
            except UserError:
                raise
            except Exception as error:
                raise RunError(f"{self._spec.model} could not start: {describe(error)}") from error

    async def ask(self, messages: Sequence[Message], sampling: Sampling) -> Reply:
        return await self._in_time(lambda policy: policy.converse(Opening(tuple(messages)), sampling).reply())

    async def logprobs(self, tokens: Tokens, student: str) -> list[float]:
        """Returns this model's log-probability of each token that the model `student` sampled."""

        def score(policy: Policy) -> Awaitable[list[float]]:
            assert isinstance(policy, TokenPolicy), "an endpoint cannot score tokens"
            return policy.engine.logprobs(*request_to_score(tokens, student, policy.chat.vision))

        return await self._in_time(score)

    async def _in_time(self, work: Callable[[Policy], Awaitable[T]]) -> T:
        # The engine batches whatever is in flight. The deadline leaves out the wait for a slot.
        async with self._slots:
            await self.start()
            assert self.policy
            engine = self._engine
            try:
                return await asyncio.wait_for(work(self.policy), self._timeout)
            except (PromptTooLong, RunError, UserError, Unavailable):
                raise
            except Exception as error:
                await self._drop_if_broken(engine)
                late = isinstance(error, TimeoutError)
                raise Unavailable(f"no reply in {self._timeout:g} s" if late else describe(error)) from error

    async def _drop_if_broken(self, engine: Engine | None) -> None:
        try:
            if engine and engine is self._engine:
                await asyncio.wait_for(engine.ping(), self._timeout)
        except Exception:  # noqa: BLE001 (whatever it is, the next question starts a new engine)
            if engine is self._engine:
                await self.close()

    async def close(self) -> None:
        if self._engine:
            self._engine.close()
        self.policy = self._engine = None
