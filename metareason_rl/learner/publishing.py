"""Hands each version of the learner's weights to the engines. Each rank writes or sends its own shards."""

from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import torch

from metareason_rl.learner import heartbeat, ranks
from metareason_rl.learner.base_learner import Learner
from metareason_rl.learner.host_copy import copy_to_host
from rollouts.broadcast import Sender, write_index
from rollouts.weights import Shard, Weights, checksum, in_files, write_shards


def publish(learner: Learner, version: int, parent: Path, sender: Sender | None = None) -> Future[Weights]:
    """Copies the weights to host memory, and hands them over in the background. Every rank calls this.

    With a `sender` the weights are offered for broadcast, and otherwise written.
    """
    folder, dtype = parent / learner.new_name(str(version)), getattr(torch, learner.model_config.dtype)
    adapter, first = learner.model_config.lora is not None, ranks.rank() == 0
    lane = learner.background.weights
    lane.wait_for_last_write()
    shards = _adapter(learner) if adapter else ranks.shards(learner.weights.items())
    copies = copy_to_host(shards, dtype, pinned=True)

    def hand_over() -> tuple[int, int, Any]:
        folder.mkdir(parents=True, exist_ok=True)
        offer = None
        if sender:
            offer = sender.offer(folder, copies)
        elif adapter and first:
            write_shards(copies, folder / "adapter_model.safetensors")
        else:
            for number, file in enumerate(in_files(copies)):
                write_shards(file, path := folder / f"model-{ranks.rank()}-{number}.safetensors")
                heartbeat.mark(path)
        tensors = [shard.tensor for shard in copies]
        return checksum(tensors), sum(tensor.numel() for tensor in tensors), offer

    def announce(parts: Sequence[tuple[int, int, Any]]) -> Weights:
        checksums, sizes, offers = zip(*parts, strict=True)
        if adapter and first:
            learner.model.peft_config["default"].save_pretrained(folder)
        if sender and first:
            write_index(folder, offers)
        return Weights(version, str(folder), sum(checksums), adapter, sum(sizes), sender.store if sender else None)

    handed = lane.write_on_all_ranks(hand_over)
    return lane.submit(lambda: announce(handed.result()))


def _adapter(learner: Learner) -> list[Shard]:
    """Gathers the whole adapter on rank 0. It is small, and PEFT and vLLM want it in one file."""
    whole = [
        Shard(name.replace(".default.", "."), tensor, 0) for name, tensor in ranks.gathered(learner.trainable.items())
    ]
    return whole if ranks.rank() == 0 else []
