"""Measures the checker of claims on generated solutions, on labelled ones, and on real responses.

    python benchmarks/claims.py [-n 5000] [--labelled FILE] [--responses FOLDER] [--flags FILE]

Half of the generated problems are composed, and half are from the textbook. Each is checked twice: as its episode,
with the points that its calls draw, and as its `solution`, which has them only in words. Its twin is that solution
with one number or relation, chosen at random, changed. `ratio` is the share of twins that are flagged over 95%.
"""

import argparse
import json
import random
import re
import statistics
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from metareason_rl.figures import toolbox
from metareason_rl.geometry.generators import composer, textbook
from metareason_rl.jobs.grade import read_responses
from metareason_rl.launch.tasks import figure_after
from rewards.claims.checker import case_of
from rewards.claims.findings import Case, Findings
from rewards.claims.verification import verify
from rollouts.trajectory import StopReason, Trajectory, Turn

CHANGEABLE = re.compile(r"(?<!\()\d+|\d+(?!\))|\\parallel|\\perp|\\sim| [+-] ")
"""Every number but those of a problem's parts, and the relations and signs that have an opposite."""
OPPOSITES = {r"\parallel": r"\perp", r"\perp": r"\parallel", r"\sim": r"\cong", " + ": " - ", " - ": " + "}


def twin(solution: str, rng: random.Random) -> str:
    chosen = rng.choice(list(CHANGEABLE.finditer(solution)))
    if chosen[0].isdigit():
        changed = str(int(chosen[0]) + rng.choice([step for step in (-2, -1, 1, 2, 10) if int(chosen[0]) + step > 0]))
    else:
        changed = OPPOSITES[chosen[0]]
    return solution[: chosen.start()] + changed + solution[chosen.end() :]


def timed(case: Case, milliseconds: list[float]) -> Findings:
    started = time.process_time()
    findings = verify(case)
    milliseconds.append(1000 * (time.process_time() - started))
    return findings


def on_generated(n: int, seed: int, flags: list[dict[str, Any]]) -> dict[str, Any]:
    rng, counts, milliseconds = random.Random(seed), Counter[str](), list[float]()
    problems = [*composer.generate(n // 2, seed, tools=tuple(toolbox.TOOLS)), *textbook.generate(n - n // 2, seed)]
    for problem in problems:
        episode = "\n".join(problem.extra["turns"])
        turn = Turn(episode, info={"figure": figure_after(problem.extra["figure"], episode)})
        played = case_of(Trajectory(problem, (), (turn,), StopReason.ANSWERED))
        in_words = replace(played, turns=(str(problem.solution),), drawn=None)
        false = timed(played, milliseconds).false + verify(in_words).false
        changed = twin(str(problem.solution), rng)
        is_caught = bool(verify(replace(in_words, turns=(changed,))).false)
        counts.update({"flagged": bool(false), "twins flagged": is_caught})
        if false:
            flags.append({"id": problem.id, "claim": false[0].text, "response": episode})
        elif not is_caught:
            flags.append({"id": problem.id, "solution": problem.solution, "missed twin": changed})
    return {"solutions": len(problems), **counts, "median ms": round(statistics.median(milliseconds), 1)}


def on_labelled(path: Path, flags: list[dict[str, Any]]) -> dict[str, Any]:
    """Scores rows for `grade --claims` that also say, in `slip`, whether they hold a fault."""
    slips = [bool(json.loads(line)["slip"]) for line in path.read_text().splitlines() if line.strip()]
    counts, milliseconds = Counter[str](), list[float]()
    for slip, row in zip(slips, read_responses(path, None, with_figures=True), strict=True):
        false = timed(case_of(row), milliseconds).false
        kind = "slips" if slip else "sound"
        counts.update({kind: 1, f"{kind} flagged": bool(false)})
        if bool(false) != slip:
            flags.append({"id": row.problem.id, "claim": false[0].text if false else None, "response": row.response})
    return {**counts, "median ms": round(statistics.median(milliseconds), 1)}


def on_responses(folder: Path, flags: list[dict[str, Any]]) -> dict[str, Any]:
    counts, milliseconds = Counter[str](), list[float]()
    for name in ("mathvision", "mathvista"):
        for line, row in enumerate(map(json.loads, (folder / f"{name}.jsonl").read_text().splitlines())):
            findings = timed(Case((row["response"] or "",), row["question"] or ""), milliseconds)
            counts.update({"responses": 1, "claims checked": findings.checked, "flagged": bool(findings.false)})
            for claim in findings.false[:1]:
                flags.append({"id": f"{name}:{line}", "claim": claim.text, "cause": claim.cause, "start": claim.start})
                flags[-1] |= {"question": row["question"], "response": row["response"]}
    return {**counts, "median ms": round(statistics.median(milliseconds), 1), "most ms": round(max(milliseconds))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--labelled", type=Path, help="rows for `grade --claims`, each with `slip` true or false")
    parser.add_argument("--responses", type=Path, help="a folder with mathvision.jsonl and mathvista.jsonl")
    parser.add_argument("--flags", type=Path, help="a file for each real response's first flag, and for every miss")
    args = parser.parse_args()

    flags: list[dict[str, Any]] = []
    results: dict[str, Any] = {"ratio": None}
    if args.n:
        results["generated"] = on_generated(args.n, args.seed, flags)
        results["ratio"] = results["generated"]["twins flagged"] / args.n / 0.95
    if args.labelled:
        results["labelled"] = on_labelled(args.labelled, flags)
    if args.responses:
        results["real"] = on_responses(args.responses, flags)
    if args.flags:
        args.flags.write_text("".join(json.dumps(flag, ensure_ascii=False) + "\n" for flag in flags))
    print(json.dumps(results))


if __name__ == "__main__":
    main()
