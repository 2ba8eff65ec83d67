"""Supervised fine-tuning, in one stage or several."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from metareason_rl.config.layers import derived
from metareason_rl.config.optimisation import Stage
from metareason_rl.config.schema import Config
from metareason_rl.console import say
from metareason_rl.data.bad_rows import skipped_rows
from metareason_rl.data.traces import TraceFiles, check_kinds, holds_traces, write_traces
from metareason_rl.jobs.models import start_model
from metareason_rl.jobs.problems import selection, sft_record
from metareason_rl.jobs.problems.sources import is_generated, read, training_problems
from metareason_rl.jobs.running import learner_launcher
from metareason_rl.jobs.running.following import followed
from metareason_rl.launch import cluster, tasks
from metareason_rl.launch.learner_specs import sft_spec
from metareason_rl.runs import checkpoint_files, fingerprint, migrations
from metareason_rl.runs.directory import RunDirectory, ending, parent_key
from metareason_rl.runs.fingerprint import Fingerprint
from rollouts.errors import UserError
from rollouts.trajectory import Problem

Source = str | list[Problem]  # a file of traces, or problems that hold their own


def fine_tune(config: Config) -> dict[str, Any]:
    """Runs or resumes SFT, and returns the summary. Stages before the last are runs of their own inside this one."""
    run = RunDirectory.of(config, "sft")
    stages = [_staged(config, stage) for stage in config.sft.stages or (Stage(),)]
    sources = [_sources(stage) for stage in stages]
    data = _fingerprint(config, stages, sources)
    cluster.check_resources({"sft": (config.sft.workers, config.sft.gpus)})
    if config.sft.gpus:
        cluster.check_toolchain()

    if not run.has_exported(stages[-1].sft.max_steps):
        checkpoint_files.newest_sound(run)
    with run.locked():
        work = run.adopt("sft", config, data)
        if skipped := sum(skipped_rows(one) for found in sources for one in found if not isinstance(one, str)):
            run.update("run", skipped_rows=skipped)
        say(f"run       {run.path}")
        model = config.model.name
        for number, (stage, found) in enumerate(zip(stages, sources, strict=True), 1):
            here = run if number == len(stages) else RunDirectory(run.path / f"stage-{number}")
            if here is run:
                _run_stage(stage, model, here, run, found)
            elif not here.final.exists():
                here.describe("sft", stage, work, work["sft.data"], migrations.run(here.path, here.read("run"), work))
                try:
                    _run_stage(stage, model, here, run, found)
                except BaseException as error:
                    run.write("summary", here.read("summary") | ending(error))
                    raise
            model = str(here.final)
    return run.read("summary")


def _staged(config: Config, stage: Stage) -> Config:
    """Returns the config of one stage."""
    settings = {
        f"sft.{key}": value for key, value in stage.model_dump(mode="json").items() if value and key != "freeze"
    }
    if stage.freeze is not None:
        settings["model.freeze"] = list(stage.freeze)
    try:
        return derived(config, "sft.stages", settings | {"sft.stages": []})
    except UserError as error:
        raise UserError(f"sft.stages: {str(error).removeprefix('model: ')}") from None


def _sources(config: Config) -> list[Source]:
    task = tasks.load_task(config)
    if _generates(config):
        count = min(config.data.generated, config.sft.max_steps * config.sft.batch_size)
        return [training_problems(config, task, count)]
    sources: list[Source] = []
    for name in config.sft.data or (config.data.described("train"),):
        if (config.sft.data or not config.data.mixture) and holds_traces(Path(name)):
            sources.append(name)
            continue
        # GRPO will hold out the same part of these problems, which must be new to the model.
        problems = _trainable(config, name) if config.sft.data else list(selection.split(config, task).training)
        sources.append(problems)
        lacking = [problem.id for problem in problems if "turns" not in problem.extra]
        if lacking and not task.traces.generated:
            raise UserError(
                f"{name}: {len(lacking)} problems, such as {lacking[0]}, are neither traces nor generated. "
                "Make traces of them with `metareason data traces`."
            )
    return sources


def _trainable(config: Config, name: str) -> list[Problem]:
    """Returns the problems of a file in `sft.data`, less the part that GRPO would hold out of that file."""
    problems, data = read(config.data, name), config.data
    if data.hold_out_by == "exact" or data.eval or data.train_on_eval or len(problems) < 2:
        return problems
    held_out = selection.held_out_of(config, problems)
    say(f"data      {len(held_out)} of the {len(problems)} problems of {name} are held out, and so are not trained on")
    return [problem for problem in problems if problem.id not in held_out]


def _generates(config: Config) -> bool:
    return not config.sft.data and is_generated(config.data.train, tasks.load_task(config))


def _fingerprint(config: Config, stages: Sequence[Config], sources: Sequence[Sequence[Source]]) -> Fingerprint:
    """Returns the fingerprint of every stage's data.

    Reading the traces also finds a bad one before anything heavy starts.
    """
    digests, pictures, rest = [], list[Path](), []
    for stage, found in zip(stages, sources, strict=True):
        texts, kinds = [json.dumps([stage.sft.role, stage.sft.kinds])], set[str]()
        for source in found:
            if isinstance(source, str):
                for folder, row in TraceFiles([source], stage.sft.role).rows:
                    texts.append(json.dumps(row["messages"]))
                    rest.append(fingerprint.digest([json.dumps(row["tools"])]))
                    pictures += folder.named_in(row["messages"])
                    kinds.add(str(row["kind"]))
                continue
            if _generates(stage):  # a longer run generates more of the same problems
                generator = fingerprint.of_settings(stage, ["data.generator"])
                texts.append(json.dumps([stage.data.model_dump()["train"], *generator.values(), *stage.data.levels]))
            else:
                given, *parts = fingerprint.of_problems("data", source).values()
                texts, rest = [*texts, given.lstrip("#")], rest + parts
            if stage.sft.kinds:
                kinds |= {trace.kind for trace in tasks.load_task(stage).sft_traces(source[:32], checked=True)}
        check_kinds(stage.sft.kinds, kinds)
        digests.append(fingerprint.digest(texts).lstrip("#"))
    return {
        "sft.data": "#" + "+".join(digests),
        "a picture of sft.data": fingerprint.of_files(dict.fromkeys(pictures)),
        "another part of sft.data": fingerprint.digest(rest),
        # A stage that has ended is not run again.
        "sft.stages": fingerprint.digest(one.model_dump_json(exclude={"data"}) for one in config.sft.stages[:-1]),
    }


def _run_stage(config: Config, named: str, run: RunDirectory, job: RunDirectory, sources: Sequence[Source]) -> None:
    """Trains one stage, from the model that the user `named` or that the stage before it made."""
    from metareason_rl.jobs.checks import memory_estimate
    from metareason_rl.learner.model_parts import describe_path
    from rollouts.transcript import ChatFormat

    settings, model = config.sft, config.model
    start = start_model.before_warmup(config, run, named)
    ChatFormat.load(start, model.thinking).check_tool_pictures()
    if not run.has_exported(settings.max_steps):
        memory_estimate.check(config, start, run, sft=True)
    if not run.rows():
        run.update("run", parent=parent_key(named))
    learns = f"LoRA of rank {model.lora.rank}" if model.lora else f"frozen: {', '.join(model.freeze) or 'nothing'}"
    say(f"model     {named} as the {settings.role}; {learns}")
    run.update(
        "run", learner_path=(path := describe_path(memory_estimate.model_config(start), settings.share_prefixes))
    )
    say(f"learner   {path}")
    say(f"plan      {settings.max_steps} steps of {settings.batch_size} traces; {settings.workers} × learner")
    with followed(config, run, "sft", settings.max_steps):
        if run.has_exported(settings.max_steps):
            return
        files = [
            source if isinstance(source, str) else _write(config, source, run.path / "traces" / f"{index}.jsonl")
            for index, source in enumerate(sources)
        ]
        sft_record.record(run, files)
        spec = sft_spec(config, start_model.keep_a_copy(start, run, job.path), files)
        learner_launcher.Ranks(spec, run, cluster.cpu_threads(settings.workers)).fit()


def _write(config: Config, problems: Sequence[Problem], path: Path) -> str:
    say(f"data      replaying {len(problems)} generated problems")
    write_traces(tasks.load_task(config).sft_traces(problems, checked=True), path)
    return str(path)
