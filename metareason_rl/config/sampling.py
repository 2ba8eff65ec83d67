"""The sections that say how episodes are sampled, for training and for evaluation."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from metareason_rl.config.declarations import Affects, Work
from metareason_rl.config.section import Gpus, Section
from rollouts.policy import FILTERS


class RolloutConfig(Section):
    engine: Literal["auto", "vllm", "transformers"] = Field(
        "auto", description="`auto` is vLLM if it runs on this hardware. With GPUs it must."
    )
    gpus: Gpus = Field(1, description="For each engine: 0 for the CPU, a share of one GPU, or a tensor-parallel size.")
    max_prompt_tokens: int = Field(4096, ge=1, description="The longest prompt, pictures included.")
    vllm: dict[str, Any] = Field({}, description="vLLM's own engine arguments, passed through.")
    workers: int = Field(1, ge=1, description="Rollout workers, each with an engine and a sandbox.")
    group_size: Annotated[int, Affects(Work.GRPO)] = Field(
        8, ge=1, description="Episodes sampled for each problem. Rewards need at least two."
    )
    max_staleness: int = Field(
        0, ge=0, description="How many steps old a trained token may be. Above 0, sampling overlaps training."
    )
    max_resampled: int = Field(
        0, ge=0, description="Dynamic sampling: how many groups with equal rewards may be replaced in one step."
    )
    temperature: Annotated[float, Affects(Work.GRPO)] = Field(
        1.0, ge=0.01, description="For training. There is no top-k or top-p: they bias GRPO."
    )
    max_tokens: Annotated[int, Affects(Work.LIMITS)] = Field(
        4096, ge=1, description="An episode's tokens after the prompt, observations included."
    )
    max_turns: Annotated[int, Affects(Work.LIMITS)] = Field(6, ge=1, description="The policy's turns in an episode.")
    threads: int | None = Field(None, ge=1, description="Each engine's CPU threads. Unset, a share of the cores.")
    sandbox_workers: int = Field(4, ge=1, description="Processes for tools, rendering and SymPy, in each worker.")
    patience: float = Field(300, gt=0, description="Seconds after which a silent engine is replaced.")

    @field_validator("vllm")
    @classmethod
    def _keeps_the_sampler_honest(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        instead = {
            "tensor_parallel_size": "set rollout.gpus, which also reserves the GPUs",
            "model": "set model.name",
            "seed": "set seed; each engine needs its own",
            **dict.fromkeys(
                ("logprobs_mode", "generation_config", "override_generation_config", "logits_processors"),
                "it would bias the importance ratio",
            ),
        }
        for key in arguments:
            if key in instead:
                raise ValueError(f"{key} cannot be set here: {instead[key]}")
        return arguments


class EvalConfig(Section):
    every: int = Field(50, ge=1, description="Steps between evaluations. The start and the end are always evaluated.")
    problems: int | None = Field(None, ge=1, description="Score only this many problems, the same ones every time.")
    generated: int = Field(300, ge=1, description="The number of generated problems, if `eval.problems` is unset.")
    samples: Annotated[int, Affects(Work.EVALUATION)] = Field(
        1,
        ge=1,
        description="Episodes for each problem. More than one adds pass@k and a vote, in `solve` and `serve` too.",
    )
    temperature: Annotated[float, Affects(Work.SAMPLING)] = Field(
        1.0, ge=0, description="0 is greedy, at which a weak policy may never call a tool."
    )
    top_p: Annotated[float | None, Affects(Work.SAMPLING)] = Field(
        None, gt=0, le=1, description="Sample among the likeliest tokens that add up to this."
    )
    top_k: Annotated[int | None, Affects(Work.SAMPLING)] = Field(
        None, ge=1, description="Sample among this many tokens."
    )
    repetition_penalty: Annotated[float | None, Affects(Work.SAMPLING)] = Field(
        None, gt=0, description="Above 1, tokens already in the text are rarer."
    )
    presence_penalty: Annotated[float | None, Affects(Work.SAMPLING)] = Field(
        None, ge=-2, le=2, description="Taken from the logit of a token of the turn."
    )
    frequency_penalty: Annotated[float | None, Affects(Work.SAMPLING)] = Field(
        None, ge=-2, le=2, description="The same, for each time it was written."
    )
    without_tools: Annotated[bool, Affects(Work.EVALUATION)] = Field(
        False, description="Also evaluate with the tools off, and log the paired difference."
    )

    @property
    def filters(self) -> dict[str, float]:
        return self.model_dump(include=set(FILTERS), exclude_none=True)

    @model_validator(mode="after")
    def _greedy_has_no_choice(self) -> Self:
        if not self.temperature and (self.top_p or self.top_k):
            raise ValueError("top_p and top_k do nothing at temperature 0")
        return self
