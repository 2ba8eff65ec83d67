"""What GRPO and SFT share: a sharded model, its optimiser, and one step over micro-batches."""

import itertools
import math
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from peft import set_peft_model_state_dict
from torch.distributed.tensor import DTensor

from metareason_rl.config.optimisation import Optimisation
from metareason_rl.learner import heartbeat, ranks
from metareason_rl.learner.background import Background
from metareason_rl.learner.flops import Flops
from metareason_rl.learner.model_parts import ALL_PARTS
from metareason_rl.learner.network import Forward, PackedForward, compile_layers, load_model, lora_config
from metareason_rl.learner.packing import Pack, Row, pack
from metareason_rl.learner.specs import LearnerSpec
from rollouts.errors import RunError, UserError
from rollouts.families import has_known_layout
from rollouts.transcript import ChatFormat
from rollouts.weights import own_adapter, read_tensors

MAX_SKIPPED_IN_A_ROW = 3


def learning_rate(settings: Optimisation, step: int) -> float:
    """Rises over `warmup_steps`, and then falls to 0 as the schedule says. Steps count from 1."""
    rising = step / settings.warmup_steps if settings.warmup_steps else 1
    falling = (settings.max_steps - step + 1) / (settings.decay * settings.max_steps) if settings.decay else 1
    if settings.schedule == "cosine" and step > settings.warmup_steps:
        gone = (step - 1 - settings.warmup_steps) / (settings.max_steps - settings.warmup_steps)
        falling = (1 + math.cos(math.pi * gone)) / 2
    return settings.learning_rate * min(1, rising, falling)


class Learner:
    def __init__(self, spec: LearnerSpec, settings: Optimisation, trainer: Callable[..., Any]) -> None:
        """`trainer` builds TRL's trainer from the model, its processor and a LoRA config."""
        model, freeze = spec.model, spec.model.freeze
        self.settings, self.model_config, self.card = settings, model, spec.card
        self.start = spec.start
        if 0 < settings.gpus < 1:  # or torch's cache would grow into the share of the engine beside it
            torch.cuda.set_per_process_memory_fraction(settings.gpus)
        torch.backends.cuda.enable_cudnn_sdp(False)  # cuDNN's attention builds a plan for every new length
        with heartbeat.activity(heartbeat.DOWNLOADING):
            self.chat = ChatFormat.load(spec.start, model.thinking)
            self.network = load_model(spec.start, ALL_PARTS if model.lora else freeze, model.train_routers)
        self.trainer = trainer(self.network, self.chat.processor, lora_config(self.network, model))
        self.model = self.trainer.model  # the network, or PEFT's wrapper around it
        if adapter := own_adapter(spec.start):  # training goes on from it
            loaded = set_peft_model_state_dict(self.model, dict(read_tensors(adapter)))
            if extra := loaded.unexpected_keys:
                raise UserError(f"model.name: its adapter has {extra[0]}, which is not trained; merge it first")
        self.device = self.trainer.accelerator.device
        self.model.train()
        if settings.gradient_checkpointing:
            self.network.gradient_checkpointing_enable({"use_reentrant": False})
        if "language" in freeze:  # a pack with no picture must still have a backward pass, in step with other ranks
            self.network.enable_input_require_grads()
        packed = settings.share_prefixes and has_known_layout(self.network.config)
        self.forward = (PackedForward if packed else Forward)(self.network, self.chat.vision, model.dtype)
        self._count, self._flops = Flops(self.network), 0.0
        ranks.shard(self.model, self.network, self.device, model.dtype, model.dtype if model.lora else "float32")
        if settings.compile:
            compile_layers(self.network)
        self.weights = dict(self.model.named_parameters())
        self.trainable = {name: weight for name, weight in self.weights.items() if weight.requires_grad}
        # Torch's multi-tensor kernels cannot mix sharded and whole tensors in one group.
        kinds: dict[tuple[bool, bool], list[torch.nn.Parameter]] = {}
        for weight in self.trainable.values():
            kinds.setdefault((isinstance(weight, DTensor), weight.ndim > 1), []).append(weight)
        groups = [
            {"params": weights, "weight_decay": settings.weight_decay if matrix else 0}
            for (_, matrix), weights in kinds.items()
        ]
        self.optimiser = torch.optim.AdamW(groups, betas=settings.betas, fused=True)
        self._skipped_in_a_row = 0
        self.background = Background()
        self._session, self._names = ranks.from_first(uuid.uuid4().hex[:8]), itertools.count()

    def new_name(self, stem: str) -> str:
        """Returns a name that is the same on every rank, and never used before, though a restarted learner takes a step
        again.
        """
        return f"{stem}-{self._session}-{next(self._names)}"

    def packs(self, rows: Sequence[Row], backward: bool = True) -> Iterator[Pack]:
        """Yields this rank's micro-batches."""
        for part in self.forward.split(rows, self.settings.micro_batch_tokens, ranks.count())[ranks.rank()]:
            packed = pack(part, self.forward.encoder, self.device)
            self._flops += self._count.of(packed, backward)
            yield packed
            heartbeat.mark(("micro-batch", self._flops))

    def apply_gradients(self, step: int) -> dict[str, float]:
        norm = ranks.finish_gradients(list(self.trainable.values()), self.settings.max_grad_norm)
        rate = learning_rate(self.settings, step)
        metrics = {"train/learning_rate": rate, "train/skipped": float(not math.isfinite(norm))}
        metrics["train/flops"], self._flops = sum(ranks.from_all(self._flops)), 0.0
        if self.device.type == "cuda":
            metrics["train/peak_gpu_gib"] = torch.cuda.max_memory_allocated() / 2**30
        if math.isfinite(norm):
            for group in self.optimiser.param_groups:
                group["lr"] = rate
            self.optimiser.step()
            self._skipped_in_a_row = 0
            metrics["train/grad_norm"] = norm
        else:
            self._skipped_in_a_row += 1
        self.optimiser.zero_grad()
        if self._skipped_in_a_row == MAX_SKIPPED_IN_A_ROW:
            raise RunError(f"the gradient was not finite at {MAX_SKIPPED_IN_A_ROW} steps in a row, up to step {step}")
        return metrics
