"""`metareason rescore`."""

import argparse
import json

from rollouts.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("output_dir", metavar="RUN", help="a training run's output_dir")
    parser.add_argument(
        "settings", nargs="*", metavar="rewards=...", help="the rewards to try; by default the run's own"
    )


def run(args: argparse.Namespace) -> None:
    from metareason_rl.config.layers import Layer, resolve
    from metareason_rl.jobs.rescore import rescore
    from metareason_rl.launch.settings import SAVED_RUN, UserOverrides
    from metareason_rl.runs.directory import named

    for key in (word.partition("=")[0] for word in args.settings):
        if key.partition(".")[0] != "rewards":
            raise UserError(f"{key}: rescore changes only the rewards, as in 'rewards=[accuracy, format]'")
    folder = named(args.output_dir)
    saved = folder.saved_config()
    kept = {"model": {"name": "none"}, "rewards": saved["rewards"], "judge": saved["judge"] and {"model": "none"}}
    user = UserOverrides(None, args.settings)
    config = resolve([Layer.of(SAVED_RUN, kept), user.words], user.folder).config
    print(json.dumps(rescore(folder, config), indent=1))
