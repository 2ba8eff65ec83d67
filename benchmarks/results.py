"""Times `compare` on many problems, and `report.html` on 5,000 episodes, both as it is written and in Chromium.

    python benchmarks/results.py RESPONSES.jsonl

The episodes' texts are the `response` fields of the file, in turn. `ratio` is the CPU time of comparing 100,000
problems over that of 10,000.
"""

import argparse
import itertools
import json
import random
import shutil
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from metareason_rl.figures.figure import Figure
from metareason_rl.figures.render import encode, render
from metareason_rl.files.reading import read_json_lines
from metareason_rl.files.writing import write_rows
from metareason_rl.geometry.generators import tiny
from metareason_rl.runs.compare import compare
from metareason_rl.runs.directory import VERSION, RunDirectory
from metareason_rl.runs.eval_set import EvalSet
from metareason_rl.runs.pages.report import report
from rollouts.messages import Message, Picture
from rollouts.trajectory import Group, Score, StopReason, Trajectory, Turn

EPISODES, SAMPLES = 5000, 4


def seconds_to_compare(problems: int, folder: Path) -> float:
    rng, runs = random.Random(0), [RunDirectory(folder / f"{problems}-{side}") for side in "ab"]
    for run in runs:
        run.write("run", {"version": VERSION, "kind": "eval", "config": {}, "work": {}})
        run.write("summary", {"status": "finished"})
        write_rows(run.results, ({"id": str(n), "accuracy": rng.randrange(2)} for n in range(problems)))
    start = time.process_time()
    compare(runs[0].path, runs[1].path)
    return time.process_time() - start


def time_report(texts: list[str], page_file: Path) -> dict[str, float]:
    rng, replies, groups = random.Random(0), itertools.cycle(texts), []
    for problem in tiny.generate(EPISODES // SAMPLES):
        picture = Picture(encode(render(Figure.from_json(problem.extra["figure"]))))
        prompt = (Message("user", (picture, problem.question)),)
        scores = [Score(0, metrics={"accuracy": rng.randrange(2)}) for _ in range(SAMPLES)]
        episodes = (Trajectory(problem, prompt, (Turn(next(replies)),), StopReason.NO_ANSWER, score=s) for s in scores)
        groups.append(Group(problem, tuple(episodes)))
    metrics, start = EvalSet([group.problem for group in groups]).measure(groups), time.process_time()
    page_file.write_text(report({}, metrics, groups), encoding="utf-8")
    found = {"cpu_seconds_to_write": time.process_time() - start, "megabytes": page_file.stat().st_size / 1e6}
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.monotonic()
        page.goto(page_file.as_uri())
        found["seconds_to_open"], start = time.monotonic() - start, time.monotonic()
        page.select_option("[name=verdict]", "wrong")
        page.locator(".episode:has(.wrong) > summary").first.click()
        page.wait_for_selector(".episode .text")
        found["seconds_to_filter_and_open_an_episode"] = time.monotonic() - start
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("responses", type=Path)
    texts = [row["response"] for _, row in read_json_lines(parser.parse_args().responses)]
    with tempfile.TemporaryDirectory() as name:
        few, many = (seconds_to_compare(count, Path(name)) for count in (10_000, 100_000))
        found = {"ratio": many / few, "seconds_to_compare": many} | time_report(texts, Path(name, "report.html"))
    print(json.dumps({key: round(value, 2) for key, value in found.items()}))


if __name__ == "__main__":
    main()
