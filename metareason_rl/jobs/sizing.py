"""Estimates a run's memory and disk from the model's config, without loading its weights."""

from dataclasses import dataclass

import torch
from peft import get_peft_model
from transformers import AutoConfig, AutoModelForImageTextToText

from metareason_rl.config.schema import Config
from metareason_rl.learner.network import ALL_PARTS, head_width, lora_config, parts


@dataclass(frozen=True)
class Sizes:
    """In bytes, but for the first two."""

    parameters: int
    trained: int
    learner_state: int
    """On each rank: weights, gradients, the optimiser's moments and any reference model."""
    activations: int
    """Of one micro-batch in the language model. The roughest of these figures."""
    engine_weights: int
    episode_cache: int
    """Keys and values of one episode of the greatest length."""
    checkpoint: int


def estimate(config: Config, model: str) -> Sizes:
    settings, train = config.model, config.train
    width = getattr(torch, settings.dtype).itemsize
    with torch.device("meta"):
        network = AutoModelForImageTextToText.from_config(AutoConfig.from_pretrained(model))
        counts = {part: sum(p.numel() for p in own) for part, own in parts(network).items()}
        lora = lora_config(network, settings)
        adapters = get_peft_model(network, lora).get_nb_trainable_parameters()[0] if lora else 0
    learning = [] if lora else [part for part in ALL_PARTS if part not in settings.freeze]
    # A trained weight is 16 bytes: itself, its gradient and two moments, in fp32. Only the language model is sharded.
    held = {part: count * (16 if part in learning else width if lora else 4) for part, count in counts.items()}
    held["language"] = (held["language"] + 16 * adapters) // train.workers
    parameters, trained = sum(counts.values()), adapters + sum(counts[part] for part in learning)

    reference = parameters - counts["language"] + counts["language"] // train.workers
    text, longest = network.config.get_text_config(), config.rollout.max_prompt_tokens + config.rollout.max_tokens
    layer = 16 * text.hidden_size + 4 * text.intermediate_size  # values that a layer keeps for each token
    layers = text.num_hidden_layers
    kept = layer + 2 * layers * text.hidden_size if train.gradient_checkpointing else layer * layers
    return Sizes(
        parameters=parameters,
        trained=trained,
        learner_state=sum(held.values()) + bool(train.kl) * reference * width,
        activations=max(train.micro_batch_tokens, longest) * kept * width,
        engine_weights=parameters * width,
        episode_cache=2 * layers * text.num_key_value_heads * head_width(text) * longest * width,
        checkpoint=12 * trained,
    )
