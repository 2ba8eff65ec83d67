"""The model under training: its parts, which of them learn, and its forward pass on a pack."""

import re
from collections.abc import Collection
from typing import Any

import torch
from peft import LoraConfig
from transformers import AutoModelForImageTextToText

from metareason_rl.config.schema import ModelConfig
from metareason_rl.learner.packing import ATTENTION, Pack
from rollouts.errors import UserError
from rollouts.vision import Encoder, Vision

ALL_PARTS = ("vision", "connector", "language")


def parts(model: Any) -> dict[str, list[torch.nn.Parameter]]:
    """The parameters of `vision`, `connector` and `language`."""
    language = {*model.get_decoder().parameters(), *model.get_output_embeddings().parameters()}
    found: dict[str, list[torch.nn.Parameter]] = {part: [] for part in ALL_PARTS}
    for name, parameter in model.named_parameters():
        joins = re.search("merger|connector|projector", name)
        found["language" if parameter in language else "connector" if joins else "vision"].append(parameter)
    return found


def head_width(text: Any) -> int:
    """`text` is a language model's config."""
    return getattr(text, "head_dim", None) or text.hidden_size // text.num_attention_heads


def load_model(name: str, dtype: str, freeze: Collection[str]) -> Any:
    """Trainable weights are fp32, whatever `dtype`: in bf16 a step of 1e-6 moves only about 2% of them."""
    frozen = set(ALL_PARTS) <= set(freeze)
    model = AutoModelForImageTextToText.from_pretrained(name, dtype=dtype if frozen else "float32")
    for part, parameters in parts(model).items():
        for parameter in parameters:
            parameter.requires_grad_(part not in freeze)
    model.set_attn_implementation({"text_config": ATTENTION})
    return model


def lora_config(model: Any, settings: ModelConfig) -> LoraConfig | None:
    """Adapters go on the decoder alone: vLLM ignores those of the vision tower."""
    if not settings.lora:
        return None
    decoder = {module for module in model.get_decoder().modules() if isinstance(module, torch.nn.Linear)}
    names = [name for name, module in model.named_modules() if module in decoder]
    if targets := settings.lora.targets:
        for target in targets:
            if not any(name.endswith(f".{target}") for name in names):
                kinds = ", ".join(sorted({name.rpartition(".")[2] for name in names}))
                raise UserError(
                    f"model.lora.targets: the language model has no {target}; its linear layers are {kinds}"
                )
        names = [name for name in names if name.endswith(tuple(f".{target}" for target in targets))]
    return LoraConfig(
        r=settings.lora.rank, lora_alpha=settings.lora.alpha, target_modules="|".join(map(re.escape, names))
    )


class Forward:
    """Makes the inputs with which a model that has TRL's fused head scores a pack."""

    def __init__(self, model: Any, vision: Vision, dtype: str) -> None:
        """`model` is the transformers model itself, not a PEFT wrapper."""
        self.encoder = Encoder(model, vision)
        found = parts(model)
        self._sees = any(parameter.requires_grad for parameter in found["vision"] + found["connector"])
        self._dtype = getattr(torch, dtype)
        self._sources: torch.Tensor | None = None
        model.base_model.register_forward_hook(self._keep_sources)

    def autocast(self, device: torch.device) -> Any:
        return torch.autocast(device.type, self._dtype, enabled=self._dtype != torch.float32)

    def inputs(self, pack: Pack) -> dict[str, Any]:
        self._sources = pack.sources
        if self._sees:
            self.encoder.forget()
        return {
            "input_ids": pack.ids,
            "position_ids": pack.positions,
            "layout": pack.layout,
            "shift_labels": pack.targets.masked_fill(pack.mask == 0, -100),
            **self.encoder.inputs(pack.pictures, trainable=self._sees and torch.is_grad_enabled()),
        }

    def _keep_sources(self, module: Any, args: Any, output: Any) -> Any:
        """Hands the head one state for each token with loss, so that no other logits are computed."""
        output.last_hidden_state = output.last_hidden_state[:, self._sources]
        return output
