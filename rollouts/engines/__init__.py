"""Engines sample tokens. `vllm` is the fast one; `transformers` runs wherever torch does."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from filelock import FileLock

from rollouts.errors import UserError
from rollouts.messages import Picture

if TYPE_CHECKING:
    from rollouts.transcript import ChatFormat
    from rollouts.weights import Weights

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", "VLLM_HOST_IP": "127.0.0.1"}
"""Keeps the sockets of torch and vLLM, which have no token, off the network."""


@dataclass(frozen=True)
class EngineSpec:
    kind: Literal["vllm", "transformers"]
    model: str
    max_prompt_tokens: int
    max_tokens: int
    dtype: str = "float32"
    gpus: float = 0
    """0 runs on the CPU, a fraction takes that share of one GPU, and more than 1 is tensor parallelism."""
    seed: int = 0
    """Engines with one seed sample the same tokens, so each needs its own."""
    lora_rank: int | None = None
    broadcast: bool = False
    """Whether new weights come by broadcast."""
    vllm: Mapping[str, Any] = field(default_factory=dict)
    """vLLM's own engine arguments."""
    thinking: bool | None = None
    """Turns the chat template's thinking on or off."""


@dataclass(frozen=True)
class Request:
    compact: tuple[int, ...]
    """The prompt with one placeholder a picture."""
    ids: tuple[int, ...]
    """The prompt with the placeholders expanded."""
    pictures: tuple[Picture, ...]
    max_tokens: int
    temperature: float
    stop: frozenset[int]
    schema: Mapping[str, Any] | None = None
    filters: Mapping[str, float] = field(default_factory=dict)
    seed: int | None = None
    priority: int = 0
    """When vLLM has no room for all requests, the lowest go first."""


@dataclass(frozen=True)
class Completion:
    """Ends with a stop token, at `max_tokens`, or earlier if new weights arrived."""

    prompt_ids: tuple[int, ...]
    """The prompt as the engine's model read it."""
    ids: tuple[int, ...]
    logprobs: tuple[float, ...]
    version: int


class Engine(Protocol):
    async def generate(self, request: Request) -> Completion: ...

    async def logprobs(self, request: Request, places: Sequence[int]) -> list[float]:
        """Returns the model's log-probability of the token at each of these places in the request's `ids`."""
        ...

    async def load(self, weights: Weights) -> int:
        """Interrupts what is being generated, loads `weights`, and returns a checksum of what it now holds."""
        ...

    async def ping(self) -> None:
        """Raises if the engine is dead, and does not return if it hangs."""
        ...

    def cache_counts(self) -> Mapping[str, int]:
        """Returns the counts since the last call: `prefix_hits` of `prefix_queries` tokens, and `picture_hits` of
        `picture_queries`.
        """
        ...

    def close(self) -> None: ...


def start_engine(spec: EngineSpec, chat: ChatFormat) -> Engine:
    """Starts an engine. Those that share a GPU take turns, since vLLM sizes its cache by the memory that is free."""
    if not 0 < spec.gpus < 1:
        return _new_engine(spec, chat)
    device = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0].replace("/", "-")
    with FileLock(Path(tempfile.gettempdir(), f"metareason-{os.getuid()}-gpu-{device}.lock")):
        return _new_engine(spec, chat)


def _new_engine(spec: EngineSpec, chat: ChatFormat) -> Engine:
    if spec.kind == "vllm":
        from rollouts import architectures
        from rollouts.engines.vllm import VllmEngine

        if architectures.register(spec.model):
            raise UserError(f"vLLM does not know the architecture of {spec.model}; set rollout.engine=transformers")
        return VllmEngine(spec, chat)
    from rollouts.engines.transformers import TransformersEngine

    return TransformersEngine(spec, chat)
