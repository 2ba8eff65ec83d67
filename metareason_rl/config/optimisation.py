"""The sections that say how a model learns: `train` for GRPO, `sft`, and the optimiser that both have."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from metareason_rl.config.declarations import Affects, PathTo, Work
from metareason_rl.config.section import Names, Part, Section

Fraction = Annotated[float, Field(ge=0, lt=1)]
Width = Annotated[float, Field(gt=0)]
_CLIPS = {"grpo": (0.2, 0.2), "dr_grpo": (0.2, 0.2), "dapo": (0.2, 0.28), "gspo": (3e-4, 4e-4), "cispo": (1.0, 4.0)}


class Optimisation(Section):
    max_steps: Annotated[int, Affects(Work.OPTIMISER)] = Field(500, ge=1, description="Steps, of one batch each.")
    learning_rate: Annotated[float, Affects(Work.OPTIMISER)] = Field(1e-6, gt=0, description="AdamW's rate.")
    betas: Annotated[tuple[Fraction, Fraction], Affects(Work.OPTIMISER)] = Field(
        (0.9, 0.98), description="AdamW's two betas."
    )
    weight_decay: Annotated[float, Affects(Work.OPTIMISER)] = Field(
        0, ge=0, description="AdamW's decay of the matrices. Norms and biases have none."
    )
    warmup_steps: Annotated[int, Affects(Work.OPTIMISER)] = Field(
        0, ge=0, description="Steps over which the rate rises."
    )
    decay: Annotated[float, Affects(Work.OPTIMISER)] = Field(
        0, ge=0, le=1, description="The last share of the steps, over which the rate falls to 0."
    )
    schedule: Annotated[Literal["linear", "cosine"], Affects(Work.OPTIMISER)] = Field(
        "linear", description="`linear` holds the rate until `decay`. `cosine` lowers it from the warm-up to the end."
    )
    max_grad_norm: Annotated[float, Affects(Work.OPTIMISER)] = Field(
        1.0, gt=0, description="The gradient is clipped to this norm."
    )
    workers: int = Field(1, ge=1, description="Learner ranks. The language model is sharded over them.")
    gpus: float = Field(1, ge=0, le=1, description="For each rank: 1, a share of a GPU, or 0 for the CPU.")
    micro_batch_tokens: int = Field(8192, ge=1, description="Tokens in one forward pass. Lower it to save memory.")
    gradient_checkpointing: bool = Field(False, description="Recompute activations, to save memory.")
    share_prefixes: bool = Field(
        True, description="Compute once what trajectories share, in the families where that is known to be exact."
    )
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
    correction: Literal["auto", "token", "sequence", "token_mask", "sequence_mask", "none"] = Field(
        "auto",
        description="The importance weight for the sampler. It is cut at its cap, or with `_mask` zeroed. "
        "`auto` is `token`, and `token_mask` for a mixture of experts.",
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
    distillation: float = Field(
        0, ge=0, description="The weight of `teacher.model`'s scores of the policy's own tokens, beside the rewards."
    )
    hint_imitation: float = Field(
        1, ge=0, description="The weight with which the policy learns to write a hint that led to a right answer."
    )
    transfer: Literal["files", "broadcast"] = Field(
        "files", description="How new weights reach the engines: through the run directory, or from memory."
    )
    max_logprob_gap: float | None = Field(
        None, gt=0, description="The run stops past this `policy/logprob_gap`: by default 0.005 in fp32, 0.1 in bf16."
    )

    def correction_for(self, has_experts: bool) -> str:
        """Returns the correction in use. A token that the sampler routed to other experts is best not learned from."""
        if self.correction != "auto":
            return self.correction
        return "token_mask" if has_experts else "token"

    @property
    def clips(self) -> tuple[float, float] | None:
        return self.clip or _CLIPS.get(self.loss)

    @model_validator(mode="after")
    def _means_something(self) -> Self:
        if self.minibatches > self.batch_size:
            raise ValueError(f"minibatches is {self.minibatches}, but a batch has only {self.batch_size} groups")
        if self.clip:
            if self.loss == "sapo":
                raise ValueError("sapo has a soft gate and no clip; unset clip")
            if self.minibatches == 1:
                raise ValueError("clip does nothing with one update a batch; set minibatches to 2 or more")
            if self.loss == "cispo" and self.clip[0] != 1:
                raise ValueError("cispo clips only from above; write clip as [1, HIGH]")
            if self.clip[0] > 1:
                raise ValueError("the lower clip cannot be more than 1; it is a distance from 1, such as 0.2")
        if self.loss == "dr_grpo" and self.scale_advantages:
            raise ValueError("dr_grpo does not divide by the group's deviation; unset scale_advantages")
        if self.correction == "none" and self.correction_cap != 2:
            raise ValueError("correction_cap does nothing with correction=none")
        return self


class Stage(Section):
    """A stage of SFT. What it leaves unset is as in `sft` and `model`."""

    data: Annotated[Names, PathTo("data")] = Field((), description="This stage's traces.")
    kinds: Names = Field((), description="This stage's kinds of trace.")
    max_steps: int | None = Field(None, ge=1, description="This stage's steps.")
    learning_rate: float | None = Field(None, gt=0, description="This stage's rate.")
    freeze: tuple[Part, ...] | None = Field(None, description="The parts that do not learn in this stage.")


class SFTConfig(Optimisation):
    data: Annotated[Names, PathTo("data")] = Field(
        (), description="Files of traces, or of generated problems, which are mixed. Unset, `data.train` is used."
    )
    kinds: Annotated[Names, Affects(Work.WARM_UP)] = Field(
        (), description="Train only on traces of these kinds, such as `interleaved` or `decision`."
    )
    role: Literal["reasoner", "converter"] = Field(
        "reasoner", description="`converter` trains on the picture-to-figure pairs, `reasoner` on all other traces."
    )
    stages: tuple[Stage, ...] = Field((), description="Runs in turn, each starting from the model of the one before.")
    batch_size: Annotated[int, Affects(Work.OPTIMISER)] = Field(64, ge=1, description="Traces in a step.")
    learning_rate: Annotated[float, Affects(Work.OPTIMISER)] = Field(1e-5, gt=0, description="As for `train`.")
