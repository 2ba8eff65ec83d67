"""`metareason data generate`: makes problems and renders their pictures."""

import argparse
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rollouts.errors import UserError
from rollouts.trajectory import Problem

PROGRESS_SECONDS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-n", type=int, required=True, help="how many problems to make")
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same problems (default: 0)")
    parser.add_argument(
        "--split",
        choices=("train", "eval"),
        default="train",
        help="the splits share no problem, whatever their seeds (default: train)",
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="OUT.jsonl", help="pictures go beside it, in OUT.pictures"
    )


def run(args: argparse.Namespace) -> None:
    from metareason_rl.data.generator import generate
    from metareason_rl.data.problems import write_problems
    from metareason_rl.geometry.figure import Figure
    from metareason_rl.geometry.render import render

    if args.n < 1:
        raise UserError(f"-n must be at least 1, but is {args.n}")
    pictures = args.output.parent / f"{args.output.stem}.pictures"

    def with_pictures() -> Iterator[Problem]:
        reported = time.monotonic()
        for done, problem in enumerate(generate(args.n, args.seed, args.split), 1):
            # An id holds the split and the seed, so a run that fails spoils no picture of an earlier file.
            image = pictures.absolute() / f"{problem.id}.png"
            picture = render(Figure.from_json(problem.extra["figure"]))
            try:
                pictures.mkdir(exist_ok=True)
                picture.save(image)
            except OSError as error:
                raise UserError(f"{image}: cannot be written: {error.strerror or error}") from error
            if done in (1, args.n) or time.monotonic() - reported >= PROGRESS_SECONDS:
                print(f"generated {done:,} of {args.n:,}", file=sys.stderr)
                reported = time.monotonic()
            yield replace(problem, image=str(image))

    count = write_problems(with_pictures(), args.output)
    print(f"wrote {count:,} problem{'s' * (count > 1)} to {args.output}, with pictures in {pictures}")
