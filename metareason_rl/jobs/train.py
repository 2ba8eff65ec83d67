"""The main job: check, warm up, start the rollout workers, and fit the learner with GRPO."""

import math
from contextlib import ExitStack

from metareason_rl.config.layers import derived
from metareason_rl.config.schema import Config
from metareason_rl.console import say
from metareason_rl.data.bad_rows import skipped_rows
from metareason_rl.files.writing import write_rows
from metareason_rl.jobs.checks import preflight
from metareason_rl.jobs.models import start_model, warmup
from metareason_rl.jobs.problems import selection
from metareason_rl.jobs.problems.sources import sampler_of
from metareason_rl.jobs.running import learner_launcher
from metareason_rl.jobs.running.following import followed
from metareason_rl.jobs.training import train_messages
from metareason_rl.jobs.training.rollout_pool import running_pool, threads_for_each
from metareason_rl.launch.learner_specs import grpo_spec
from metareason_rl.launch.models import for_training
from metareason_rl.runs import migrations, model_folders
from metareason_rl.runs.directory import RunDirectory, numbered, parent_key
from rollouts.sampler import Sampler, Shuffled


def train(config: Config) -> None:
    """Runs or resumes GRPO."""
    run = RunDirectory.of(config, "grpo")
    run.refuse_if_busy()
    plan = preflight.check(config, run)
    if config.train.epochs:  # The last layer of the config can be known only now that the data has been read.
        config = derived(config, "train.epochs", {"train.max_steps": steps_of(config, len(plan.problems))})
    run_training(config, run, plan)
    train_messages.print_results(config, run, plan)


def steps_of(config: Config, problems: int) -> int:
    """Returns the number of steps of a run on that many training problems."""
    train = config.train
    return math.ceil(round(train.epochs * problems / train.batch_size, 6)) if train.epochs else train.max_steps


def run_training(config: Config, run: RunDirectory, plan: preflight.Plan) -> None:
    """Trains as the checked `plan` says."""
    last_step = config.train.max_steps
    with run.locked(), ExitStack() as pool_lifetime:
        _open_run(config, run, plan)
        train_messages.announce_plan(config, run, plan)
        if run.has_exported(last_step) and run.rows()[-1].get("eval/accuracy") is not None:
            with followed(config, run, "grpo", last_step):  # which brings its summary and MLflow up to date
                return

        ranks, model = None, plan.model

        def start_workers(sampled: str, trained: str) -> learner_launcher.Ranks:
            sampler = sampler_of(config, plan.problems, plan.split.source)
            pool = pool_lifetime.enter_context(running_pool(config, run, plan, sampled, sampler))
            return learner_launcher.Ranks(
                grpo_spec(config, trained), run, threads_for_each(config), pool, plan.eval_set
            )

        def start_beside_the_warm_up() -> None:
            nonlocal ranks
            if _can_start_beside_the_warm_up(config):
                ranks = start_workers(plan.model, str(run.start))

        if config.warmup and not (run.has_progress() and run.start.exists()):
            warmed = warmup.WarmUp(config, plan.problems).model(start_beside_the_warm_up)
            run.update("run", parent=parent_key(warmed))
            model = for_training(warmed, config.model)
        elif not run.has_progress():
            run.update("run", parent=parent_key(config.model.name))
        model = start_model.keep_a_copy(model, run, run.path)

        with followed(config, run, "grpo", last_step):
            try:
                ranks = ranks or start_workers(model, model)
                ranks.fit()
            finally:
                pool_lifetime.close()
                if config.data.curriculum:
                    _write_always_wrong(sampler_of(config, plan.problems, ()), run)


def _open_run(config: Config, run: RunDirectory, plan: preflight.Plan) -> None:
    """Records what the run is, or checks that it is still the same work, and that every node can see it."""
    run.adopt("grpo", config, plan.data)
    selection.save_held_out(config, plan.task, plan.split, run)
    trained_on = sum(problem.id in plan.split.trained_on for problem in plan.eval_set.problems)
    run.update("run", learner_path=plan.learner_path, trained_on=trained_on, shared_pictures=plan.split.shared_pictures)
    if skipped := skipped_rows(plan.problems):
        run.update("run", skipped_rows=skipped)
    migrations.checkpoints(run.checkpoints, Shuffled(plan.problems, config.seed, plan.split.source))
    preflight.check_shared_paths(config, run, plan)


def _can_start_beside_the_warm_up(config: Config) -> bool:
    """Whether the engines can start during the warm-up, on the model as it is before it.

    That needs the GPUs to be free, and the warm-up to change only weights that the engines will be given in any case.
    """
    return not (config.model.lora or config.sft.gpus)


def _write_always_wrong(sampler: Sampler, run: RunDirectory) -> None:
    """Lists the problems that were never solved, as of the last checkpoint. Those that were tried most come first."""
    if saved := numbered(run.checkpoints):
        folder = saved[max(saved)]
        sampler.restore(model_folders.manifest(folder).get("state", {}).get("cursor", {}).get("sampler", {}))
    failing = [
        (sampler.problems[draw], record.episodes) for draw, record in sampler.records().items() if not record.right
    ]
    rows = [
        {"id": p.id, "episodes": count, "question": p.question, "answer": p.answer, "image": p.image}
        for p, count in failing
    ]
    write_rows(run.always_wrong, sorted(rows, key=lambda row: -row["episodes"]))
    if rows:
        say(f"{len(rows)} problems were never answered right, and may be mislabelled. See {run.always_wrong}")
