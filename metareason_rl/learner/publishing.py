"""Hands each version of the learner's weights to the engines. Each rank writes or sends its own shards."""

from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import torch

from metareason_rl.learner import ranks
from metareason_rl.learner.base import Learner
from rollouts.broadcast import Sender, write_index
from rollouts.weights import Shard, Weights, checksum, in_files, write_shards


def publish(learner: Learner, version: int, parent: Path, sender: Sender | None = None) -> Future[Weights]:
    """Every rank calls this. With a `sender` the weights are offered for broadcast, and otherwise written."""
    folder, dtype = parent / learner.new_name(str(version)), getattr(torch, learner.model_config.dtype)
    adapter, first = learner.model_config.lora is not None, ranks.rank() == 0
    if adapter:  # It is small, and PEFT and vLLM want it in one file.
        gathered = ranks.gathered(learner.trainable.items())
        shards = [Shard(name.replace(".default.", "."), tensor, 0) for name, tensor in gathered][: None if first else 0]
    else:
        shards = ranks.shards(learner.weights.items())

    def hand_over() -> tuple[int, int, Any]:
        folder.mkdir(parents=True, exist_ok=True)
        total, kept = 0, []
        for number, own in enumerate([shards] if adapter else in_files(shards)):
            rounded = [shard._replace(tensor=shard.tensor.to(dtype)) for shard in own]
            total += checksum(shard.tensor for shard in rounded)
            if sender:
                kept += [shard._replace(tensor=shard.tensor.to("cpu", copy=True)) for shard in rounded]
            elif rounded:
                stem = "adapter_model" if adapter else f"model-{ranks.rank()}-{number}"
                write_shards(rounded, folder / f"{stem}.safetensors")
        return total, sum(shard.tensor.numel() for shard in shards), sender and sender.offer(folder, kept)

    def announce(parts: Sequence[tuple[int, int, Any]]) -> Weights:
        checksums, sizes, offers = zip(*parts, strict=True)
        if adapter and first:
            learner.model.peft_config["default"].save_pretrained(folder)
        if sender and first:
            write_index(folder, offers, learner.device.type == "cuda")
        return Weights(version, str(folder), sum(checksums), adapter, sum(sizes), sender.store if sender else None)

    lane = learner.background.weights
    learner.readers.append(handed := lane.together(hand_over))
    return lane.submit(lambda: announce(handed.result()))
