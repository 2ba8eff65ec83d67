"""Evaluates a model on a data set, on the rollout workers."""

import random
import time
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from metareason_rl.config.schema import Config
from metareason_rl.console import say
from metareason_rl.data.messages import PictureFolder
from metareason_rl.files.writing import write_file, write_rows
from metareason_rl.jobs import problems as data
from metareason_rl.jobs import running, warmup
from metareason_rl.launch import cluster, serving, tasks
from metareason_rl.runs import evaluation, fingerprint
from metareason_rl.runs.directory import RunDirectory, parent_key
from metareason_rl.runs.fingerprint import Fingerprint
from metareason_rl.runs.journal import run_journal
from metareason_rl.runs.page import page
from metareason_rl.runs.records import trajectory_from_json, trajectory_to_json, write_trajectories
from metareason_rl.task import Module, Services, Task
from rewards.compose import check_terms
from rollouts.errors import RunError, UserError
from rollouts.fleet import ProblemFailed
from rollouts.policy import Unavailable
from rollouts.trajectory import Group, Problem

EXAMPLES = 10
"""Right ones, and as many wrong ones, on the page."""


def evaluate(config: Config, limit: int, module: str | None = None) -> RunDirectory:
    """Runs or resumes the evaluation of the policy, or of one of its task's modules, on up to `limit` problems."""
    cluster.quieten()
    config, run = RunDirectory.of(config, "eval")
    task = tasks.load_task(config)
    check_terms(config.rewards, config.judge is not None)
    if module and module not in task.modules:
        raise UserError(f"--module: the environment {config.environment} has no {module}")
    problems = data.for_evaluation(config, task, limit)
    if module:
        problems, config = task.modules[module].usable(problems), config.policy_as(module)
        roles = serving.Roles({module: getattr(config, module)}, cluster.gpus)
    else:
        roles = serving.Roles({"judge": config.judge}, cluster.gpus, config.model)
        gpus = 0 if config.model.url else config.rollout.gpus
        cluster.check_resources({"rollout": (config.rollout.workers, gpus)} | roles.needs)
    with run.locked():
        work = run.adopt("eval", config, fingerprint.of_problems("data.eval", problems) | {"module": module})
        run.update("run", parent=parent_key(config.model.name))
        say(f"plan      {module or config.model.name} on {len(problems)} problems × {config.eval.samples}")
        say(f"run       {run.path}")
        with running.watched(config, run, "eval", 1):
            started = time.monotonic()
            if module:
                figures = _measure_module(task, task.modules[module], roles, run, work, problems)
            else:
                figures = _measure_policy(config, task, roles, run, work, problems)
            run.record({"step": 1, **figures, "time/step": time.monotonic() - started})
    return run


def _measure_module(
    task: Task, module: Module, roles: serving.Roles, run: RunDirectory, work: Fingerprint, problems: Sequence[Problem]
) -> dict[str, Any]:
    with task.sandbox() as sandbox:
        services = Services(sandbox, roles.on_cluster())
        attempts = run_journal(run.journal, work, problems, lambda p: module.attempt(p, services), label="eval")
        results = list(serving.with_models(services.models, attempts))
    run.rewind(0)
    write_rows(run.results, results)
    return module.measure(results)


def _measure_policy(
    config: Config, task: Task, roles: serving.Roles, run: RunDirectory, work: Fingerprint, given: Sequence[Problem]
) -> dict[str, Any]:
    from rollouts.actors import new_fleet

    problems = data.prepared(config, task, given, on_cluster=True)
    engine = serving.policy_endpoint(config) or serving.sampling_engine(config, warmup.named_model(config))
    models, rollout = roles.on_cluster(), config.rollout
    worker = serving.worker_spec(config, task, engine, models.get("judge"))
    threads = rollout.threads or cluster.cpu_threads(rollout.workers)
    fleet = new_fleet(worker, rollout.workers, rollout.patience, threads)
    sampling, pictures = config.sampling(config.eval.temperature), PictureFolder(run.path)

    async def sample(problem: Problem) -> dict[str, Any]:
        await fleet.start()  # only now, since a finished evaluation needs no engine
        try:
            group = await fleet.rollout(problem, config.eval.samples, sampling)
        except ProblemFailed as error:
            return {"failed": str(error), "trajectories": []}
        for trajectory in group.trajectories:
            if trajectory.score.outage:
                raise Unavailable(trajectory.score.outage)  # so it is tried again, and not left out
        return {"trajectories": [trajectory_to_json(trajectory, pictures) for trajectory in group.trajectories]}

    at_once = evaluation.concurrency(config.eval.samples, rollout.workers)
    sampled = run_journal(run.journal, work, problems, sample, label="eval", concurrency=at_once, among=given)
    results = serving.with_models(models | {"policy": fleet}, sampled)
    run.rewind(0)
    return _write(config, task, run, problems, results)


def _write(
    config: Config, task: Task, run: RunDirectory, problems: Sequence[Problem], results: Sequence[Any]
) -> dict[str, Any]:
    pictures = PictureFolder(run.path)
    groups, rows = [], []
    for problem, result in zip(problems, results, strict=True):
        if "failed" in result:
            say(f"warning: problem {problem.id!r} was left out: {result['failed']}")
            rows.append({"id": problem.id, "accuracy": None, "failed": result["failed"]})
            continue
        trajectories = tuple(trajectory_from_json(row, pictures) for row in result["trajectories"])
        groups.append(Group(trajectories[0].problem, trajectories))
        rows.append(evaluation.result(groups[-1]))
    if not groups:
        raise RunError(f"no problem could be evaluated. {rows[0]['id']}: {rows[0]['failed']}")
    figures = evaluation.measure(groups, len(problems) - len(groups)) | evaluation.breakdown(groups)
    for path in task.paths:
        figures[f"eval/path/{path}"] = fmean(group.problem.extra["solver_path"] == path for group in groups)
    write_rows(run.results, rows)

    firsts = random.Random(0).sample([group.trajectories[0] for group in groups], len(groups))
    examples = {
        heading: [t for t in firsts if t.score.metrics["accuracy"] == mark][:EXAMPLES]
        for heading, mark in (("Wrong", 0), ("Right", 1))
    }
    write_trajectories([*examples["Wrong"], *examples["Right"]], run.trajectories_of(1))
    facts = {"model": config.model.name, "data": config.data.eval or "generated"} | evaluation.readable(figures)
    write_file(run.report, page("Evaluation", facts, examples))
    return figures
