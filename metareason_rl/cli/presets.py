"""`metareason presets`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="PRESET", help="print this one, as a config file to edit")


def run(args: argparse.Namespace) -> None:
    from metareason_rl.config.presets import preset_names, preset_text

    if args.name:
        print(preset_text(args.name), end="")
        return
    width = max(map(len, preset_names()))
    for name in preset_names():
        print(f"{name:<{width}}  {preset_text(name).splitlines()[0].removeprefix('# ')}")
