"""Active visual reasoning: two scripted agents and the trained `tiny` policy, on the simple slice and in full.

Each policy is trained by the real job, through vLLM, with all three kinds of trace and without the decision traces.
`ratio` is the trained policy's final-answer accuracy on the slice over the first-view agent's, on the same held-out
problems. Finished runs are kept under METAREASON_HOME and are not repeated.
"""

import argparse
import asyncio
import json
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import Any

from parts.jobs import workplace

from metareason_rl.avr import agents
from metareason_rl.config.environments import AVROptions
from metareason_rl.config.schema import Config
from metareason_rl.data.traces import in_batches, replay
from metareason_rl.jobs.selection import for_evaluation
from metareason_rl.launch import tasks
from metareason_rl.launch.settings import load_config
from metareason_rl.runs.directory import RunDirectory
from metareason_rl.runs.evaluation import shown
from metareason_rl.runs.measures import means
from rollouts.trajectory import Problem, Trajectory

MEASURES = ("acc_isj", "igr", "acc_fa")
FULL = AVROptions().model_dump(mode="json", include={"questions", "attributes", "covers", "objects"})
PARTS = {"slice": [], "full": [f"avr={json.dumps(FULL)}"]}
TRAININGS = {"all-traces": [], "no-decisions": ["sft.kinds=[caption, views]"]}


def play(config: Config, problems: Sequence[Problem], agent: Callable[[Any], Iterator[str]]) -> list[Trajectory]:
    task = tasks.load_task(config)
    with task.sandbox() as sandbox:
        environments = ((problem, task.environment(problem, sandbox)) for problem in problems)
        played = asyncio.run(in_batches(replay(problem, one, agent(one)) for problem, one in environments))
    return [trajectory for _, trajectory in played]


def scripted(config: Config, count: int) -> dict[str, dict[str, Any]]:
    problems = for_evaluation(config.changed("eval", problems=count), tasks.load_task(config))
    oracle, first = (play(config, problems, agent) for agent in (agents.oracle, agents.first_view))
    hidden = [t for t in first if t.problem.level != "1 step"]
    return {
        "oracle": means(t.metrics for t in oracle) | {"steps": fmean(len(t.turns) for t in oracle)},
        "first view": means(t.metrics for t in first),
        "first view, action needed": means(t.metrics for t in hidden)
        | {"chance": fmean(1 / len(t.problem.choices or ()) for t in hidden), "problems": len(hidden)},
    }


def trained(name: str, settings: Sequence[str]) -> dict[str, dict[str, Any]]:
    run = RunDirectory(workplace() / "avr" / name)
    if run.read("summary").get("status") != "finished":
        words = ["--config", "avr-tiny", "rollout.engine=vllm", f"output_dir={run.path}", *settings]
        subprocess.run([sys.executable, "-m", "metareason_rl.train", *words], check=True, stdout=sys.stderr)
    summary = run.read("summary")
    return {
        f"{name}, after {stage}": {key: summary[f"eval/{key}{suffix}"] for key in MEASURES}
        for stage, suffix in (("SFT", "_before"), ("GRPO", ""))
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--trainings", nargs="+", choices=TRAININGS, default=list(TRAININGS))
    args = parser.parse_args()

    results: dict[str, dict[str, Any]] = {}
    for part in dict.fromkeys(["slice", *args.parts]):
        config = load_config("avr-tiny", PARTS[part])
        results |= {f"{part}, {agent}": own for agent, own in scripted(config, config.eval.generated).items()}
        for training in dict.fromkeys(["all-traces", *args.trainings]):
            results |= trained(f"{part}-{training}", PARTS[part] + TRAININGS[training])
    for name, figures in results.items():
        print(f"{name:<36}", *(f"{key} {shown(value)};" for key, value in figures.items()))
    ratio = results["slice-all-traces, after GRPO"]["acc_fa"] / results["slice, first view"]["acc_fa"]
    print(json.dumps({"ratio": round(ratio, 3), **results}))


if __name__ == "__main__":
    main()
