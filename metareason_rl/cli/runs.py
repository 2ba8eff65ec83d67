"""`metareason runs`."""

import argparse
import json
from pathlib import Path

from metareason_rl.console import printable, say
from rollouts.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, metavar="FOLDER", help="by default METAREASON_HOME")
    parser.add_argument("--json", action="store_true", help="one JSON object a line")


def run(args: argparse.Namespace) -> None:
    from metareason_rl.config.home import home
    from metareason_rl.jobs.list_runs import runs

    if args.folder and not args.folder.is_dir():
        raise UserError(f"{args.folder}: there is no such folder")
    root = (args.folder or home()).absolute()
    if not (found := runs(root)):
        return say(f"There is no run under {root}.")
    if args.json:
        return print(*map(json.dumps, found), sep="\n")
    table = [["run", "kind", "state", "step", "accuracy", ""]]
    for one in found:
        accuracy = None if one["accuracy"] is None else f"{one['accuracy']:.1%}"
        cells = [one["run"], one["kind"], one["state"], one["step"], accuracy, (one["error"] or "")[:100]]
        table.append([" ".join(printable("-" if cell is None else str(cell)).split()) for cell in cells])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
