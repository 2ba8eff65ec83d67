"""`metareason doctor`."""

import argparse

from metareason_rl.cli import shared_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--gpus", metavar="CARDS", help="only estimate, for GPUs such as 4xH100 or 2x48GB that are not here"
    )
    shared_arguments.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from metareason_rl.config.gpu_catalog import cards_in
    from metareason_rl.launch.settings import load_config

    cards = cards_in(args.gpus) if args.gpus else []
    config = (
        load_config(args.config, shared_arguments.words(args), lambda: [card.gib for card in cards])
        if cards
        else shared_arguments.config_of(args)
    )
    from metareason_rl.jobs import doctor

    if cards:
        return int(not doctor.on_paper(config, cards))
    doctor.examine(config)
    return 0
