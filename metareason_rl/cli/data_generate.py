"""`metareason data generate`: makes problems and renders their pictures."""

import argparse
from dataclasses import replace
from pathlib import Path

from metareason_rl.cli import shared_arguments
from metareason_rl.console import counted
from metareason_rl.files.writing import write_once
from rollouts.errors import UserError
from rollouts.trajectory import Problem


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
    shared_arguments.add_arguments(parser, "textbook geometry")


def run(args: argparse.Namespace) -> None:
    from metareason_rl.data.problems import pictures_of, write_problems
    from metareason_rl.launch.tasks import load_task

    if args.n < 1:
        raise UserError(f"-n must be at least 1, but is {args.n}")
    task = load_task(shared_arguments.data_config_of(args))
    pictures = pictures_of(args.output)

    def with_picture(problem: Problem) -> Problem:
        if not (picture := task.picture(problem)):
            return problem
        # It is named after its content, so it replaces no picture of an earlier file.
        write_once(image := pictures / f"{picture.digest}.png", picture.png)
        return replace(problem, image=str(image))

    problems = counted(task.problems(args.n, args.seed, args.split), "generated", args.n)
    count = write_problems(map(with_picture, problems), args.output)
    beside = f", with pictures in {pictures}" if pictures.is_dir() else ""
    print(f"wrote {count:,} problem{'s' * (count > 1)} to {args.output}{beside}")
