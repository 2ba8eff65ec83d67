"""Ray around the worker and the pool, which are plain classes."""

import asyncio
import contextlib
import os
import threading
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, cast

import psutil
import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rollouts.endpoint import Endpoint
from rollouts.engines import EngineSpec
from rollouts.errors import describe
from rollouts.fleet import Fleet
from rollouts.helper_model import ServedModel
from rollouts.messages import Message
from rollouts.policy import Reply, Sampling, Unavailable
from rollouts.pool import Pool, PoolSpec
from rollouts.trajectory import Tokens
from rollouts.worker import RolloutWorker, WorkerSpec

_CLOSE_SECONDS = 5
_RESTARTS = 10


class Remote:
    """An instance of a class in an actor of its own. Its async methods are called as if it were here."""

    def __init__(
        self,
        build: Callable[..., Any],
        *args: Any,
        gpus: float = 0,
        threads: int = 1,
        restarts: int = 0,
        spread: bool = False,
    ) -> None:
        """`threads` is for its work on the CPU. Without GPUs it stays on this node, unless it is to `spread`."""
        # Actors reserve no CPUs: GPUs decide where they go, and a two-core laptop must hold the whole job.
        named = type(build.__name__, (_Shell,), {})  # as Ray's dashboard and `ps` show it
        recovery = {"max_restarts": restarts, "max_task_retries": -1} if restarts else {}
        shell = ray.remote(num_cpus=0, num_gpus=gpus, max_concurrency=100_000, enable_task_events=False)(named)
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        where = "DEFAULT" if gpus else "SPREAD" if spread else here
        variables = {"env_vars": {"OMP_NUM_THREADS": str(threads)}}
        self._actor = shell.options(runtime_env=variables, scheduling_strategy=where, **recovery).remote(build, args)

    def __getattr__(self, method: str) -> Callable[..., Awaitable[Any]]:
        if method.startswith("_"):
            raise AttributeError(method)

        async def call(*args: Any) -> Any:
            try:
                return await self._actor.call.remote(method, *args)
            except RayTaskError as error:
                raise error.cause from error

        return call

    async def close(self) -> None:
        with contextlib.suppress(RayError, TimeoutError):  # it may be dead or hung already
            await asyncio.wait_for(self._actor.end.remote(), _CLOSE_SECONDS)
        ray.kill(self._actor)


class RemoteModel(Remote):
    """A `ServedModel` in an actor. If it dies, Ray starts it again and repeats the questions that it had."""

    def __init__(
        self, spec: EngineSpec | Endpoint, timeout: float, concurrency: int, gpus: float, threads: int
    ) -> None:
        super().__init__(ServedModel, spec, timeout, concurrency, gpus=gpus, threads=threads, restarts=_RESTARTS)

    async def ask(self, messages: Sequence[Message], sampling: Sampling) -> Reply:
        return await self._unless_lost("ask", messages, sampling)

    async def logprobs(self, tokens: Tokens, student: str) -> list[float]:
        return await self._unless_lost("logprobs", tokens, student)

    async def _unless_lost(self, method: str, *args: Any) -> Any:
        try:
            return await self.__getattr__(method)(*args)
        except RayError as error:
            raise Unavailable(describe(error)) from error


class _Shell:
    def __init__(self, build: Callable[..., Any], args: tuple[Any, ...]) -> None:
        threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()
        self._instance = build(*args)

    async def call(self, method: str, *args: Any) -> Any:
        return await getattr(self._instance, method)(*args)

    async def end(self) -> None:
        if isinstance(self._instance, Pool):
            await self._instance.close()
        _kill_children()


def _kill_children() -> None:
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            child.kill()


def _end_with_parent(parent: int) -> None:
    """Kills this process and its children once its parent has died.

    When a raylet is killed its actors live on, and their engines keep the GPUs.
    """
    while os.getppid() == parent:
        time.sleep(1)
    _kill_children()
    os._exit(1)


def new_fleet(spec: WorkerSpec, workers: int, patience: float, threads: int) -> Fleet:
    """Returns rollout workers on the cluster, which belong to this process."""

    def new_worker(number: int) -> Any:
        if isinstance(spec.engine, Endpoint):
            return Remote(RolloutWorker, spec, spread=True)
        seeded = replace(spec, engine=replace(spec.engine, seed=spec.engine.seed + number))
        return Remote(RolloutWorker, seeded, gpus=spec.engine.gpus, threads=threads, spread=True)

    return Fleet(new_worker, workers, patience)


def start_pool(spec: PoolSpec, worker: WorkerSpec, workers: int, patience: float, threads: int) -> Pool:
    """Starts a `Pool` in an actor, where every rank of the learner can reach it."""

    def pool() -> Pool:
        return Pool(spec, new_fleet(worker, workers, patience, threads))

    return cast(Pool, Remote(pool))  # all of its public methods are async
