"""Evaluates a model on a data set, on the rollout workers."""

import random
import time
from collections.abc import Sequence
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import Any

from metareason_rl.config.schema import Config
from metareason_rl.console import say
from metareason_rl.data.bad_rows import skipped_rows
from metareason_rl.files.writing import write_file, write_rows
from metareason_rl.jobs.checks import preflight
from metareason_rl.jobs.checks.reward_dry_run import try_rewards
from metareason_rl.jobs.evaluating.sampling import sample_all
from metareason_rl.jobs.evaluating.workers import CheckpointWorkers, Workers
from metareason_rl.jobs.problems import selection, sft_record
from metareason_rl.jobs.problems.preparing import prepared, say_share
from metareason_rl.jobs.running.following import followed
from metareason_rl.launch import cluster, engines, tasks
from metareason_rl.runs import fingerprint, model_folders
from metareason_rl.runs.directory import RunDirectory, parent_key
from metareason_rl.runs.episode_metrics import grading_warnings
from metareason_rl.runs.eval_set import EvalSet
from metareason_rl.runs.journal import run_journal
from metareason_rl.runs.pages.report import report
from metareason_rl.runs.trajectory_files import write_trajectories
from metareason_rl.task import Module, Services, Task
from rewards.compose import check_terms
from rollouts.errors import UserError
from rollouts.trajectory import Group, Problem

EXAMPLES = 10
"""Right ones, and as many wrong ones, that are saved apart for MLflow's traces."""


def evaluate(config: Config, module: str | None = None, tools: bool = True) -> RunDirectory:
    """Runs or resumes the evaluation of the policy, with its `tools` or without, or of one of its task's modules."""
    with closing(Workers()) as workers:
        return _evaluate(config, module, tools, workers)


def evaluate_checkpoints(configs: Sequence[Config], tools: bool = True) -> list[RunDirectory]:
    """Runs or resumes an evaluation for each config, whose model is a checkpoint. Those of one run share engines."""
    runs = []
    for _, alike in groupby(configs, _what_the_workers_depend_on):
        with closing(CheckpointWorkers()) as workers:
            runs += [_evaluate(config, None, tools, workers) for config in alike]
    return runs


def _what_the_workers_depend_on(config: Config) -> object:
    checkpoint = Path(config.model.name)
    settings = config.model_dump(exclude={"output_dir": True, "model": {"name"}})
    return settings, model_folders.base_of(checkpoint), model_folders.manifest(checkpoint)["model"]


def _evaluate(config: Config, module: str | None, tools: bool, workers: Workers) -> RunDirectory:
    run, task = RunDirectory.of(config, "eval"), tasks.load_task(config)
    check_terms(config.rewards, config.judge is not None)
    if not tools:
        tasks.check_tools_are_optional(config, task, "--no-tools")
    if module and module not in task.preparation.modules:
        raise UserError(f"--module: the environment {config.environment} has no {module}")
    given, model = selection.limited(config, selection.for_evaluation(config, task)), None
    if module:
        problems = task.preparation.modules[module].usable(prepared(config, task, given, ask=False))
        usable = {problem.id for problem in problems}
        given = [problem for problem in given if problem.id in usable]
        roles = engines.Roles({module: getattr(config, module)}, cluster.gpus)
    else:
        problems = list(selection.gradable(config, "data.eval", given))
        roles = engines.Roles({"judge": config.judge}, cluster.gpus, config.model)
        gpus = 0 if config.model.url else config.rollout.gpus
        cluster.check_resources({"rollout": (config.rollout.workers, gpus)} | roles.needs)
        model = workers.model(config)
        try_rewards(config, task, problems[0], model)

    with run.locked():
        flags = {"module": module, fingerprint.NO_TOOLS: not tools}
        run.adopt("eval", config, fingerprint.of_problems("data.eval", given) | flags)
        run.update("run", parent=parent_key(config.model.name))
        if not module and (seen := len(sft_record.seen_by(config, task, problems))):
            run.update("run", trained_on=seen)
            say(f"warning: the model's SFT trained on {seen} of these problems, so this is no held-out result.")
        say(f"plan      {module or config.model.name} on {len(problems)} problems × {config.eval.samples}")
        say(f"run       {run.path}")
        if run.read("run").get("accepted_changes") and config.accept_changes:
            run.rewind(0)  # or the summary would show the old metrics if this attempt failed
        with followed(config, run, "eval", 1):
            started = time.monotonic()
            if module:
                metrics = _measure_module(config, task, task.preparation.modules[module], roles, run, problems, given)
            else:
                problems = prepared(config, task, problems, on_cluster=True)
                if tools:
                    say_share(task, "data.eval", problems)
                else:
                    problems = [problem.without_tools() for problem in problems]
                eval_set = selection.eval_set_of(config, task, given, problems)
                if model:
                    _check_prompts(config, task, model, eval_set)
                workers.build(config, task, roles)
                metrics = _write(config, eval_set, run, given, sample_all(config, workers, run, eval_set, given))
                for warning in grading_warnings(metrics, "eval/"):
                    say(f"warning: {warning}")
            if not any(metrics.items() <= row.items() for row in run.rows()):
                # A row that only lacks some of the metrics is of the same work, and keeps the time that it took.
                same = [row for row in run.rows() if all(row.get(key, metrics[key]) == metrics[key] for key in metrics)]
                seconds = same[-1]["time/step"] if same else time.monotonic() - started
                run.rewind(0, {"step": 1, **metrics, "time/step": seconds})
    return run


def _measure_module(
    config: Config,
    task: Task,
    module: Module,
    roles: engines.Roles,
    run: RunDirectory,
    problems: Sequence[Problem],
    given: Sequence[Problem],
) -> dict[str, Any]:
    with task.sandbox() as sandbox:
        services, work = Services(sandbox, roles.on_cluster()), run.read("run")["work"]
        attempts = run_journal(
            run.journal,
            work,
            problems,
            lambda p: module.attempt(p, services),
            label="eval",
            among=given,
            accept=config.accept_changes,
        )
        results = list(engines.with_models(services.models, attempts))
    write_rows(run.results, results)
    skipped = skipped_rows(problems)
    return module.measure(results) | ({"eval/skipped_rows": skipped} if skipped else {})


def _check_prompts(config: Config, task: Task, model: str, eval_set: EvalSet) -> None:
    from rollouts.transcript import ChatFormat

    chat = ChatFormat.load(model, config.model.thinking)
    preflight.check_prompts(config, task, chat, model, {"data.eval": eval_set.tries})


def _write(
    config: Config, eval_set: EvalSet, run: RunDirectory, given: Sequence[Problem], groups: Sequence[Group]
) -> dict[str, Any]:
    metrics, rows = eval_set.measure(groups), {row["id"]: row for row in eval_set.results(groups)}
    groups, second_tries = groups[: len(eval_set.problems)], groups[len(eval_set.problems) :]
    aside = {"accuracy": None, "failed": selection.NO_JUDGE}
    write_rows(run.results, (rows.get(problem.id) or {"id": problem.id, **aside} for problem in given))

    # A problem is right only if all its episodes are. Any other is shown by an episode that went wrong.
    worst = [min(group.trajectories, key=lambda episode: episode.score.metrics["accuracy"]) for group in groups]
    random.Random(0).shuffle(worst)
    wrong, right = ([one for one in worst if one.score.metrics["accuracy"] == mark][:EXAMPLES] for mark in (0, 1))
    write_trajectories([*wrong, *right], run.trajectories_of(1))
    facts = {
        "Model": config.model.name,
        "Data": config.data.described("eval") or config.data.described("train") or "generated",
    }
    write_file(run.report, report(facts, metrics, groups, second_tries))
    return metrics
