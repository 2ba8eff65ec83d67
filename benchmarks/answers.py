"""The answer checker beside math-verify: accuracy, and CPU time for an answer.

    python benchmarks/answers.py [DATA]

DATA holds `responses/` and `geometry3k/`. `ratio` is math-verify's time over ours on the real responses, so above 1
ours is faster. Ours includes the round trip to the sandbox and the worker's time; math-verify runs in this process.
"""

import argparse
import asyncio
import json
import logging
import os
import time
from collections.abc import Callable
from pathlib import Path
from string import ascii_uppercase
from typing import Any, NamedTuple

import math_verify
import psutil

from rewards.answers import PRELOAD, check
from rewards.answers.extraction import extract
from rollouts.sandbox import Sandbox

COSTLY = ["9^{9^{9^9}}", "10000000!", "(" * 30 + "5" + ")" * 30, "(" * 2000 + "5" + ")" * 2000, "1+" * 500_000 + "1"]


class Case(NamedTuple):
    response: str
    answer: str
    choices: list[str] | None
    right: bool
    question: str = ""


def read_rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def load(data: Path) -> dict[str, list[Case]]:
    labelled = read_rows(data / "responses/answer_cases.jsonl")
    real = read_rows(data / "responses/mathvision.jsonl") + read_rows(data / "responses/mathvista.jsonl")
    sets = {
        "real responses": [
            Case(row["response"], row["answer"], row["choices"], row["upstream_label"], row["question"])
            for row in real
            if "\\boxed" in row["response"]
        ],
        "labelled cases": [
            Case(row["response"], row["answer"], row.get("choices"), row["expected"] == "right") for row in labelled
        ],
        "Geometry3K right": [],
        "Geometry3K wrong": [],
    }
    # The data set's own `precise_value` is the independent reference. No choices are given, so the value must match.
    for path in sorted(data.glob("geometry3k/*/*/data.json")):
        problem = json.loads(path.read_text(encoding="utf-8"))
        index, values = ascii_uppercase.index(problem["answer"]), problem["precise_value"]
        reference, right, asked = problem["choices"][index], values[index], problem["problem_text"]
        if isinstance(right, int | float):
            sets["Geometry3K right"].append(Case(f"\\boxed{{{right:.4f}}}", reference, None, True, asked))
            for choice, value in zip(problem["choices"], values, strict=True):
                if isinstance(value, int | float) and abs(value - right) > 0.02 * abs(right):
                    for text in (choice, f"{value:.4f}"):
                        sets["Geometry3K wrong"].append(Case(f"\\boxed{{{text}}}", reference, None, False, asked))
    return sets


def with_math_verify(case: Case) -> bool:
    """It knows nothing of choices, so it may match the right choice's letter or its value."""
    references = [case.answer]
    for letter, value in zip(ascii_uppercase, case.choices or (), strict=False):
        if case.answer in (letter, value):
            references = list(dict.fromkeys((letter, value)))
    # Only the end of a response with a box matters, and searching the rest would cost it time.
    start = case.response.rfind("<answer>" if "<answer>" in case.response else "\\boxed")
    answer = math_verify.parse(case.response[max(start, 0) :])
    return any(math_verify.verify(math_verify.parse(f"${text.strip('$')}$"), answer) for text in references)


def measure(accepts: Callable[[Case], bool], cases: list[Case], clock: Callable[[], float]) -> dict[str, float]:
    start = clock()
    verdicts = [accepts(case) for case in cases]
    seconds = clock() - start
    pairs = [(verdict, case.right) for verdict, case in zip(verdicts, cases, strict=True)]
    return {
        "cases": len(cases),
        "agreement": round(sum(verdict == label for verdict, label in pairs) / len(cases), 4),
        "accepted_against_label": pairs.count((True, False)),
        "rejected_against_label": pairs.count((False, True)),
        "ms": round(1000 * seconds / len(cases), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="?", type=Path, default=Path(__file__).resolve().parents[2] / "shared/data")
    data = parser.parse_args().data
    if not (data / "responses").is_dir():
        parser.error(f"{data} does not hold the public data sets")
    logging.disable(logging.WARNING)
    with_math_verify(Case(r"\boxed{\frac{1+\sqrt{3}}{2}}", "1", None, False))
    results = {}
    with Sandbox(1, preload=PRELOAD) as sandbox, asyncio.Runner() as runner:
        worker = psutil.Process(sandbox.call(os.getpid))

        def ours(case: Case) -> bool:
            return (
                runner.run(check(extract(case.response), case.answer, case.choices, sandbox, case.question)).verdict
                == "right"
            )

        def clock() -> float:
            return time.process_time() + sum(worker.cpu_times()[:2])

        slowest = max(
            measure(ours, [Case(f"\\boxed{{{box}}}", "7", None, False)], time.monotonic)["ms"] for box in COSTLY
        )
        print(f"slowest costly answer: {slowest} ms of wall time")
        for name, cases in load(data).items():
            results[name] = {
                "ours": measure(ours, cases, clock),
                "math-verify": measure(with_math_verify, cases, time.process_time),
            }
            for checker, figures in results[name].items():
                print(f"{name:<17} {checker:<12}", *(f"{key} {value}" for key, value in figures.items()), flush=True)
    real = results["real responses"]
    print(json.dumps({"ratio": round(real["math-verify"]["ms"] / real["ours"]["ms"], 2), **results}))


if __name__ == "__main__":
    main()
