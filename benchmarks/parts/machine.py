"""Measures what this machine's cores and memory can do."""

import time
from collections.abc import Callable

import torch


def _best_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(8):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_flops() -> float:
    """Returns the operations a second in large fp32 matrix products, by the quicker of torch's two libraries."""
    left, right = torch.randn(2048, 2048), torch.randn(2048, 2048)
    blocked = left.to_mkldnn(), right.to_mkldnn()
    seconds = _best_seconds(lambda: left @ right), _best_seconds(lambda: torch.nn.functional.linear(*blocked))
    return 2 * 2048**3 / min(seconds)


def bandwidth() -> float:
    """Returns the bytes a second that are read from memory."""
    values = torch.ones(1 << 27)
    return values.nbytes / _best_seconds(values.sum)
