"""What a model is made of, and whether it can be trained. None of this needs its weights."""

import re
from typing import Any

import torch

from metareason_rl.config.models import Lora
from rollouts.errors import UserError

ALL_PARTS = ("vision", "connector", "language")


def parts(model: Any) -> dict[str, list[torch.nn.Parameter]]:
    """Returns the parameters of `vision`, `connector` and `language`."""
    language = {*model.get_decoder().parameters(), *model.get_output_embeddings().parameters()}
    found: dict[str, list[torch.nn.Parameter]] = {part: [] for part in ALL_PARTS}
    for name, parameter in model.named_parameters():
        joins = re.search("merger|connector|projector", name)
        found["language" if parameter in language else "connector" if joins else "vision"].append(parameter)
    return found


def head_width(text: Any) -> int:
    """Returns the width of an attention head. `text` is a language model's config."""
    return getattr(text, "head_dim", None) or text.hidden_size // text.num_attention_heads


def check_supported(name: str, config: Any) -> None:
    """Refuses a model that packing cannot serve, from its config alone."""
    text = config.get_text_config()
    of_all_layers = "sliding_attention" if getattr(text, "sliding_window", None) else "full_attention"
    kinds = set(getattr(text, "layer_types", None) or [of_all_layers])
    if other := sorted(kinds - {"full_attention"}):
        cause = (
            f"it has layers of {other[0].replace('_', ' ')}, and the learner's packs need full attention in every layer"
        )
    elif any(getattr(text, key, 0) for key in ("num_experts", "num_local_experts", "n_routed_experts")):
        cause = "it is a mixture of experts, whose weights cannot be handed to the engines"
    else:
        return
    raise UserError(f"model.name: {name} cannot be trained: {cause}. Qwen3-VL's dense models and Qwen2.5-VL can be.")


def adapted(model: Any, lora: Lora) -> dict[str, Any]:
    """Returns the layers that get an adapter, by name.

    They are the decoder's alone: vLLM ignores those of the vision tower.
    """
    decoder = {module for module in model.get_decoder().modules() if isinstance(module, torch.nn.Linear)}
    layers = {name: module for name, module in model.named_modules() if module in decoder}
    for target in lora.targets:
        if not any(name.endswith(f".{target}") for name in layers):
            kinds = ", ".join(sorted({name.rpartition(".")[2] for name in layers}))
            raise UserError(f"model.lora.targets: the language model has no {target}; its linear layers are {kinds}")
    endings = tuple(f".{target}" for target in lora.targets) or ""
    return {name: layer for name, layer in layers.items() if name.endswith(endings)}
