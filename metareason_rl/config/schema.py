"""The whole config, made of its sections. docs/config.md is generated from these models."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field

from metareason_rl.config.data import DataConfig
from metareason_rl.config.declarations import Affects, AlwaysText, PathTo, Work
from metareason_rl.config.environments import AVROptions, GeometryOptions
from metareason_rl.config.models import ModelConfig, RoleConfig, TeacherConfig
from metareason_rl.config.optimisation import SFTConfig, TrainConfig
from metareason_rl.config.sampling import EvalConfig, RolloutConfig
from metareason_rl.config.section import Section
from rewards.terms import Term
from rollouts.policy import Sampling

ENVIRONMENTS = ("geometry", "avr")
"""The built-in environments. Each has the section of its name."""
ROLES = ("judge", "converter", "figure_judge", "teacher")
"""The sections that name a model which is asked, and not trained."""
_WHO_AND_HOW = ("model", "prompt")
"""The keys of a role that its answers depend on. Its address and its hardware may change."""


class TrackingConfig(Section):
    uri: str | None = Field(None, description="MLflow's address. Unset: `MLFLOW_TRACKING_URI`, else a store at home.")
    experiment: Annotated[str, AlwaysText()] = Field("metareason", min_length=1, description="The MLflow experiment.")
    groups: int = Field(1, ge=0, description="Groups of each step that are saved under `trajectories/`.")


class Config(Section):
    preset: str | None = Field(None, description="The preset that a config file starts from.")
    output_dir: Annotated[str | None, AlwaysText()] = Field(
        None, description="The run directory, under `METAREASON_HOME` if relative. Giving it again resumes the run."
    )
    accept_changes: bool = Field(
        False, exclude=True, description="Go on although the work has changed since it began. It is never saved."
    )
    seed: Annotated[int, Affects(Work.LEARNING, Work.EVALUATION)] = Field(
        0, ge=0, lt=2**31, description="Seeds the data, its order, the engines and the adapters."
    )
    environment: Annotated[str, PathTo("code")] = Field(
        "geometry", description="`geometry`, `avr`, or your own as `file.py:function`."
    )
    options: dict[str, Any] = Field({}, description="The settings of your own environment, which it validates.")
    warmup: Annotated[Literal["generated", "drills"] | None, Affects(Work.GRPO, Work.WARM_UP, Work.STARTING_MODEL)] = (
        Field(
            None,
            description="SFT before GRPO, cached: on `generated` solutions, or on `drills` that teach only the format. "
            "Setting `model.name` turns a preset's warm-up off.",
        )
    )
    warmup_traces: Annotated[int | None, Affects(Work.WARM_UP)] = Field(
        None, ge=1, description="The most traces that a `generated` warm-up makes. Unset, it never repeats one."
    )
    rewards: Annotated[tuple[Term, ...], PathTo("code", inner_key="name"), Affects(Work.GRPO, Work.EVALUATION)] = Field(
        (Term(name="metareason"),), description="Terms, which are summed. Only distillation can do with none."
    )
    model: Annotated[ModelConfig, Affects(Work.WARM_UP)]
    data: DataConfig = DataConfig()
    geometry: GeometryOptions = GeometryOptions()
    avr: AVROptions = AVROptions()
    judge: Annotated[RoleConfig | None, Affects(Work.GRADING, only=_WHO_AND_HOW)] = Field(
        None, description="The answer judge. Without one, what SymPy cannot decide scores 0."
    )
    converter: Annotated[RoleConfig | None, Affects(Work.PREPARING, only=_WHO_AND_HOW)] = Field(
        None, description="Writes figures for picture-only problems."
    )
    figure_judge: Annotated[RoleConfig | None, Affects(Work.PREPARING, only=_WHO_AND_HOW)] = Field(
        None, description="Accepts or rejects them. Unset, the converter does."
    )
    teacher: Annotated[TeacherConfig | None, Affects(Work.TEACHING, only=_WHO_AND_HOW)] = Field(
        None,
        description="In `data traces`, rewrites worked solutions and solves the problems that have none. "
        "With `train.distillation`, scores the policy's tokens.",
    )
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
