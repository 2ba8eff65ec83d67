"""Proves a set-up before a long run: the checks, an estimate of memory, and a short real run."""

import shutil
from dataclasses import replace
from typing import Any

from metareason_rl.config.schema import Config
from metareason_rl.jobs import grpo, preflight
from metareason_rl.jobs.sizing import estimate, free_disk, gib
from metareason_rl.launch import cluster
from metareason_rl.runs.directory import RunDirectory
from rollouts.engines.vllm import GPU_SHARE
from rollouts.errors import RunError

_GIB = 1 << 30


def examine(config: Config) -> None:
    """The trial has a directory of its own beside the run's, which is removed if all goes well."""
    _, real = RunDirectory.of(config, "grpo")
    _, named = RunDirectory.of(config.model_copy(update={"output_dir": None}), "doctor")
    run = RunDirectory(real.path.with_name(named.path.name))
    plan = preflight.check(config, run)
    print(
        f"checks    passed, on {len(plan.problems)} training and {len(plan.exam.problems)} held-out problems",
        flush=True,
    )
    print(*_estimates(config, plan.model, real), sep="\n", flush=True)

    # The second step is what shows that the engines sample from the weights that the first one made.
    size = min(config.train.batch_size, 4 * max(config.train.workers, config.rollout.workers))
    trial = config.changed("train", max_steps=2, epochs=None, batch_size=size).changed(
        "rollout", max_staleness=0, max_resampled=0
    )
    trial = trial.model_copy(update={"output_dir": str(run.path)})
    grpo.carry_out(trial, run, replace(plan, exam=replace(plan.exam, problems=plan.exam.problems[:size], sets=())))
    print(*_findings(run.rows()), sep="\n")
    shutil.rmtree(run.path)


def _estimates(config: Config, model: str, run: RunDirectory) -> list[str]:
    sizes, rollout = estimate(config, model), config.rollout
    learner = sizes.learner_state + sizes.activations
    disk, free = sizes.most_disk, free_disk(run)
    lines = [
        f"model     {sizes.parameters / 1e6:,.1f}M parameters, {sizes.trained / 1e6:,.1f}M of them trained",
        f"learner   about {gib(learner)} on each rank, {gib(sizes.activations)} of it for a micro-batch",
        f"engine    {gib(sizes.engine_weights)} of weights, and {gib(sizes.episode_cache)} for a longest episode",
        f"disk      up to {gib(disk)} for checkpoints and weights; {gib(free)} is free",
    ]
    smallest = min(cluster.gpus(), default=0) * _GIB
    limits = (
        (learner, smallest * config.train.gpus, "the learner", "Add train.workers, or lower train.micro_batch_tokens."),
        (
            sizes.engine_weights + sizes.episode_cache,
            smallest * rollout.gpus * GPU_SHARE,
            "an engine",
            "Raise rollout.gpus, or lower rollout.max_tokens.",
        ),
        (disk, free, "the run directory", "Lower train.keep_checkpoints, or set output_dir."),
    )
    return lines + [
        f"warning   {name} may need {gib(need)} and has {gib(room)}. {advice}"
        for need, room, name, advice in limits
        if 0 < room < need
    ]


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
        lines.append(f"learner   used at most {max(peaks):.1f} GiB of its GPU, on this small batch")
    return [*lines, "passed    two steps, a checkpoint, an evaluation and the export"]
