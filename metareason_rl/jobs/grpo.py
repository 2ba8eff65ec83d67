"""The main job: checks, the warm-up, rollout workers, and the learner."""

import asyncio
import shlex
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from metareason_rl.config.schema import Config
from metareason_rl.console import say
from metareason_rl.files.writing import replacing
from metareason_rl.jobs import preflight, running, warmup
from metareason_rl.launch import cluster, serving
from metareason_rl.runs import migrations
from metareason_rl.runs.directory import RunDirectory, parent_key
from metareason_rl.runs.evaluation import shown
from metareason_rl.tracking import where_to_look
from rollouts.pool import PoolSpec
from rollouts.sampler import Sampler
from rollouts.trajectory import Problem
from rollouts.worker import WorkerSpec


def train(config: Config) -> None:
    """Runs or resumes GRPO."""
    cluster.quieten()
    config, run = RunDirectory.of(config, "grpo")
    run.refuse_if_busy()
    plan = preflight.check(config)
    carry_out(config, run, plan)
    _closing_words(config, run, ("accuracy", *plan.task.headline))


def carry_out(config: Config, run: RunDirectory, plan: preflight.Plan) -> None:
    with run.locked():
        run.adopt("grpo", config, plan.data)
        sampler = Sampler(plan.problems, config.seed)
        migrations.checkpoints(run.checkpoints, sampler)
        preflight.check_shared_paths(config, run, plan)
        _announce(config, run, plan.engine.kind, len(plan.problems), len(plan.held_out))
        start = _starting_model(config, run, plan.problems)
        with running.watched(config, run, "grpo", config.train.max_steps):
            # A resumed run must not draw the random numbers of its first steps again.
            engine = replace(plan.engine, model=start, seed=plan.engine.seed + 100 * len(run.rows()))
            models = plan.roles.on_cluster()
            try:
                worker = serving.worker_spec(config, plan.task, engine, models.get("judge"))
                _learn(config.changed("model", name=start), run, worker, sampler, plan.held_out)
            finally:
                asyncio.run(serving.close(models))


def _learn(
    config: Config, run: RunDirectory, worker: WorkerSpec, sampler: Sampler, held_out: Sequence[Problem]
) -> None:
    from rollouts.actors import start_pool

    rollout, settings = config.rollout, config.train
    spec = PoolSpec(
        sampler=sampler,
        batch_size=settings.batch_size,
        group_size=rollout.group_size,
        sampling=config.sampling(rollout.temperature),
        max_steps=settings.max_steps,
        max_staleness=rollout.max_staleness,
        max_resampled=rollout.max_resampled,
    )
    # Taking turns, the engines and the learner each use all the cores; overlapping, they split them.
    counts = rollout.workers, settings.workers
    threads = cluster.cpu_threads(sum(counts) if rollout.max_staleness else max(counts))
    pool = start_pool(spec, worker, rollout.workers, rollout.patience, rollout.threads or threads)
    with ThreadPoolExecutor(1) as starter:
        try:
            # The engines start while the learner does. If they fail, the learner is told why when it asks.
            started = starter.submit(lambda: say(f"sandbox   protections: {', '.join(asyncio.run(pool.start()))}"))
            if 0 < rollout.gpus < 1:
                started.result()  # vLLM measures free memory as it starts, and a learner beside it would upset that
            running.fit("grpo", config, settings, run, threads, pool, held_out)
        finally:
            asyncio.run(pool.close())


def _starting_model(config: Config, run: RunDirectory, problems: Sequence[Problem]) -> str:
    """A model from the cache is copied into the run, which must resume on the same weights if the cache is cleared."""
    start = run.path / "start"
    if not (start.exists() and run.has_progress()):
        source = warmup.warmed_model(config, problems)
        run.update("run", parent=parent_key(source if config.warmup else config.model.name))
        if source == config.model.name:
            return source
        with replacing(start) as draft:
            shutil.copytree(source, draft)
    return str(start)


def _announce(config: Config, run: RunDirectory, engine: str, problems: int, held_out: int) -> None:
    rollout, settings = config.rollout, config.train
    trained = f"LoRA of rank {config.model.lora.rank}" if config.model.lora else "full weights"
    say(f"model     {config.model.name}, {trained}, {config.model.dtype}")
    say(f"data      {problems} problems from {config.data.train or 'the generator'}")
    say(f"held-out  {held_out} problems from {config.data.eval or 'the generator; set data.eval for your own'}")
    say(f"reward    {' + '.join(f'{term.weight:g} × {term.name}' for term in config.rewards)}")
    say(
        f"plan      {settings.max_steps} steps of {settings.batch_size} problems × {rollout.group_size} episodes; "
        f"{rollout.workers} × {engine} engine, {settings.workers} × learner, staleness {rollout.max_staleness}"
    )
    say(f"run       {run.path}")


def _closing_words(config: Config, run: RunDirectory, measures: Sequence[str]) -> None:
    summary = run.read("summary")
    print(f"Finished {summary['step']} steps. On {summary.get('eval/problems', 0)} held-out problems:")
    for key in measures:
        before, after = (shown(summary.get(f"eval/{key}{when}")) for when in ("_before", ""))
        print(f"  {key.replace('tool_', 'tool '):<13} {before} -> {after}")
    print(f"Model           {run.final}")
    print(f"Curves, traces  {where_to_look(config)}")
    longer = f"output_dir={shlex.quote(str(run.path))} train.max_steps={2 * summary['step']}"
    print(f"Evaluate        metareason eval model.name={shlex.quote(str(run.final))}")
    print(f"Train longer    metareason train {longer}")
