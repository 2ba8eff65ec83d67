"""Saves and restores a learner.

A checkpoint is a folder of safetensors in the layout of `torch.distributed.checkpoint`, so nothing in it is unpickled.
Each rank writes its own shards and reads only what it needs, and the number of ranks may change in between. The folder
gets its name only once it is complete. There is no random state to keep: dropout is off, and the learning rate follows
from the step.
"""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import torch
import torch.distributed.checkpoint as dcp

from metareason_rl.files.writing import DRAFT, replacing
from metareason_rl.learner import heartbeat, ranks
from metareason_rl.learner.base_learner import Learner
from metareason_rl.learner.endings import RESUMABLE_ERRORS
from metareason_rl.learner.host_copy import copy_to_host
from metareason_rl.runs import checkpoint_files, model_folders, summary
from metareason_rl.runs.directory import RunDirectory, numbered
from metareason_rl.runs.model_folders import CARD, MANIFEST, write_card
from rollouts.errors import UserError
from rollouts.weights import in_files, write_shards


def save(learner: Learner, run: RunDirectory, step: int, state: Mapping[str, Any]) -> Future[Any]:
    """Copies the learner to host memory, and writes the checkpoint in the background. Every rank calls this.

    `state` is whatever else the loop needs to go on, as JSON.
    """
    folder, scratch = run.checkpoints / f"step-{step:06d}", run.checkpoints / learner.new_name(f"{DRAFT}{step}")
    lane = learner.background.checkpoints
    lane.wait_for_last_write()
    shards = copy_to_host(ranks.shards(_tensors(learner)))

    def write() -> dict[str, int]:
        scratch.mkdir(parents=True, exist_ok=True)
        files = {}
        for number, part in enumerate(in_files(shards)):
            write_shards(part, path := scratch / f"state-{ranks.rank()}-{number}.safetensors")
            files[path.name] = checkpoint_files.crc(path)  # at once, while the system still has the file in memory
            heartbeat.mark(path)
        return files

    def seal() -> None:
        if (error := logged.exception()) and not isinstance(error, RESUMABLE_ERRORS):
            raise error
        model = learner.model_config.model_dump(mode="json", include={"dtype", "lora"}) | {"name": learner.start}
        if Path(model["name"]).is_relative_to(run.path):  # so that the run can be moved
            model["name"] = os.path.relpath(model["name"], folder)
        files = {name: crc for part in written.result() for name, crc in part.items()}
        manifest = {"version": checkpoint_files.VERSION, "step": step, "model": model, "files": files, "state": state}
        with replacing(folder) as draft:
            scratch.rename(draft)
            (draft / MANIFEST).write_text(json.dumps(manifest, indent=1))
            write_card(learner.card, draft)
        _prune(run, learner.settings.keep_checkpoints)

    written = lane.write_on_all_ranks(write)
    if ranks.rank():
        return written
    logged = learner.background.steps.submit(lambda: None)  # A checkpoint counts only once its step is in the metrics.
    return lane.submit(seal)


def restore(learner: Learner, run: RunDirectory) -> tuple[int, dict[str, Any]]:
    """Loads the newest sound checkpoint and returns its step and state, or (0, {}) if there is none."""
    if not (folder := ranks.on_first(lambda: checkpoint_files.choose_for_resuming(run, heartbeat.mark))):
        return 0, {}
    manifest = model_folders.manifest(folder)
    reader = dcp.HuggingFaceStorageReader(str(folder))
    saved, targets = reader.read_metadata().state_dict_metadata, {}
    for key, entry in saved.items():
        kind, name = key.split("/", 1)
        parameter = learner.trainable.get(name)
        if parameter is None or (kind != "step" and entry.size != parameter.shape):
            raise UserError(f"{folder} is of another model: it holds {name} with shape {tuple(entry.size)}")
        if kind == "weight":
            targets[key] = parameter.detach()
        else:
            empty = torch.zeros((), device=learner.device) if kind == "step" else torch.zeros_like(parameter)
            targets[key] = learner.optimiser.state[parameter][kind] = empty
    if lacking := [name for name in learner.trainable if f"weight/{name}" not in saved]:
        raise UserError(f"{folder} is of another model: it lacks {lacking[0]}")
    dcp.load(targets, storage_reader=reader, no_dist=True)
    return manifest["step"], manifest["state"]


def _tensors(learner: Learner) -> Iterator[tuple[str, torch.Tensor]]:
    for name, parameter in learner.trainable.items():
        yield f"weight/{name}", parameter
        for kind, tensor in learner.optimiser.state.get(parameter, {}).items():
            yield f"{kind}/{name}", tensor


def _prune(run: RunDirectory, keep: int) -> None:
    best = summary.best(run).get("step")
    for step, folder in list(numbered(run.checkpoints).items())[:-keep]:
        only_ours = all(name in (MANIFEST, CARD) or name.startswith("state") for name in os.listdir(folder))
        if step != best and only_ours and not folder.is_symlink():
            shutil.rmtree(folder)
