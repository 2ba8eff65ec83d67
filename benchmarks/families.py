"""Measures the newer families of models, each as a small random model with its real chat template.

`sharing` times the Qwen3.5 learner on the batch of `learner.py`, with shared prefixes and without.
`jobs` takes three steps of the main job for each family, and gives the gap between the engine's log-probs and the
learner's. `learning` gives the quick start's task to a Qwen3.5 that writes its own syntax for calls.
"""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from learner import batch, measure
from parts import in_process, small_models, workload
from parts.jobs import job, workplace
from throughput import apart

from metareason_rl.launch.learner_specs import grpo_spec
from metareason_rl.launch.settings import load_config
from rollouts.trajectory import Group

FAMILIES = (*small_models.FAMILIES, small_models.CAUSAL_GEMMA)
TASK = [
    "geometry.tools=[draw_segment, draw_intersection_point, draw_perpendicular_to_linear]",
    "rollout.max_prompt_tokens=1024",
]


def time_learner(model: Path, groups: Sequence[Group], share: bool) -> dict[str, Any]:
    from metareason_rl.learner.grpo import GRPOLearner

    budget = 4 * max(len(t.tokens.ids) for group in groups for t in group.trajectories)
    config = workload.config(model, f"train.micro_batch_tokens={budget}", f"train.share_prefixes={share}")
    learner = GRPOLearner(grpo_spec(config, config.model.name))

    def step() -> None:
        if learner.forward.encoder:
            learner.forward.encoder.forget()
        next(learner.gradients(groups, 0))

    return measure(step, learner.network)


def sharing() -> dict[str, Any]:
    from transformers import AutoProcessor

    groups, model = apart(batch), workplace() / "families" / "sharing"
    processor = AutoProcessor.from_pretrained(workload.untrained())
    small_models.write("qwen3.5", model, processor.tokenizer, spread=0.02)
    processor.save_pretrained(model)  # The batch's ids and pictures are this processor's.
    plain, shared = (apart(time_learner, model, groups, share) for share in (False, True))
    error = np.linalg.norm(shared["gradient"] - plain["gradient"]) / np.linalg.norm(plain["gradient"])
    return {
        "ratio": round(plain["seconds"] / shared["seconds"], 2),
        "seconds": {"plain": round(plain["seconds"], 2), "shared": round(shared["seconds"], 2)},
        "gradient_error": float(error),
    }


def model_for_the_task(family: str) -> list[str]:
    """Writes the model, and returns the settings with which it takes the quick start's place."""
    folder = workplace() / "families" / family
    settings = [f"model.name={folder}", "warmup=generated", *TASK]
    if family != "qwen3-vl-moe":
        settings.append("model.thinking=false")
    if not folder.exists():
        small_models.write_for_task(family, folder, load_config("tiny", TASK))
    return ["--config", "tiny", *settings]


def three_steps(family: str, more: Sequence[str]) -> dict[str, Any]:
    settings = ["sft.max_steps=60", "sft.batch_size=4", "sft.warmup_steps=5", "sft.learning_rate=0.004"]
    settings += ["data.generated=64", "train.max_steps=3", "train.batch_size=2", "eval.problems=4"]
    settings.append(f"rollout.engine={'transformers' if family == 'gemma4' else 'vllm'}")
    if family.startswith("gemma4"):  # Its calls take more tokens, and longer to learn.
        settings += ["sft.max_steps=300", "sft.learning_rate=0.006", "model.freeze=[vision, connector]"]
    if family.startswith("qwen3.5"):  # vLLM's delta nets have no fp32 on a CPU.
        settings.append("rollout.vllm={dtype: bfloat16}")
    rows = job(f"families/steps-{family}", "train", *model_for_the_task(family), *settings, *more).rows()
    if not any(row["rollout/observation_images"] for row in rows):
        sys.exit(f"{family} drew nothing, so its tool pictures were not tried")
    keys = ("policy/logprob_gap", "policy/logprob_outliers", "rollout/observation_images")
    return {key: [float(f"{row[key]:.3g}") for row in rows] for key in keys}


def learning(more: Sequence[str]) -> dict[str, Any]:
    settings = [*model_for_the_task("qwen3.5"), "rollout.engine=transformers", "eval.every=1000", *more]
    summary = in_process.job("families/learning", "train", *settings).read("summary")
    return {key: summary[f"eval/{key}"] for key in ("accuracy_before", "accuracy", "tool_use_before", "tool_use")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["sharing", "jobs", "learning"])
    parser.add_argument("--family", action="append", choices=FAMILIES)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for each job")
    args = parser.parse_args()
    if args.part == "sharing":
        print(json.dumps(sharing()))
    elif args.part == "learning":
        print(json.dumps(learning(args.set)))
    else:
        print(json.dumps({family: three_steps(family, args.set) for family in args.family or FAMILIES}))


if __name__ == "__main__":
    main()
