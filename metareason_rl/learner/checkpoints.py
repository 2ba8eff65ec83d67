"""Saves and restores a learner.

A checkpoint is a folder of safetensors with whole tensors, so it loads on any number of ranks and nothing in it is
unpickled. It gets its name only once it is complete. There is no random state to keep: dropout is off, and the
learning rate follows from the step.
"""

import json
import os
import shutil
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from metareason_rl.files.writing import replacing
from metareason_rl.learner import ranks
from metareason_rl.learner.background import Submit, at_once
from metareason_rl.learner.base import Learner
from metareason_rl.learner.publishing import write_tensors
from metareason_rl.runs import summary
from metareason_rl.runs.directory import RunDirectory, numbered
from metareason_rl.runs.stored import CARD, MANIFEST, write_card
from rollouts.errors import UserError
from rollouts.weights import read_tensors

VERSION = 2


def save(learner: Learner, run: RunDirectory, step: int, state: Mapping[str, Any], submit: Submit = at_once) -> None:
    """`state` is whatever else the loop needs to go on, as JSON."""
    folder, unfinished = run.checkpoints / f"step-{step:06d}", ExitStack()
    draft = unfinished.enter_context(replacing(folder)) if ranks.rank() == 0 else folder

    def seal() -> None:
        with unfinished:
            model = learner.model_config.model_dump(mode="json", include={"name", "dtype", "lora"})
            if Path(model["name"]).is_relative_to(run.path):  # so that the run can be moved
                model["name"] = os.path.relpath(model["name"], folder)
            files = {path.name: _crc(path) for path in draft.iterdir()}
            manifest = {"version": VERSION, "step": step, "model": model, "files": files, "state": state}
            (draft / MANIFEST).write_text(json.dumps(manifest, indent=1))
            write_card(learner.card, draft)
        _prune(run, learner.settings.keep_checkpoints)

    if ranks.rank() == 0:
        draft.mkdir()
    write_tensors(ranks.gathered(_tensors(learner)), draft, "state", submit)
    if ranks.rank() == 0:
        submit(seal, 0)


def restore(learner: Learner, run: RunDirectory) -> tuple[int, dict[str, Any]]:
    """Loads the newest sound checkpoint and returns its step and state, or (0, {}) if there is none."""
    found = ranks.from_first(_newest(run) if ranks.rank() == 0 else None)
    if isinstance(found, UserError):
        raise found
    if found is None:
        return 0, {}
    folder, manifest = found
    missing = set(learner.trainable)
    for key, tensor in read_tensors(folder):
        kind, name = key.split("/", 1)
        if name not in learner.trainable or (kind != "step" and tensor.shape != learner.trainable[name].shape):
            raise UserError(f"{folder} is of another model: it holds {name} with shape {tuple(tensor.shape)}")
        parameter = learner.trainable[name]
        if kind == "weight":
            missing.remove(name)
            with torch.no_grad():
                parameter.copy_(ranks.like(tensor, parameter))
        else:
            own = tensor if kind == "step" else ranks.like(tensor, parameter)
            learner.optimiser.state[parameter][kind] = own.clone()
    if missing:
        raise UserError(f"{folder} is of another model: it lacks {min(missing)}")
    return manifest["step"], manifest["state"]


def is_sound(folder: Path, manifest: Mapping[str, Any]) -> bool:
    return all((folder / name).is_file() and _crc(folder / name) == crc for name, crc in manifest["files"].items())


def _tensors(learner: Learner) -> Iterator[tuple[str, torch.Tensor]]:
    for name, parameter in learner.trainable.items():
        yield f"weight/{name}", parameter
        for kind, tensor in learner.optimiser.state.get(parameter, {}).items():
            yield f"{kind}/{name}", tensor


def _crc(path: Path) -> int:
    value = 0
    with path.open("rb") as file:
        while block := file.read(1 << 24):
            value = zlib.crc32(block, value)
    return value


def _newest(run: RunDirectory) -> tuple[Path, dict[str, Any]] | UserError | None:
    for folder in reversed(numbered(run.checkpoints).values()):
        try:
            manifest = json.loads((folder / MANIFEST).read_text())
            if manifest["version"] > VERSION:
                return UserError(f"{folder} was written by a newer release of metareason-rl; upgrade to resume it")
            if is_sound(folder, manifest):
                return folder, manifest
            cause = "a file does not match its checksum"
        except (OSError, ValueError, KeyError, TypeError) as error:
            cause = str(error)
        # Renamed, so that pruning does not count it among the sound ones.
        damaged = folder.with_name(f"damaged-{folder.name}")
        shutil.rmtree(damaged, ignore_errors=True)
        folder.rename(damaged)
        run.note(f"warning: skipping the damaged checkpoint {folder.name}: {cause}")
    return None


def _prune(run: RunDirectory, keep: int) -> None:
    best = summary.best(run).get("step")
    for step, folder in list(numbered(run.checkpoints).items())[:-keep]:
        only_ours = all(name in (MANIFEST, CARD) or name.startswith("state") for name in os.listdir(folder))
        if step != best and only_ours and not folder.is_symlink():
            shutil.rmtree(folder)
