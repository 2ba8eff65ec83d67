"""Kills and freezes the parts of real jobs, at random moments, and checks that nothing is lost.

Each way of running the `tiny` job gets its share of the faults. After each fault the job must take new steps, and a
killed driver is started again. It must then finish, with every step logged once in `metrics.jsonl` and in MLflow, every
draw of its sampler trained on once, and after 30 s no process or reservation left. `ratio` is the share of the faults
that the jobs came through. A job that fails any of those checks counts as having come through none.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from parts.local_cluster import LocalCluster
from parts.trial import RECOVERY_SECONDS, Trial

from metareason_rl.data.problems import load_problems, write_problems
from metareason_rl.jobs.models import warmup
from metareason_rl.launch.settings import load_config

COMMON = [
    "eval={every: 7, problems: 4}",
    "train={batch_size: 2, save_every: 2}",
    "rollout={group_size: 4, patience: 20, max_staleness: 1, engine: transformers}",
]
ANYWHERE = ("sandbox", "rollout", "learner", "checkpoint", "driver")


class Way(NamedTuple):
    nodes: int
    """With none, the job starts a Ray of its own."""
    faults: tuple[str, ...]
    settings: list[str]


WAYS = {
    "broadcast": Way(
        0,
        (*ANYWHERE, "engine", "frozen-engine"),
        ["rollout.engine=vllm", "train={workers: 2, transfer: broadcast, minibatches: 2}"],
    ),
    "mixture": Way(
        3,
        (*ANYWHERE, "node"),
        [
            "data.train=[{source: generated, weight: 2}, {source: HOME/figures.jsonl, weight: 1}]",
            "data.curriculum=true",
            "train={workers: 2, minibatches: 2}",
        ],
    ),
    "pictures": Way(
        2,
        (*ANYWHERE, "judge", "digitiser"),
        [
            "data.train=HOME/pictures.jsonl",
            "judge={model: MODEL, engine: transformers}",
            "rewards=[{name: metareason, judge: always}, useful_calls]",
        ],
    ),
}


def write_data(home: Path) -> None:
    """Problems with their figures, and the same with only their pictures."""
    words = ["data", "generate", "--config", "tiny", "-n", "40", "--seed", "1", "-o", str(home / "figures.jsonl")]
    style = "geometry.render={size: 384, line_width: 2, antialias: true}"
    subprocess.run([sys.executable, "-m", "metareason_rl", *words, style], check=True, stdout=sys.stderr)
    problems = load_problems(str(home / "figures.jsonl"))
    write_problems((replace(problem, extra={}) for problem in problems), home / "pictures.jsonl")


def survive(way: Way, faults: list[str], rng: random.Random, model: str, more: list[str], home: Path) -> dict[str, Any]:
    """The last fault is the driver's, so that its successor can be given a last step."""
    os.environ["METAREASON_HOME"] = str(home)
    write_data(home)
    settings = [word.replace("HOME", str(home)).replace("MODEL", model) for word in way.settings]
    seconds: dict[str, list[float]] = defaultdict(list)
    with LocalCluster() as cluster:
        for _ in range(way.nodes):
            cluster.add_node()
        trial = Trial(cluster, home, [f"model.name={model}", *COMMON, *settings, *more], rng)
        if not trial.goes_on(3):
            raise RuntimeError("the job did not start")
        for number, fault in enumerate([*faults, "driver"], 1):
            time.sleep(rng.uniform(0, 2))
            print(f"fault {number}: {fault}, after step {trial.step()}", file=sys.stderr)
            began = time.monotonic()
            if number > len(faults):
                trial.kill_driver()
                trial.start(trial.step() + 4)
            else:
                trial.strike(fault)
            if not trial.goes_on(4):
                return {"survived": 0, "stopped_at": f"fault {number}: {fault}", "summary": trial.run.read("summary")}
            seconds[fault].append(time.monotonic() - began)
        trial.driver.wait(RECOVERY_SECONDS)
        trial.note_what_is_left()
        reserved = way.nodes and cluster.reserved_cpus()
    checks = trial.audit() | {"nothing_reserved": not reserved}
    return {
        "survived": number if all(checks.values()) else 0,
        "steps": trial.step(),
        **checks,
        "left": trial.left,
        "torn_checkpoints": trial.torn_checkpoints,
        "count_and_median_seconds": {fault: (len(times), round(median(times))) for fault, times in seconds.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100, help="in all")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--only", nargs="+", help="kinds of fault; the driver is always killed at the end")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", help="a trained `tiny` policy; by default the preset's warm-up makes one")
    parser.add_argument("--set", nargs="+", default=[], metavar="key=value", help="changes to the job's config")
    args = parser.parse_args()

    model, results = args.model or warmup.WarmUp(load_config("tiny"), ()).model(), {}
    for number, name in enumerate(args.ways):
        rng, count = random.Random(f"{args.seed}/{name}"), len(range(number, args.faults, len(args.ways)))
        kinds = args.only or WAYS[name].faults
        faults = [fault for _ in range(count) for fault in rng.sample(kinds, len(kinds))][: count - 1]
        with tempfile.TemporaryDirectory() as home:
            results[name] = survive(WAYS[name], faults, rng, model, args.set, Path(home))
        print(name, results[name], file=sys.stderr)
    ratio = sum(result["survived"] for result in results.values()) / args.faults
    print(json.dumps({"ratio": ratio, "faults": args.faults, **results}))
    sys.exit(ratio < 1)


if __name__ == "__main__":
    main()
