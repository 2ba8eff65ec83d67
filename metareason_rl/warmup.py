"""The model that GRPO starts from: built if it is `tiny`, and given a short SFT if the preset asks. Both are cached."""

from __future__ import annotations

import asyncio
import hashlib
import importlib.metadata
import itertools
import json
import random
import re
import shutil
import string
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from filelock import FileLock

from metareason_rl import cluster, launch, tasks
from metareason_rl.config import Config
from metareason_rl.console import say
from metareason_rl.data.traces import Trace, in_batches, replay, write_traces
from metareason_rl.geometry import toolbox
from metareason_rl.geometry.calls import format_call
from metareason_rl.geometry.figure import Figure
from metareason_rl.home import home
from metareason_rl.run_directory import RunDirectory
from rollouts.errors import UserError
from rollouts.trajectory import Problem

_DRILLS = 32  # enough to show a format, and few enough that the features of their pictures stay cached
_WARMUP_SEED = 2**31  # no run's seed, so the warm-up never sees a run's training problems


def _cache(name: str, *recipe: object) -> Path:
    text = json.dumps([importlib.metadata.version("metareason-rl"), *recipe], sort_keys=True)
    folder = home() / "cache" / f"{name}-{hashlib.blake2b(text.encode(), digest_size=6).hexdigest()}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    return folder


def base_model(config: Config) -> str:
    """`model.name` as transformers can load it."""
    if (manifest := Path(config.model.name, "checkpoint.json")).is_file():
        return _built(_cache("checkpoint", str(manifest), manifest.read_text()), partial(_export, manifest.parent))
    if re.search(r"^[/.~]|/.*/|/final$", config.model.name) and not Path(config.model.name).is_dir():
        raise UserError(f"model.name: there is no folder {config.model.name}")
    if config.model.name != "tiny":
        return config.model.name
    return _built(_cache("tiny", config.environment, config.data.generator), partial(_build_tiny, config))


def _built(folder: Path, build: Callable[[Path], None]) -> str:
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            build(folder.with_suffix(".partial"))
            folder.with_suffix(".partial").rename(folder)
    return str(folder)


def _export(checkpoint: Path, folder: Path) -> None:
    from metareason_rl.learner.checkpoints import export_checkpoint

    export_checkpoint(checkpoint, folder)


def _build_tiny(config: Config, folder: Path) -> None:
    from metareason_rl.tiny.model import build

    problems = tasks.generate(config, 300, "train", _WARMUP_SEED)
    traces = _replayed(config, [(problem, problem.extra["turns"]) for problem in problems])
    texts = [message.text for trace in traces for message in trace.messages]
    build(folder, texts + [" ".join(tool["function"]["name"] for tool in trace.tools) for trace in traces])


def warmed_model(config: Config, problems: Sequence[Problem]) -> str:
    """`problems` are the run's training problems, which drills are made from."""
    base = base_model(config)
    if not config.warmup:
        return base
    source = tasks.fingerprint(problems) if config.warmup == "drills" else config.data.generator
    learning = config.sft.model_dump(include={"max_steps", "batch_size", "learning_rate", "warmup_steps", "decay"})
    shown = config.model_dump(mode="json", include={"model", "environment", config.environment})
    run = RunDirectory(_cache("warm-up", config.warmup, source, learning, shown))
    with FileLock(f"{run.path}.lock"):
        if run.final.exists():
            say(f"warm-up   cached in {run.path}")
            return str(run.final)
        count = config.sft.max_steps * config.sft.batch_size
        say(f"warm-up   {config.sft.max_steps} steps of SFT on {config.warmup} traces; done once, then cached")
        if config.warmup == "drills":
            scripts = _drills(problems, min(count, _DRILLS))
        else:
            scripts = [(p, p.extra["turns"]) for p in tasks.generate(config, count, "train", _WARMUP_SEED)]
        traces = run.path / "traces" / "traces.jsonl"
        config = config.changed("model", name=base).changed("sft", data=(str(traces),))
        config = config.model_copy(update={"seed": 0, "rewards": Config.model_fields["rewards"].default})
        with run.locked():
            run.adopt("sft", config, source)
            with launch.watched(config, run, "warm-up", config.sft.max_steps):
                write_traces(_replayed(config, scripts), traces)
                launch.fit("sft", config, config.sft, run, cluster.cpu_threads(config.sft.workers))
        shutil.rmtree(traces.parent)
        shutil.rmtree(run.checkpoints)
    return str(run.final)


def _replayed(config: Config, scripts: Sequence[tuple[Problem, Sequence[str]]]) -> list[Trace]:
    task = tasks.load_task(config)
    with task.sandbox() as sandbox:
        work = (replay(problem, task.environment(problem, sandbox), turns) for problem, turns in scripts)
        return [trace for trace, _ in asyncio.run(in_batches(work))]


def _drills(problems: Sequence[Problem], count: int) -> list[tuple[Problem, Sequence[str]]]:
    """Scripts that join two points and then state the answer. They teach the format, and no geometry."""
    rng = random.Random(0)
    scripts: list[tuple[Problem, Sequence[str]]] = []
    for problem in rng.sample(problems, len(problems)):
        if len(scripts) < count and problem.answer is not None and (call := _joining_call(problem, rng)):
            parts = [problem.answer] if isinstance(problem.answer, str) else problem.answer
            if problem.choices and parts[0] in problem.choices:
                parts = [string.ascii_uppercase[problem.choices.index(parts[0])]]
            scripts.append(
                (problem, [call, "<answer>" + " ".join(f"\\boxed{{{part}}}" for part in parts) + "</answer>"])
            )
    if not scripts:
        raise UserError("warmup: drills need problems that have a figure and an answer. Set warmup=generated or null.")
    return scripts


def _joining_call(problem: Problem, rng: random.Random) -> str | None:
    """A successful call on two points that the question names."""
    if "figure" not in problem.extra:
        return None
    figure = Figure.from_json(problem.extra["figure"])
    words = "".join(word for word in problem.question.replace("{", " ").replace("}", " ").split() if word.isupper())
    pairs = list(itertools.combinations([name for name in problem.extra["figure"]["points"] if name in words], 2))
    for start, end in rng.sample(pairs, len(pairs)):
        if toolbox.apply(figure, {"name": "draw_segment", "arguments": {"start": start, "end": end}}).ok:
            return format_call("draw_segment", {"start": start, "end": end})
    return None
