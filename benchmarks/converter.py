"""Trains a small converter from nothing, and measures picture → converter → reasoner against the true figure.

The problems are those of the `tiny` task, with its six points named A to F in any order, and with letters large enough
to read. The digitiser is off, or it would take the pictures first. `ratio` is the pipeline's accuracy over that of the
reasoner with the true figure. Each stage is kept, so a second run goes on where the first stopped.
"""

import argparse
import itertools
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace

from metareason_rl.config.home import home
from metareason_rl.data.problems import write_problems
from metareason_rl.data.traces import write_traces
from metareason_rl.figures.figure import Circle, Figure
from metareason_rl.figures.render import encode, render
from metareason_rl.figures.view import RenderStyle, View
from metareason_rl.files.writing import write_file
from metareason_rl.geometry import converter, tiny
from rollouts.messages import Picture
from rollouts.trajectory import Problem

FOLDER = home() / "benchmarks" / "converter"
STYLE = RenderStyle(size=192, square=True, font_size=22, line_width=1.4)
PROMPT = "Write the figure."


def pictured(count: int, split: str) -> Iterator[tuple[Problem, Picture]]:
    """Each problem with its picture, and with the true figure lying on that picture."""
    for problem in tiny.generate(count, 1, split):
        figure = Figure.from_json(problem.extra["figure"])
        names = dict(zip(sorted(figure.points), "ABCDEFO", strict=True))
        texts = (problem.question, *problem.extra["turns"])
        question, *turns = (re.sub("[A-H](?![a-z])", lambda match, own=names: own[match[0]], text) for text in texts)
        figure = figure.renamed(names)
        view = View.of(figure, STYLE)
        points = {name: view.pixel(point) for name, point in figure.points.items()}
        lying = Figure(points, (Circle("O", tiny.RADIUS * view.scale),), picture=(view.width, view.height))
        extra = {"figure": lying.to_json(), "turns": turns}
        yield replace(problem, question=question, extra=extra), Picture(encode(render(figure, STYLE)))


def write_set(name: str, count: int, split: str) -> list[Problem]:
    problems = []
    for problem, picture in pictured(count, split):
        write_file(image := FOLDER / "pictures" / f"{problem.id}.png", picture.png, durable=False)
        problems.append(replace(problem, image=str(image)))
    write_problems(problems, FOLDER / name)
    return problems


def build_converter(texts: list[str]) -> None:
    """The `tiny` network, with a wider tower whose filters see black letters and not only red strokes."""
    import torch
    from transformers import AutoConfig, AutoModelForImageTextToText

    from metareason_rl.launch.tiny import build

    build(FOLDER / "untrained", texts)
    config = AutoConfig.from_pretrained(FOLDER / "untrained")
    config.vision_config.update({"hidden_size": 96, "intermediate_size": 192})
    torch.manual_seed(0)
    model = AutoModelForImageTextToText.from_config(config)
    with torch.no_grad():
        filters = torch.nn.functional.interpolate(0.02 * torch.randn(96, 1, 6, 6), size=16, mode="bilinear")
        model.model.visual.patch_embed.proj.weight.copy_(filters[:, :, None])
        model.model.visual.patch_embed.proj.bias.zero_()
        model.model.visual.pos_embed.weight.mul_(10)
    model.save_pretrained(FOLDER / "untrained")


def prepare(pairs: int) -> None:
    write_file(FOLDER / "prompt.txt", PROMPT)
    held_out = write_set("true.jsonl", 300, "eval")
    write_problems((replace(problem, extra={}) for problem in held_out), FOLDER / "pictures-only.jsonl")
    write_set("train.jsonl", 6000, "train")
    figures = ((p, picture, Figure.from_json(p.extra["figure"])) for p, picture in pictured(pairs, "train"))
    traces = (converter.pair(p.id, p.question, picture, figure, PROMPT) for p, picture, figure in figures)
    first = list(itertools.islice(traces, 300))
    build_converter([message.text for trace in first for message in trace.messages])
    write_traces(itertools.chain(first, traces), FOLDER / "pairs.jsonl")


def command(words: str) -> None:
    subprocess.run([sys.executable, "-m", "metareason_rl", *words.split()], cwd=FOLDER, check=True, stdout=sys.stderr)


def evaluated(name: str, words: str) -> dict[str, float]:
    command(f"eval {words} geometry.digitise=false output_dir={FOLDER / name}")
    return json.loads((FOLDER / name / "summary.json").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=4000, help="of the converter's SFT")
    steps = parser.parse_args().steps
    if not (FOLDER / "pairs.jsonl").exists():
        prepare(30_000)
    settings = f"sft.role=converter sft.data=pairs.jsonl sft.max_steps={steps} sft.save_every=500"
    command(f"sft --config tiny model.name=untrained {settings} output_dir={FOLDER / 'converter'}")
    role = "converter.model=converter/final converter.prompt=prompt.txt geometry.max_picture_size=192"
    alone = evaluated(f"alone-{steps}", f"true.jsonl --module converter {role}")
    print(json.dumps(alone))


if __name__ == "__main__":
    main()
