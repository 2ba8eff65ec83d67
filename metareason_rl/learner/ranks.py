"""Everything that depends on the number of learner ranks. With one rank, each function does the plain thing.

Only weights and gradients go over the default group, which is NCCL on GPUs. Messages and sums of numbers go over Gloo:
a rank that waits for one in NCCL would also hold up everything else on its CUDA stream.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import DTensor

from metareason_rl.learner import heartbeat
from metareason_rl.learner.endings import RESUMABLE_ERRORS
from metareason_rl.learner.model_parts import parts
from rollouts.weights import Shard

T = TypeVar("T")
ALWAYS_SHARD = False
"""A benchmark sets this, so that one GPU can try the code that several run."""


_place = 0, 1


def count() -> int:
    return _rank_and_count()[1]


def rank() -> int:
    return _rank_and_count()[0]


def _rank_and_count() -> tuple[int, int]:
    """Returns this process's place among the ranks, which it remembers.

    When one rank dies, Ray Train takes the process group away from the others while they still run. A survivor must not
    then take itself for the only rank, and end the job or save its own shards as a whole checkpoint.
    """
    global _place
    if dist.is_initialized():
        _place = dist.get_rank(), dist.get_world_size()
    return _place


def shard(root: Any, model: Any, device: torch.device, dtype: str, frozen: str) -> None:
    """Puts `model` on its device, and shards its language model. `root` is the model, or its PEFT wrapper.

    Weights that do not learn get the type `frozen`. The others are fp32: in bf16, a step of 1e-6 moves only about 2% of
    them. Until now they lie in the model's mapped file, and each layer is read and sharded before the next.

    The vision tower stays whole on every rank. Sharded, it would need every rank to run it equally often, and a rank
    with no pictures would hang the job. The head stays in the root unit, because TRL reads its weight directly.
    """

    def place(module: Any) -> None:
        for weight in (one for one in module.parameters() if not isinstance(one, DTensor)):
            weight.data = weight.data.to(device, torch.float32 if weight.requires_grad else getattr(torch, frozen))

    for buffer in root.buffers():
        buffer.data = buffer.data.to(device)
    if count() == 1 and not ALWAYS_SHARD:
        return place(root)
    options = {
        "mesh": init_device_mesh(device.type, (count(),)),
        "mp_policy": MixedPrecisionPolicy(getattr(torch, dtype), reduce_dtype=torch.float32, cast_forward_inputs=False),
    }
    whole = {weight for part, weights in parts(model).items() if part != "language" for weight in weights}
    for layer in model.get_decoder().layers:
        place(layer)
        fully_shard(layer, **options)
    place(root)
    fully_shard(root, ignored_params=whole, **options)


def new_message_group() -> Any:
    """Returns a Gloo group of all the ranks, for the messages of one thread. Every rank must call this in turn."""
    return dist.new_group(backend="gloo", timeout=timedelta(days=7)) if count() > 1 else None


@cache
def _training_messages(default_group: Any) -> Any:
    """Returns the training thread's group for messages. There is one for each default group that a process joins."""
    return new_message_group()


def _from_all(value: T, group: Any) -> list[T]:
    values: list[Any] = [None] * count()
    with heartbeat.activity("waiting for the other ranks"):
        dist.all_gather_object(values, value, group)
    return values


def from_all(value: T) -> list[T]:
    """Returns each rank's `value`, on every rank."""
    return _from_all(value, _training_messages(dist.group.WORLD)) if count() > 1 else [value]


def from_first(value: Any) -> Any:
    """Returns rank 0's `value`, on every rank. The others wait for it."""
    box = [value]
    if count() > 1:
        with heartbeat.activity("waiting for rank 0" if rank() else "sending to the other ranks"):
            dist.broadcast_object_list(box, 0, _training_messages(dist.group.WORLD), torch.device("cpu"))
    return box[0]


def on_first(work: Callable[[], Any]) -> Any:
    """Runs `work` on rank 0. Every rank gets its result or its error, so that they all go the same way."""
    result = None
    if rank() == 0:
        try:
            result = work()
        except RESUMABLE_ERRORS as error:
            result = error
    result = from_first(result)
    if isinstance(result, Exception):
        raise result
    return result


def sums(numbers: Mapping[str, float]) -> dict[str, float]:
    """Adds up each of the numbers over the ranks."""
    totals: dict[str, float] = {}
    for of_one_rank in from_all(dict(numbers)):
        for name, number in of_one_rank.items():
            totals[name] = totals.get(name, 0) + number
    return totals


def results_of(work: Callable[[], T], group: Any) -> list[T]:
    """Returns each rank's result of `work`, for a background thread with its own group. If one fails, all do."""
    if group is None:
        return [work()]
    try:
        outcome: Any = work()
    except Exception as error:  # noqa: BLE001 (every rank raises it)
        outcome = OSError(f"on rank {rank()}: {error}")
    outcomes = _from_all(outcome, group)
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
    return outcomes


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
            if count() > 1:
                dist.all_reduce(parameter.grad)
            gradients.append(parameter.grad.div_(count()))
            squares += gradients[-1].norm() ** 2 / count()
    norm = math.sqrt(sum(from_all(float(squares))))
    if norm > max_norm:
        torch._foreach_mul_(gradients, max_norm / norm)
    return norm


def gathered(tensors: Iterable[tuple[str, torch.Tensor]]) -> Iterator[tuple[str, torch.Tensor]]:
    """Yields whole tensors, one at a time. Every rank must run through all of them."""
    for name, tensor in tensors:
        yield name, (tensor.full_tensor() if isinstance(tensor, DTensor) else tensor).detach()


def shards(tensors: Iterable[tuple[str, torch.Tensor]]) -> list[Shard]:
    """Returns this rank's part of the tensors, with no copy. Those that every rank has whole are dealt out in turn."""
    held = []
    for number, (name, tensor) in enumerate(tensors):
        if isinstance(tensor, DTensor):
            held.append(Shard(name, tensor.detach().to_local(), rank() * math.ceil(len(tensor) / count())))
        elif number % count() == rank():
            held.append(Shard(name, tensor.detach(), 0))
    return [shard for shard in held if shard.tensor.numel()]
