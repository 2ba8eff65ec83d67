"""`metareason compare`."""

import argparse
import json

from metareason_rl.console import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name in ("first", "second"):
        parser.add_argument(name, metavar=name.upper(), help="the output_dir of an evaluation or a training run")


def run(args: argparse.Namespace) -> None:
    from metareason_rl.runs.compare import compare, sentence
    from metareason_rl.runs.directory import named

    compared = compare(named(args.first).path, named(args.second).path)
    print(json.dumps(compared, indent=1), flush=True)
    say(sentence(args.first, args.second, compared))
