"""Finds what would spoil a training run, before anything heavy starts. Each mistake is a `UserError`."""

from __future__ import annotations

import asyncio
import heapq
import os
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from metareason_rl.config.data import Source
from metareason_rl.config.layers import derived
from metareason_rl.config.paths import named_paths
from metareason_rl.config.schema import Config
from metareason_rl.console import counted
from metareason_rl.data.traces import in_batches
from metareason_rl.jobs.checks import teaching
from metareason_rl.jobs.checks.reward_dry_run import try_rewards
from metareason_rl.jobs.models import start_model
from metareason_rl.jobs.problems import selection
from metareason_rl.jobs.problems.preparing import prepared, say_share
from metareason_rl.jobs.problems.sources import is_generated
from metareason_rl.launch import cluster, engines, tasks
from metareason_rl.launch.models import base_model, is_out_of_reach, resolve_model
from metareason_rl.runs import checkpoint_files, fingerprint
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
_SAMPLE = 4
"""Generated problems of each split, in a check that is not followed by a run."""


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
    learner_path: str
    """How the learner will run the model, in words."""


class Outline(NamedTuple):
    """What the checks found out without a cluster."""

    unchecked: list[str]
    training_problems: int
    held_out_problems: int


def check(config: Config, run: RunDirectory) -> Plan:
    """Checks a training job, and returns what it will run with. No weights of the policy are loaded."""
    task = _check_settings(config)
    roles = _check_cluster(config)
    engine, finished = engines.policy_engine(config), run.has_exported(config.train.max_steps)
    if not finished:
        checkpoint_files.newest_sound(run)
        _check_judge(config)
    model = start_model.before_warmup(config, run, config.model.name)

    from metareason_rl.jobs.checks import memory_estimate
    from metareason_rl.learner.model_parts import describe_path

    chat = _check_template(model, config.model.thinking)
    if not finished:
        _check_engines(config, model)
        if config.train.distillation:
            teaching.check_teacher(config, model)
        memory_estimate.check(config, model, run)
    learner_path = describe_path(memory_estimate.model_config(model), config.train.share_prefixes)

    split = selection.without_what_sft_saw(config, task, selection.split(config, task))
    scored = selection.limited(config, split.evaluation)
    problems = selection.gradable(config, "data.train", split.training)
    held_out = selection.gradable(config, "data.eval", scored)
    data = fingerprint.of_problems("data.train", split.source) | fingerprint.of_problems("data.eval", scored)
    data |= fingerprint.of_scored((problem.id, problem.question) for problem in held_out)
    if config.accept_changes or not run.has_progress():  # or they are the functions that it has trained with
        try_rewards(config, task, problems[0], model)
    problems = prepared(config, task, problems, on_cluster=True)
    held_out = prepared(config, task, held_out, on_cluster=True)
    say_share(task, "data.train", problems)
    say_share(task, "data.eval", held_out)
    if config.data.hints:
        problems = teaching.with_hint_sources(config, task, problems)
    data |= teaching.fingerprint_of(config)
    check_prompts(config, task, chat, model, {"data.train": _longest_and_others(problems), "data.eval": held_out})
    return Plan(
        task,
        roles,
        engine,
        model,
        split,
        problems,
        selection.eval_set_of(config, task, scored, held_out),
        data,
        learner_path,
    )


def check_without_cluster(config: Config) -> Outline:
    """Makes those of the checks that need no GPU, on a sample of any generated problems."""
    task = _check_settings(config)
    model, unchecked = base_model(config), []
    _check_engines(config, model)
    if is_out_of_reach(model):
        chat = None
        unchecked.append(f"the chat template and the prompts' lengths, since {model} cannot be fetched here")
    else:
        chat = _check_template(model, config.model.thinking)
    if config.judge and not config.judge.url and is_out_of_reach(resolve_model(config.judge.model, "judge.model")):
        unchecked.append(f"the judge, since {config.judge.model} cannot be fetched here")
    else:
        _check_judge(config)
    if config.train.distillation and config.teacher:
        if chat and not is_out_of_reach(config.teacher.model):
            teaching.check_teacher(config, model)
        else:
            unchecked.append("the teacher's tokenizer, since it or the policy cannot be fetched here")

    sample = {
        "data.generated": min(config.data.generated, _SAMPLE),
        "eval.generated": min(config.eval.generated, _SAMPLE),
    }
    split = selection.split(derived(config, "the sample", sample), task)
    problems = _longest_and_others(selection.gradable(config, "data.train", split.training))
    held_out = selection.gradable(config, "data.eval", selection.limited(config, split.evaluation))
    try_rewards(config, task, problems[0], model if chat else None)
    problems, held_out = (prepared(config, task, part, ask=False) for part in (problems, held_out))
    selection.eval_set_of(config, task, held_out, held_out)
    if chat:
        check_prompts(config, task, chat, model, {"data.train": problems, "data.eval": held_out})

    def in_full(problems: Sequence[Problem], named: Mapping[str, Source], whole: object, generated: int) -> int:
        sampled = [name for name, one in named.items() if is_generated(one.source, task)]
        if not named and is_generated(whole, task):
            return generated
        return sum(problem.source not in sampled for problem in problems) + generated * len(sampled)

    data = config.data
    scored = len(held_out)
    if not selection.is_split(config, task):
        scored = in_full(held_out, data.sets, data.eval, config.eval.problems or config.eval.generated)
    return Outline(unchecked, in_full(split.training, data.mixture, data.train, data.generated), scored)


def _check_settings(config: Config) -> Task:
    """Checks what needs no model, data or cluster, and returns the task."""
    if config.model.url:
        raise UserError("model.url: a model at an endpoint can be evaluated, but not trained")
    task = tasks.load_task(config)
    check_terms(config.rewards, config.judge is not None)
    if config.warmup == "drills" and not task.traces.drills:
        raise UserError("warmup: this environment has no drills. Set warmup=generated or null.")
    _check_transfer(config)
    teaching.check_settings(config)
    return task


def _check_cluster(config: Config) -> engines.Roles:
    """Refuses a job that the cluster cannot hold, and returns the roles that are to run on it."""
    rollout, train = config.rollout, config.train
    needs = {"train": (train.workers, train.gpus), "rollout": (rollout.workers, rollout.gpus)}
    cluster.check_resources(needs)  # first, so that a machine with no GPU is not told to install vLLM
    roles = engines.Roles(engines.training_roles(config), cluster.gpus)
    cluster.check_resources(needs | roles.needs)
    if any(gpus for _, gpus in (needs | roles.needs).values()):
        cluster.check_toolchain()
    return roles


def _check_judge(config: Config) -> None:
    """Asks a judge at an endpoint for one verdict, or loads a local judge's chat format."""
    if config.judge and config.judge.url:
        models = engines.Roles({"judge": config.judge}, list).here()
        engines.with_models(models, engines.try_judge(config, models["judge"]))
    elif config.judge:
        from rollouts.transcript import ChatFormat

        ChatFormat.load(resolve_model(config.judge.model, "judge.model"))


def _check_template(model: str, thinking: bool | None) -> ChatFormat:
    from rollouts.transcript import ChatFormat

    chat = ChatFormat.load(model, thinking)
    chat.check_tool_pictures()
    return chat


def _check_engines(config: Config, model: str) -> None:
    """Refuses a model that cannot be trained, and settings under which its engines would not start."""
    from metareason_rl.jobs.checks.memory_estimate import model_config
    from metareason_rl.learner.model_parts import check_supported
    from rollouts import architectures
    from rollouts.engines.vllm import unknown_architecture, unknown_arguments
    from rollouts.families import check_vllm_runs_it_on_a_cpu, has_known_layout

    rollout = config.rollout
    unknown_to_vllm = os.path.isdir(model) and architectures.register(model)
    architecture = model_config(model)
    check_supported(model, architecture)
    if rollout.engine == "transformers":
        if rollout.gpus > 1:
            raise UserError("rollout.gpus: the transformers engine uses at most one GPU")
        return
    if (unknown_to_vllm and rollout.gpus) or (
        not has_known_layout(architecture) and unknown_architecture(architecture)
    ):
        raise UserError(f"vLLM does not know the architecture of {model}; set rollout.engine=transformers")
    if not rollout.gpus and engines.policy_engine(config).kind == "vllm":
        check_vllm_runs_it_on_a_cpu(model, architecture)
    heads = architecture.get_text_config().num_attention_heads
    if rollout.gpus > 1 and heads % rollout.gpus:
        raise UserError(f"rollout.gpus: the model's {heads} attention heads cannot be split over {rollout.gpus:g} GPUs")
    if rollout.vllm and (unknown := unknown_arguments(rollout.vllm)):
        raise UserError(f"rollout.vllm: vLLM has no argument {unknown[0]}")


def _longest_and_others(problems: Sequence[Problem]) -> list[Problem]:
    longest = heapq.nlargest(OPENED, problems, lambda p: len(f"{p.question}{p.choices}".encode(errors="replace")))
    return [*longest, *random.Random(0).sample(problems, min(OPENED, len(problems)))]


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
