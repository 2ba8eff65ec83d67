"""A policy for users' questions. Its engines are replaced when they are lost, and its text is told as it is written.

A turn is sampled in pieces, each of which goes on from the last through the engine's prefix cache. So an episode that
is cancelled leaves at most one piece running, and one whose engine dies loses only that piece.
"""

import asyncio
import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rollouts.engines import Completion, EngineSpec, Request, start_engine
from rollouts.fleet import Fleet
from rollouts.helper_model import fitted
from rollouts.policy import Policy, TokenPolicy
from rollouts.transcript import ChatFormat

_PIECE_WHEN_TOLD, _PIECE = 32, 256


class EngineWorker:
    """One engine and nothing else. Ray runs this class as an actor, or it runs in this process."""

    def __init__(self, spec: EngineSpec) -> None:
        self._spec = spec
        self._engine: Any = None

    async def start(self) -> tuple[str, ...]:
        self._engine = await asyncio.to_thread(lambda: start_engine(self._spec, ChatFormat.load(self._spec.model)))
        return ()

    async def generate(self, request: Request) -> Completion:
        return await self._engine.generate(request)

    async def ping(self) -> None:
        await self._engine.ping()

    async def close(self) -> None:
        if self._engine:
            self._engine.close()


class Engines:
    def __init__(
        self, spec: EngineSpec, new_worker: Callable[[EngineSpec], Any], workers: int, patience: float
    ) -> None:
        self._chat, self._limit = ChatFormat.load(spec.model, spec.thinking), spec.max_prompt_tokens
        spec, self._context = fitted(spec)
        self.fleet = Fleet(lambda number: new_worker(replace(spec, seed=spec.seed + number)), workers, patience)
        self._turns = itertools.count()

    def policy(self, tell: Callable[[str], object] | None = None) -> Policy:
        """Returns the policy for one episode, which keeps to one engine and its caches."""
        pieces: Any = _Pieces(self.fleet, next(self._turns), _PIECE_WHEN_TOLD if tell else _PIECE)
        return TokenPolicy(pieces, self._chat, self._limit, self._context, tell)


class _Pieces:
    """An engine that returns after at most `size` tokens."""

    def __init__(self, fleet: Fleet, turn: int, size: int) -> None:
        self._fleet, self._turn, self._size = fleet, turn, size

    async def generate(self, request: Request) -> Completion:
        piece = request
        # A grammar or a penalty must see the whole turn.
        if not (request.schema or {"presence_penalty", "frequency_penalty"} & request.filters.keys()):
            piece = replace(request, max_tokens=min(request.max_tokens, self._size))
        # Cancelling a request that vLLM is preparing spoils its image cache.
        work = asyncio.ensure_future(self._fleet.ask(lambda worker: worker.generate(piece), turn=self._turn))
        work.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(work)
