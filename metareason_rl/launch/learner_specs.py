"""Turns a config into what a learner is given."""

from collections.abc import Sequence

from metareason_rl.config.schema import Config
from metareason_rl.learner.specs import GRPOSpec, SFTSpec
from metareason_rl.runs import model_folders


def grpo_spec(config: Config, start: str) -> GRPOSpec:
    return GRPOSpec(
        start=start,
        model=config.model,
        seed=config.seed,
        card=model_folders.card(config),
        train=config.train,
        rollout=config.rollout,
        eval=config.eval,
        eval_sampling=config.eval_sampling,
        rewards=config.rewards,
        source_names=list(config.data.mixture),
        saved_groups=config.tracking.groups,
    )


def sft_spec(config: Config, start: str, trace_files: Sequence[str]) -> SFTSpec:
    return SFTSpec(start, config.model, config.seed, model_folders.card(config), config.sft, trace_files)
