"""Writes each version of the learner's weights for the engines."""

import uuid
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import save_file

from metareason_rl.learner import ranks
from metareason_rl.learner.background import Submit, at_once
from metareason_rl.learner.base import Learner
from rollouts.weights import Weights, checksum

_FILE_BYTES = 2 << 30


def write_tensors(tensors: Iterable[tuple[str, torch.Tensor]], folder: Path, stem: str, submit: Submit) -> None:
    """Writes files of bounded size, so that rank 0 need not hold a large model whole. The other ranks only gather."""
    held: dict[str, torch.Tensor] = {}
    size = files = 0
    for name, tensor in tensors:
        if ranks.rank() == 0:
            if size > _FILE_BYTES:
                submit(partial(save_file, held, folder / f"{stem}-{files}.safetensors"), size)
                held, size, files = {}, 0, files + 1
            held[name] = tensor.to("cpu", copy=True).contiguous()  # the next step changes the original
            size += tensor.nbytes
    if held:
        name = f"{stem}-{files}.safetensors" if files else f"{stem}.safetensors"
        submit(partial(save_file, held, folder / name), size)


def publish(learner: Learner, version: int, parent: Path, submit: Submit = at_once) -> Weights:
    """Every rank calls this; only rank 0's result is of use, once its submitted jobs have run."""
    folder = parent / f"{version}-{uuid.uuid4().hex[:8]}"  # a restarted learner writes a version again
    adapter = learner.model_config.lora is not None
    if ranks.rank() == 0:
        folder.mkdir(parents=True)
        if adapter:
            learner.model.peft_config["default"].save_pretrained(folder)
    dtype = getattr(torch, learner.model_config.dtype)
    total = 0

    def tensors() -> Iterable[tuple[str, torch.Tensor]]:
        nonlocal total
        source = learner.trainable if adapter else learner.weights
        for name, tensor in ranks.gathered((name, weight.detach().to(dtype)) for name, weight in source.items()):
            total += checksum([tensor])
            yield name.replace(".default.", "."), tensor

    write_tensors(tensors(), folder, "adapter_model" if adapter else "model", submit)
    return Weights(version, str(folder), total, adapter)
