"""Do hints, rejection sampling and distillation teach the toy task where GRPO alone is slow or stuck?

Every figure is an accuracy on the 300 held-out problems, which get no hint, and a mean over the seeds. These models
are made once: the quick start's warm-up, which draws half of the time; the quick start's result, whose episodes are
sampled; a shy policy, which can read a drawing but almost never makes one; and the self-taught one, which is distilled.
The commands run in this process, with threads in place of Ray. Finished runs are kept, and not repeated.
"""

import argparse
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from parts import in_process
from parts.jobs import workplace

from metareason_rl.config.home import home
from metareason_rl.data.problems import write_problems
from metareason_rl.data.traces import write_traces
from metareason_rl.files.writing import write_rows
from metareason_rl.jobs.models.warmup import WarmUp
from metareason_rl.launch.settings import load_config
from metareason_rl.launch.tasks import load_task
from metareason_rl.runs.directory import RunDirectory

TINY = ["--config", "tiny"]
OWN_SEED = 1000
"""For the problems that the benchmark makes itself, so that no run's generated problems are among them."""
SHORT_SFT = "sft={max_steps: 100, learning_rate: 3.0e-4, warmup_steps: 5, decay: 0.5}"
GOAL = 0.9


def job(name: str, *words: object) -> RunDirectory:
    return in_process.job(f"teaching/{name}", *words)


def made(name: str, make: Callable[[Path], None]) -> Path:
    path = home() / "teaching" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        make(path)
    return path


def accuracy(name: str, model: object, seed: int) -> float:
    return job(name, "eval", *TINY, f"model.name={model}", f"seed={seed}").read("summary")["eval/accuracy"]


def warmed_up() -> str:
    return WarmUp(load_config("tiny"), ()).model()


def quick_start(seed: int) -> RunDirectory:
    return job(f"grpo-{seed}", "train", *TINY, f"seed={seed}", "eval.every=15")


def teacher() -> Path:
    return quick_start(0).final


def shy() -> Path:
    """Returns the warm-up after some more SFT in which no call is taught, though what follows a call is."""

    def write(path: Path) -> None:
        task = load_task(load_config("tiny"))
        traces = task.sft_traces(task.problems(1600, OWN_SEED, "train"))
        write_traces((replace(trace, untaught=(1,) if len(trace.messages) > 2 else ()) for trace in traces), path)

    traces = made("untaught-calls.jsonl", write)
    return job("shy", "sft", *TINY, f"model.name={warmed_up()}", f"sft.data={traces}", SHORT_SFT).final


def hints(seed: int) -> dict[str, float]:
    def write(path: Path) -> None:
        problems = load_task(load_config("tiny")).problems(400, OWN_SEED + 1, "train")
        write_problems([problem for problem in problems if len(problem.extra["turns"]) > 1][:48], path)

    settings = [*TINY, f"model.name={shy()}", f"seed={seed}", f"data.train={made('solved.jsonl', write)}"]
    settings += ["data.eval=generated", "rollout.group_size=4", "train.batch_size=8", "train.max_steps=240"]
    settings += ["eval.every=1000"]
    plain = job(f"plain-{seed}", "train", *settings).read("summary")
    hinted = job(f"hints-{seed}", "train", *settings, "data.hints=true")
    return {
        "start": plain["eval/accuracy_before"],
        "start_tool_use": plain["eval/tool_use_before"],
        "grpo": plain["eval/accuracy"],
        "grpo_with_hints": hinted.read("summary")["eval/accuracy"],
        "hinted_share": fmean(row["hints/share"] for row in hinted.rows()),
    }


def bare_problems() -> Path:
    """Returns problems that have only a picture, a question and an answer."""

    def write(path: Path) -> None:
        task, rows = load_task(load_config("tiny")), []
        for problem in task.problems(400, OWN_SEED + 2, "train"):
            picture = task.picture(problem)
            assert picture
            image = path.parent / "pictures" / f"{problem.id}.png"
            image.parent.mkdir(exist_ok=True)
            picture.open().save(image)
            rows.append({"id": problem.id, "image": str(image), "question": problem.question, "answer": problem.answer})
        write_rows(path, rows)

    return made("bare.jsonl", write)


def after_sft(name: str, model: object, traces: Path, seed: int) -> Path:
    return job(name, "sft", *TINY, f"model.name={model}", f"sft.data={traces}", SHORT_SFT, f"seed={seed}").final


def self_taught(seed: int) -> Path:
    """Returns the warm-up after SFT on its own right episodes."""

    def write(path: Path) -> None:
        settings = [f"model.name={warmed_up()}", "eval.samples=4", f"seed={seed}"]
        tries = job(f"tries-{seed}", "eval", bare_problems(), *TINY, *settings)
        in_process.command("data", "traces", tries.path, "-o", path)

    return after_sft(f"itself-{seed}", warmed_up(), made(f"own-{seed}.jsonl", write), seed)


def sampling(seed: int) -> dict[str, float]:
    def from_teacher(path: Path) -> None:
        settings = [f"teacher.model={teacher()}", "teacher.samples=4", f"seed={seed}"]
        in_process.command("data", "traces", bare_problems(), "-o", path, *TINY, *settings)

    student = after_sft(f"student-{seed}", shy(), made(f"teachers-{seed}.jsonl", from_teacher), seed)
    return {
        "teacher": accuracy(f"teacher-eval-{seed}", teacher(), seed),
        "student": accuracy(f"student-{seed}-eval", student, seed),
        "before_own_episodes": accuracy(f"warm-up-eval-{seed}", warmed_up(), seed),
        "after_own_episodes": accuracy(f"itself-{seed}-eval", self_taught(seed), seed),
    }


def distillation(seed: int) -> dict[str, list[tuple[int, float]]]:
    """Returns each method's accuracy after each number of episodes. All take the quick start's 90 steps.

    On this task a smaller batch needs fewer episodes. So each method is tried with the smallest that it can have.
    """

    def run(name: str, problems: int, samples: int, *words: str) -> tuple[int, RunDirectory]:
        shape = [f"train.batch_size={problems}", f"rollout.group_size={samples}"]
        return problems * samples, job(f"{name}-{seed}", "train", *TINY, f"seed={seed}", *shape, *words)

    alone = [f"teacher.model={self_taught(0)}", "train.distillation=1", "rewards=[]", "eval.every=15"]
    runs = {
        "grpo": (32, quick_start(seed)),
        "grpo_in_small_batches": run("small-batches", 2, 4, "eval.every=45"),
        "grpo_in_pairs": run("pairs", 1, 2, "eval.every=15"),
        "distillation": run("distilled", 1, 1, *alone),
    }
    return {
        name: [(episodes * row["step"], row["eval/accuracy"]) for row in run.rows() if "eval/accuracy" in row]
        for name, (episodes, run) in runs.items()
    }


def mean_curves(seeds: Sequence[dict[str, list[tuple[int, float]]]]) -> dict[str, Any]:
    found = {}
    for name in seeds[0]:
        points = zip(*(seed[name] for seed in seeds), strict=True)
        curve = {point[0][0]: round(fmean(value for _, value in point), 3) for point in points}
        reached = next((episodes for episodes, value in curve.items() if value >= GOAL), None)
        found[name] = {"episodes_to_90": reached, "curve": curve}
    return found


def means(seeds: Sequence[dict[str, float]]) -> dict[str, Any]:
    columns = {key: [round(seed[key], 3) for seed in seeds] for key in seeds[0]}
    return {key: {"mean": round(fmean(values), 3), "seeds": values} for key, values in columns.items()}


def main() -> None:
    parts: dict[str, tuple[Any, Any]] = {
        "hints": (hints, means),
        "sampling": (sampling, means),
        "distillation": (distillation, mean_curves),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=parts, help="unset, all of them")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--home", type=Path, help="where runs are kept; unset, a new folder whenever the code changes")
    args = parser.parse_args()
    os.environ["METAREASON_HOME"] = str(args.home or workplace())
    results = {}
    for name in args.part or parts:
        measure, summarise = parts[name]
        results[name] = summarise([measure(seed) for seed in range(args.seeds)])
    print(json.dumps(results))


if __name__ == "__main__":
    main()
