"""`metareason export`."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="a checkpoint, an adapter, a final/, or a run, which gives its best checkpoint"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER", help="a new or empty folder")
    parser.add_argument(
        "--eval",
        action="append",
        default=[],
        dest="evaluations",
        metavar="EVALUATION",
        help="an evaluation of this model, whose results go in the model card",
    )


def run(args: argparse.Namespace) -> None:
    from metareason_rl.jobs.export import export

    export(args.model, args.output, args.evaluations)
    print(args.output)
