"""`metareason train`."""

import argparse

from metareason_rl.cli.shared_arguments import add_arguments, config_of

__all__ = ["add_arguments", "run"]


def run(args: argparse.Namespace) -> None:
    config = config_of(args)
    from metareason_rl.jobs.train import train

    train(config)
