"""The learner on a GPU, with random weights of Qwen3-VL's real shapes. It needs no network, Ray, vLLM or weights.

    python benchmarks/gpu.py [--small] [--shapes 2b 8b-lora 8b-cut] [--tokenizer FOLDER]
    torchrun --nproc-per-node N benchmarks/gpu.py

For each shape it checks packed against one-at-a-time log-probs and gradients, and times our step and TRL's padded
one on the same batch. Both compute in bf16 on fp32 weights, recompute activations, and update with fused AdamW.
`ratio` is the least of TRL's times over ours. Then two ranks share the card, and take steps, hand over weights and
save, within a deadline. `--small` runs the same on a CPU, with the `tiny` network.
"""

import argparse
import gc
import json
import os
import random
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))  # The package need not be installed.

import torch
import torch.distributed as dist
from parts import padded, shapes, two_ranks
from PIL import Image, ImageDraw
from torch.distributed.tensor import DTensor

from metareason_rl.config.layers import derived
from metareason_rl.config.schema import Config
from metareason_rl.launch import tiny_policy
from metareason_rl.launch.learner_specs import grpo_spec
from metareason_rl.learner import flops, ranks
from metareason_rl.learner.grpo import GRPOLearner, advantages
from metareason_rl.learner.packing import Row, pack
from rollouts.environment import Opening
from rollouts.messages import Message, Picture
from rollouts.trajectory import Group, Problem, Score, StopReason, Tokens, Trajectory
from rollouts.transcript import ChatFormat, Transcript

GPU = torch.cuda.is_available()
WORDS = ("so", "the", "angle", "is", "equal", "to", "half", "side")
GAP, GRADIENT_ERROR = 0.05, 0.1
"""What bf16 may make of the mean gap between log-probs, and of the gradient, as a share of its norm."""


def batch(chat: ChatFormat, seed: int, groups: int, scale: float) -> list[Group]:
    """Groups of eight. A prompt has 700 words and a picture, and each of up to three turns has about 300 tokens."""
    rng, shared = random.Random(seed), random.Random(0)

    def words(count: float, source: random.Random = rng) -> str:
        return " ".join(source.choices(WORDS, k=round(count * scale)))

    def picture() -> Picture:
        image = Image.new("RGB", [32 * round(side * scale**0.5) for side in (16, rng.randint(9, 16))], "white")
        ImageDraw.Draw(image).line([rng.randrange(image.height) for _ in range(12)], "black", 2)
        return Picture.of(image)

    def episode(opening: Opening, typical: float) -> Trajectory:
        transcript = Transcript(chat.opening(opening))
        for turn in range(rng.choice([1, 2, 2, 3])):
            if turn:
                transcript.read(chat.observation([Message("tool", ("Drew segment AC.", picture()))]))
            ids = chat.reply(words(min(1200, typical * rng.lognormvariate(0, 0.5))))
            transcript.write(ids, [-13.0] * len(ids), 0)
        return Trajectory(problem, (), (), StopReason.ANSWERED, tokens=transcript.tokens(), score=Score(rng.random()))

    problem, system, made = Problem("", "", ""), Message("system", (words(700, shared),)), []
    for _ in range(groups):
        opening, typical = Opening((system, Message("user", (picture(), words(60))))), 270 * rng.lognormvariate(0, 0.4)
        made.append(Group(problem, tuple(episode(opening, typical) for _ in range(8))))
    return made


def agreement(learner: GRPOLearner, group: Group) -> dict[str, float]:
    """One pack against each trajectory alone, under the model's own attention and positions."""
    every, weights = [one.tokens for one in group.trajectories[:4]], advantages([0, 1, 0.5, 0.2], False)

    def gradient(logprobs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        sum(weight * row.sum() for weight, row in zip(weights, logprobs, strict=True)).backward()
        grads = [
            one.grad.to_local() if isinstance(one.grad, DTensor) else one.grad for one in learner.trainable.values()
        ]
        learner.optimiser.zero_grad()
        return grads

    def alone(tokens: Tokens) -> torch.Tensor:
        ids, mask = torch.tensor([tokens.ids], device=learner.device), torch.tensor(tokens.loss_mask[1:])
        inputs = learner.chat.vision.pixels(tokens.pictures, learner.device)
        with learner.forward.autocast(learner.device):
            kinds = (ids == learner.chat.vision.placeholder).int()
            logits = learner.model(input_ids=ids, mm_token_type_ids=kinds, use_cache=False, **inputs).logits[0, :-1][
                mask
            ]
        return logits.float().log_softmax(-1).gather(1, ids[0, 1:, None][mask])[:, 0]

    packed = pack([Row.of(tokens, learner.chat.vision) for tokens in every], learner.forward.encoder, learner.device)
    ours = learner.score(packed).log_probs[0].split(packed.sampled)
    first = gradient(ours)
    with learner.forward.unpacked(), torch.compiler.set_stance("force_eager"):
        single = list(map(alone, every))
        second = gradient(single)
    error = sum(((a - b) ** 2).sum() for a, b in zip(first, second, strict=True))
    squares = ranks.sums({"error": float(error), "norm": float(sum((b**2).sum() for b in second))})
    gap = (torch.cat(ours) - torch.cat(single)).abs().mean().item()
    return {"logprob_gap": gap, "gradient_error": (squares["error"] / squares["norm"]) ** 0.5}


def timed(step: Callable[[list[Group]], Any], batches: Sequence[list[Group]]) -> dict[str, Any]:
    """The first batch warms up. Each has new lengths and pictures, as in a run."""
    step(batches[0])
    if GPU:
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
    start, results = time.perf_counter(), list(map(step, batches[1:]))
    if GPU:
        torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    tokens = sum(len(one.tokens.ids) for groups in batches[1:] for group in groups for one in group.trajectories)
    peak = torch.cuda.max_memory_allocated() / 2**30 if GPU else None
    return {"seconds": seconds, "tokens_per_second": tokens / seconds, "peak_gib": peak, "results": results}


def build(name: str, folder: Path, args: argparse.Namespace) -> Config:
    """Writes a random model of the shape `name`, and returns the config that trains it."""
    if ranks.rank() == 0 and args.small:
        tiny_policy.build(folder, [f" {word}" for word in WORDS] * 50)
    elif ranks.rank() == 0:
        shapes.write(name, args.tokenizer, folder)
    ranks.from_first(None)
    train = {"gpus": int(GPU), "gradient_checkpointing": True, "micro_batch_tokens": 16384 if GPU else 1024}
    train |= {"max_logprob_gap": 100, "compile": args.compile}
    model = {"name": str(folder), "dtype": "bfloat16", "lora": {"rank": 32} if "lora" in name else None}
    return Config.model_validate({"model": model, "train": train})


def measure(name: str, folder: Path, args: argparse.Namespace) -> dict[str, Any]:
    config = build(name, folder, args)
    learner = GRPOLearner(grpo_spec(config, config.model.name))
    groups, scale = (1, 0.04) if args.small else (4 * ranks.count(), 1)
    batches = [batch(learner.chat, seed, groups, scale) for seed in range(1 + args.steps)]
    found: dict[str, Any] = agreement(learner, batches[0][0])
    ours = found["ours"] = timed(lambda groups: learner.step(groups, 1), batches)
    work = sum(row["train/flops"] for row in ours.pop("results")) / ranks.count() / ours["seconds"]
    ours["mfu"] = flops.rates(work, learner.device).get("train/mfu")
    learner = None
    gc.collect()
    torch.cuda.empty_cache()
    if not args.ours_only and ranks.count() == 1:
        theirs = found["trl"] = timed(padded.stepper(config, rows=4), batches)
        found["ratio"] = theirs["seconds"] / ours["seconds"]
        del theirs["results"]
        gc.collect()
        torch.cuda.empty_cache()  # for the next shape, and for the two ranks' processes
    return found


def on_two_ranks(args: argparse.Namespace) -> dict[str, Any]:
    """The model is small even on a GPU, since a deadlock needs no size, and a checkpoint of 2B takes 20 GB."""
    with tempfile.TemporaryDirectory() as folder:
        config = build("0.3b", Path(folder, "model"), args)
        config = derived(
            config, "two ranks", {"train": {"workers": 2, "max_steps": 2, "kl": 0.01, "learning_rate": 1e-4}}
        )
        batches = partial(batch, groups=2, scale=0.04 if args.small else 1)
        return two_ranks.run(config, batches, Path(folder), args.deadline)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--shapes", nargs="*", choices=shapes.SHAPES, default=["2b", "8b-cut"])
    parser.add_argument(
        "--tokenizer",
        type=Path,
        default=next((p for p in shapes.PLACES if p.is_dir()), None),
        help="a copy of any Qwen3-VL's files, without its weights",
    )
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction, default=GPU)
    parser.add_argument("--ours-only", action="store_true")
    parser.add_argument("--deadline", type=float, default=300, help="seconds for the two ranks")
    args = parser.parse_args()
    if not (args.small or (GPU and args.tokenizer)):
        parser.error("give --tokenizer" if GPU else "there is no GPU; give --small")
    if "RANK" not in os.environ:
        dist.init_process_group("nccl" if GPU else "gloo", store=dist.HashStore(), rank=0, world_size=1)
    else:
        dist.init_process_group("nccl" if GPU else "gloo")
    if GPU:
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    ranks.ALWAYS_SHARD, results = True, {}
    for name in ["small"] if args.small else args.shapes:
        folder = Path(ranks.from_first(tempfile.mkdtemp() if ranks.rank() == 0 else None))
        try:
            results[name] = measure(name, folder, args)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
        print(name, results[name], file=sys.stderr, flush=True)
    shared = on_two_ranks(args) if ranks.count() == 1 else {}
    if ranks.rank() == 0:
        ratio = min((shape["ratio"] for shape in results.values() if "ratio" in shape), default=None)
        card = torch.cuda.get_device_name() if GPU else None
        print(json.dumps({"ratio": ratio, "card": card, **results, "two_ranks": shared}))
    dist.destroy_process_group()
    if "error" in shared:
        sys.exit(shared["error"])
    if any(shape["logprob_gap"] > GAP or shape["gradient_error"] > GRADIENT_ERROR for shape in results.values()):
        sys.exit("packed and one-at-a-time results differ by more than rounding explains")


if __name__ == "__main__":
    main()
