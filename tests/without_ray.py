"""Whole commands in this process: real engines, sandboxes, learner and MLflow, with threads in place of Ray."""

import asyncio
import os
import threading

import pytest


class Local:
    """Stands in for an actor: an instance whose async methods run on a loop of its own."""

    def __init__(self, build, *args, **_):
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._instance = build(*args)

    def __getattr__(self, method):
        async def call(*args):
            work = getattr(self._instance, method)(*args)
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))

        return call


class LocalModel(Local):
    """Stands in for a model's actor. It loads at once, so that it does not load beside an engine or the learner."""

    def __init__(self, spec, timeout, concurrency, *_):
        from rollouts.engines import EngineSpec
        from rollouts.helper_model import ServedModel

        super().__init__(ServedModel, spec, timeout, concurrency)
        if isinstance(spec, EngineSpec) and os.path.isdir(spec.model):
            asyncio.run_coroutine_threadsafe(self._instance.start(), self._loop).result()


class LocalRanks:
    """Stands in for Ray Train: one rank, on the thread that calls `fit`."""

    def __init__(self, spec, run, threads, *arguments):
        self._spec, self._run, self._arguments = spec, run, arguments

    def fit(self):
        from metareason_rl.jobs.running.learner_launcher import raise_unless_finished
        from metareason_rl.learner.rank_entry import run_rank

        if self._arguments:  # transformers patches its classes while it loads a model, so two must not load at once
            asyncio.run(self._arguments[0].start())
        run_rank(self._spec, self._run, *self._arguments)
        raise_unless_finished(self._run)


def patch(monkeypatch):
    from metareason_rl.jobs import train
    from metareason_rl.jobs.running import learner_launcher
    from metareason_rl.launch import cluster
    from rollouts import actors

    monkeypatch.setattr(learner_launcher, "Ranks", LocalRanks)
    monkeypatch.setattr(train, "_can_start_beside_the_warm_up", lambda config: False)  # or two would load at once
    monkeypatch.setattr(actors, "Remote", Local)
    monkeypatch.setattr(actors, "RemoteModel", LocalModel)
    monkeypatch.setattr(cluster, "connect", lambda: None)
    monkeypatch.setattr(cluster, "local_gpus", list)
    monkeypatch.setattr(cluster, "cpu_threads", lambda processes: 1)
    monkeypatch.setattr(cluster, "installed", lambda name: False)  # so `auto` is the transformers engine


def warm_up(preset, *words):
    """Fills the cache with a preset's warm-up, which saves a job that needs it from starting Ray Train twice."""
    from metareason_rl.jobs.models.warmup import WarmUp
    from metareason_rl.launch.settings import load_config

    with pytest.MonkeyPatch.context() as monkeypatch:
        patch(monkeypatch)
        WarmUp(load_config(preset, words), ()).model()
