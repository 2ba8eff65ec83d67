"""Trains a small converter from nothing, and measures picture → converter → reasoner against the true figure.

The problems are those of the `tiny` task, with the six points lettered in order from one near the top. The digitiser
is off, or it would take the pictures first. The check against the ink is the only filter: the figure judge is a
stand-in that accepts all. `ratio` is the pipeline's accuracy over that of the reasoner with the true figure.
"""

import cmath
import itertools
import json
import math
import random
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from parts.jobs import workplace
from PIL import Image

from metareason_rl.data.problems import load_problems, write_problems
from metareason_rl.data.traces import write_traces
from metareason_rl.figures.figure import Circle, Figure
from metareason_rl.figures.render import encode, render
from metareason_rl.figures.view import RenderStyle, View
from metareason_rl.files.writing import write_file
from metareason_rl.geometry import converter
from metareason_rl.geometry.digitiser.worker import figure_of
from metareason_rl.geometry.generators import tiny
from rollouts.messages import Picture
from rollouts.trajectory import Problem

sys.path.append(str(Path(__file__).parents[1]))
from tests.mock_endpoint import MockEndpoint

FOLDER = workplace() / "converter"
STYLE = RenderStyle(size=192, square=True, font_size=22, line_width=1.4)
PROMPT = "Write the figure."
STEPS, HELD_OUT, TOLERANCE = 1500, 300, 0.04


def pictured(count: int, split: str) -> Iterator[tuple[Problem, Image.Image]]:
    """Each problem with its picture, and with the true figure lying on that picture."""
    rng = random.Random(split)
    for problem in tiny.generate(count, 1, split):
        figure = Figure.from_json(problem.extra["figure"])
        ring = sorted(set(figure.points) - {"O"}, key=lambda name, at=figure.points: cmath.phase(at[name]))
        names = dict(zip([*ring, "O"], "ABCDEFO", strict=True))
        turn = cmath.rect(1, math.radians(rng.uniform(70, 110)) - cmath.phase(figure.points[ring[0]]))
        figure = replace(figure, points={names[name]: turn * place for name, place in figure.points.items()})
        texts = (problem.question, *problem.extra["turns"])
        question, *turns = (re.sub("[A-H](?![a-z])", lambda match, new=names: new[match[0]], text) for text in texts)
        view = View.of(figure, STYLE)
        points = {name: view.pixel(point) for name, point in sorted(figure.points.items())}
        lying = Figure(points, (Circle("O", tiny.RADIUS * view.scale),), picture=(view.width, view.height))
        extra = {"figure": lying.to_json(), "turns": turns}
        yield replace(problem, question=question, extra=extra), render(figure, STYLE)


def with_files(count: int, split: str) -> Iterator[Problem]:
    for problem, image in pictured(count, split):
        write_file(path := FOLDER / "pictures" / f"{problem.id}.png", encode(image), durable=False)
        yield replace(problem, image=str(path))


def coarse(problem: Problem) -> Figure:
    """The figure on a grid of 20 by 20. Finer digits are noise to a network this small, and snapping restores them."""
    figure = Figure.from_json(problem.extra["figure"])
    low, scale = figure.bounds.low, 20 / figure.bounds.size
    places = {name: (place - low) * scale for name, place in figure.points.items()}
    points = {name: complex(round(place.real), round(place.imag)) for name, place in places.items()}
    return Figure(points, (Circle("O", round(figure.circles[0].radius * scale * 5) / 5),))


def build_converter(texts: list[str]) -> None:
    """The `tiny` network, with filters that see black ink and not only red strokes."""
    import torch
    from transformers import AutoModelForImageTextToText

    from metareason_rl.launch.tiny_policy import build

    build(FOLDER / "untrained", texts)
    model = AutoModelForImageTextToText.from_pretrained(FOLDER / "untrained")
    torch.manual_seed(0)
    with torch.no_grad():
        filters = torch.nn.functional.interpolate(0.02 * torch.randn(64, 1, 3, 3), size=16, mode="bilinear")
        model.model.visual.patch_embed.proj.weight.copy_(filters[:, :, None])
    model.save_pretrained(FOLDER / "untrained")


def prepare() -> None:
    write_file(FOLDER / "prompt.txt", PROMPT)
    write_problems(held_out := list(with_files(HELD_OUT, "eval")), FOLDER / "true.jsonl")
    write_problems((replace(problem, extra={}) for problem in held_out), FOLDER / "pictures-only.jsonl")
    drawing = (problem for problem in with_files(16_000, "train") if len(problem.extra["turns"]) > 1)
    write_problems(drawing, FOLDER / "train.jsonl")  # A reasoner that always draws needs no GRPO.
    traces = (
        converter.pair(
            p.id, p.question, Picture.of(image.resize((96, 96), Image.Resampling.LANCZOS)), coarse(p), PROMPT
        )
        for p, image in pictured(12_000, "train")
    )
    first = list(itertools.islice(traces, 300))
    build_converter([message.text for trace in first for message in trace.messages])
    write_traces(itertools.chain(first, traces), FOLDER / "pairs.jsonl")


def command(words: str) -> None:
    subprocess.run([sys.executable, "-m", "metareason_rl", *words.split()], cwd=FOLDER, check=True, stdout=sys.stderr)


def accuracy(name: str) -> float:
    command(f"eval {name}.jsonl model.name=reasoner/final geometry.digitise=false output_dir={FOLDER / name}")
    return json.loads((FOLDER / name / "summary.json").read_text())["eval/accuracy"]


def is_right(found: dict | None, problem: Problem) -> bool:
    """Whether it was accepted, and has every point where the true figure has it."""
    true, points = Figure.from_json(problem.extra["figure"]), Figure.from_json(found).points if found else {}
    slack = TOLERANCE * true.bounds.size
    return points.keys() == true.points.keys() and all(abs(points[n] - true.points[n]) < slack for n in points)


def main() -> None:
    if not (FOLDER / "pairs.jsonl").exists():
        prepare()
    settings = f"sft.role=converter sft.data=pairs.jsonl sft.max_steps={STEPS} sft.save_every=500"
    command(f"sft --config tiny model.name=untrained {settings} output_dir={FOLDER / 'converter'}")
    with MockEndpoint(lambda request: '{"holds": true}') as judge:
        roles = f"converter.model=converter/final converter.prompt=prompt.txt figure_judge.url={judge.url}"
        command(f"data convert pictures-only.jsonl -o converted.jsonl --config tiny geometry.digitise=false {roles}")
    true, converted = (load_problems(str(FOLDER / f"{name}.jsonl")) for name in ("true", "converted"))
    pairs = list(zip(true, converted, strict=True))
    # The control shows what snapping achieves by itself: each picture gets the true figure of the one before it.
    blind = [is_right(figure_of(p, coarse(other)).get("figure"), p) for other, p in itertools.pairwise(true)]
    figures = {
        "accepted": fmean("figure" in made.extra for _, made in pairs),
        "right": fmean(is_right(made.extra.get("figure"), problem) for problem, made in pairs),
        "right_from_another_picture": fmean(blind),
    }
    print(figures, file=sys.stderr)
    command(f"sft --config tiny data.train=train.jsonl data.eval=true.jsonl output_dir={FOLDER / 'reasoner'}")
    with_true, pipeline = accuracy("true"), accuracy("converted")
    print(json.dumps({"ratio": pipeline / with_true, "true_figure": with_true, "pipeline": pipeline, **figures}))


if __name__ == "__main__":
    main()
