"""`metareason draw`: applies tool calls to a figure, prints the result and renders it."""

import argparse
import json
from pathlib import Path

from PIL import Image

from metareason_rl.figures.figure import Figure, FigureError
from metareason_rl.files.writing import write_file
from rollouts.errors import UserError
from rollouts.trajectory import Problem

MAX_CALLS = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("figure", type=Path, metavar="FIGURE.json", help="a figure, or the output of this command")
    parser.add_argument("--calls", type=Path, metavar="CALLS.json", help="a list of tool calls to apply in order")
    parser.add_argument("--image", type=Path, metavar="PICTURE", help="the picture that the figure lies on, to draw on")
    parser.add_argument("-o", "--output", type=Path, metavar="OUT.png", help="where to write the picture")


def run(args: argparse.Namespace) -> None:
    from metareason_rl.figures import toolbox
    from metareason_rl.files.reading import read_json

    if args.output and args.output.suffix.lower() != ".png" and not args.output.is_char_device():
        raise UserError(f"{args.output}: the picture is a PNG, so its name must end in .png")
    obj = read_json(args.figure)
    try:
        figure = Figure.from_json(obj["figure"] if isinstance(obj, dict) and "figure" in obj else obj)
    except FigureError as error:
        raise UserError(f"{args.figure}: {error}") from None
    ground = _ground(figure, args.image) if args.image else None
    calls = read_json(args.calls) if args.calls else []
    if not isinstance(calls, list):
        raise UserError(f'{args.calls}: expected a list of calls, as in [{{"name": ..., "arguments": {{...}}}}]')
    if len(calls) > MAX_CALLS:
        raise UserError(f"{args.calls}: there are {len(calls)} calls; the limit is {MAX_CALLS}")

    results = []
    for call in calls:
        figure, ok, message = toolbox.apply(figure, call, tuple(toolbox.TOOLS))
        results.append({"ok": ok, "message": message})
    if args.output:
        from metareason_rl.figures.render import encode, render

        write_file(args.output, encode(render(figure, picture=ground)))
    print(json.dumps({"figure": figure.to_json(), "results": results}))


def _ground(figure: Figure, image: Path) -> Image.Image:
    """Returns the picture under the figure, at the size at which a policy sees it."""
    from metareason_rl.config.environments import GeometryOptions
    from metareason_rl.data.pictures import under_figure

    options, problem = GeometryOptions(), Problem("given", "", None, str(image.expanduser()))
    if not (ground := under_figure(problem, figure, options.max_picture_size, options.render.size)):
        raise UserError('--image: the figure does not say that it lies on a picture, with "picture": [width, height]')
    return ground.open()
