"""`metareason data review`."""

import argparse
from pathlib import Path

from metareason_rl.cli import shared_arguments
from rollouts.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="problems: anything that `data import` reads")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="OUT.jsonl", help="naming it again resumes the review"
    )
    parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1 (default: any free one)")
    shared_arguments.add_arguments(parser)
    parser.set_defaults(keeps_decisions=True)


def run(args: argparse.Namespace) -> None:
    from metareason_rl.jobs.review import review

    if args.output.suffix != ".jsonl":
        raise UserError(f"{args.output}: the output must be a .jsonl file")
    review(shared_arguments.data_config_of(args), args.source, args.output, args.port)
