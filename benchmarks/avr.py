"""Active visual reasoning: trains `avr-small` on the full benchmark, and measures it beside two scripted agents.

Everything is done by the product's own commands: `data generate`, `data traces`, `sft`, `train`, `eval` and `compare`.
`ratio` is the trained policy's final-answer accuracy over the first-view agent's, on the same 1,000 held-out problems,
and `model` is its folder. Finished steps are kept under METAREASON_HOME, and are not repeated until the code changes.
"""

import asyncio
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from parts.jobs import job, workplace

from metareason_rl.avr import scripted_agents
from metareason_rl.data.messages import PictureFolder
from metareason_rl.data.problems import load_problems
from metareason_rl.data.traces import in_batches, replay
from metareason_rl.launch import tasks
from metareason_rl.launch.settings import load_config
from metareason_rl.runs.compare import compare
from metareason_rl.runs.directory import RunDirectory
from metareason_rl.runs.episode_metrics import means
from metareason_rl.runs.evaluation import shown
from metareason_rl.runs.trajectory_files import trajectory_from_json
from rollouts.trajectory import Problem, StopReason, Trajectory

PRESET = ["--config", "avr-small"]
BLIND = f"{Path(__file__).resolve().parent / 'parts' / 'controls.py'}:blind_avr"
MEASURES = ("acc_isj", "igr", "acc_fa")
PROBLEMS = {"sft-1": (3500, 1, "train"), "sft-2": (3500, 2, "train"), "held-out": (1000, 0, "eval")}


def made(name: str, *words: object) -> Path:
    if not (path := workplace() / "avr" / f"{name}.jsonl").exists():
        command = [sys.executable, "-m", "metareason_rl", "data", *map(str, words), *PRESET, "-o", path]
        subprocess.run(command, check=True, stdout=sys.stderr)
    return path


def problems(name: str) -> Path:
    count, seed, split = PROBLEMS[name]
    return made(name, "generate", "-n", count, "--seed", seed, "--split", split)


def traces(name: str) -> str:
    return str(made(f"{name}-traces", "traces", problems(name)))


def played(held_out: Sequence[Problem], agent: Callable[[Any], Iterator[str]]) -> list[Trajectory]:
    task = tasks.load_task(load_config("avr-small"))
    with task.sandbox() as sandbox:
        environments = ((problem, task.environment(problem, sandbox)) for problem in held_out)
        episodes = asyncio.run(in_batches(replay(problem, one, agent(one)) for problem, one in environments))
    return [trajectory for _, trajectory in episodes]


def episodes_of(run: RunDirectory) -> list[Trajectory]:
    _, *lines = map(json.loads, run.journal.read_bytes().splitlines())
    pictures = PictureFolder(run.path)
    return [trajectory_from_json(row, pictures) for line in lines for row in line["result"]["trajectories"]]


def measured(episodes: Sequence[Trajectory]) -> dict[str, Any]:
    found = means({**t.metrics, "not_on_offer": float(t.stop_reason == StopReason.NO_ANSWER)} for t in episodes)
    return {key: found.get(key) for key in (*MEASURES, "not_on_offer")}


def main() -> None:
    began = time.monotonic()
    with ThreadPoolExecutor(2) as cores:
        files = list(cores.map(traces, ("sft-1", "sft-2")))
    held_out = problems("held-out")
    taught = job("avr/sft", "sft", *PRESET, f"sft.data={json.dumps(files)}")
    trained = job("avr/grpo", "train", *PRESET, f"model.name={taught.final}", "data.generated=3000")
    tried = {"SFT": (taught, []), "GRPO": (trained, []), "unchanged view": (trained, [f"environment={BLIND}"])}
    runs = {
        name: job(f"avr/eval-{name}", "eval", *PRESET, f"data.eval={held_out}", f"model.name={run.final}", *more)
        for name, (run, more) in tried.items()
    }

    scenes = load_problems(str(held_out))
    episodes = {
        "oracle": played(scenes, scripted_agents.oracle),
        "first view": played(scenes, scripted_agents.first_view),
    }
    episodes |= {name: episodes_of(run) for name, run in runs.items()}
    results = {name: measured(played_by) for name, played_by in episodes.items()}
    for kind in load_config("avr-small").avr.questions:
        for name in ("first view", "GRPO"):
            results[f"{kind}, {name}"] = measured([t for t in episodes[name] if t.problem.category == kind])
    for name, figures in results.items():
        print(f"{name:<28}", *(f"{key} {shown(value)};" for key, value in figures.items()))
    gain = compare(runs["SFT"].path, runs["GRPO"].path)
    report = {
        "ratio": round(results["GRPO"]["acc_fa"] / results["first view"]["acc_fa"], 3),
        "model": str(trained.final),
        "gain_from_grpo": [gain[key] for key in ("difference", "difference_low", "difference_high")],
        "minutes": round((time.monotonic() - began) / 60, 1),
    }
    print(json.dumps(report | results))


if __name__ == "__main__":
    main()
