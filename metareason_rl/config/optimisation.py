"""The optimiser's settings, which SFT shares, and GRPO's objective."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from metareason_rl.config.section import Section

Fraction = Annotated[float, Field(ge=0, lt=1)]
Width = Annotated[float, Field(gt=0)]
_CLIPS = {"grpo": (0.2, 0.2), "dr_grpo": (0.2, 0.2), "dapo": (0.2, 0.28), "gspo": (3e-4, 4e-4), "cispo": (1.0, 4.0)}


class Optimisation(Section):
    max_steps: int = Field(500, ge=1, description="Steps, of one batch each.")
    learning_rate: float = Field(1e-6, gt=0, description="AdamW's rate.")
    betas: tuple[Fraction, Fraction] = Field((0.9, 0.98), description="AdamW's two betas.")
    weight_decay: float = Field(0, ge=0, description="AdamW's decay of the matrices. Norms and biases have none.")
    warmup_steps: int = Field(0, ge=0, description="Steps over which the rate rises.")
    decay: float = Field(0, ge=0, le=1, description="The last share of the steps, over which the rate falls to 0.")
    schedule: Literal["linear", "cosine"] = Field(
        "linear", description="`linear` holds the rate until `decay`. `cosine` lowers it from the warm-up to the end."
    )
    max_grad_norm: float = Field(1.0, gt=0, description="The gradient is clipped to this norm.")
    workers: int = Field(1, ge=1, description="Learner ranks. The language model is sharded over them.")
    gpus: float = Field(1, ge=0, le=1, description="For each rank: 1, a share of a GPU, or 0 for the CPU.")
    micro_batch_tokens: int = Field(8192, ge=1, description="Tokens in one forward pass. Lower it to save memory.")
    gradient_checkpointing: bool = Field(False, description="Recompute activations, to save memory.")
    compile: bool = Field(False, description="Compile the language model's layers. The first step then takes longer.")
    save_every: int = Field(50, ge=1, description="Steps between checkpoints. Evaluated and last steps are saved too.")
    keep_checkpoints: int = Field(2, ge=1, description="The newest checkpoints kept, besides the best by evaluation.")
    patience: float = Field(
        120,
        ge=5,
        description="Seconds after which a silent rank is frozen. A job hangs after ten times this, or ten of its "
        "steps, without progress.",
    )

    @model_validator(mode="after")
    def _one_schedule(self) -> Self:
        if self.schedule == "cosine" and self.decay:
            raise ValueError("decay belongs to the linear schedule; with cosine, set it to 0")
        return self


class TrainConfig(Optimisation):
    epochs: float | None = Field(
        None, gt=0, description="Sets `max_steps`, so that there are this many draws for each training problem."
    )
    batch_size: int = Field(128, ge=1, description="Problems in a step; each gives `rollout.group_size` episodes.")
    loss: Literal["dapo", "grpo", "dr_grpo", "gspo", "cispo", "sapo"] = Field("dapo", description="The objective.")
    minibatches: int = Field(1, ge=1, description="Updates of the weights in a step, each on a part of its groups.")
    clip: tuple[Width, Width] | None = Field(
        None,
        description="How far below and above 1 an update's ratio may go. Unset, the loss's own.",
    )
    correction: Literal["token", "sequence", "token_mask", "sequence_mask", "none"] = Field(
        "token", description="The importance weight for the sampler. It is cut at its cap, or with `_mask` zeroed."
    )
    correction_cap: float = Field(2, gt=1, description="That cap.")
    entropy: float = Field(0, ge=0, description="The weight of a bonus for the mean entropy of the sampled tokens.")
    scale_advantages: bool = Field(
        False,
        description="Divide by the group's deviation. A small gap, such as β, then teaches as much as a large one.",
    )
    kl: float = Field(
        0, ge=0, description="The weight of a KL penalty towards the starting model. Without LoRA, that is a copy."
    )
    transfer: Literal["files", "broadcast"] = Field(
        "files", description="How new weights reach the engines: through the run directory, or from memory."
    )
    max_logprob_gap: float | None = Field(
        None, gt=0, description="The run stops past this `policy/logprob_gap`: by default 0.005 in fp32, 0.1 in bf16."
    )

    @property
    def clips(self) -> tuple[float, float] | None:
        return self.clip or _CLIPS.get(self.loss)

    @model_validator(mode="after")
    def _means_something(self) -> Self:
        faults = {
            f"minibatches is {self.minibatches}, but a batch has only {self.batch_size} groups": self.minibatches
            > self.batch_size,
            "sapo has a soft gate and no clip; unset clip": self.clip and self.loss == "sapo",
            "clip does nothing with one update a batch; set minibatches to 2 or more": self.clip
            and self.minibatches == 1,
            "cispo clips only from above; write clip as [1, HIGH]": self.loss == "cispo"
            and self.clip
            and self.clip[0] != 1,
            "the lower clip cannot be more than 1; it is a distance from 1, such as 0.2": self.clip
            and self.clip[0] > 1,
            "dr_grpo does not divide by the group's deviation; unset scale_advantages": self.loss == "dr_grpo"
            and self.scale_advantages,
            "correction_cap does nothing with correction=none": self.correction == "none" and self.correction_cap != 2,
        }
        for fault in filter(faults.get, faults):
            raise ValueError(fault)
        return self
