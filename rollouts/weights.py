"""A version of the policy's weights, on its way from the learner to the engines."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import safe_open

if TYPE_CHECKING:
    import torch

UNMERGED = "unmerged-adapter"


@dataclass(frozen=True)
class Weights:
    version: int
    """The number of optimiser steps behind them."""
    path: str
    """A folder of safetensors that every node sees: the whole model, or a PEFT adapter."""
    checksum: int
    adapter: bool = False


def own_adapter(model: str | Path) -> Path | None:
    """A LoRA adapter that is part of this model, and that whoever loads the model must apply.

    Merged into bf16 weights, most of a small update would be rounded away.
    """
    return Path(model, UNMERGED) if os.path.isdir(Path(model, UNMERGED)) else None


def adapter_config(adapter: Path) -> dict[str, Any]:
    return json.loads((adapter / "adapter_config.json").read_text())


def read_tensors(folder: str | Path) -> Iterator[tuple[str, torch.Tensor]]:
    files = sorted(Path(folder).glob("*.safetensors"))
    if not files:
        raise FileNotFoundError(f"no weights in {folder}; every node must see that folder")
    for path in files:
        with safe_open(path, "pt") as file:
            for name in file.keys():  # noqa: SIM118 (not a dict)
                yield name, file.get_tensor(name)


def checksum(tensors: Iterable[torch.Tensor]) -> int:
    """Sums the tensors' bits as integers, where they lie: one changed bit shows, and nothing is copied off a GPU."""
    import torch

    total = 0
    for tensor in tensors:
        bits = tensor.detach().reshape(-1).view(torch.int16 if tensor.element_size() > 1 else torch.int8)
        # Summing widens to 64 bits, so a large tensor is taken in pieces.
        total += sum(int(piece.sum()) for piece in bits.split(1 << 24))
    return total
