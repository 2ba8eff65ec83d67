"""Whole commands in this process: real engines, sandboxes, learner and MLflow, with threads in place of Ray."""

import asyncio
import threading
from functools import partial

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


def patch(monkeypatch):
    from metareason_rl.jobs import grpo, running
    from metareason_rl.launch import cluster
    from rollouts import actors
    from rollouts.served import ServedModel

    def fit(kind, config, settings, run, threads, *arguments):
        from metareason_rl.learner.entry import run_rank

        if kind == "grpo":  # transformers patches its classes while it loads a model, so two must not load at once
            asyncio.run(arguments[0].start())
        run_rank(kind, config, run, *arguments)
        running.conclude(run)

    monkeypatch.setattr(running, "learner", lambda *arguments: partial(fit, *arguments))
    monkeypatch.setattr(grpo, "_can_start_beside_the_warm_up", lambda config: False)  # for the same reason
    monkeypatch.setattr(actors, "Remote", Local)
    monkeypatch.setattr(actors, "RemoteModel", lambda *args: Local(ServedModel, *args[:3]))
    monkeypatch.setattr(cluster, "connect", lambda: None)
    monkeypatch.setattr(cluster, "local_gpus", list)
    monkeypatch.setattr(cluster, "cpu_threads", lambda processes: 1)
    monkeypatch.setattr(cluster, "installed", lambda name: False)  # so `auto` is the transformers engine


def warm_up(preset, *words):
    """Fills the cache with a preset's warm-up, which saves a job that needs it from starting Ray Train twice."""
    from metareason_rl.jobs.warmup import warmed_model
    from metareason_rl.launch.settings import load_config

    with pytest.MonkeyPatch.context() as monkeypatch:
        patch(monkeypatch)
        warmed_model(load_config(preset, words), ())
