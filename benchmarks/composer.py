"""Composes problems through `data generate`, and measures how varied, how hard and how right they are.

    python benchmarks/composer.py [-n 10000] [--seed S] [--tools all|default] [--levels L5 L6] [--keep FOLDER]

Each answer is confirmed again from other starts, and four times as many. `ratio` is the number of skeletons over that
of the textbook's families.
"""

import argparse
import json
import os
import re
import sys
import tempfile
import textwrap
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import psutil

from metareason_rl.figures import toolbox
from metareason_rl.figures.figure import Figure
from metareason_rl.figures.render import render
from metareason_rl.figures.view import RenderStyle
from metareason_rl.geometry.generators.composer import numeric_check
from metareason_rl.geometry.generators.textbook.draft import FAMILIES
from metareason_rl.geometry.tool_calls import parse_calls

Row = dict[str, Any]


def generated(path: Path, *words: str) -> tuple[list[Row], float, list[int]]:
    """The rows, the seconds, and the MB of all the command's processes at the end of each quarter of that time."""
    command = [sys.executable, "-m", "metareason_rl", "data", "generate", "data.generator=composed", *words, "-o", path]
    started, memory = time.monotonic(), []
    process = psutil.Popen(command, env=os.environ | {"METAREASON_HOME": str(path.parent)}, stdout=sys.stderr)
    while process.poll() is None:
        try:
            memory.append(sum(one.memory_info().rss for one in [process, *process.children(recursive=True)]) >> 20)
            process.wait(1)
        except (psutil.TimeoutExpired, psutil.NoSuchProcess):
            continue
    seconds = time.monotonic() - started
    quarters = [max(memory[len(memory) * part // 4 : len(memory) * (part + 1) // 4 + 1]) for part in range(4)]
    with path.open() as lines:
        return list(map(json.loads, lines)), seconds, quarters


def replayed(row: Row) -> Figure | None:
    """The figure after the solution's calls, if each succeeds or is refused as the row says."""
    figure = Figure.from_json(row["figure"])
    for number, turn in enumerate(row["turns"]):
        for call in parse_calls(turn, 8):
            figure, ok, _ = toolbox.apply(figure, {"name": call.name, "arguments": call.arguments}, list(toolbox.TOOLS))
            if ok == (number in row["refused_turns"]):
                return None
    return figure


def write_sheet(rows: list[Row], path: Path, solved: bool = True) -> None:
    sheet, axes = plt.subplots(len(rows) // 4, 4, figsize=(16, 1.25 * len(rows)))
    sheet.subplots_adjust(0, 0.3 / len(rows) * 4, 1, 1, 0, 0.32)
    for row, cell in zip(rows, axes.flat, strict=True):
        cell.imshow(render(replayed(row) if solved else Figure.from_json(row["figure"]), RenderStyle(square=True)))
        text = row["question"] + f" [${row['answer']}$]" * solved
        unbroken = re.sub(r"\$.*?\$", lambda formula: formula[0].replace(" ", "\0"), text)
        cell.text(
            0.5, 0, textwrap.fill(unbroken, 54).replace("\0", " "), ha="center", va="top", transform=cell.transAxes
        )
        cell.axis("off")
    sheet.savefig(path, dpi=100)


def checked(row: Row) -> str:
    if not replayed(row):
        return "a call does not replay"
    value = numeric_check.measured(row["figure"]["points"], row["givens"], row["asked"])
    return (
        numeric_check.fault(row["figure"]["points"], row["givens"], row["asked"], value, starts=256, seed=1) or "right"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", type=int, default=10_000)
    parser.add_argument("--seed", default="0")
    parser.add_argument("--tools", choices=("all", "default"), default="all")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the problems and a sheet of twelve")
    parser.add_argument("--levels", nargs="+", default=[], metavar="L5")
    args = parser.parse_args()
    words = [
        f"geometry.tools={list(toolbox.TOOLS if args.tools == 'all' else toolbox.DEFAULT_TOOLS)}",
        f"data.levels={args.levels}",
        "--seed",
        args.seed,
    ]
    with tempfile.TemporaryDirectory() as temporary:
        folder = args.keep or Path(temporary)
        rows, seconds, memory = generated(folder / "train.jsonl", *words, "-n", str(args.n))
        held_out, *_ = generated(folder / "eval.jsonl", *words, "-n", str(args.n // 25), "--split", "eval")
        write_sheet(rows[:: len(rows) // 12][:12], folder / "sheet.png")

    def shares(values: Any) -> dict[Any, float]:
        return {value: round(count / len(rows), 4) for value, count in Counter(values).most_common()}

    families = Counter(row["family"] for row in rows)
    with ProcessPoolExecutor() as pool:
        checks = Counter(pool.map(checked, rows, chunksize=50))
    results = {
        "ratio": len(families) / len(FAMILIES),
        "seconds": round(seconds),
        "MB by quarter": memory,
        "skeletons": len(families),
        "commonest skeleton": max(families.values()) / len(rows),
        "skeletons shared with eval": len(families.keys() & {row["family"] for row in held_out}),
        "constructions needed": shares(row["constructions"] for row in rows),
        "a given only in the picture": shares(any(g["shown"] == "picture" for g in row["givens"]) for row in rows)[
            True
        ],
        "with a refused call": shares(bool(row["refused_turns"]) for row in rows)[True],
        "tools": shares(tool for row in rows for tool in {c.name for t in row["turns"] for c in parse_calls(t, 8)}),
        **{key: shares(row[key] for row in rows) for key in ("level", "category")},
        "asked": shares(row["asked"]["kind"] for row in rows),
        "checks": checks,
    }
    print(json.dumps(results))


if __name__ == "__main__":
    main()
