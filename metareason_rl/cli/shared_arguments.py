"""The arguments that several commands share."""

import argparse
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from metareason_rl.config.schema import Config


def add_arguments(parser: argparse.ArgumentParser, default: str = "the largest preset that fits") -> None:
    parser.add_argument("--config", metavar="PRESET|FILE", help=f"a preset or a YAML file; by default {default}")
    add_reading(parser)
    parser.add_argument("settings", nargs="*", metavar="key=value", help="changes to the config; values are YAML")


def add_encoding(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--encoding", metavar="NAME", help="of a data file that is not Unicode, such as cp1252 or gbk")


def add_reading(parser: argparse.ArgumentParser) -> None:
    """Adds the flags that say how problems are read."""
    add_encoding(parser)
    parser.add_argument("--skip-bad-rows", action="store_true", help="list and leave out rows that cannot be read")
    parser.add_argument("--image-root", metavar="FOLDER", help="the folder that pictures' paths start from")


def words(args: argparse.Namespace) -> list[str]:
    """Returns the `key=value` words, with those that the flags stand for."""
    flags = []
    if args.encoding:
        flags.append(f"data.encoding={args.encoding}")
    if args.skip_bad_rows:
        flags.append("data.skip_bad_rows=true")
    if args.image_root:
        folder = os.path.abspath(os.path.expanduser(args.image_root))
        flags.append(f"data.image_root={folder}")
    return args.settings + flags


def config_of(args: argparse.Namespace) -> "Config":
    from metareason_rl.launch import cluster
    from metareason_rl.launch.settings import load_config

    return load_config(args.config, words(args), cluster.gpus)


def data_config_of(args: argparse.Namespace) -> "Config":
    """Returns the config of a command that makes data for a real model, whatever this machine has."""
    from metareason_rl.launch.settings import load_config

    return load_config(args.config, words(args), purpose="data")
