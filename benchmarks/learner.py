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

from rollouts.trajectory import Group, Score, StopReason, Trajectory

ROWS = (2, 8)
REPEATS = 1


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
    learner = GRPOLearner(workload.config(workload.untrained(), f"train.micro_batch_tokens={budget}"))

    def step() -> None:
        learner.forward.encoder.forget()
        learner.chat.vision.image.cache_clear()
        next(learner.gradients(groups, 0))

    return measure(step, learner.network)


def trl(groups: Sequence[Group], rows: int) -> dict[str, Any]:
    import torch
    from parts import stock_trl
    from trl.trainer.utils import pad

    options = {"vllm_importance_sampling_mode": "token_truncate", "vllm_importance_sampling_clip_max": 2.0}
    trainer = stock_trl.trainer(workload.untrained(), [group.problem for group in groups], rows, **options)
    trainer.use_vllm = True  # which only turns on the importance weights
    trainer.current_gradient_accumulation_steps = trainer.args.gradient_accumulation_steps
    trainer.model.train()
    processor, every = trainer.processing_class, [t.tokens for group in groups for t in group.trajectories]
    rewards = torch.tensor([[t.score.total for t in group.trajectories] for group in groups])

    def step() -> None:
        # As `GRPOTrainer` does it: the whole batch is padded, and then cut into micro-batches.
        padded = {
            "prompt_ids": pad([torch.tensor(t.ids[: t.prompt_length]) for t in every], padding_side="left"),
            "prompt_mask": pad([torch.ones(t.prompt_length, dtype=torch.long) for t in every], padding_side="left"),
            "completion_ids": pad([torch.tensor(t.ids[t.prompt_length :]) for t in every]),
            "completion_mask": pad([torch.ones(len(t.ids) - t.prompt_length, dtype=torch.long) for t in every]),
            "tool_mask": pad([torch.tensor(t.loss_mask[t.prompt_length :]).long() for t in every]),
            "sampling_per_token_logps": pad([torch.tensor(t.logprobs[t.prompt_length :]) for t in every]),
            "advantages": (rewards - rewards.mean(1, keepdim=True)).flatten(),
        }
        ids = torch.cat([padded["prompt_ids"], padded["completion_ids"]], 1)
        padded["mm_token_type_ids"] = (ids == processor.image_token_id).long()
        for start in range(0, len(every), rows):
            own = [t.pictures for t in every[start : start + rows]]
            inputs = {key: values[start : start + rows] for key, values in padded.items()}
            inputs |= processor.image_processor([p.open() for pictures in own for p in pictures], return_tensors="pt")
            inputs |= {"num_images": list(map(len, own)), "num_items_in_batch": padded["tool_mask"].sum()}
            trainer._compute_loss(trainer.model, inputs).backward()

    return measure(step, trainer.model)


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
    return {"seconds": min(times), "megabytes": megabytes("VmHWM") - before, "gradient": gradient}


def main() -> None:
    groups = apart(batch)
    lengths = [len(t.tokens.ids) for group in groups for t in group.trajectories]
    tried = {rows: apart(trl, groups, rows) for rows in ROWS}
    for rows, found in tried.items():
        print(f"TRL, {rows} rows: {found['seconds']:.2f} s, {found['megabytes']:.0f} MB", file=sys.stderr)
    rows = min(tried, key=lambda rows: tried[rows]["seconds"])
    theirs, own = tried[rows], apart(ours, groups, rows)
    result = {
        "ratio": round(theirs["seconds"] / own["seconds"], 2),
        "memory_ratio": round(own["megabytes"] / theirs["megabytes"], 2),
        "gradient_error": float(np.linalg.norm(own["gradient"] - theirs["gradient"]) / np.linalg.norm(own["gradient"])),
        "rows": rows,
        "lengths": [min(lengths), round(statistics.fmean(lengths)), max(lengths)],
    }
    for name, side in (("ours", own), ("trl", theirs)):
        result[name] = {key: round(side[key], 2) for key in ("seconds", "megabytes")}
    print(json.dumps(result))


if __name__ == "__main__":
    main()
