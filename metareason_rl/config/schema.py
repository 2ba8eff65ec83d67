"""Every setting of a run. docs/config.md is generated from these models."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from metareason_rl.config.data import DataConfig
from metareason_rl.config.environments import AVROptions, GeometryOptions
from metareason_rl.config.optimisation import Optimisation, TrainConfig
from metareason_rl.config.section import Section
from metareason_rl.files.reading import read_prompt
from rewards.terms import Term
from rollouts.errors import UserError
from rollouts.policy import FILTERS, Sampling


def _share_or_whole(gpus: float) -> float:
    if gpus > 1 and gpus % 1:
        raise ValueError("must be a share of one GPU or a whole number")
    return gpus


ENVIRONMENTS = ("geometry", "avr")
"""The built-in environments. Each has the section of its name."""
ROLES = ("judge", "converter", "figure_judge", "teacher")
REFERENCES = {
    **dict.fromkeys(
        ("data.train", "data.train.source", "data.eval", "data.eval.source", "sft.data", "sft.stages.data"), "data"
    ),
    **dict.fromkeys(("environment", "rewards", "rewards.name", "geometry.tools", "data.generator"), "code"),
    **dict.fromkeys(("model.name", "avr.encoder", "avr.decoder", *(f"{role}.model" for role in ROLES)), "model"),
    **dict.fromkeys(("geometry.system_prompt", "avr.system_prompt", *(f"{role}.prompt" for role in ROLES)), "text"),
}
"""The keys whose values may be paths, without the numbers of list entries or the names of evaluation sets,
 and what lies at those paths."""

Part = Literal["vision", "connector", "language"]
Gpus = Annotated[float, Field(ge=0), AfterValidator(_share_or_whole)]
Names = Annotated[tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value or [])]
KeyVariable = Annotated[
    str | None,
    Field(
        pattern="^[A-Z_][A-Z0-9_]*$",
        description="The environment variable with the key for `url`. Unset, only OpenAI is sent `OPENAI_API_KEY`.",
    ),
]


class Lora(Section):
    rank: int = Field(16, ge=1, le=512, description="The adapters' rank.")
    alpha: int = Field(32, ge=1, description="The adapters' scale, times their rank.")
    targets: Names = Field((), description="The language model's linear layers to adapt, such as `q_proj`. Unset, all.")


class ModelConfig(Section):
    name: str = Field(
        min_length=1,
        description="A hub name, a run's `final/`, `adapter/` or checkpoint, or one that we build, such as `tiny`.",
    )
    url: str | None = Field(
        None, pattern="^https?://.", description="For `eval` and `solve`: an OpenAI-compatible endpoint that serves it."
    )
    key_variable: KeyVariable = None
    dtype: Literal["float32", "bfloat16"] = Field(
        "bfloat16", description="The precision of the arithmetic. Trainable weights are always fp32."
    )
    lora: Lora | None = Field(None, description="Train adapters on the language model instead of its weights.")
    freeze: tuple[Part, ...] = Field(
        ("vision", "connector"), description="The parts that do not learn: `vision`, `connector`, `language`."
    )

    @model_validator(mode="after")
    def _something_learns(self) -> Self:
        if len(set(self.freeze)) == 3:
            raise ValueError("freeze leaves nothing to train")
        if self.lora and "language" in self.freeze:
            raise ValueError("lora trains only the language model, which freeze names")
        return self


class RolloutConfig(Section):
    engine: Literal["auto", "vllm", "transformers"] = Field(
        "auto", description="`auto` is vLLM if it runs on this hardware. With GPUs it must."
    )
    gpus: Gpus = Field(1, description="For each engine: 0 for the CPU, a share of one GPU, or a tensor-parallel size.")
    max_prompt_tokens: int = Field(4096, ge=1, description="The longest prompt, pictures included.")
    vllm: dict[str, Any] = Field({}, description="vLLM's own engine arguments, passed through.")
    workers: int = Field(1, ge=1, description="Rollout workers, each with an engine and a sandbox.")
    group_size: int = Field(8, ge=2, description="Episodes sampled for each problem.")
    max_staleness: int = Field(
        0, ge=0, description="How many steps old a trained token may be. Above 0, sampling overlaps training."
    )
    max_resampled: int = Field(
        0, ge=0, description="Dynamic sampling: how many groups with equal rewards may be replaced in one step."
    )
    temperature: float = Field(1.0, ge=0.01, description="For training. There is no top-k or top-p: they bias GRPO.")
    max_tokens: int = Field(4096, ge=1, description="An episode's tokens after the prompt, observations included.")
    max_turns: int = Field(6, ge=1, description="The policy's turns in an episode.")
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
        for key in arguments.keys() & instead.keys():
            raise ValueError(f"{key} cannot be set here: {instead[key]}")
        return arguments


class RoleConfig(Section):
    """A model that is not trained: on an engine of its own, or at `url`."""

    model: str = Field(
        "Qwen/Qwen3-VL-8B-Instruct", min_length=1, description="A hub name, a folder, or its name at `url`."
    )
    url: str | None = Field(None, pattern="^https?://.", description="An OpenAI-compatible endpoint, ending in `/v1`.")
    key_variable: KeyVariable = None
    engine: Literal["auto", "vllm", "transformers"] = Field("auto", description="As for `rollout`.")
    gpus: Gpus | None = Field(None, description="As for `rollout`. Unset: 1 if the cluster has GPUs, else 0.")
    max_prompt_tokens: int = Field(8192, ge=1, description="The longest prompt, pictures included.")
    vllm: dict[str, Any] = Field({}, description="vLLM's own engine arguments, passed through.")
    prompt: str | None = Field(None, description="A text file that replaces the packaged instructions.")
    timeout: float = Field(120, gt=0, description="Seconds to wait for one reply.")
    retries: int = Field(3, ge=0, description="Further tries after a timeout, a 429 or a server error at `url`.")
    concurrency: int = Field(64, ge=1, description="Requests in flight at once.")


class Stage(Section):
    """A stage of SFT. What it leaves unset is as in `sft` and `model`."""

    data: Names = Field((), description="This stage's traces.")
    kinds: Names = Field((), description="This stage's kinds of trace.")
    max_steps: int | None = Field(None, ge=1, description="This stage's steps.")
    learning_rate: float | None = Field(None, gt=0, description="This stage's rate.")
    freeze: tuple[Part, ...] | None = Field(None, description="The parts that do not learn in this stage.")


class SFTConfig(Optimisation):
    data: Names = Field(
        (), description="Files of traces, or of generated problems, which are mixed. Unset, `data.train` is used."
    )
    kinds: Names = Field((), description="Train only on traces of these kinds, such as `interleaved` or `decision`.")
    role: Literal["reasoner", "converter"] = Field(
        "reasoner", description="`converter` trains on the picture-to-figure pairs, `reasoner` on all other traces."
    )
    stages: tuple[Stage, ...] = Field((), description="Runs in turn, each starting from the model of the one before.")
    batch_size: int = Field(64, ge=1, description="Traces in a step.")
    learning_rate: float = Field(1e-5, gt=0, description="As for `train`.")


class EvalConfig(Section):
    every: int = Field(50, ge=1, description="Steps between evaluations. The start and the end are always evaluated.")
    problems: int | None = Field(None, ge=1, description="Score only this many problems, the same ones every time.")
    generated: int = Field(300, ge=1, description="The number of generated problems, if `eval.problems` is unset.")
    samples: int = Field(1, ge=1, description="Episodes for each problem. More than one adds pass@k.")
    temperature: float = Field(1.0, ge=0, description="0 is greedy, at which a weak policy may never call a tool.")
    top_p: float | None = Field(None, gt=0, le=1, description="Sample among the likeliest tokens that add up to this.")
    top_k: int | None = Field(None, ge=1, description="Sample among this many tokens.")
    repetition_penalty: float | None = Field(None, gt=0, description="Above 1, tokens already in the text are rarer.")
    presence_penalty: float | None = Field(
        None, ge=-2, le=2, description="Taken from the logit of a token of the turn."
    )
    frequency_penalty: float | None = Field(None, ge=-2, le=2, description="The same, for each time it was written.")
    without_tools: bool = Field(False, description="Also evaluate with the tools off, and log the paired difference.")

    @property
    def filters(self) -> dict[str, float]:
        return self.model_dump(include=set(FILTERS), exclude_none=True)

    @model_validator(mode="after")
    def _greedy_has_no_choice(self) -> Self:
        if not self.temperature and (self.top_p or self.top_k):
            raise ValueError("top_p and top_k do nothing at temperature 0")
        return self


class TrackingConfig(Section):
    uri: str | None = Field(None, description="MLflow's address. Unset: `MLFLOW_TRACKING_URI`, else a store at home.")
    experiment: str = Field("metareason", min_length=1, description="The MLflow experiment.")
    groups: int = Field(1, ge=0, description="Groups of each step that are saved under `trajectories/`.")


class Config(Section):
    preset: str | None = Field(None, description="The preset that a config file starts from.")
    output_dir: str | None = Field(
        None, description="The run directory, under `METAREASON_HOME` if relative. Giving it again resumes the run."
    )
    accept_changes: bool = Field(
        False, exclude=True, description="Go on although the work has changed since it began. It is never saved."
    )
    seed: int = Field(0, ge=0, lt=2**31, description="Seeds the data, its order, the engines and the adapters.")
    environment: str = Field("geometry", description="`geometry`, `avr`, or your own as `file.py:function`.")
    options: dict[str, Any] = Field({}, description="The settings of your own environment, which it validates.")
    warmup: Literal["generated", "drills"] | None = Field(
        None,
        description="SFT before GRPO, cached: on `generated` solutions, or on `drills` that teach only the format. "
        "Setting `model.name` turns a preset's warm-up off.",
    )
    rewards: tuple[Term, ...] = Field((Term(name="metareason"),), min_length=1, description="Terms, which are summed.")
    model: ModelConfig
    data: DataConfig = DataConfig()
    geometry: GeometryOptions = GeometryOptions()
    avr: AVROptions = AVROptions()
    judge: RoleConfig | None = Field(
        None, description="The answer judge. Without one, what SymPy cannot decide scores 0."
    )
    converter: RoleConfig | None = Field(None, description="Writes figures for picture-only problems.")
    figure_judge: RoleConfig | None = Field(None, description="Accepts or rejects them. Unset, the converter does.")
    teacher: RoleConfig | None = Field(None, description="Writes traces from worked solutions, in `data traces`.")
    rollout: RolloutConfig = RolloutConfig()
    train: TrainConfig = TrainConfig()
    sft: SFTConfig = SFTConfig()
    eval: EvalConfig = EvalConfig()
    tracking: TrackingConfig = TrackingConfig()

    @property
    def shown(self) -> list[str]:
        """The keys and sections that decide how problems are shown. A user's environment may build on ours."""
        sections = [self.environment] if self.environment in ENVIRONMENTS else ["options", *ENVIRONMENTS]
        return ["environment", *sections]

    @property
    def judges_always(self) -> bool:
        return any(term.options.get("judge") == "always" for term in self.rewards)

    @property
    def training_sampling(self) -> Sampling:
        return Sampling(self.rollout.temperature, self.rollout.max_tokens, self.rollout.max_turns)

    @property
    def eval_sampling(self) -> Sampling:
        settings = self.eval
        return replace(
            self.training_sampling, temperature=settings.temperature, filters=settings.filters, seed=self.seed
        )

    def changed(self, section: str, **values: Any) -> Self:
        return self.model_copy(update={section: getattr(self, section).model_copy(update=values)})

    def policy_as(self, *roles: str) -> Self:
        """Gives the policy's model to those of `roles` that have none."""
        model, rollout = self.model, self.rollout.model_dump(include={"engine", "gpus", "max_prompt_tokens", "vllm"})
        role = RoleConfig(
            model=model.name, url=model.url, key_variable=model.key_variable, timeout=self.rollout.patience, **rollout
        )
        return self.model_copy(update={key: getattr(self, key) or role for key in roles})

    def instructions(self, role: str, packaged: Path) -> str:
        """The prompt of the model in the section `role`."""
        section = getattr(self, role)
        if not (text := read_prompt((section and section.prompt) or None, packaged)):
            raise UserError(f"{role}.prompt: {section.prompt} is empty")
        return text
