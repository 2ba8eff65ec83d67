"""`metareason solve`."""

import argparse
import re
from pathlib import Path

from metareason_rl.cli import shared_arguments
from metareason_rl.console import printable
from metareason_rl.files.writing import write_file
from rollouts.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("question")
    parser.add_argument("--image", metavar="PICTURE", help="the problem's picture")
    parser.add_argument("--figure", type=Path, metavar="FIGURE.json", help="its figure, if you have one")
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("solution.html"), metavar="OUT.html", help="default: solution.html"
    )
    shared_arguments.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from metareason_rl.files.reading import read_json
    from metareason_rl.jobs.solve import solve
    from metareason_rl.runs.pages.wording import ENDINGS

    words = [args.question, *args.settings]
    # The question may stand anywhere among the settings.
    question = next((word for word in words if not re.match(r"(\w+(\.\w+)+|seed|preset|environment)=", word)), None)
    if question is None:
        raise UserError("give the question, in quotes")
    words.remove(question)
    output = args.output
    if output.is_dir() or not output.parent.is_dir():
        raise UserError(f"{output}: name a file in a folder that exists")
    solution = solve(
        question,
        args.image,
        figure=read_json(args.figure) if args.figure else None,
        config=args.config,
        settings=words,
        show=lambda text: print(printable(text), flush=True),
    )
    print(f"\nAnswer: {printable('; '.join(solution.answer)) or f'none. {ENDINGS[solution.trajectory.stop_reason]}'}")
    if len(solution.episodes) > 1:
        print(f"Votes:  {printable(solution.tally())}")
    write_file(output, solution.html())
    print(f"Page:   {output}")
