"""Turns a config into the specifications that rollout workers are started from."""

from __future__ import annotations

from functools import partial

from metareason_rl import cluster
from metareason_rl.config import Config
from metareason_rl.tasks import Task
from rewards.compose import Scorer
from rollouts.engines import EngineSpec
from rollouts.worker import WorkerSpec


def policy_engine(config: Config) -> EngineSpec:
    rollout = config.rollout
    return EngineSpec(
        kind=cluster.engine_kind(rollout, "rollout"),
        model=config.model.name,
        max_prompt_tokens=rollout.max_prompt_tokens,
        max_tokens=rollout.max_tokens,
        dtype=config.model.dtype,
        gpus=rollout.gpus,
        seed=config.seed * 1000,
        lora_rank=config.model.lora.rank if config.model.lora else None,
        vllm=rollout.vllm,
    )


def worker_spec(config: Config, task: Task, engine: EngineSpec) -> WorkerSpec:
    sandbox = partial(task.sandbox, config.rollout.sandbox_workers)
    return WorkerSpec(engine, task.environment, partial(Scorer, config.rewards), sandbox)
