"""`metareason compare`."""

import argparse
import json
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name in ("first", "second"):
        parser.add_argument(name, metavar=name.upper(), help="an evaluation's output_dir")


def run(args: argparse.Namespace) -> None:
    from metareason_rl.config.home import run_path
    from metareason_rl.runs.compare import compare

    folders = [Path(name) if Path(name, "run.json").exists() else run_path(name) for name in (args.first, args.second)]
    print(json.dumps(compare(*folders), indent=1))
