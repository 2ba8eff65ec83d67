"""Supervised fine-tuning, in one stage or several."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from metareason_rl.config.schema import Config, ModelConfig, Stage
from metareason_rl.console import say
from metareason_rl.data.traces import TraceFiles, check_kinds, holds_traces, write_traces
from metareason_rl.jobs import running
from metareason_rl.jobs.problems import read
from metareason_rl.launch import cluster, tasks
from metareason_rl.launch.models import base_model
from metareason_rl.runs import fingerprint
from metareason_rl.runs.directory import RunDirectory, parent_key
from rollouts.errors import UserError
from rollouts.trajectory import Problem

Source = str | list[Problem]  # a file of traces, or problems that hold their own


def fine_tune(config: Config) -> dict[str, Any]:
    """Runs or resumes SFT, and returns the summary. Stages before the last are runs of their own inside this one."""
    cluster.quieten()
    config, run = RunDirectory.of(config, "sft")
    stages = [_staged(config, stage) for stage in config.sft.stages or (Stage(),)]
    sources = [_sources(stage) for stage in stages]
    prints = [_fingerprint(stage, found) for stage, found in zip(stages, sources, strict=True)]
    cluster.check_resources({"sft": (config.sft.workers, config.sft.gpus)})

    with run.locked():
        run.adopt("sft", config, {"sft.data": "#" + "+".join(prints)})
        say(f"run       {run.path}")
        model = base_model(config)
        from rollouts.transcript import ChatFormat

        ChatFormat.load(model).check_tool_pictures()
        for number, (stage, found, data) in enumerate(zip(stages, sources, prints, strict=True), 1):
            here = run if number == len(stages) else RunDirectory(run.path / f"stage-{number}")
            parent = parent_key(model if number > 1 else config.model.name)
            if here is run:
                _run_stage(stage.changed("model", name=model), here, found, parent)
            elif not here.final.exists():
                here.path.mkdir(exist_ok=True)
                here.adopt("sft", stage, {"sft.data": f"#{data}"})
                try:
                    _run_stage(stage.changed("model", name=model), here, found, parent)
                except BaseException:
                    run.write("summary", here.read("summary"))
                    raise
            model = str(here.final)
    return run.read("summary")


def _staged(config: Config, stage: Stage) -> Config:
    own = {key: value for key, value in stage if value and key != "freeze"}
    freeze = config.model.freeze if stage.freeze is None else stage.freeze
    try:
        model = ModelConfig.model_validate(config.model.model_dump() | {"freeze": freeze})
    except ValidationError as error:
        raise UserError(f"sft.stages: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from None
    return config.changed("sft", stages=(), **own).model_copy(update={"model": model})


def _sources(config: Config) -> list[Source]:
    names = config.sft.data or ((config.data.train,) if config.data.train else ())
    if not names:
        count = min(config.data.generated, config.sft.max_steps * config.sft.batch_size)
        return [list(tasks.load_task(config).problems(count, config.seed, "train"))]
    sources: list[Source] = []
    for name in names:
        if holds_traces(Path(name)):
            sources.append(name)
            continue
        sources.append(problems := read(config, name))
        lacking = [problem.id for problem in problems if "turns" not in problem.extra]
        if lacking and not tasks.load_task(config).traces:
            raise UserError(
                f"{name}: {len(lacking)} problems, such as {lacking[0]}, are neither traces nor generated. "
                "Make traces of them with `metareason data traces`."
            )
    return sources


def _fingerprint(config: Config, sources: Sequence[Source]) -> str:
    """Reading the traces also finds a bad one before anything heavy starts."""
    digest = hashlib.blake2b(json.dumps([config.sft.role, config.sft.kinds]).encode(), digest_size=8)
    kinds = set()
    for source in sources:
        if isinstance(source, str):
            for _, row in TraceFiles([source], config.sft.role).rows:
                digest.update(json.dumps(row["messages"]).encode())
                kinds.add(str(row["kind"]))
        else:
            digest.update(fingerprint.of_problems("data", source)["data"].lstrip("#").encode())
            if config.sft.kinds:
                kinds |= {trace.kind for trace in tasks.load_task(config).worked(source[:32], checked=True)}
    check_kinds(config.sft.kinds, kinds)
    return digest.hexdigest()


def _run_stage(config: Config, run: RunDirectory, sources: Sequence[Source], parent: str | None) -> None:
    settings, model = config.sft, config.model
    run.update("run", parent=parent)
    learns = f"LoRA of rank {model.lora.rank}" if model.lora else f"frozen: {', '.join(model.freeze) or 'nothing'}"
    say(f"model     {model.name} as the {settings.role}; {learns}")
    say(f"plan      {settings.max_steps} steps of {settings.batch_size} traces; {settings.workers} × learner")
    with running.watched(config, run, "sft", settings.max_steps):
        files = [
            source if isinstance(source, str) else _write(config, source, run.path / "traces" / f"{index}.jsonl")
            for index, source in enumerate(sources)
        ]
        threads = cluster.cpu_threads(settings.workers)
        running.fit("sft", config.changed("sft", data=tuple(files)), settings, run, threads)


def _write(config: Config, problems: Sequence[Problem], path: Path) -> str:
    say(f"data      replaying {len(problems)} generated problems")
    write_traces(tasks.load_task(config).worked(problems, checked=True), path)
    return str(path)
