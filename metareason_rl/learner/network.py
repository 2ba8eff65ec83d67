"""The model under training: how it is loaded, and its forward pass on a pack."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from peft import LoraConfig
from peft.tuners.lora import LoraLayer
from transformers import AutoConfig, AutoModelForImageTextToText

from metareason_rl.config.models import ModelConfig
from metareason_rl.learner import delta_net
from metareason_rl.learner.model_parts import adapted, check_supported, parts, routers
from metareason_rl.learner.packing import ATTENTION, Pack, Row, one_by_one, split
from rollouts.vision import Encoder, Vision


def load_model(name: str, freeze: Collection[str], train_routers: bool = False) -> Any:
    """Loads a model, with the parts in `freeze` frozen.

    The weights keep the type of their file, so they are only mapped, until `ranks.shard` reads them.
    """
    check_supported(name, AutoConfig.from_pretrained(name))
    model = AutoModelForImageTextToText.from_pretrained(name, dtype="auto")
    for part, parameters in parts(model).items():
        for parameter in parameters:
            parameter.requires_grad_(part not in freeze)
    if not train_routers:  # Each change of a router sends more tokens to other experts than the sampler chose.
        for parameter in routers(model):
            parameter.requires_grad_(False)
    return model


def drop_tower(model: Any) -> None:
    """Removes the vision tower and its connector, from a model that is given its pictures' features."""
    language = set(parts(model)["language"])
    for name, module in list(model.base_model.named_children()):
        if language.isdisjoint(module.parameters()):
            delattr(model.base_model, name)


def compile_layers(model: Any) -> None:
    """Fuses the norms, the rotation and the gate of each decoder layer. All layers share the compiled code."""
    torch._dynamo.config.recompile_limit = 32
    for layer in model.get_decoder().layers:
        layer.forward = torch.compile(layer.forward, dynamic=True)


def lora_config(model: Any, settings: ModelConfig) -> LoraConfig | None:
    if not settings.lora:
        return None
    names = adapted(model, settings.lora)
    return LoraConfig(
        r=settings.lora.rank, lora_alpha=settings.lora.alpha, target_modules="|".join(map(re.escape, names))
    )


@contextmanager
def adapters_off(model: Any) -> Iterator[None]:
    """Turns the LoRA adapters off during the block.

    PEFT's own switch also marks the adapters as frozen, which a sharded model would remember.
    """
    layers = [module for module in model.modules() if isinstance(module, LoraLayer)]
    for layer in layers:
        layer._disable_adapters = True
    try:
        yield
    finally:
        for layer in layers:
            layer._disable_adapters = False


class Forward:
    """Makes the inputs with which a model that has TRL's fused head scores one trajectory, under its own attention."""

    encoder: Encoder | None = None

    def __init__(self, model: Any, vision: Vision, dtype: str) -> None:
        """`model` is the transformers model itself, not a PEFT wrapper."""
        found = parts(model)
        self.trains_tower = any(weight.requires_grad for weight in found["vision"] + found["connector"])
        self._model, self._vision, self._dtype = model, vision, getattr(torch, dtype)
        self._sources: torch.Tensor | slice = slice(None)
        model.base_model.register_forward_hook(self._keep_sources)

    def autocast(self, device: torch.device) -> Any:
        return torch.autocast(device.type, self._dtype, enabled=self._dtype != torch.float32)

    def split(self, rows: Sequence[Row], budget: int, ranks: int) -> list[list[list[Row]]]:
        """Returns each rank's micro-batches."""
        return one_by_one(rows, ranks)

    def inputs(self, pack: Pack) -> dict[str, Any]:
        self._sources = pack.sources
        labels = pack.targets.masked_fill(pack.mask == 0, -100)
        return {"input_ids": pack.ids, "shift_labels": labels, **self._pictures_and_positions(pack)}

    def _pictures_and_positions(self, pack: Pack) -> dict[str, Any]:
        return {"attention_mask": torch.ones_like(pack.ids), **self._vision.plain_inputs(pack.ids, pack.pictures)}

    def _keep_sources(self, module: Any, args: Any, output: Any) -> Any:
        """Hands the head one state for each token with loss, so that no other logits are computed."""
        output.last_hidden_state = output.last_hidden_state[:, self._sources]
        return output


class PackedForward(Forward):
    """The same for many trajectories at once, of which whatever they share is computed once."""

    encoder: Encoder

    def __init__(self, model: Any, vision: Vision, dtype: str, encoder: Encoder | None = None) -> None:
        """`encoder` replaces the model's own tower."""
        super().__init__(model, vision, dtype)
        self.encoder = encoder or Encoder(model, vision)
        model.set_attn_implementation({"text_config": ATTENTION})
        delta_net.share_prefixes(model)

    def split(self, rows: Sequence[Row], budget: int, ranks: int) -> list[list[list[Row]]]:
        return split(rows, budget, ranks)

    @contextmanager
    def unpacked(self) -> Iterator[None]:
        """Lets the model take whole sequences as it usually does, to compare with."""
        self._sources = slice(None)
        self._model.set_attn_implementation({"text_config": "sdpa"})
        yield
        self._model.set_attn_implementation({"text_config": ATTENTION})

    def _pictures_and_positions(self, pack: Pack) -> dict[str, Any]:
        if self.trains_tower:
            self.encoder.forget()
        features = self.encoder.inputs(pack.pictures, trainable=self.trains_tower and torch.is_grad_enabled())
        return {"position_ids": pack.positions, "layout": pack.layout, **features}
