"""Proves a set-up before a long run: the checks, estimates of memory and time, and a short real run."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from metareason_rl.config.gpu_catalog import Card
from metareason_rl.config.layers import derived
from metareason_rl.config.schema import Config
from metareason_rl.jobs import train
from metareason_rl.jobs.checks import gpu_fit, preflight, time_plan
from metareason_rl.jobs.checks.memory_estimate import estimate, free_disk, gib
from metareason_rl.launch import cluster
from metareason_rl.launch.models import base_model
from metareason_rl.runs.directory import RunDirectory, new_run_name
from rollouts.errors import RunError


def examine(config: Config) -> None:
    """Checks the config, prints the estimates, and trains two trial steps.

    The trial has a directory of its own beside the run's, which is removed if all goes well.
    """
    real = RunDirectory.of(config, "grpo")
    run = RunDirectory(real.path.with_name(new_run_name(config.preset, "doctor")))
    plan = preflight.check(config, run)
    print(
        f"checks    passed, on {len(plan.problems)} training and {len(plan.eval_set.problems)} held-out problems",
        flush=True,
    )
    sizes = estimate(config, plan.model)
    lines, faults = gpu_fit.plan(config, sizes, cluster.gpus())
    if sizes.most_disk > (free := free_disk(real)):
        faults.append(f"the disk has {gib(free)} free. Lower train.keep_checkpoints, or set output_dir.")
    print(*lines, *(f"warning   {fault}" for fault in faults), sep="\n", flush=True)

    # The second step is what shows that the engines sample from the weights that the first one made.
    trial = derived(config, "doctor", {"train.max_steps": 2, "rollout": {"max_staleness": 0, "max_resampled": 0}})
    held_out = plan.eval_set.problems
    some = held_out[: max(1, config.train.batch_size * config.rollout.group_size // config.eval.samples)]
    train.run_training(trial, run, replace(plan, eval_set=replace(plan.eval_set, problems=some, sets=())))
    steps = train.steps_of(config, len(plan.problems))
    times = time_plan.from_trial(config, run.rows(), steps, len(held_out), len(cluster.gpus()))
    print(*times, *_findings(run.rows()), sep="\n")
    shutil.rmtree(run.path)


def on_paper(config: Config, cards: Sequence[Card]) -> bool:
    """Prints the estimates for GPUs that are not at hand, and returns whether the job fits them."""
    outline, model = preflight.check_without_cluster(config), base_model(config)
    sizes, steps = estimate(config, model), train.steps_of(config, outline.training_problems)
    lines, faults = gpu_fit.plan(config, sizes, [card.gib for card in cards])
    lines += time_plan.on_paper(config, model, sizes, cards, steps, outline.held_out_problems)
    lines += [f"unchecked {what}" for what in outline.unchecked]
    verdict = [f"too small {fault}" for fault in faults] or [
        "fits      by this estimate. Run doctor on the GPUs to prove it."
    ]
    print(
        f"preset    {config.preset or 'none'}", *lines, gpu_fit.ASSUMPTIONS, time_plan.ASSUMPTIONS, *verdict, sep="\n"
    )
    return not faults


def _findings(rows: list[dict[str, Any]]) -> list[str]:
    before, after = ("not measured" if (gap := row["policy/logprob_gap"]) is None else f"{gap:.1e}" for row in rows)
    lines = [f"parity    the log-prob gap was {before} before a weight update and {after} after it"]
    if not rows[0].get("train/grad_norm"):
        lines.append("warning   no group had unequal rewards, so the weights did not change and the update is unproven")
    elif not rows[0]["train/weights_changed"]:
        raise RunError("the first step had a gradient, and changed no weight. Is train.learning_rate too low?")
    if not any(row["rollout/observation_images"] for row in rows):
        lines.append("warning   the policy drew nothing, so pictures inside a trajectory are unproven")
    if peaks := [row["train/peak_gpu_gib"] for row in rows if "train/peak_gpu_gib" in row]:
        lines.append(f"learner   used at most {max(peaks):.1f} GiB of its GPU")
    return [*lines, "passed    two steps, a checkpoint, an evaluation and the export"]
