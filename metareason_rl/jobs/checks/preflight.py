"""Finds what would spoil a training run, before anything heavy starts. Each mistake is a `UserError`."""

from __future__ import annotations

import asyncio
import heapq
import os
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from metareason_rl.config.paths import named_paths
from metareason_rl.config.schema import Config
from metareason_rl.console import counted
from metareason_rl.data.traces import in_batches
from metareason_rl.jobs.checks.reward_dry_run import try_rewards
from metareason_rl.jobs.models import start_model
from metareason_rl.jobs.problems import selection
from metareason_rl.jobs.problems.preparing import prepared, say_share
from metareason_rl.launch import cluster, engines, tasks
from metareason_rl.runs import fingerprint
from metareason_rl.runs.directory import RunDirectory
from metareason_rl.runs.eval_set import EvalSet
from metareason_rl.task import Task
from rewards.compose import check_terms
from rollouts.engines import EngineSpec
from rollouts.errors import UserError
from rollouts.trajectory import Problem

if TYPE_CHECKING:
    from rollouts.transcript import ChatFormat

OPENED = 32
"""This many of the longest training problems are shown to the tokenizer, and as many others."""


@dataclass(frozen=True)
class Plan:
    task: Task
    roles: engines.Roles
    engine: EngineSpec
    model: str
    """Before any warm-up."""
    split: selection.Split
    problems: Sequence[Problem]
    eval_set: EvalSet
    """These two hold what can be graded of the split, prepared."""
    data: fingerprint.Fingerprint
    """Of the problems as they were read."""


def check(config: Config, run: RunDirectory) -> Plan:
    """Checks a training job, and returns what it will run with.

    The machines and models are checked first, and then the data. No weights of the policy are loaded.
    """
    rollout, settings = config.rollout, config.train
    if config.model.url:
        raise UserError("model.url: a model at an endpoint can be evaluated, but not trained")
    task = tasks.load_task(config)
    check_terms(config.rewards, config.judge is not None)
    needs = {"train": (settings.workers, settings.gpus), "rollout": (rollout.workers, rollout.gpus)}
    cluster.check_resources(needs)  # first, so that a machine with no GPU is not told to install vLLM
    roles = engines.Roles({"judge": config.judge}, cluster.gpus)
    cluster.check_resources(needs | roles.needs)
    engine, finished = engines.policy_engine(config), run.has_exported(settings.max_steps)
    if any(gpus for _, gpus in (needs | roles.needs).values()):
        cluster.check_toolchain()
    if config.judge and config.judge.url and not finished:
        models = roles.here()
        engines.with_models(models, engines.try_judge(config, models["judge"]))
    _check_transfer(config)
    model = start_model.before_warmup(config, run, config.model.name)
    from metareason_rl.jobs.checks import memory_estimate
    from rollouts.transcript import ChatFormat

    chat = ChatFormat.load(model)
    chat.check_tool_pictures()
    if not finished:
        memory_estimate.check(config, model, run)
    split = selection.split(config, task)
    scored = selection.limited(config, split.evaluation)
    given = fingerprint.of_problems("data.train", split.source) | fingerprint.of_problems("data.eval", scored)
    problems = selection.gradable(config, "data.train", split.training)
    held_out = selection.gradable(config, "data.eval", scored)
    given |= fingerprint.of_scored((problem.id, problem.question) for problem in held_out)
    if config.accept_changes or not run.has_progress():  # or they are the functions that it has trained with
        try_rewards(config, task, problems[0], model)
    problems, held_out = (prepared(config, task, part, on_cluster=True) for part in (problems, held_out))
    say_share(task, "data.train", problems)
    say_share(task, "data.eval", held_out)
    longest = heapq.nlargest(OPENED, problems, lambda p: len(f"{p.question}{p.choices}".encode(errors="replace")))
    some = [*longest, *random.Random(0).sample(problems, min(OPENED, len(problems)))]
    check_prompts(config, task, chat, model, {"data.train": some, "data.eval": held_out})
    return Plan(
        task, roles, engine, model, split, problems, selection.eval_set_of(config, task, scored, held_out), given
    )


def _check_transfer(config: Config) -> None:
    if config.train.transfer == "files":
        return
    if config.model.lora:
        raise UserError(
            "train.transfer: an adapter is small, and vLLM loads it only from a file; set train.transfer=files"
        )
    if os.environ.get("RAY_ADDRESS") and len({node["NodeManagerHostname"] for node in cluster.nodes()}) > 1:
        raise UserError("train.transfer: a broadcast stays within one machine; set train.transfer=files")


def check_prompts(
    config: Config, task: Task, chat: ChatFormat, model: str, sets: Mapping[str, Sequence[Problem]]
) -> None:
    """Refuses problems whose prompts are too long. Every one of these problems must fit the prompt's limit."""
    from rollouts.helper_model import context_length

    context, most = context_length(model), config.rollout.max_prompt_tokens
    if most >= context:
        raise UserError(
            f"rollout.max_prompt_tokens: {most} leaves no room to reply in the model's context of {context}"
        )

    async def length(problem: Problem) -> int:
        opening = await task.environment(problem, sandbox).open()
        try:
            return len(chat.opening(opening).ids)
        except ValueError as error:  # such as a picture 200 times as wide as it is high
            raise UserError(f"problem {problem.id} cannot be shown to the model: {error}") from error

    with task.sandbox() as sandbox:
        for key, problems in sets.items():
            lengths = asyncio.run(in_batches(map(length, counted(problems, "prompts", len(problems)))))
            if (longest := max(lengths)) > most:
                raise UserError(
                    f"{key}: the prompt of problem {problems[lengths.index(longest)].id} has {longest} tokens, and "
                    f"rollout.max_prompt_tokens is {most}. Set rollout.max_prompt_tokens={longest}, or remove the "
                    "problems that are too long."
                )


def check_shared_paths(config: Config, run: RunDirectory, plan: Plan) -> None:
    """Refuses a job whose files some node cannot see.

    Call it once the run is adopted. A node must see this very run directory, not only one of the same name.
    """
    pictures = {os.path.dirname(p.image): p.image for p in (*plan.problems, *plan.eval_set.problems) if p.image}
    named = {path: key for key, kind, path in named_paths(config) if kind != "data" and key != "model.name"}
    named |= {plan.model: "model.name"} | dict.fromkeys(list(pictures.values())[:OPENED], "data")
    paths = {path: key for path, key in named.items() if os.path.isabs(path) and os.path.exists(path)}
    about = run.path / "run.json"
    text = about.read_text()

    def unseen() -> list[str]:
        same = about.is_file() and about.read_text() == text
        return [path for path in paths if not os.path.exists(path)] if same else [str(about.parent)]

    for node in cluster.other_nodes():
        if missing := cluster.on_node(node, unseen):
            path = missing[0]
            raise UserError(
                f"{paths.get(path, 'output_dir')}: the node {node['NodeManagerAddress']} cannot see {path}. "
                "Put it on storage that every node mounts at the same path."
            )
