"""Copies tensors from the device to host memory, where background threads may read them.

Only the training thread touches the device. All threads of a process share one CUDA stream, so a copy that another
thread asked for would wait behind whatever training has queued, which may be a collective that waits for that copy.
"""

from collections.abc import Sequence

import torch

from rollouts.weights import Shard


def copy_to_host(shards: Sequence[Shard], dtype: torch.dtype | None = None, *, pinned: bool = False) -> list[Shard]:
    """Returns copies that share no memory with the shards, in `dtype` if one is given.

    Pinned memory is several times faster to fill, but torch rounds each tensor up to a power of two and never gives the
    memory back. So it suits the weights, which are copied at every step, and not a checkpoint.
    """
    on_gpu = any(shard.tensor.is_cuda for shard in shards)
    copies = []
    for shard in shards:
        source = shard.tensor.to(dtype or shard.tensor.dtype)
        copy = torch.empty(source.shape, dtype=source.dtype, device="cpu", pin_memory=pinned and on_gpu)
        copies.append(shard._replace(tensor=copy.copy_(source, non_blocking=pinned)))
    if on_gpu:
        torch.cuda.current_stream().synchronize()
    return copies
