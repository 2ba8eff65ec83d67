"""`metareason serve`."""

import argparse

from metareason_rl.cli import shared_arguments
from rollouts.errors import UserError

_FOR_EACH_ENGINE = 128


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--host", default="127.0.0.1", help="beyond loopback it needs METAREASON_API_KEY (default: 127.0.0.1)"
    )
    parser.add_argument("--port", type=int, default=8000, help="0 takes any free one (default: 8000)")
    parser.add_argument(
        "--max-requests",
        type=int,
        metavar="N",
        help=f"more at once get 429 (default: {_FOR_EACH_ENGINE} for each engine)",
    )
    shared_arguments.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from metareason_rl.jobs.serve import serve
    from metareason_rl.launch import cluster
    from metareason_rl.launch.settings import load_config

    if args.max_requests is not None and args.max_requests < 1:
        raise UserError("--max-requests must be at least 1")
    config = load_config(args.config, shared_arguments.words(args), cluster.gpus, "sample")
    serve(config, args.host, args.port, args.max_requests or _FOR_EACH_ENGINE * config.rollout.workers)
