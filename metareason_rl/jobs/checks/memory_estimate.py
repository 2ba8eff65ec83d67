"""Estimates a run's memory and disk from the model's config, without loading its weights."""

import shutil
from dataclasses import dataclass
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForImageTextToText

from metareason_rl.config.schema import Config
from metareason_rl.launch import cluster
from metareason_rl.learner import qwen_sizes
from metareason_rl.learner.model_parts import ALL_PARTS, adapted, attention_widths, check_supported, parts, routers
from metareason_rl.runs.directory import RunDirectory
from rollouts.errors import UserError
from rollouts.families import has_known_layout
from rollouts.weights import own_adapter

_PROCESS, _ON_A_GPU, _PICTURES = 700 << 20, 4 << 30, 8 << 30
"""Host memory: of a process with torch, of one that has also loaded CUDA, and of vLLM's two caches of pictures."""


@dataclass(frozen=True)
class Sizes:
    """What a run needs. `parameters` and `trained` are counts, and the rest are bytes."""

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
    host_copies: int
    """The copies of the weights and of a checkpoint that the ranks keep in host memory while they are written."""
    host: int
    """Host memory, for all the ranks and engines together."""
    least_disk: int
    most_disk: int


def model_config(model: str) -> Any:
    """Returns a model's transformers config. That of a preset's model needs no network."""
    if published := qwen_sizes.published_config(model):
        return published
    try:
        return AutoConfig.from_pretrained(model)
    except (OSError, ValueError) as error:
        raise UserError(f"cannot read the config of {model!r}: {str(error).splitlines()[0]}") from error


def skeleton(model: str) -> Any:
    """Returns the model with no weights."""
    config = model_config(model)
    with torch.device("meta"):
        return AutoModelForImageTextToText.from_config(config)


def estimate(config: Config, model: str, sft: bool = False) -> Sizes:
    settings, train, rollout = config.model, config.sft if sft else config.train, config.rollout
    width = getattr(torch, settings.dtype).itemsize
    network = skeleton(model)
    counts = {part: sum(p.numel() for p in weights) for part, weights in parts(network).items()}
    lora = settings.lora
    adapters = sum(lora.rank * sum(layer.weight.shape) for layer in adapted(network, lora).values()) if lora else 0
    learning = [] if lora else [part for part in ALL_PARTS if part not in settings.freeze]
    fixed = 0 if settings.train_routers or "language" not in learning else sum(map(torch.numel, routers(network)))
    # A trained weight is 16 bytes: itself, its gradient and two moments, in fp32. Only the language model is sharded.
    held = {part: count * (16 if part in learning else width if lora else 4) for part, count in counts.items()}
    held["language"] = (held["language"] + 16 * adapters - 12 * fixed) // train.workers
    parameters, trained = sum(counts.values()), adapters + sum(counts[part] for part in learning) - fixed

    reference = 0
    if config.train.kl and not sft and (not lora or own_adapter(model)):
        reference = counts["language"] // train.workers
        if {"vision", "connector"} & set(learning):  # or it uses the policy's tower
            reference += counts["vision"] + counts["connector"]
    text, longest = network.config.get_text_config(), config.rollout.max_prompt_tokens + config.rollout.max_tokens
    layer = 16 * text.hidden_size + 4 * _active_width(text)  # values that a layer keeps for each token
    layers = text.num_hidden_layers
    kept = layer + 2 * layers * text.hidden_size if train.gradient_checkpointing else layer * layers
    packed = train.share_prefixes and has_known_layout(network.config)
    # A sharded layer is gathered whole, and the next with it. With its gradient in fp32, that matters for experts.
    gathered = (2 * width + 4) * sum(map(torch.numel, network.get_decoder().layers[0].parameters()))
    gathered = gathered if train.workers > 1 else 0
    state = sum(held.values()) + reference * width
    weights, checkpoint = parameters * width, 12 * trained
    published = adapters * width if lora else weights
    # Torch rounds pinned memory up, at worst to double. A broadcast keeps each version until no engine needs it.
    versions = rollout.max_staleness + 2 if config.train.transfer == "broadcast" and not sft else 1
    host_copies = checkpoint + versions * published * (2 if train.gpus else 1)
    ranks = train.workers * (_ON_A_GPU if train.gpus else _PROCESS + state)
    engines = 0 if sft else rollout.workers * (_ON_A_GPU + _PICTURES if rollout.gpus else _PROCESS + weights)
    # A checkpoint is whole before an older one goes, and a run ends by writing its model beside its last weights.
    saves, ending = -(-train.max_steps // train.save_every), published + (4 * parameters if lora else weights)
    return Sizes(
        parameters=parameters,
        trained=trained,
        learner_state=state,
        activations=max(train.micro_batch_tokens if packed else 0, longest) * kept * width + gathered,
        engine_weights=weights,
        episode_cache=2 * sum(keys for _, keys in attention_widths(network)) * longest * width,
        checkpoint=checkpoint,
        host_copies=host_copies,
        host=ranks + host_copies + engines + (4 * parameters if lora else 0),  # the last is for merging the adapter
        least_disk=max(min(saves, train.keep_checkpoints + 1) * checkpoint, checkpoint + ending),
        most_disk=(train.keep_checkpoints + 2) * checkpoint + (rollout.max_staleness + 2) * published + ending,
    )


def _active_width(text: Any) -> int:
    """Returns the inner width of the feed-forward matrices that one token passes through in a layer."""
    experts = getattr(text, "num_experts_per_tok", None) or 0
    if not (experts and hasattr(text, "moe_intermediate_size")):
        return text.intermediate_size * max(1, experts)
    return experts * (text.moe_intermediate_size + text.hidden_size) + getattr(
        text, "shared_expert_intermediate_size", 0
    )


def check(config: Config, model: str, run: RunDirectory, sft: bool = False) -> None:
    """Refuses a model that cannot be trained, and a run that is sure to fill the host memory or the disk."""
    check_supported(model, model_config(model))
    sizes, memory, section = estimate(config, model, sft), cluster.host_memory(), "sft" if sft else "train"
    if sizes.host > memory:
        raise UserError(
            f"the job needs about {gib(sizes.host)} of host memory, and the cluster has {gib(memory)}. "
            "Use fewer workers, model.lora or a smaller model."
        )
    reused = sum(path.stat().st_size for path in run.checkpoints.rglob("*.safetensors"))
    if sizes.least_disk > (room := free_disk(run) + reused):
        raise UserError(
            f"output_dir: the run needs at least {gib(sizes.least_disk)} for its checkpoints and model, and {run.path} "
            f"has room for {gib(room)}. Lower {section}.keep_checkpoints, or choose another disk."
        )


def free_disk(run: RunDirectory) -> int:
    return shutil.disk_usage(next(folder for folder in (run.path, *run.path.parents) if folder.exists())).free


def gib(size: float) -> str:
    return f"{size / 2**30:,.2f} GiB"
