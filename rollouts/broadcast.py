"""Weights without a disk: each learner rank broadcasts its own shards to each engine that asks for them.

A rank and an engine form a group of two, so the loss of an engine breaks no other's transfer, and its replacement
simply asks too. They find each other in a small file, and the version's folder lists the tensors.

The shards go from host memory to host memory, over Gloo. NCCL would need a thread beside the training thread to use the
GPU, with a second communicator, and that can deadlock with the collectives of training.
"""

import json
import logging
import threading
import uuid
from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from rollouts.weights import Shard, Weights, checksum, counted, read_tensors

_INDEX, _PATIENCE = "tensors.json", timedelta(seconds=120)
logger = logging.getLogger(__name__)


def _pair(store: str, receiver: str, rank: int, sending: bool) -> Any:
    meeting = dist.PrefixStore(f"{receiver}/{rank}", dist.FileStore(store, -1))
    meeting.set_timeout(_PATIENCE)
    return dist.ProcessGroupGloo(meeting, int(not sending), 2, _PATIENCE)


class Sender:
    """One rank's side. It keeps a version for as long as the pool keeps that version's folder."""

    def __init__(self, store: Path, rank: int) -> None:
        store.parent.mkdir(parents=True, exist_ok=True)
        self.store, self._rank = str(store), rank
        self._versions: dict[str, Sequence[Shard]] = {}
        self._pairs: dict[str, Any] = {}
        self._closed = threading.Event()
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def offer(self, folder: Path, shards: Sequence[Shard]) -> list[tuple[str, int, list[int], str]]:
        """Takes copies in host memory, and returns what an engine must know of them."""
        self._versions = {path: held for path, held in self._versions.items() if Path(path).exists()}
        self._versions[str(folder)] = sorted(shards, key=lambda shard: shard.name)
        return [
            (name, self._rank, list(tensor.shape), str(tensor.dtype).partition(".")[2]) for name, tensor, _ in shards
        ]

    def close(self) -> None:
        self._closed.set()
        self._listener.join()

    def _listen(self) -> None:
        store, number = dist.FileStore(self.store, -1), 1
        while not self._closed.wait(0.01):
            if store.check([f"request/{number}"]):
                threading.Thread(
                    target=self._send, args=json.loads(store.get(f"request/{number}")), daemon=True
                ).start()
                number += 1

    def _send(self, receiver: str, folder: str) -> None:
        try:
            if receiver not in self._pairs:
                self._pairs[receiver] = _pair(self.store, receiver, self._rank, True)
            for shard in self._versions[folder]:
                self._pairs[receiver].broadcast(shard.tensor, 0).wait()
        except RuntimeError as error:  # The engine is gone, or it fails too and is replaced.
            self._pairs.pop(receiver, None)
            logger.warning("An engine did not take its weights: %s", error)


def write_index(folder: Path, offers: Sequence[Sequence[Any]]) -> None:
    pieces: dict[str, list[Any]] = {}
    for name, *piece in sorted(entry for offer in offers for entry in offer):
        pieces.setdefault(name, []).append(piece)
    (folder / _INDEX).write_text(json.dumps({"ranks": len(offers), "tensors": pieces}))


class Receiver:
    """An engine's side, for weights that come either way."""

    def __init__(self) -> None:
        self._name = uuid.uuid4().hex
        self._store: str | None = None
        self._pairs: list[Any] = []

    def tensors(self, weights: Weights) -> Iterator[tuple[str, torch.Tensor]]:
        return counted(self._received(weights, weights.store) if weights.store else read_tensors(weights.path), weights)

    def _received(self, weights: Weights, store: str) -> Iterator[tuple[str, torch.Tensor]]:
        index = json.loads(Path(weights.path, _INDEX).read_text())
        requests = dist.FileStore(store, -1)
        requests.set(f"request/{requests.add('requests', 1)}", json.dumps([self._name, weights.path]))
        if store != self._store:  # A learner that was started again has a new one.
            self._store, self._pairs = store, [_pair(store, self._name, r, False) for r in range(index["ranks"])]
        total = 0
        for name, pieces in index["tensors"].items():
            parts = []
            for rank, shape, dtype in pieces:
                parts.append(torch.empty(shape, dtype=getattr(torch, dtype), device="cpu"))
                self._pairs[rank].broadcast(parts[-1], 0).wait()
            total += checksum(parts)
            yield name, torch.cat(parts) if parts[1:] else parts[0]
        if total != weights.checksum:
            raise RuntimeError(f"the weights of version {weights.version} were changed on their way")
