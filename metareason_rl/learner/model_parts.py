"""What a model is made of, and whether it can be trained. None of this needs its weights."""

import re
from typing import Any

import torch
from transformers import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING

from metareason_rl.config.models import Lora
from rollouts.errors import UserError
from rollouts.families import has_known_layout

ALL_PARTS = ("vision", "connector", "language")


def parts(model: Any) -> dict[str, list[torch.nn.Parameter]]:
    """Returns the parameters of `vision`, `connector` and `language`."""
    language = {*model.get_decoder().parameters(), *model.get_output_embeddings().parameters()}
    found: dict[str, list[torch.nn.Parameter]] = {part: [] for part in ALL_PARTS}
    for name, parameter in model.named_parameters():
        joins = re.search("merger|connector|projector", name)
        found["language" if parameter in language else "connector" if joins else "vision"].append(parameter)
    return found


def routers(model: Any) -> list[torch.nn.Parameter]:
    """Returns the parameters that choose each token's experts."""
    layers = [module for module in model.get_decoder().modules() if type(module).__name__.endswith("Router")]
    return [parameter for layer in layers for parameter in layer.parameters()]


def stacked_experts(model: Any) -> list[torch.nn.Parameter]:
    """Returns the tensors that each hold one matrix of all of a layer's experts."""
    return [weight for name, weight in model.get_decoder().named_parameters() if "experts" in name and weight.ndim == 3]


def attention_widths(model: Any) -> list[tuple[int, int]]:
    """Returns the width of the queries and of the keys, for each layer that keeps the keys of earlier tokens."""
    heads = model.config.get_text_config().num_attention_heads
    layers = [layer.self_attn for layer in model.get_decoder().layers if hasattr(layer, "self_attn")]
    return [(heads * one.head_dim, heads * one.head_dim // getattr(one, "num_key_value_groups", 1)) for one in layers]


def check_supported(name: str, config: Any) -> None:
    """Refuses a model that the learner cannot train, from its config alone."""
    text = config.get_text_config()
    if type(config) not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        cause = "transformers does not load it as a vision-language model"
    elif getattr(config, "quantization_config", None):
        cause = "its weights are quantised. Use the model that they were made from"
    elif config.is_encoder_decoder or getattr(text, "cross_attention_layers", None):
        cause = "it reads pictures through cross-attention, and not as tokens of the episode"
    elif getattr(text, "use_bidirectional_attention", None) in (True, "all"):
        cause = "its text looks ahead, so it does not predict the next token"
    elif config.model_type == "qwen3_vl_moe" and text.hidden_size / text.moe_intermediate_size in (1, 2):
        cause = "its experts' matrices are square, so it cannot be told which way round its files hold them"
    else:
        return
    raise UserError(f"model.name: {name} cannot be trained: {cause}.")


def describe_path(config: Any, share_prefixes: bool) -> str:
    """Returns the words that tell the user how the learner will run this model."""
    if share_prefixes and has_known_layout(config):
        return "packed: what trajectories share is computed once"
    reason = f"sharing is not known to be exact for {config.model_type}" if share_prefixes else "share_prefixes is off"
    return f"plain: one trajectory at a time, since {reason}"


def adapted(model: Any, lora: Lora) -> dict[str, Any]:
    """Returns the layers that get an adapter, by name.

    They are the decoder's alone: vLLM ignores those of the vision tower.
    """
    decoder = {module for module in model.get_decoder().modules() if isinstance(module, torch.nn.Linear)}
    decoder = {layer for layer in decoder if layer.out_features > 1}  # vLLM adapts no gate of a shared expert
    layers = {name: module for name, module in model.named_modules() if module in decoder}
    for target in lora.targets:
        if not any(name.endswith(f".{target}") for name in layers):
            kinds = ", ".join(sorted({name.rpartition(".")[2] for name in layers}))
            raise UserError(f"model.lora.targets: the language model has no {target}; its linear layers are {kinds}")
    endings = tuple(f".{target}" for target in lora.targets) or ""
    return {name: layer for name, layer in layers.items() if name.endswith(endings)}
