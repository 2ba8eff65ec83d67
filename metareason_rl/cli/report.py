"""`metareason report`."""

import argparse
from pathlib import Path

from metareason_rl.console import printable, say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a training run, an evaluation, or a folder of them")
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("report"), metavar="FOLDER", help="where to write; default: report"
    )
    parser.add_argument(
        "--metric", action="append", default=[], metavar="NAME", help="a further column, such as tool_use or level/L4"
    )


def run(args: argparse.Namespace) -> None:
    from metareason_rl.jobs.report import report

    print(printable(report(args.runs, args.output, args.metric)), end="", flush=True)
    say(f"{args.output} holds table.md, table.tex and table.csv, and the plot as curves.png and curves.pdf.")
