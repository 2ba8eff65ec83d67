"""TRL's trainers, reduced to their losses, fused head and PEFT set-up.

This is the only file that uses TRL's private names. The gradient tests are the gate for a new version of TRL.
"""

import importlib
import tempfile
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig

from metareason_rl.learner.packing import Pack
from metareason_rl.learner.specs import GRPOSpec
from rollouts.families import expert_count

# TRL imports vLLM wherever it is installed. The learner has no use for it, and it takes seconds.
_checks: Any = importlib.import_module("trl.import_utils")
_find_vllm, _checks.is_vllm_available = _checks.is_vllm_available, lambda *_, **__: False
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer  # noqa: E402
from trl.trainer.utils import add_fused_lm_head  # noqa: E402

_checks.is_vllm_available = _find_vllm

__all__ = ["GRPOLoss", "SFTLoss", "add_fused_lm_head"]


def _arguments(gpu: bool, seed: int) -> dict[str, Any]:
    # Precision, checkpointing, saving and logging are ours, so TRL's are off.
    return {
        "output_dir": tempfile.gettempdir(),
        "use_cpu": not gpu,
        "bf16": False,
        "gradient_checkpointing": False,
        "report_to": [],
        "seed": seed,
        "router_aux_loss_coef": 0.0,  # It balances experts over a micro-batch, so it would depend on the packing.
    }


class _Quiet:
    def _send_telemetry(self) -> None:
        """Does nothing. TRL would report each run to the Hugging Face Hub."""

    def _move_model_to_device(self, *_: Any) -> None:
        """Does nothing. The model goes there in shards, and never whole."""

    def _keep_metrics_local(self: Any) -> None:
        """Turns off the collectives with which TRL gathers its metrics in every micro-batch. We discard those."""
        self.accelerator.gather = self.accelerator.gather_for_metrics = lambda values: values
        self.accelerator.reduce = lambda values, reduction: values


class GRPOLoss(_Quiet, GRPOTrainer):
    def __init__(self, model: Any, processor: Any, lora: LoraConfig | None, *, spec: GRPOSpec) -> None:
        train = self._settings = spec.train
        low, high = train.clips or (0, 0)
        self.correction = train.correction_for(bool(expert_count(model.config)))
        level, _, mask = self.correction.replace("none", "token").partition("_")
        arguments = GRPOConfig(
            **_arguments(bool(train.gpus), spec.seed),
            temperature=spec.rollout.temperature,
            loss_type="grpo" if train.loss == "gspo" else train.loss,
            importance_sampling_level="sequence" if train.loss == "gspo" else "token",
            epsilon=low,
            epsilon_high=1 + high if train.loss == "cispo" else high,  # For CISPO it is the ratio itself.
            max_completion_length=spec.rollout.max_tokens,
            entropy_coef=train.entropy,
            disable_dropout=True,
            vllm_importance_sampling_correction=self.correction != "none",
            vllm_importance_sampling_mode=f"{level}_{mask or 'truncate'}",
            vllm_importance_sampling_clip_max=train.correction_cap,
            use_bias_correction_kl=False,
            per_device_train_batch_size=2,
            num_generations=2,
        )
        super().__init__(
            model,
            reward_funcs=lambda completions, **_: [],
            args=arguments,
            train_dataset=Dataset.from_dict({"prompt": [""]}),
            processing_class=processor,
            peft_config=lora,
        )
        # Set only now, or TRL would start an engine and load a reference model of its own.
        self.use_vllm, self.beta = True, train.kl
        self.current_gradient_accumulation_steps = 1
        self._keep_metrics_local()

    def loss(
        self,
        pack: Pack,
        scored: Any,
        advantages: torch.Tensor,
        old: torch.Tensor | None,
        reference: torch.Tensor | None,
        rows: int,
        tokens: int,
    ) -> torch.Tensor:
        """Returns this pack's share of the loss of an update, which has that many `rows` and sampled `tokens` on all
        ranks.

        TRL sees each trajectory's loss tokens as one completion, with an advantage for each token.
        `old` is None if the weights have not yet changed.
        """
        # TRL takes some means over the pack alone. These make them its part of the mean over the update.
        ranks, by_token = self.accelerator.num_processes, self._settings.loss in ("dapo", "cispo")
        share = 1 if by_token else ranks * len(pack.sampled) / rows
        self.entropy_coef = self._settings.entropy * ranks * sum(pack.sampled) / tokens / share
        self._scored = pack.by_row(scored.log_probs), pack.by_row(scored.entropy), None
        ids, mask = pack.by_row(pack.targets), pack.by_row(pack.mask)
        loss = self._compute_loss(
            self.model,
            {
                "prompt_ids": ids[:, :0],
                "prompt_mask": mask[:, :0],
                "completion_ids": ids,
                "completion_mask": mask,
                "advantages": pack.by_row(advantages),
                "sampling_per_token_logps": pack.by_row(pack.sampler_logprobs),
                "old_per_token_logps": None if old is None else pack.by_row(old),
                "ref_per_token_logps": None if reference is None else pack.by_row(reference),
                "num_items_in_batch": torch.tensor(float(tokens), device=ids.device),
            },
        )
        del self._scored
        self._metrics["train"].clear()
        return share * loss

    def _get_per_token_logps_and_entropies(self, *_: Any, **__: Any) -> tuple[torch.Tensor, torch.Tensor, None]:
        return self._scored


class SFTLoss(_Quiet, SFTTrainer):
    def __init__(self, model: Any, processor: Any, lora: LoraConfig | None, *, gpu: bool, seed: int) -> None:
        super().__init__(
            model,
            args=SFTConfig(**_arguments(gpu, seed), max_length=None, dataset_kwargs={"skip_prepare_dataset": True}),
            train_dataset=Dataset.from_dict({"input_ids": [[0]], "labels": [[0]]}),
            processing_class=processor.tokenizer,
            peft_config=lora,
        )
        self._keep_metrics_local()
        for module in self.model.modules():
            if isinstance(module, torch.nn.Dropout):
                module.p = 0

    def loss(self, inputs: dict[str, Any], batch_tokens: int) -> torch.Tensor:
        """Returns this pack's share of the batch's loss."""
        loss = self.compute_loss(self.model, inputs, num_items_in_batch=batch_tokens)
        self._metrics["train"].clear()
        return loss
