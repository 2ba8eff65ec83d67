"""TRL's own loss on padded micro-batches, as `GRPOTrainer` computes it once it has its completions."""

import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import torch
from datasets import Dataset
from transformers import AutoModelForImageTextToText, AutoProcessor
from trl import GRPOConfig, GRPOTrainer
from trl.trainer.utils import pad

from metareason_rl.config.schema import Config
from metareason_rl.learner.network import lora_config
from rollouts.trajectory import Group


class _Trainer(GRPOTrainer):
    def _send_telemetry(self) -> None:
        pass


def trainer(config: Config) -> Any:
    model, train = config.model, config.train
    network = AutoModelForImageTextToText.from_pretrained(model.name, dtype=model.dtype if model.lora else "float32")
    network.model.visual.requires_grad_(False)
    settings = {"use_cpu": not train.gpus, "bf16": False, "gradient_checkpointing": False, "report_to": []}
    settings |= {"vllm_importance_sampling_mode": "token_truncate", "vllm_importance_sampling_clip_max": 2.0}
    built = _Trainer(
        network,
        lambda completions, **_: [],
        GRPOConfig(tempfile.gettempdir(), **settings),
        Dataset.from_dict({"prompt": [""]}),
        processing_class=AutoProcessor.from_pretrained(model.name),
        peft_config=lora_config(network, model),
    )
    built.use_vllm, built.current_gradient_accumulation_steps = True, built.args.gradient_accumulation_steps
    if train.gradient_checkpointing:
        network.gradient_checkpointing_enable({"use_reentrant": False})
    built.in_bf16 = model.dtype == "bfloat16"
    built.model.train()
    return built


def backward(built: Any, groups: Sequence[Group], rows: int) -> None:
    """The whole batch is padded, and then cut into micro-batches of `rows`."""
    processor, device = built.processing_class, built.accelerator.device
    every = [t.tokens for group in groups for t in group.trajectories]
    rewards = torch.tensor([[t.score.total for t in group.trajectories] for group in groups])
    padded = {
        "prompt_ids": pad([torch.tensor(t.ids[: t.prompt_length]) for t in every], padding_side="left"),
        "prompt_mask": pad([torch.ones(t.prompt_length, dtype=torch.long) for t in every], padding_side="left"),
        "completion_ids": pad([torch.tensor(t.ids[t.prompt_length :]) for t in every]),
        "completion_mask": pad([torch.ones(len(t.ids) - t.prompt_length, dtype=torch.long) for t in every]),
        "tool_mask": pad([torch.tensor(t.loss_mask[t.prompt_length :]).long() for t in every]),
        "sampling_per_token_logps": pad([torch.tensor(t.logprobs[t.prompt_length :]) for t in every]),
        "advantages": (rewards - rewards.mean(1, keepdim=True)).flatten(),
    }
    ids = torch.cat([padded["prompt_ids"], padded["completion_ids"]], 1)
    padded["mm_token_type_ids"] = (ids == processor.image_token_id).long()
    for start in range(0, len(every), rows):
        shown = [t.pictures for t in every[start : start + rows]]
        inputs = {key: values[start : start + rows] for key, values in padded.items()}
        inputs |= processor.image_processor([p.open() for pictures in shown for p in pictures], return_tensors="pt")
        inputs = {key: values.to(device) for key, values in inputs.items()}
        inputs |= {"num_images": list(map(len, shown)), "num_items_in_batch": padded["tool_mask"].sum().to(device)}
        with torch.autocast(device.type, torch.bfloat16, enabled=built.in_bf16):
            loss = built._compute_loss(built.model, inputs)
        loss.backward()


def stepper(config: Config, rows: int) -> Callable[[Sequence[Group]], None]:
    built = trainer(config)
    optimiser = torch.optim.AdamW([one for one in built.model.parameters() if one.requires_grad], 1e-6, fused=True)

    def step(groups: Sequence[Group]) -> None:
        backward(built, groups, rows)
        torch.nn.utils.clip_grad_norm_(built.model.parameters(), 1)
        optimiser.step()
        optimiser.zero_grad()

    return step
