"""A version of the policy's weights, on its way from the learner to the engines."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from safetensors import safe_open

if TYPE_CHECKING:
    import torch

UNMERGED = "unmerged-adapter"
_OFFSETS = "DCP_SHARDING_INFO"
"""Where `torch.distributed.checkpoint` looks, in the metadata of a safetensors file, for the place of each shard."""
_FILE_BYTES = 256 << 20


@dataclass(frozen=True)
class Weights:
    version: int
    """The number of optimiser steps behind them."""
    path: str
    """A folder of safetensors that every node sees: the whole model, or a PEFT adapter."""
    checksum: int
    adapter: bool = False
    size: int = 0
    """The number of values in all the tensors."""
    store: str | None = None
    """Where to ask for a broadcast, if the folder holds only a list of the tensors."""


class Shard(NamedTuple):
    """The rows of a tensor from `start` on."""

    name: str
    tensor: torch.Tensor
    start: int


def own_adapter(model: str | Path) -> Path | None:
    """Returns a LoRA adapter that is part of this model, and that whoever loads the model must apply.

    Merged into bf16 weights, most of a small update would be rounded away.
    """
    return Path(model, UNMERGED) if os.path.isdir(Path(model, UNMERGED)) else None


def adapter_config(adapter: Path) -> dict[str, Any]:
    return json.loads((adapter / "adapter_config.json").read_text())


def in_files(shards: Iterable[Shard], most: int = _FILE_BYTES) -> Iterator[list[Shard]]:
    """Groups shards into files of about `most` bytes."""
    held: list[Shard] = []
    for shard in shards:
        if held and sum(one.tensor.nbytes for one in held) + shard.tensor.nbytes > most:
            yield held
            held = []
        held.append(shard)
    if held:
        yield held


def write_shards(shards: Sequence[Shard], path: Path) -> None:
    from safetensors.torch import save_file

    offsets = {name: {"saved_offsets": [start, *[0] * tensor.ndim][: tensor.ndim]} for name, tensor, start in shards}
    tensors = {name: tensor.contiguous() for name, tensor, _ in shards}
    save_file(tensors, path, {"format": "pt", _OFFSETS: json.dumps(offsets)})


def read_tensors(folder: str | Path) -> Iterator[tuple[str, torch.Tensor]]:
    """Yields whole tensors, one at a time, whether they were saved whole or in shards."""
    import torch

    places: dict[str, list[tuple[list[int], Path]]] = {}
    for path in sorted(Path(folder).glob("*.safetensors")):
        with safe_open(path, "pt") as file:
            offsets = json.loads((file.metadata() or {}).get(_OFFSETS, "{}"))
            for name in file.keys():  # noqa: SIM118 (not a dict)
                places.setdefault(name, []).append((offsets.get(name, {}).get("saved_offsets", []), path))
    if not places:
        raise FileNotFoundError(f"no weights in {folder}; every node must see that folder")
    opened = lru_cache(16)(lambda path: safe_open(path, "pt"))
    for name in sorted(places):
        pieces = [opened(path).get_tensor(name) for _, path in sorted(places[name])]
        yield name, torch.cat(pieces) if pieces[1:] else pieces[0]


def counted(tensors: Iterable[tuple[str, torch.Tensor]], weights: Weights) -> Iterator[tuple[str, torch.Tensor]]:
    """Passes the tensors on, and raises at their end unless they were all that the learner sent."""
    size = 0
    for name, tensor in tensors:
        size += tensor.numel()
        yield name, tensor
    if size != weights.size:
        raise RuntimeError(f"{size:,} of the {weights.size:,} values of version {weights.version} arrived")


def checksum(tensors: Iterable[torch.Tensor]) -> int:
    """Sums the tensors' bits as integers, where they lie: one changed bit shows, and nothing is copied off a GPU."""
    import torch

    total = 0
    for tensor in tensors:
        bits = tensor.detach().reshape(-1).view(torch.int16 if tensor.element_size() > 1 else torch.int8)
        # Summing widens to 64 bits, so a large tensor is taken in pieces.
        total += sum(int(piece.sum()) for piece in bits.split(1 << 24))
    return total
