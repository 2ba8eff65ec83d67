"""The rollout workers and the judge that an evaluation samples with."""

import asyncio
import shutil
import tempfile
from pathlib import Path
from typing import Any

from metareason_rl.config.schema import Config
from metareason_rl.files.writing import DRAFT
from metareason_rl.jobs.models import warmup
from metareason_rl.jobs.running.background_loop import BackgroundLoop
from metareason_rl.launch import cluster, engines, models
from metareason_rl.task import Task
from rollouts.engines import EngineSpec
from rollouts.fleet import Fleet


class Workers:
    """Samples from the model that the config names. Nothing starts until the fleet is first asked for."""

    def __init__(self) -> None:
        self.loop = BackgroundLoop()
        self._models: dict[str, Any] = {}

    def model(self, config: Config) -> str | None:
        """Returns the model that the engines start on, or None if it is at an endpoint."""
        return None if config.model.url else warmup.named_model(config)

    def build(self, config: Config, task: Task, roles: engines.Roles) -> None:
        """Builds the fleet, unless it exists."""
        from rollouts.actors import new_fleet

        if self._models:
            return
        engine, rollout = engines.policy_endpoint(config) or self._engine(config), config.rollout
        self._models = roles.on_cluster()
        worker = engines.worker_spec(config, task, engine, self._models.get("judge"))
        threads = rollout.threads or cluster.cpu_threads(rollout.workers)
        self._models["policy"] = new_fleet(worker, rollout.workers, rollout.patience, threads)

    async def fleet(self, config: Config, scratch: Path) -> Fleet:
        """Returns the fleet, once it is ready to sample from the config's model. Every node sees `scratch`."""
        await self._models["policy"].start()
        return self._models["policy"]

    def close(self) -> None:
        try:
            self.loop.run(engines.close(self._models))
        finally:
            self.loop.close()

    def _engine(self, config: Config) -> EngineSpec:
        return engines.sampling_engine(config, str(self.model(config)))


class CheckpointWorkers(Workers):
    """Samples from checkpoints of one base in turn. The engines start on the base, and take weights as in training."""

    def __init__(self) -> None:
        super().__init__()
        self._loaded: dict[str, asyncio.Future[None]] = {}
        self._folders: list[str] = []

    def model(self, config: Config) -> str:
        return models.present_base(Path(config.model.name), "--checkpoints")

    async def fleet(self, config: Config, scratch: Path) -> Fleet:
        fleet, checkpoint = await super().fleet(config, scratch), config.model.name
        if checkpoint not in self._loaded:
            self._loaded[checkpoint] = asyncio.ensure_future(self._load(fleet, config, scratch))
        await asyncio.shield(self._loaded[checkpoint])
        return fleet

    def close(self) -> None:
        try:
            super().close()
        finally:
            for folder in self._folders:
                shutil.rmtree(folder, ignore_errors=True)

    async def _load(self, fleet: Fleet, config: Config, scratch: Path) -> None:
        from metareason_rl.learner.exporting import write_for_engines

        self._folders.append(folder := tempfile.mkdtemp(prefix=DRAFT, dir=scratch))
        weights = await asyncio.to_thread(write_for_engines, Path(config.model.name), Path(folder), config.model.dtype)
        await fleet.load(weights)
        while self._folders[0] != folder:  # Until now, a worker that replaced a lost one would have needed it.
            shutil.rmtree(self._folders.pop(0), ignore_errors=True)

    def _engine(self, config: Config) -> EngineSpec:
        return engines.checkpoint_engine(config, self.model(config))
