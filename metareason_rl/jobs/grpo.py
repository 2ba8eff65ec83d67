"""The main job: checks, the warm-up, rollout workers, and the learner."""

import asyncio
import math
import shlex
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

from metareason_rl.config.schema import Config
from metareason_rl.console import say
from metareason_rl.files.reading import read_json_lines
from metareason_rl.files.writing import write_rows
from metareason_rl.jobs import preflight, running, selection, starting, warmup
from metareason_rl.jobs.sources import sampler_of
from metareason_rl.launch import cluster, serving
from metareason_rl.launch.models import for_training
from metareason_rl.runs import migrations, stored
from metareason_rl.runs.directory import RunDirectory, numbered, parent_key
from metareason_rl.runs.evaluation import shown
from metareason_rl.tracking import where_to_look
from rollouts.errors import UserError
from rollouts.pool import Pool, PoolSpec
from rollouts.sampler import Sampler, Shuffled
from rollouts.trajectory import Problem


def train(config: Config) -> None:
    """Runs or resumes GRPO."""
    config, run = RunDirectory.of(config, "grpo")
    run.refuse_if_busy()
    plan = preflight.check(config, run)
    if epochs := config.train.epochs:
        steps = math.ceil(round(epochs * len(plan.problems) / config.train.batch_size, 6))
        config = config.changed("train", epochs=None, max_steps=steps)
    carry_out(config, run, plan)
    _closing_words(config, run, plan)


def carry_out(config: Config, run: RunDirectory, plan: preflight.Plan) -> None:
    with run.locked():
        run.adopt("grpo", config, plan.data)
        _check_held_out(run, plan.exam.problems)
        selection.save_held_out(config, plan.task, plan.split, run)
        seen = plan.split.trained_on | selection.seen_in_sft(config, plan.exam.problems)
        run.update("run", trained_on=sum(problem.id in seen for problem in plan.exam.problems))
        sampler = sampler_of(config, plan.problems, plan.split.source)
        migrations.checkpoints(run.checkpoints, Shuffled(plan.problems, config.seed, plan.split.source))
        preflight.check_shared_paths(config, run, plan)
        _announce(config, run, plan)
        if run.has_exported(config.train.max_steps) and run.rows()[-1].get("eval/accuracy") is not None:
            with running.watched(config, run, "grpo", config.train.max_steps):
                return
        with ExitStack() as parts:
            started: list[Callable[[], None]] = []

            def start(sampled: str, trained: str) -> None:
                pool = parts.enter_context(_pool(config, run, plan, sampled, sampler))
                own = config.changed("model", name=trained)
                started.append(running.learner("grpo", own, config.train, run, _threads(config), pool, plan.exam))

            beside = _can_start_beside_the_warm_up(config)
            model = _starting_model(
                config, run, plan, partial(start, plan.model, str(run.start)) if beside else lambda: None
            )
            with running.watched(config, run, "grpo", config.train.max_steps):
                try:
                    with parts:
                        if not started:
                            start(model, model)
                        started[0]()
                finally:
                    if config.data.curriculum:
                        _write_always_wrong(sampler_of(config, plan.problems, ()), run)


def _can_start_beside_the_warm_up(config: Config) -> bool:
    """It must leave the GPUs free, and change only weights that the engines will be given in any case."""
    return not (config.model.lora or config.sft.gpus)


def _threads(config: Config) -> int:
    """Taking turns, the engines and the learner each use all the cores. Overlapping, they split them."""
    counts = config.rollout.workers, config.train.workers
    return cluster.cpu_threads(sum(counts) if config.rollout.max_staleness else max(counts))


@contextmanager
def _pool(config: Config, run: RunDirectory, plan: preflight.Plan, model: str, sampler: Sampler) -> Iterator[Pool]:
    """The engines and the judge start in the background. If they fail, the learner is told why when it asks."""
    models = plan.roles.on_cluster()
    from rollouts.actors import start_pool

    rollout, settings = config.rollout, config.train
    spec = PoolSpec(
        sampler=sampler,
        batch_size=settings.batch_size,
        group_size=rollout.group_size,
        sampling=config.training_sampling,
        max_steps=settings.max_steps,
        max_staleness=rollout.max_staleness,
        max_resampled=rollout.max_resampled,
    )
    # A resumed run must not draw the random numbers of its first steps again.
    engine = replace(plan.engine, model=model, seed=plan.engine.seed + 100 * len(run.rows()))
    worker = serving.worker_spec(config, plan.task, engine, models.get("judge"))
    pool = start_pool(spec, worker, rollout.workers, rollout.patience, rollout.threads or _threads(config))

    async def start() -> None:
        say(f"sandbox   protections: {', '.join(await pool.start())}")
        try:
            if config.judge and not config.judge.url:
                await serving.try_judge(config, models["judge"])
        except UserError as error:
            await pool.fail(error)

    with ThreadPoolExecutor(1) as starter:
        try:
            started = starter.submit(asyncio.run, start())
            if 0 < rollout.gpus < 1:
                started.result()  # vLLM measures free memory as it starts, and a learner beside it would upset that
            yield pool
        finally:
            asyncio.run(pool.close())
            asyncio.run(serving.close(models))


def _write_always_wrong(sampler: Sampler, run: RunDirectory) -> None:
    """As of the last checkpoint. Those that were tried most come first."""
    for folder in list(numbered(run.checkpoints).values())[-1:]:
        sampler.restore(stored.manifest(folder).get("state", {}).get("cursor", {}).get("sampler", {}))
    failing = [(sampler.problems[draw], own.episodes) for draw, own in sampler.records().items() if not own.right]
    rows = [
        {"id": p.id, "episodes": count, "question": p.question, "answer": p.answer, "image": p.image}
        for p, count in failing
    ]
    write_rows(run.always_wrong, sorted(rows, key=lambda row: -row["episodes"]))
    if rows:
        say(f"{len(rows)} problems were never answered right, and may be mislabelled. See {run.always_wrong}")


def _check_held_out(run: RunDirectory, held_out: Sequence[Problem]) -> None:
    """A correction may change which problems count, as it does for a run that scored proofs with no judge."""
    since = run.read("run").get("measured_since", 0)
    for path in [path for step, path in numbered(run.path / "evaluations").items() if step > since or not since][-1:]:
        if {(row["id"], row["question"]) for _, row in read_json_lines(path)} != {(p.id, p.question) for p in held_out}:
            run.accept(["the held-out problems that count have changed"], measured_alike=False)


def _starting_model(config: Config, run: RunDirectory, plan: preflight.Plan, meanwhile: Callable[[], None]) -> str:
    model = plan.model
    if config.warmup and not (run.has_progress() and run.start.exists()):
        warmed = warmup.warmed_model(config, plan.problems, meanwhile)
        run.update("run", parent=parent_key(warmed))
        model = for_training(warmed, config.model)
    elif not run.has_progress():
        run.update("run", parent=parent_key(config.model.name))
    return starting.kept(model, run, run.path)


def _announce(config: Config, run: RunDirectory, plan: preflight.Plan) -> None:
    rollout, settings, data, engine = config.rollout, config.train, config.data, plan.engine.kind
    trained = f"LoRA of rank {config.model.lora.rank}" if config.model.lora else "full weights"
    say(f"model     {config.model.name}, {trained}, {config.model.dtype}")
    say(f"data      {len(plan.problems)} problems from {data.described('train') or 'the generator'}")
    origin = data.described("eval") or data.described("train") or "the generator"
    say(f"held-out  {len(plan.exam.problems)} problems from {origin}")
    if seen := run.read("run")["trained_on"]:
        say(f"warning: {seen} of them are trained on, here or in the model's SFT. Give data.eval other problems.")
    say(f"reward    {' + '.join(f'{term.weight:g} × {term.name}' for term in config.rewards)}")
    if settings.loss in ("gspo", "cispo", "sapo") and settings.minibatches == 1:
        like = "dapo" if settings.loss == "cispo" else "grpo"
        say(f"warning: with one update a batch, {settings.loss} has the gradient of {like}. Set train.minibatches.")
    say(
        f"plan      {settings.max_steps} steps of {settings.batch_size} problems × {rollout.group_size} episodes; "
        f"{rollout.workers} × {engine} engine, {settings.workers} × learner, staleness {rollout.max_staleness}"
    )
    say(f"run       {run.path}")


def _closing_words(config: Config, run: RunDirectory, plan: preflight.Plan) -> None:
    summary, seen = run.read("summary"), run.read("run")["trained_on"]
    problems = f"evaluation problems, of which {seen} were trained on" if seen else "held-out problems"
    print(f"Finished {summary['step']} steps. On {len(plan.exam.problems)} {problems}:")
    keys = ["accuracy", *plan.task.headline, *(["tool_gain"] if "eval/tool_gain" in summary else [])]
    for key in [f"{name}/accuracy" for name in plan.exam.sets] or keys:
        before, after = (shown(summary.get(f"eval/{key}{when}")) for when in ("_before", ""))
        print(f"  {key.replace('tool_', 'tool '):<13} {before} -> {after}")
    print(f"Model           {run.final}")
    if summary.get("best_step", summary["step"]) != summary["step"]:
        print(f"Best            {summary['best_checkpoint']}, with {shown(summary['best_accuracy'])}")
    print(f"Curves, traces  {where_to_look(config)}")
    longer = f"output_dir={shlex.quote(str(run.path))} train.max_steps={2 * summary['step']}"
    print(f"Evaluate        metareason eval model.name={shlex.quote(str(run.final))}")
    print(f"Train longer    metareason train {longer}")
