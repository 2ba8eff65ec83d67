"""Measures the digitiser on public data: how many pictures get a figure, how right it is, and how long it takes.

Give it a split of Geometry3K, whose annotations are the reference, and any other sources. `ratio` is the share of right
figures among those of the Geometry3K problems that name points. `--sheets` also draws a call on 40 figures of each
source, for a person or a model to look at.
"""

import argparse
import json
import random
import time
from collections import Counter
from pathlib import Path
from statistics import mean

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from metareason_rl.data.pictures import load_original
from metareason_rl.data.problems import load_problems
from metareason_rl.figures import toolbox
from metareason_rl.figures.figure import Figure
from metareason_rl.figures.render import render
from metareason_rl.geometry.digitiser.worker import figure_of
from metareason_rl.geometry.point_names import mentions
from rollouts.trajectory import Problem

TOLERANCE = 0.04
"""A point is right within this share of the figure's size."""


def annotated(problem: Problem) -> dict[str, complex]:
    logic = json.loads(Path(str(problem.image)).with_name("logic_form.json").read_text())
    return {name: complex(x, -y) for name, (x, y) in (logic.get("point_positions") or {}).items()}


def matched(figure: Figure, reference: dict[str, complex]) -> dict[tuple[str, str], bool]:
    """Whether each of our points is at each annotated one. The annotations have an origin of their own."""
    theirs, ours = np.array([*reference.values()]), np.array([*figure.points.values()])
    slack = TOLERANCE * max(figure.bounds.size, np.ptp(theirs.real), np.ptp(theirs.imag))
    steps = ours[:, None] - theirs
    shift = min(steps.ravel(), key=lambda one: np.minimum(abs(steps - one).min(0), slack).sum())
    nearest = steps[abs(steps - shift).argmin(0), range(len(theirs))]
    near = abs(steps - nearest[abs(nearest - shift) < slack].mean()) < slack
    return {(a, b): bool(near[i, j]) for i, a in enumerate(figure.points) for j, b in enumerate(reference)}


def against_annotations(found: list[tuple[Problem, Figure | None]]) -> dict[str, float]:
    named, bare, right, counts = [], [], [], Counter[str]()
    for problem, figure in found:
        asked, reference = mentions(problem.question).points, annotated(problem)
        (named if asked else bare).append(figure is not None)
        if not figure or len(reference) < 2:
            continue
        near = matched(figure, reference)
        if asked:
            right.append(all(near[name, name] for name in asked if name in reference))
            if not right[-1]:
                print(f"  {problem.id} disagrees with its annotation")
        else:
            ours, theirs = ({pair[side] for pair in near if near[pair]} for side in (0, 1))
            counts.update(ours=len(figure.points), right=len(ours), theirs=len(reference), held=len(theirs))
    return {
        "named": len(named),
        "named with a figure": mean(named),
        "named and right": mean(right),
        "bare": len(bare),
        "bare with a figure": mean(bare),
        "annotated points held": counts["held"] / counts["theirs"],
        "our points annotated": counts["right"] / counts["ours"],
    }


def drawn_on(problem: Problem, figure: Figure, rng: random.Random) -> Image.Image:
    """The picture with a perpendicular from one of its points, under the call's words."""
    calls = [(point, linear) for point in figure.points for linear in figure.linears]
    words = "no call"
    for point, linear in rng.sample(calls, len(calls)):
        arguments = {"point": point, "linear": {"type": "segment", "points": list(linear.points)}, "name": "Z9"}
        if (result := toolbox.apply(figure, {"name": "draw_perpendicular_to_linear", "arguments": arguments})).ok:
            figure, words = result.figure, f"from {point} to {''.join(linear.points)}"
            break
    cell = Image.new("RGB", (380, 340), "white")
    cell.paste(ImageOps.contain(render(figure, picture=load_original(problem, 768, 512).open()), (376, 318)), (2, 20))
    ImageDraw.Draw(cell).text((2, 2), f"{problem.id}: {words}", "purple", font_size=15)
    return cell


def write_sheets(found: list[tuple[Problem, Figure]], stem: Path) -> None:
    rng = random.Random(0)
    cells = [drawn_on(problem, figure, rng) for problem, figure in rng.sample(found, min(40, len(found)))]
    for start in range(0, len(cells), 20):
        sheet = Image.new("RGB", (5 * 380, 4 * 340), "white")
        for place, cell in enumerate(cells[start : start + 20]):
            sheet.paste(cell, (place % 5 * 380, place // 5 * 340))
        sheet.save(f"{stem}-{start // 20}.png")


def measure(source: Path, sheets: Path | None, held_out: bool) -> dict[str, float]:
    problems = load_problems(str(source))
    if held_out:
        problems = problems[1::2]
    began = time.process_time()
    results = list(map(figure_of, problems))
    figures = {"seconds a picture": (time.process_time() - began) / len(problems), "pictures": len(problems)}
    found = [(p, r.get("figure") and Figure.from_json(r["figure"])) for p, r in zip(problems, results, strict=True)]
    for reason, count in Counter(r["reason"].split(":")[0] for r in results if "reason" in r).most_common():
        print(f"  {count} rejected: {reason}")
    if sheets:
        sheets.mkdir(parents=True, exist_ok=True)
        write_sheets([(problem, figure) for problem, figure in found if figure], sheets / source.name)
    figures["with a figure"] = mean(figure is not None for _, figure in found)
    return figures | (against_annotations(found) if any(source.glob("*/logic_form.json")) else {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("geometry3k", type=Path)
    parser.add_argument("others", type=Path, nargs="*")
    parser.add_argument("--sheets", type=Path, metavar="FOLDER")
    parser.add_argument("--held-out", action="store_true", help="only the problems at odd places, which tuned least")
    args = parser.parse_args()
    results = {source.name: measure(source, args.sheets, args.held_out) for source in (args.geometry3k, *args.others)}
    print(json.dumps({"ratio": results[args.geometry3k.name]["named and right"], **results}))


if __name__ == "__main__":
    main()
