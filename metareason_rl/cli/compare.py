"""`metareason compare`."""

import argparse
import json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name in ("first", "second"):
        parser.add_argument(name, metavar=name.upper(), help="the output_dir of an evaluation or a training run")


def run(args: argparse.Namespace) -> None:
    from metareason_rl.runs.compare import compare
    from metareason_rl.runs.directory import named

    print(json.dumps(compare(named(args.first).path, named(args.second).path), indent=1))
