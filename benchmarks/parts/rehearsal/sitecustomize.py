"""Replaces two kinds of CPU kernel that would make a rehearsal take hours. A GPU runs neither.

Python imports this in every process that has this folder on its path. Most of Ray's processes never need torch, so
each patch waits until its library is imported.
"""

import importlib.util
import sys
import warnings
from functools import partial
from typing import Any

_PRODUCTS = ("mm", "mm.out", "addmm", "addmm.out", "bmm", "bmm.out")
_ATTENTION = ("_scaled_dot_product_flash_attention_for_cpu", "_scaled_dot_product_flash_attention_for_cpu_backward")
_FEW_ROWS = 4
"""Up to here, as in decoding, widening the weights costs more than it saves."""
_libraries = []  # torch withdraws a library's kernels when it is collected


def multiply_bf16_in_fp32(torch: Any) -> None:
    """Sums bf16 products in fp32 and rounds the result, as bf16 hardware does, where the processor has none."""
    if torch.cpu._is_avx512_bf16_supported():
        return

    def widened(value: Any) -> Any:
        return value.float() if torch.is_tensor(value) and value.dtype == torch.bfloat16 else value

    def kernel(name: str, original: Any, keys: Any, *args: Any, **options: Any) -> Any:
        left = args[1] if name.startswith("addmm") else args[0]
        if left.dtype != torch.bfloat16 or (name in _PRODUCTS and left.shape[-2] <= _FEW_ROWS):
            return original.call_boxed(keys, *args, **options)
        out = options.pop("out", None)
        operator = getattr(torch.ops.aten, name.removesuffix(".out"))
        with torch.autocast("cpu", enabled=False):
            result = operator(*map(widened, args), **{key: widened(value) for key, value in options.items()})
        if name in _PRODUCTS:
            return result.bfloat16() if out is None else out.resize_(result.shape).copy_(result)
        if name.endswith("backward"):
            return tuple(gradient.bfloat16() for gradient in result)
        output, logsumexp = result
        return output.bfloat16(), logsumexp

    _libraries.append(library := torch.library.Library("aten", "IMPL"))
    with warnings.catch_warnings(action="ignore"):  # that a kernel is being replaced
        for name in _PRODUCTS + _ATTENTION:
            original = torch.library.get_kernel(f"aten::{name}", "CPU")
            library.impl(name, partial(kernel, name, original), "CPU", with_keyset=True)


def share_the_adapter(lora_ops: Any) -> None:
    """Applies an engine's one adapter as a matrix product. On a CPU, vLLM copies its matrices once for each token."""

    def product(inputs: Any, slots: Any, output: Any) -> Any:
        [matrix] = slots.flatten(0, -3)
        return inputs.to(output.dtype) @ matrix.to(output.dtype).T

    def shrink(inputs: Any, slots: Any, output: Any, indices: Any, scaling: float = 1.0) -> None:
        output[:, : slots.shape[-2]] = scaling * product(inputs, slots, output)

    def expand(inputs: Any, slots: Any, output: Any, indices: Any, start: int, size: int, add: bool = True) -> None:
        part = output[:, start : start + size]
        part.copy_(part + product(inputs, slots, output) if add else product(inputs, slots, output))

    lora_ops.bgmv_shrink, lora_ops.bgmv_expand_slice = shrink, expand


class _AfterImport:
    """An import hook that patches a module once it has run."""

    def __init__(self, patches: dict[str, Any]) -> None:
        self._patches, self._finding = patches, False

    def find_spec(self, name: str, *_: Any) -> Any:
        if name not in self._patches or self._finding:
            return None
        self._finding = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._finding = False
        run = spec.loader.exec_module

        def run_and_patch(module: Any) -> None:
            run(module)
            self._patches[name](module)

        spec.loader.exec_module = run_and_patch
        return spec


sys.meta_path.insert(
    0, _AfterImport({"torch": multiply_bf16_in_fp32, "vllm.lora.ops.torch_ops.lora_ops": share_the_adapter})
)
