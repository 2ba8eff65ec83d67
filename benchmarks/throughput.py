"""Trained tokens a second: the real job, through Ray and vLLM, against stock TRL with tools.

Both sides train the same warmed-up policy on the same problems (`parts/workload.py`), one after the other, each with
the whole machine. Tokens are those of the trained trajectories, prompts included and padding not. Start-up, and our
first and last evaluation, are timed apart. `ratio` is the lower of the on-policy ratios for short and long completions.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from parts import workload

from metareason_rl.config.parsing import parse_word
from metareason_rl.data.problems import write_problems
from metareason_rl.runs.directory import RunDirectory
from metareason_rl.runs.episode_metrics import means

STEPS = {"short": 8, "long": 3}
ON_POLICY = ["rollout.threads=null"]
"""As TRL does, the engine and the learner take turns, each with both cores."""
OVERLAPPED = ["rollout.max_staleness=1"]
TRL = {"rows": 16}


def ours(model: Path, steps: int, more: list[str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        data, run = Path(scratch, "problems.jsonl"), RunDirectory(Path(scratch, "run"))
        write_problems(workload.problems(steps * workload.BATCH, 1), data)
        words = [f"data.train={data}", f"output_dir={run.path}", f"train.max_steps={steps}", "eval.problems=1"]
        words.append("data.eval=generated")
        words += ["rollout.engine=vllm", "train.micro_batch_tokens=4096"]
        command = [sys.executable, "-m", "metareason_rl.train", "--config", "tiny", *workload.settings(model)]
        subprocess.run([*command, *words, *more], check=True, stdout=sys.stderr)
        rows = run.rows()
    keys = {"tokens": "train/tokens", "sampled": "rollout/tokens", "pictures": "rollout/observation_images"}
    keys |= {"seconds": "time/step", "learning_seconds": "time/learn"}
    rates = means({key: row[key] for key in row if key.startswith("cache/")} for row in rows)
    return {name: sum(row[key] for row in rows) for name, key in keys.items()} | rates


def trl(model: Path, steps: int, more: list[str]) -> dict[str, float]:
    from parts import stock_trl

    return stock_trl.train(model, workload.problems(steps * workload.BATCH, 1), **TRL | dict(map(parse_word, more)))


def apart(work: Any, *arguments: Any) -> Any:
    """In a new process, so that no side inherits the other's imports or caches."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lengths", nargs="+", choices=list(STEPS), default=list(STEPS))
    parser.add_argument("--steps", type=int, help="for each length")
    parser.add_argument("--ours", nargs="+", default=[], metavar="key=value", help="changes to our config")
    parser.add_argument("--trl", nargs="+", default=[], metavar="key=value", help="`rows`, or keys of GRPOConfig")
    args = parser.parse_args()

    results: dict[str, Any] = {}
    for length in args.lengths:
        model, steps = apart(workload.warmed_up, length), args.steps or STEPS[length]
        results[length] = sides = {}
        runs = {"ours": (ours, ON_POLICY + args.ours), "trl": (trl, args.trl)}
        runs |= {"ours at staleness 1": (ours, OVERLAPPED + args.ours)} if length == "short" else {}
        for name, (side, more) in runs.items():
            start = time.monotonic()
            found = apart(side, model, steps, more)
            found["start_up_seconds"] = time.monotonic() - start - found["seconds"]
            found["tokens_per_second"] = found["tokens"] / found["seconds"]
            for key in ("tokens", "sampled", "pictures"):
                found[f"{key}_per_episode"] = found.pop(key) / (steps * workload.BATCH * workload.GROUP)
            sides[name] = {key: round(value, 2) for key, value in found.items()}
            print(length, name, sides[name], file=sys.stderr)
        sides["ratio"] = round(sides["ours"]["tokens_per_second"] / sides["trl"]["tokens_per_second"], 2)
    print(json.dumps({"ratio": min(sides["ratio"] for sides in results.values()), **results}))


if __name__ == "__main__":
    main()
