"""Turns a config into running models: the policy's rollout workers, and the models that are only asked."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from metareason_rl import cluster
from metareason_rl.config import Config, ModelConfig, RoleConfig
from metareason_rl.files import read_text
from metareason_rl.tasks import Task
from rewards.compose import Scorer
from rewards.judge import Judge
from rollouts.engines import EngineSpec
from rollouts.engines.openai import Endpoint
from rollouts.errors import UserError
from rollouts.sandbox import Sandbox
from rollouts.served import Model, ServedModel
from rollouts.worker import WorkerSpec

ROLE_REPLY_TOKENS = 4096
SOLVER_ROLES = ("converter", "figure_judge")


def policy_engine(config: Config) -> EngineSpec:
    rollout = config.rollout
    return EngineSpec(
        kind=cluster.engine_kind(rollout.engine, rollout.gpus, "rollout"),
        model=config.model.name,
        max_prompt_tokens=rollout.max_prompt_tokens,
        max_tokens=rollout.max_tokens,
        dtype=config.model.dtype,
        gpus=rollout.gpus,
        seed=config.seed * 1000 % 2**31,
        lora_rank=config.model.lora.rank if config.model.lora else None,
        vllm=rollout.vllm,
    )


def instructions(role: RoleConfig | None, packaged: Path) -> str:
    return read_text(Path(role.prompt) if role and role.prompt else packaged).strip()


def worker_spec(config: Config, task: Task, engine: EngineSpec | Endpoint, judge: Any = None) -> WorkerSpec:
    """`judge` is a model from `Roles.on_cluster`. If the config has a judge and this is None, the policy is it."""
    text = instructions(config.judge, Judge.PROMPT)

    async def scorer(sandbox: Sandbox, policy: Model) -> Scorer:
        if judge is not None:
            await judge.start()  # so that no answer's deadline is spent on the judge's start
        return Scorer(config.rewards, sandbox, Judge(judge or policy, text) if config.judge else None)

    return WorkerSpec(engine, task.environment, scorer, partial(task.sandbox, config.rollout.sandbox_workers))


class Roles:
    """The models behind some config sections. Roles that name the same model share one engine: the first one's.

    `gpus` lists the GPUs where the models will run. A role that is unset, or names `reasoner`, gets no model here.
    """

    def __init__(
        self,
        sections: Mapping[str, RoleConfig | None],
        gpus: Callable[[], Sequence[float]],
        reasoner: ModelConfig | None = None,
    ) -> None:
        self._owner: dict[str, str] = {}
        self._arguments: dict[str, tuple[EngineSpec | Endpoint, float, int]] = {}
        first: dict[tuple[str, str | None], str] = {}
        for key, role in sections.items():
            if role and role.prompt and not instructions(role, Path()):
                raise UserError(f"{key}.prompt: {role.prompt} is empty")
            if role and not (reasoner and (role.model, role.url) == (reasoner.name, reasoner.url)):
                self._owner[key] = first.setdefault((role.model, role.url), key)
                if self._owner[key] == key:
                    self._arguments[key] = _spec(role, key, gpus), role.timeout, role.concurrency

    def __contains__(self, key: object) -> bool:
        return key in self._owner

    @property
    def needs(self) -> dict[str, tuple[int, float]]:
        return {key: (1, getattr(spec, "gpus", 0)) for key, (spec, *_) in self._arguments.items()}

    @contextlib.contextmanager
    def here(self) -> Iterator[dict[str, Any]]:
        """The models by role, in this process. Each starts when it is first asked."""
        yield from self._served({key: ServedModel(*arguments) for key, arguments in self._arguments.items()})

    @contextlib.contextmanager
    def on_cluster(self) -> Iterator[dict[str, Any]]:
        """The models by role, each in an actor that Ray starts again if it dies."""
        cluster.connect()
        from rollouts.actors import RemoteModel

        threads = cluster.cpu_threads(1)
        yield from self._served(
            {key: RemoteModel(*arguments, self.needs[key][1], threads) for key, arguments in self._arguments.items()}
        )

    def _served(self, models: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        try:
            yield {key: models[owner] for key, owner in self._owner.items()}
        finally:
            for model in models.values():
                asyncio.run(model.close())


def _spec(role: RoleConfig, key: str, available: Callable[[], Sequence[float]]) -> EngineSpec | Endpoint:
    if role.url:
        return Endpoint(role.url, role.model, role.key_variable, role.timeout, role.retries)
    gpus = float(bool(available())) if role.gpus is None else role.gpus
    return EngineSpec(
        kind=cluster.engine_kind(role.engine, gpus, key),
        model=role.model,
        max_prompt_tokens=role.max_prompt_tokens,
        max_tokens=ROLE_REPLY_TOKENS,
        dtype="bfloat16" if gpus else "float32",
        gpus=gpus,
        vllm=role.vllm,
    )
