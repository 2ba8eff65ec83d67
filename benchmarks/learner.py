"""The learner's forward and backward passes against TRL's padded ones, on one batch of mixed lengths.

Both sides start from ids and compressed pictures, and have the same limit on a micro-batch: TRL's is in padded rows,
ours the same number of tokens. TRL is tried at several sizes, and `ratio` is its fastest time over ours at that size.
Each measurement has a process of its own; memory is the rise of its peak resident size during the step.
"""

import json
import random
import re
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from parts import workload
from throughput import apart

from metareason_rl.launch.learner_specs import grpo_spec
from rollouts.trajectory import Group, Score, StopReason, Trajectory

ROWS = (2, 4)
REPEATS = 3


def batch() -> list[Group]:
    from rollouts.transcript import ChatFormat

    rng, chat, groups = random.Random(0), ChatFormat.load(str(workload.untrained())), []
    for problem in workload.problems(workload.BATCH, 1):
        filler = rng.uniform(60, 300)  # some problems call for longer reasoning than others
        traces = workload.traces([(problem, workload.script(rng, filler)) for _ in range(workload.GROUP)])
        trajectories = [
            Trajectory(problem, (), (), StopReason.ANSWERED, tokens=trace.tokens(chat), score=Score(rng.random()))
            for trace in traces
        ]
        groups.append(Group(problem, tuple(trajectories)))
    return groups


def ours(groups: Sequence[Group], rows: int) -> dict[str, Any]:
    from metareason_rl.learner.grpo import GRPOLearner

    budget = rows * max(len(t.tokens.ids) for group in groups for t in group.trajectories)
    config = workload.config(workload.untrained(), f"train.micro_batch_tokens={budget}")
    learner = GRPOLearner(grpo_spec(config, config.model.name))

    def step() -> None:
        learner.forward.encoder.forget()
        learner.chat.vision.image.cache_clear()
        next(learner.gradients(groups, 0))

    return measure(step, learner.network)


def trl(groups: Sequence[Group], rows: int) -> dict[str, Any]:
    from parts import padded

    trainer = padded.trainer(workload.config(workload.untrained()))
    return measure(lambda: padded.backward(trainer, groups, rows), trainer.model)


def measure(step: Callable[[], None], model: Any) -> dict[str, Any]:
    def megabytes(name: str) -> float:
        return int(re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024

    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, times = megabytes("VmRSS"), []
    for _ in range(REPEATS):
        model.zero_grad()
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    gradient = np.concatenate([p.grad.flatten().numpy() for p in model.parameters() if p.requires_grad])
    return {"seconds": statistics.median(times), "megabytes": megabytes("VmHWM") - before, "gradient": gradient}


def main() -> None:
    groups = apart(batch)
    lengths = [len(t.tokens.ids) for group in groups for t in group.trajectories]
    tried = {rows: apart(trl, groups, rows) for rows in ROWS}
    for rows, found in tried.items():
        print(f"TRL, {rows} rows: {found['seconds']:.2f} s, {found['megabytes']:.0f} MB", file=sys.stderr)
    rows = min(tried, key=lambda rows: tried[rows]["seconds"])
    theirs, packed = tried[rows], apart(ours, groups, rows)
    result = {
        "ratio": round(theirs["seconds"] / packed["seconds"], 2),
        "memory_ratio": round(packed["megabytes"] / theirs["megabytes"], 2),
        "gradient_error": float(
            np.linalg.norm(packed["gradient"] - theirs["gradient"]) / np.linalg.norm(packed["gradient"])
        ),
        "rows": rows,
        "lengths": [min(lengths), round(statistics.fmean(lengths)), max(lengths)],
    }
    for name, side in (("ours", packed), ("trl", theirs)):
        result[name] = {key: round(side[key], 2) for key in ("seconds", "megabytes")}
    print(json.dumps(result))


if __name__ == "__main__":
    main()
