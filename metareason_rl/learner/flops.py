"""The arithmetic that the language model does on a pack, and the share of a GPU's peak that it amounts to."""

from typing import Any

import torch

from metareason_rl.config.gpu_catalog import peak
from metareason_rl.learner.model_parts import attention_widths, stacked_experts
from metareason_rl.learner.packing import Pack


class Flops:
    """Counts the language model's matrix products, but for linear attention's state and recomputed activations."""

    def __init__(self, model: Any) -> None:
        def sizes(part: Any) -> tuple[int, int]:
            weights = [module.weight for module in part.modules() if isinstance(module, torch.nn.Linear)]
            return sum(w.numel() for w in weights), sum(w.numel() for w in weights if w.requires_grad)

        self._decoder, self._head = sizes(model.get_decoder()), sizes(model.get_output_embeddings())
        if experts := stacked_experts(model):  # A token passes through only a few of them.
            text = model.config.get_text_config()
            share = (getattr(text, "num_experts_per_tok", None) or text.top_k_experts) / len(experts[0])
            used = [round(share * weight.numel()) for weight in experts]
            trained = sum(size for size, weight in zip(used, experts, strict=True) if weight.requires_grad)
            self._decoder = self._decoder[0] + sum(used), self._decoder[1] + trained
        self._attention = sum(queries for queries, _ in attention_widths(model))

    def of(self, pack: Pack, backward: bool) -> float:
        pairs = sum(
            new * (length - new / 2) for new, length in zip(pack.layout.added, pack.layout.lengths, strict=True)
        )
        return self.count(pack.ids.numel(), pairs, pack.targets.numel(), backward)

    def count(self, computed: float, pairs: float, scored: float, backward: bool) -> float:
        """Returns the operations for `computed` tokens, of which `scored` need logits, and `pairs` in attention."""
        total = 4 * self._attention * pairs * (3 if backward else 1)
        for (weights, trained), tokens in ((self._decoder, computed), (self._head, scored)):
            total += 2 * tokens * weights
            if backward:  # for the gradients of the inputs, and of the weights that learn
                total += 2 * tokens * (weights + trained)
        return total


def rates(per_second: float, device: torch.device) -> dict[str, float]:
    """Returns the metrics of a rate of arithmetic. For one rank. There is an MFU only on a GPU whose peak is known."""
    most = peak(torch.cuda.get_device_name(device)) if device.type == "cuda" else None
    return {"train/tflops_per_second": per_second / 1e12} | ({"train/mfu": per_second / most} if most else {})
