"""What a learner is given: the sections of the config that it uses, and the paths that arose as the job started."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from metareason_rl.config.models import ModelConfig
from metareason_rl.config.optimisation import SFTConfig, TrainConfig
from metareason_rl.config.sampling import EvalConfig, RolloutConfig
from rewards.terms import Term
from rollouts.policy import Sampling


@dataclass(frozen=True)
class LearnerSpec:
    start: str
    """The folder or hub name of the weights to start from. `model.name` is only what the user called them."""
    model: ModelConfig
    seed: int
    card: Mapping[str, Any]
    """How problems are shown, which is saved with every form of the trained model."""


@dataclass(frozen=True)
class SFTSpec(LearnerSpec):
    sft: SFTConfig
    trace_files: Sequence[str]


@dataclass(frozen=True)
class GRPOSpec(LearnerSpec):
    train: TrainConfig
    rollout: RolloutConfig
    eval: EvalConfig
    eval_sampling: Sampling
    rewards: Sequence[Term]
    source_names: Sequence[str]
    """The sources of a mixture, each of which gets metrics of its own."""
    saved_groups: int
    """How many groups of each step are written to `trajectories/`."""
