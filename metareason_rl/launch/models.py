"""Turns a model's name into something that transformers loads. What must be built for that is cached."""

import hashlib
import importlib.metadata
import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from filelock import FileLock

from metareason_rl.config.home import home
from metareason_rl.config.schema import Config
from metareason_rl.files.writing import replacing
from metareason_rl.launch.tasks import load_task
from metareason_rl.runs import fingerprint
from metareason_rl.runs.fingerprint import Fingerprint
from metareason_rl.task import Task
from rollouts.errors import UserError

WARMUP_SEED = 2**31
"""No run's seed, so that what is built or warmed up has never seen a run's training problems."""


def is_toy(model: str) -> bool:
    return model == "tiny"


def cache_folder(name: str, work: Fingerprint) -> Path:
    text = json.dumps([importlib.metadata.version("metareason-rl"), work], sort_keys=True)
    folder = home() / "cache" / f"{name}-{hashlib.blake2b(text.encode(), digest_size=6).hexdigest()}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    return folder


def base_model(config: Config) -> str:
    """The policy, before any warm-up."""
    name, task = config.model.name, load_task(config)
    if build := partial(_build_toy, task) if is_toy(name) else task.models.get(name):
        return _built(build, name, fingerprint.of_settings(config, [*config.shown, "data.generator"]))
    return loadable(name, "model.name")


def loadable(name: str, key: str) -> str:
    if Path(name, "checkpoint.json").is_file():
        from metareason_rl.learner.checkpoints import export_checkpoint

        return _built(partial(export_checkpoint, Path(name)), "checkpoint", fingerprint.of_model(key, name))
    if re.search(r"^[/.~]|/.*/|/final$", name) and not Path(name).is_dir():
        raise UserError(f"{key}: there is no folder {name}")
    return name


def _built(build: Callable[[Path], None], name: str, work: Fingerprint) -> str:
    folder = cache_folder(name, work)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            with replacing(folder) as draft:
                build(draft)
    return str(folder)


def _build_toy(task: Task, folder: Path) -> None:
    from metareason_rl.launch.tiny import build

    traces = list(task.worked(task.problems(300, WARMUP_SEED, "train")))
    texts = [message.text for trace in traces for message in trace.messages]
    names = [" ".join(tool["function"]["name"] for tool in trace.tools) for trace in traces]
    build(folder, texts + names, task.tiny_words)
