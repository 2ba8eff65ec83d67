"""Two learner ranks that share one device over Gloo, and take steps, hand over weights and save as a job does."""

import faulthandler
import json
import multiprocessing
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch.distributed as dist

from metareason_rl.config.schema import Config
from metareason_rl.launch.learner_specs import grpo_spec
from metareason_rl.learner import checkpoints, ranks
from metareason_rl.learner.grpo import GRPOLearner
from metareason_rl.learner.publishing import publish
from metareason_rl.runs.directory import RunDirectory
from rollouts.engines import LOOPBACK
from rollouts.trajectory import Group
from rollouts.transcript import ChatFormat
from rollouts.weights import checksum, read_tensors

Batches = Callable[[ChatFormat, int], list[Group]]
"""Makes the batch of a step."""


def run(config: Config, batches: Batches, folder: Path, deadline: float) -> dict[str, Any]:
    """Returns rank 0's times, or an `error`. After `deadline` seconds, each rank prints its stacks and ends."""
    spawn = multiprocessing.get_context("spawn")
    processes = [spawn.Process(target=_rank, args=(rank, config, batches, folder, deadline)) for rank in range(2)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    if any(process.exitcode for process in processes):
        return {"error": f"the two ranks failed, or were not done in {deadline:g} s. Their stacks are above."}
    return json.loads((folder / "times.json").read_text())


def _rank(rank: int, config: Config, batches: Batches, folder: Path, deadline: float) -> None:
    faulthandler.dump_traceback_later(deadline, exit=True)
    # Accelerate reads these. It finds the group already made, so nothing listens on the port.
    os.environ.update(LOOPBACK, RANK=str(rank), WORLD_SIZE="2", LOCAL_RANK="0", MASTER_ADDR="127.0.0.1")
    # NCCL refuses two ranks on one card, and for a plain "gloo" the device mesh would make an NCCL group.
    backend = "cpu:gloo,cuda:gloo" if config.train.gpus else "gloo"
    dist.init_process_group(backend, init_method=(folder / "store").as_uri(), rank=rank, world_size=2)
    times = _train(GRPOLearner(grpo_spec(config, config.model.name)), batches, RunDirectory(folder / "run"))
    if rank == 0:
        (folder / "times.json").write_text(json.dumps(times))
    dist.destroy_process_group()


def _train(learner: GRPOLearner, batches: Batches, run: RunDirectory) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {"learn": [], "publish": [], "checkpoint": []}

    def timed(name: str, work: Callable[..., Any], *arguments: Any) -> Any:
        began = time.monotonic()
        result = work(learner, *arguments)
        times[name].append(time.monotonic() - began)
        return result

    last, versions = learner.settings.max_steps, []
    for step in range(1, last + 1):
        timed("learn", GRPOLearner.step, batches(learner.chat, step), step)
        handed = timed("publish", publish, step, run.weights)
        timed("checkpoint", checkpoints.save, run, step, {})
        # As in a job, rank 0 waits for the writers of both, while rank 1 waits for its message.
        versions.append(ranks.from_first(handed.result() if ranks.rank() == 0 else None))
    ranks.from_first(learner.background.finish() if ranks.rank() == 0 else None)
    learner.background.finish()

    if len({weights.checksum for weights in versions}) < last:
        raise RuntimeError("a step left the weights as they were")
    for weights in versions:
        if checksum(tensor for _, tensor in read_tensors(weights.path)) != weights.checksum:
            raise RuntimeError(f"the files of version {weights.version} do not hold what was handed over")
    restored, _ = checkpoints.restore(learner, run)
    if restored != last or publish(learner, last, run.weights).result().checksum != versions[-1].checksum:
        raise RuntimeError("the checkpoint does not hold the last step's weights")
    return times
