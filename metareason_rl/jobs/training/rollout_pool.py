"""Starts a training run's rollout workers, its judge and its teacher on the cluster."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from metareason_rl.config.schema import Config
from metareason_rl.console import say
from metareason_rl.jobs.checks import preflight
from metareason_rl.launch import cluster, engines
from metareason_rl.runs.directory import RunDirectory
from rollouts.distillation import with_teacher_logprobs
from rollouts.errors import RunError, UserError
from rollouts.pool import Pool, PoolSpec
from rollouts.sampler import Sampler


def threads_for_each(config: Config) -> int:
    """Returns the CPU threads of an engine or a rank. Taking turns they use all the cores, and overlapping a share."""
    counts = config.rollout.workers, config.train.workers
    return cluster.cpu_threads(sum(counts) if config.rollout.max_staleness else max(counts))


@contextmanager
def running_pool(
    config: Config, run: RunDirectory, plan: preflight.Plan, model: str, sampler: Sampler
) -> Iterator[Pool]:
    """Yields the pool while its engines and the judge start. If they fail, the learner is told why when it asks."""
    models = plan.roles.on_cluster()
    from rollouts.actors import start_pool

    rollout, settings = config.rollout, config.train
    is_one_pass = (settings.max_steps - 1) * settings.batch_size < len(sampler.problems) and not config.data.curriculum
    spec = PoolSpec(
        sampler=sampler,
        batch_size=settings.batch_size,
        group_size=rollout.group_size,
        sampling=config.training_sampling,
        max_steps=settings.max_steps,
        max_staleness=rollout.max_staleness,
        max_resampled=rollout.max_resampled,
        hints=config.data.hints,
        hints_at_once=config.data.hints and is_one_pass,
        teacher=partial(with_teacher_logprobs, models["teacher"], model) if settings.distillation else None,
    )
    # A resumed run must not draw the random numbers of its first steps again.
    engine = replace(plan.engine, model=model, seed=plan.engine.seed + 100 * len(run.rows()))
    worker = engines.worker_spec(config, plan.task, engine, models.get("judge"))
    pool = start_pool(spec, worker, rollout.workers, rollout.patience, rollout.threads or threads_for_each(config))

    async def start() -> None:
        say(f"sandbox   protections: {', '.join(await pool.start())}")
        try:
            if config.judge and not config.judge.url:
                await engines.try_judge(config, models["judge"])
            if settings.distillation:
                await models["teacher"].start()
        except (UserError, RunError) as error:
            await pool.fail(error)

    with ThreadPoolExecutor(1) as starter:
        try:
            started = starter.submit(asyncio.run, start())
            if 0 < rollout.gpus < 1:
                started.result()  # vLLM measures free memory as it starts, and a learner beside it would upset that
            yield pool
        finally:
            asyncio.run(pool.close())
            asyncio.run(engines.close(models))
