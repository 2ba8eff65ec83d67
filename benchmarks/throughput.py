"""Trained tokens a second: the real job, through Ray and vLLM, against stock TRL with tools.

TRL samples once with transformers, and once with its colocated vLLM. All three train the same warmed-up policy on the
same problems (`parts/workload.py`), one after the other, each with the whole machine. Tokens are those of the trained
trajectories, prompts included and padding not. Start-up is all the rest of a side's time, which for us includes two
evaluations of one problem and the export. `ratio` is ours over TRL with vLLM, on the last workload.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from parts import workload
from parts.workload import WORKLOADS, Workload

from metareason_rl.config.parsing import parse_word
from metareason_rl.data.problems import write_problems
from metareason_rl.runs.directory import RunDirectory
from metareason_rl.runs.episode_metrics import means
from rollouts.trajectory import Problem

SIDES = ("ours", "trl", "trl-vllm")
TRL_ROWS = {"small": 16, "wide": 2}
"""The size of TRL's micro-batches."""
_VLLM_ON_A_CPU = {"VLLM_CPU_OMP_THREADS_BIND": "nobind", "TORCH_COMPILE_DISABLE": "1", "VLLM_NO_USAGE_STATS": "1"}


def job_words(model: Path, work: Workload, data: Path) -> list[str]:
    """Returns the arguments of our job. As in TRL, the engine and the learner take turns."""
    words = ["--config", "tiny", *workload.settings(model), f"data.train={data}", "data.eval=generated"]
    words += [f"train.max_steps={work.steps}", f"train.batch_size={work.batch}", "eval.problems=1"]
    if work.wide:
        words.append("rollout.threads=null")  # The preset's one thread suits only the narrow network.
    return [*words, "rollout.engine=vllm", "train.micro_batch_tokens=4096"]


def ours(model: Path, work: Workload, problems: Sequence[Problem], more: list[str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        data, run = Path(scratch, "problems.jsonl"), RunDirectory(Path(scratch, "run"))
        write_problems(problems, data)
        words = [*job_words(model, work, data), f"output_dir={run.path}", *more]
        subprocess.run([sys.executable, "-m", "metareason_rl.train", *words], check=True, stdout=sys.stderr)
        rows = run.rows()
    keys = {"tokens": "train/tokens", "sampled": "rollout/tokens", "pictures": "rollout/observation_images"}
    keys |= {"seconds": "time/step", "learning_seconds": "time/learn", "flops": "train/flops"}
    rates = means({key: row[key] for key in row if key.startswith("cache/")} for row in rows)
    return {name: sum(row[key] for row in rows) for name, key in keys.items()} | rates


def trl(model: Path, work: Workload, problems: Sequence[Problem], options: dict[str, Any]) -> dict[str, float]:
    if options["vllm"]:
        os.environ.update(_VLLM_ON_A_CPU)
    from parts import stock_trl

    return stock_trl.train(model, problems, batch=work.batch, **options)


def peak_flops() -> float:
    from parts import machine

    return machine.peak_flops()


def apart(work: Any, *arguments: Any) -> Any:
    """Does the work in a new process, so that no side inherits another's imports or caches."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def measure(name: str, args: argparse.Namespace) -> dict[str, Any]:
    work = WORKLOADS[name]._replace(**{"steps": args.steps} if args.steps else {})
    model, every_problem = apart(workload.policy, work), workload.problems(work.steps * work.batch, 1)
    options = {"rows": TRL_ROWS[name]} | dict(map(parse_word, args.trl))
    sides: dict[str, Any] = {}
    for side in args.sides:
        start = time.monotonic()
        # With transformers, one wide step takes as long as all of another side's.
        problems = every_problem[: work.batch] if work.wide and side == "trl" else every_problem
        if side == "ours":
            found = ours(model, work, problems, args.ours)
        else:
            found = apart(trl, model, work, problems, options | {"vllm": side == "trl-vllm"})
        found["start_up_seconds"] = time.monotonic() - start - found["seconds"]
        found["tokens_per_second"] = found["tokens"] / found["seconds"]
        for key in ("tokens", "sampled", "pictures"):
            found[f"{key}_per_episode"] = found.pop(key) / (len(problems) * workload.GROUP)
        if side == "ours":
            found["peak_gflops"] = apart(peak_flops) / 1e9
            found["share_of_peak"] = found.pop("flops") / 1e9 / found["learning_seconds"] / found["peak_gflops"]
        sides[side] = {key: float(f"{value:.4g}") for key, value in found.items()}
        print(name, side, sides[side], file=sys.stderr)
    if "ours" in sides:
        speed = sides["ours"]["tokens_per_second"]
        sides["ratios"] = {side: round(speed / sides[side]["tokens_per_second"], 2) for side in sides if side != "ours"}
    return sides


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
    parser.add_argument("--steps", type=int, help="for each workload")
    parser.add_argument("--ours", nargs="+", default=[], metavar="key=value", help="changes to our config")
    parser.add_argument("--trl", nargs="+", default=[], metavar="key=value", help="`rows`, or keys of GRPOConfig")
    args = parser.parse_args()
    results = {name: measure(name, args) for name in args.workloads}
    print(json.dumps({"ratio": results[args.workloads[-1]].get("ratios", {}).get("trl-vllm"), **results}))


if __name__ == "__main__":
    main()
