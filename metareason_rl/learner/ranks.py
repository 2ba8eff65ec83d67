"""Everything that depends on the number of learner ranks. With one rank, each function does the plain thing."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import DTensor, distribute_tensor

from metareason_rl.learner.network import parts


def count() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def shard(root: Any, model: Any, device: torch.device, dtype: str) -> None:
    """Shards the language model of `model`. `root` is what gets called: the model, or its PEFT wrapper.

    The vision tower stays whole on every rank. Sharded, it would need every rank to run it equally often, and a rank
    with no pictures would hang the job. The head stays in the root unit, because TRL reads its weight directly.
    """
    if count() == 1:
        return
    options = {
        "mesh": init_device_mesh(device.type, (count(),)),
        "mp_policy": MixedPrecisionPolicy(getattr(torch, dtype), reduce_dtype=torch.float32, cast_forward_inputs=False),
    }
    found = parts(model)
    for layer in model.get_decoder().layers:
        fully_shard(layer, **options)
    fully_shard(root, ignored_params={*found["vision"], *found["connector"]}, **options)


def total(values: torch.Tensor) -> torch.Tensor:
    if count() > 1:
        dist.all_reduce(values)
    return values


def from_first(value: Any) -> Any:
    """Rank 0's `value`, on every rank. The others wait for it."""
    box = [value]
    if count() > 1:
        dist.broadcast_object_list(box)
    return box[0]


def finish_gradients(parameters: Sequence[torch.nn.Parameter], max_norm: float) -> float:
    """Averages the gradients that `fully_shard` does not, clips them all, and returns their norm before clipping."""
    squares = torch.zeros((), device=parameters[0].device)
    gradients = []
    for parameter in parameters:
        if parameter.grad is None:
            parameter.grad = torch.zeros_like(parameter)
        if isinstance(parameter.grad, DTensor):
            gradients.append(parameter.grad.to_local())
            squares += gradients[-1].norm() ** 2
        else:
            gradients.append(total(parameter.grad).div_(count()))
            squares += gradients[-1].norm() ** 2 / count()
    norm = float(total(squares).sqrt())
    if norm > max_norm:
        torch._foreach_mul_(gradients, max_norm / norm)
    return norm


def gathered(tensors: Iterable[tuple[str, torch.Tensor]]) -> Iterator[tuple[str, torch.Tensor]]:
    """Whole tensors, one at a time. Every rank must run through all of them."""
    for name, tensor in tensors:
        yield name, (tensor.full_tensor() if isinstance(tensor, DTensor) else tensor).detach()


def like(whole: torch.Tensor, parameter: torch.Tensor) -> torch.Tensor:
    """This rank's share of `whole`, laid out as `parameter` is."""
    whole = whole.to(parameter.device)
    if isinstance(parameter, DTensor):
        return distribute_tensor(whole, parameter.device_mesh, parameter.placements, src_data_rank=None)
    return whole
