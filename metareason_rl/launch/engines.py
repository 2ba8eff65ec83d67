"""Turns a config into running models: the policy's rollout workers, and the models that are only asked."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from metareason_rl.config.layers import derived
from metareason_rl.config.models import ModelConfig, RoleConfig, instructions
from metareason_rl.config.schema import Config
from metareason_rl.data.hints import Hints
from metareason_rl.launch import cluster
from metareason_rl.launch.models import in_precision, resolve_model
from metareason_rl.runs import model_folders
from metareason_rl.task import Task
from rewards.compose import Scorer
from rewards.judge import Judge
from rollouts.endpoint import Endpoint
from rollouts.engines import EngineSpec
from rollouts.errors import RunError, UserError
from rollouts.helper_model import Model, ServedModel
from rollouts.policy import Unavailable
from rollouts.sandbox import Sandbox
from rollouts.worker import WorkerSpec

T = TypeVar("T")
ROLE_REPLY_TOKENS = 4096
_SCORED_AT_ONCE = 2048
"""To score a prompt, vLLM holds the logits of a whole batch of tokens, and it sets no memory aside for them."""


def policy_engine(config: Config, engine: str | None = None) -> EngineSpec:
    """Returns the spec of the policy's engines. `engine` replaces `rollout.engine`."""
    rollout = config.rollout
    return EngineSpec(
        kind=cluster.engine_kind(engine or rollout.engine, rollout.gpus, "rollout"),
        model=config.model.name,
        max_prompt_tokens=rollout.max_prompt_tokens,
        max_tokens=rollout.max_tokens,
        dtype=config.model.dtype,
        gpus=rollout.gpus,
        seed=config.seed * 1000 % 2**31,
        lora_rank=config.model.lora.rank if config.model.lora else None,
        broadcast=config.train.transfer == "broadcast",
        vllm=rollout.vllm,
        thinking=config.model.thinking,
    )


def sampling_engine(config: Config, model: str) -> EngineSpec:
    """Returns the engine's spec for a policy that is not trained.

    It has room for the replies of a role that shares it.
    """
    return _engine_for_sampling(config, in_precision(model, config.model.dtype), None)


def checkpoint_engine(config: Config, base: str) -> EngineSpec:
    """Returns the spec of an engine that starts on `base`, and is then given the weights of checkpoints."""
    lora = model_folders.manifest(Path(config.model.name))["model"]["lora"]
    return _engine_for_sampling(config, base, lora["rank"] if lora else None)


def _engine_for_sampling(config: Config, model: str, lora_rank: int | None) -> EngineSpec:
    from rollouts import architectures

    unknown_to_vllm = config.rollout.engine == "auto" and architectures.register(model)
    spec = policy_engine(config, "transformers" if unknown_to_vllm else None)
    return replace(spec, model=model, lora_rank=lora_rank, max_tokens=max(spec.max_tokens, ROLE_REPLY_TOKENS))


def teacher_engine(config: Config, usage: Path) -> EngineSpec | Endpoint:
    """Returns the spec of a teacher that plays whole episodes. An endpoint's tokens are counted in `usage`."""
    assert config.teacher
    spec = _spec(config.teacher, "teacher", cluster.local_gpus)
    if isinstance(spec, Endpoint):
        return replace(spec, usage_file=usage)
    from rollouts import architectures

    if config.teacher.engine == "auto" and architectures.register(spec.model):  # vLLM does not know it
        spec = replace(spec, kind="transformers")
    return replace(spec, max_tokens=max(spec.max_tokens, config.rollout.max_tokens))


def policy_as_role(config: Config, model: str) -> RoleConfig:
    """Returns the section for a role that the policy's own `model` is to play."""
    return RoleConfig(
        model=model,
        url=config.model.url,
        key_variable=config.model.key_variable,
        timeout=config.rollout.patience,
        **config.rollout.model_dump(include={"engine", "gpus", "max_prompt_tokens", "vllm"}),
    )


def policy_endpoint(config: Config) -> Endpoint | None:
    model = config.model
    return Endpoint(model.url, model.name, model.key_variable, config.rollout.patience) if model.url else None


def worker_spec(config: Config, task: Task, engine: EngineSpec | Endpoint, judge: Any = None) -> WorkerSpec:
    """Returns what a rollout worker is built from.

    `judge` is a model from `Roles.on_cluster`. If the config has a judge and this is None, the policy is it.
    """
    text = instructions("judge", config.judge, Judge.PROMPT)

    async def scorer(sandbox: Sandbox, policy: Model) -> Scorer:
        if judge is not None:
            await judge.start()  # so that no answer's deadline is spent on the judge's start
        return Scorer(
            config.rewards, sandbox, Judge(judge or policy, text) if config.judge else None, config.rollout.max_tokens
        )

    # The rest of a user's task cannot be sent to a worker.
    sandbox = partial(Task(task.environment, preload=task.preload).sandbox, config.rollout.sandbox_workers)
    return WorkerSpec(engine, task.environment, scorer, sandbox, hints_of(config, task) if config.data.hints else None)


def hints_of(config: Config, task: Task) -> Hints:
    return Hints(task.environment, task.traces.construction, config.rollout.max_turns)


def training_roles(config: Config) -> dict[str, RoleConfig | None]:
    """Returns the sections of the models that GRPO asks. A teacher reads whole episodes, so it gets room for them."""
    if not (config.train.distillation and config.teacher):
        return {"judge": config.judge}
    episode = config.rollout.max_prompt_tokens + config.rollout.max_tokens
    room = {
        "teacher.max_prompt_tokens": max(episode, config.teacher.max_prompt_tokens),
        "teacher.vllm": {"max_num_batched_tokens": _SCORED_AT_ONCE} | config.teacher.vllm,
    }
    return {"teacher": derived(config, "train.distillation", room).teacher, "judge": config.judge}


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
            if role and not (reasoner and (role.model, role.url) == (reasoner.name, reasoner.url)):
                self._owner[key] = first.setdefault((role.model, role.url), key)
                if self._owner[key] == key:
                    self._arguments[key] = _spec(role, key, gpus), role.timeout, role.concurrency

    @property
    def needs(self) -> dict[str, tuple[int, float]]:
        return {key: (1, getattr(spec, "gpus", 0)) for key, (spec, *_) in self._arguments.items()}

    def need_ray(self, policy_gpus: float = 0) -> bool:
        """Whether several models need a GPU, counting the policy. In one process they would all take the first."""
        shares = [policy_gpus, *(gpus for _, gpus in self.needs.values())]
        return len([share for share in shares if share]) > 1

    def count_tokens(self, role: str, usage: Path) -> None:
        """Has the role's tokens counted in the file `usage`, if it is at an endpoint."""
        if owner := self._owner.get(role):
            spec, timeout, concurrency = self._arguments[owner]
            if isinstance(spec, Endpoint):
                self._arguments[owner] = replace(spec, usage_file=usage), timeout, concurrency

    def here(self) -> dict[str, Any]:
        """Returns the models by role, in this process. Each starts when it is first asked."""
        models = {key: ServedModel(*arguments) for key, arguments in self._arguments.items()}
        return {key: models[owner] for key, owner in self._owner.items()}

    def on_cluster(self) -> dict[str, Any]:
        """Returns the models by role, each in an actor that Ray starts again if it dies."""
        cluster.check_resources(self.needs)
        cluster.connect()
        from rollouts.actors import RemoteModel

        threads = cluster.cpu_threads(1)
        models = {
            key: RemoteModel(*arguments, self.needs[key][1], threads) for key, arguments in self._arguments.items()
        }
        return {key: models[owner] for key, owner in self._owner.items()}


async def try_judge(config: Config, model: Model) -> None:
    """Asks for one verdict. A judge that cannot give one would otherwise show only at the first undecided answer."""
    case = {"question": "What is 1 + 1?", "reference": "2", "answer": "2"}
    try:
        await Judge(model, instructions("judge", config.judge, Judge.PROMPT)).rule(case)
    except (Unavailable, RunError) as error:
        raise UserError(f"judge: it gave no verdict on a trial case: {error}") from error


async def close(models: Mapping[str, Any]) -> None:
    await asyncio.gather(*(model.close() for model in set(models.values())))


def with_models(models: Mapping[str, Any], work: Awaitable[T]) -> T:
    """Awaits `work`, and then ends the models on the loop that they ran on."""

    async def closing() -> T:
        try:
            return await work
        finally:
            await close(models)

    return asyncio.run(closing())


def _spec(role: RoleConfig, key: str, available: Callable[[], Sequence[float]]) -> EngineSpec | Endpoint:
    if role.url:
        return Endpoint(role.url, role.model, role.key_variable, role.timeout, role.retries)
    gpus = float(bool(available())) if role.gpus is None else role.gpus
    dtype = "bfloat16" if gpus else "float32"
    return EngineSpec(
        kind=cluster.engine_kind(role.engine, gpus, key),
        model=in_precision(resolve_model(role.model, f"{key}.model"), dtype),
        max_prompt_tokens=role.max_prompt_tokens,
        max_tokens=ROLE_REPLY_TOKENS,
        dtype=dtype,
        gpus=gpus,
        vllm=role.vllm,
    )
