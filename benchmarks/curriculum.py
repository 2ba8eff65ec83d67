"""Does the curriculum save episodes, on a file of which only a fifth can teach anything?

The starting policy has been taught to draw always for two kinds of `tiny` question, which it therefore has solved, and
half of the time for the third. Of the 200 problems, 80 are of the solved kinds, 40 of the third, and 80 have an answer
that it never gives. No field tells which. The held-out problems are of the third kind. `ratio` is the curriculum's
held-out accuracy after half of the steps, over that of uniform sampling after all of them.
"""

import argparse
import itertools
import json
import random
from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean

from parts.in_process import job
from parts.jobs import workplace

from metareason_rl.data.problems import write_problems
from metareason_rl.files.reading import read_json_lines
from metareason_rl.geometry.generators import tiny
from rollouts.trajectory import Problem

FOLDER = workplace() / "curriculum"
UNSOLVED, STEPS = "segment", 100


def some(count: int, seed: int, unsolved: bool | None, split: str = "train") -> Iterator[Problem]:
    made = (p for p in tiny.generate(10**6, seed, split) if unsolved in (None, p.category == UNSOLVED))
    return (replace(p, category=None, extra={"figure": p.extra["figure"]}) for p in itertools.islice(made, count))


def write_data() -> set[str]:
    """Returns the ids of the problems that cannot be reached."""
    lessons = (p for p in tiny.generate(10**6, 1) if len(p.extra["turns"]) > 1 or p.category == UNSOLVED)
    write_problems(itertools.islice(lessons, 3000), FOLDER / "lessons.jsonl")
    problems = [*some(80, 2, False), *some(40, 3, True), *(replace(p, answer="7") for p in some(80, 4, None))]
    problems = [replace(p, id=str(number)) for number, p in enumerate(random.Random(0).sample(problems, 200))]
    write_problems(problems, FOLDER / "train.jsonl")
    write_problems(some(300, 0, True, "eval"), FOLDER / "held-out.jsonl")
    return {problem.id for problem in problems if problem.answer == "7"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds, unreachable = parser.parse_args().seeds, write_data()
    start = job("curriculum/start", "sft", "--config", "tiny", f"sft.data={FOLDER / 'lessons.jsonl'}").final
    common = [
        "--config",
        "tiny",
        f"model.name={start}",
        f"data.train={FOLDER / 'train.jsonl'}",
    ]
    common += [
        f"data.eval={FOLDER / 'held-out.jsonl'}",
        f"train={{max_steps: {STEPS}, decay: 0}}",
        f"eval.every={STEPS // 2}",
    ]
    results: dict[str, list[float]] = {}
    for seed, name in itertools.product(range(seeds), ("uniform", "curriculum")):
        run = job(f"curriculum/{name}-{seed}", "train", *common, f"seed={seed}", f"data.curriculum={name != 'uniform'}")
        rows = run.rows()
        figures = {"before": run.read("summary")["eval/accuracy_before"]}
        figures |= {"half": rows[STEPS // 2 - 1]["eval/accuracy"], "end": rows[-1]["eval/accuracy"]}
        if name != "uniform":
            named = {row["id"] for _, row in read_json_lines(run.always_wrong)}
            figures |= {"named": len(named & unreachable), "named wrongly": len(named - unreachable)}
        for key, value in figures.items():
            results.setdefault(f"{name}: {key}", []).append(round(value, 4))
    print(json.dumps({"ratio": fmean(results["curriculum: half"]) / fmean(results["uniform: end"]), **results}))


if __name__ == "__main__":
    main()
