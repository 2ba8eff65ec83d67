"""Turns a model's name into something that transformers loads. What must be built for that is cached."""

import hashlib
import importlib.metadata
import json
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from filelock import FileLock

from metareason_rl.config.home import home
from metareason_rl.config.models import ModelConfig
from metareason_rl.config.schema import Config
from metareason_rl.files.writing import replacing
from metareason_rl.launch.tasks import load_task
from metareason_rl.runs import fingerprint, migrations, model_folders
from metareason_rl.runs.fingerprint import Fingerprint
from metareason_rl.task import Task
from rollouts.errors import UserError
from rollouts.weights import adapter_config

WARMUP_SEED = 2**31
"""No run's seed, so that what is built or warmed up has never seen a run's training problems."""


def is_toy(model: str) -> bool:
    return model == "tiny"


def is_out_of_reach(model: str) -> bool:
    """Whether this is a hub model whose files are not in the cache, and which this machine cannot fetch."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

    if os.path.isdir(model):
        return False
    try:
        hf_hub_download(model, "config.json")
    except (HfHubHTTPError, LocalEntryNotFoundError):
        return True
    return False


def cache_folder(name: str, work: Fingerprint) -> Path:
    text = json.dumps([importlib.metadata.version("metareason-rl"), work], sort_keys=True)
    folder = home() / "cache" / f"{name}-{hashlib.blake2b(text.encode(), digest_size=6).hexdigest()}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    return folder


def base_model(config: Config, name: str | None = None) -> str:
    """Returns a folder or hub name for the policy before any warm-up, building it if need be.

    `name` stands in for `model.name`, as the model of an earlier stage of SFT does.
    """
    name, task = name or config.model.name, load_task(config)
    if build := partial(_build_toy, task) if is_toy(name) else task.models.builders.get(name):
        return _built(build, name, fingerprint.of_settings(config, [*config.shown, "data.generator"]))
    return resolve_model(name, "model.name")


def resolve_model(name: str, key: str) -> str:
    """Returns a hub name, or a folder in the form of a `final/`."""
    if not os.path.isdir(name):
        if re.search(r"^[/.~]|/.*/|/(final|adapter)$", name):
            raise UserError(f"{key}: there is no folder {name}")
        return name
    folder = migrations.exact_model(Path(name))
    if folder.name == "adapter" and (folder.parent / "config.json").is_file():
        return str(folder.parent)
    if not model_folders.base_of(folder):
        return name
    present_base(folder, key)
    from metareason_rl.learner.exporting import make_whole

    return _built(partial(make_whole, folder), "whole", fingerprint.of_model(key, str(folder)))


def present_base(folder: Path, key: str) -> str:
    """Returns the base of a checkpoint or an adapter, and raises if that is gone."""
    base = str(model_folders.base_of(folder))
    if os.path.isabs(base) and not os.path.isdir(base):
        raise UserError(f"{key}: {folder} holds only what was trained on top of {base}, which is gone")
    return base


def in_precision(model: str, dtype: str) -> str:
    """Returns a whole model, fit to be loaded in `dtype`. In bf16, an adapter has to be apart from its base."""
    if dtype == "float32" or not os.path.isdir(model) or not model_folders.adapter_of(Path(model)):
        return model
    from metareason_rl.learner.exporting import unmerge

    return _built(partial(unmerge, Path(model)), "unmerged", fingerprint.of_model("model", model))


def for_training(model: str, settings: ModelConfig) -> str:
    """Returns a whole model, fit to be trained as `settings` say.

    Full weights are fp32, and so keep a merged update.
    """
    adapter = model_folders.adapter_of(Path(model)) if os.path.isdir(model) else None
    if not (adapter and settings.lora) or settings.dtype == "float32":
        return model
    saved = adapter_config(adapter)
    if (saved["r"], saved["lora_alpha"]) != (settings.lora.rank, settings.lora.alpha):
        raise UserError(
            f"model.lora: in bf16 training goes on from the model's own adapter, so set model.lora.rank={saved['r']} "
            f"and model.lora.alpha={saved['lora_alpha']}. For a new adapter, set model.dtype=float32."
        )
    return in_precision(model, settings.dtype)


def _built(build: Callable[[Path], None], name: str, work: Fingerprint) -> str:
    folder = cache_folder(name, work)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            with replacing(folder) as draft:
                build(draft)
    return str(folder)


def _build_toy(task: Task, folder: Path) -> None:
    from metareason_rl.launch.tiny_policy import build

    traces = list(task.sft_traces(task.problems(300, WARMUP_SEED, "train")))
    texts = [message.text for trace in traces for message in trace.messages]
    names = [" ".join(tool["function"]["name"] for tool in trace.tools) for trace in traces]
    build(folder, texts + names, task.models.tiny_words)
