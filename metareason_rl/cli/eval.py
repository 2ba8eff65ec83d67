"""`metareason eval`."""

import argparse
import json
import os
from typing import Any

from metareason_rl.cli import shared_arguments
from metareason_rl.console import printable
from rollouts.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", nargs="?", metavar="DATA", help="anything that `data import` reads; by default the config's data.eval"
    )
    parser.add_argument("--no-tools", action="store_true", help="the paper's ablation: reason in text alone")
    parser.add_argument(
        "--module", choices=("converter", "figure_judge"), help="measure that module alone, against known figures"
    )
    shared_arguments.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from metareason_rl.config.home import run_path
    from metareason_rl.config.layers import Resolved
    from metareason_rl.jobs.evaluate import evaluate
    from metareason_rl.launch import cluster, engines
    from metareason_rl.launch.settings import COMMAND_LINE, UserOverrides, load_config
    from metareason_rl.runs import evaluation
    from metareason_rl.runs.directory import run_of
    from metareason_rl.tracking import where_to_look

    words = [
        word if "=" in word and not os.path.exists(word) else f"data.eval={json.dumps(word, ensure_ascii=False)}"
        for word in filter(None, [args.source, *shared_arguments.words(args)])
    ]

    def implied(resolved: Resolved) -> dict[str, Any]:
        config, settings = resolved.config, dict[str, Any]()
        resumed = config.output_dir and (run_path(config.output_dir) / "config.yaml").exists()
        user = UserOverrides(args.config, words)
        if user.model and not (resumed or user.has_config or user.names_data or run_of(user.model)):
            raise UserError(
                f"say which problems to evaluate {user.model} on, as in `metareason eval test.jsonl model.name=…`. "
                "For generated ones, give `data.eval=generated`, or the `--config` that it is to be compared under."
            )
        limit_from = resolved.origins.get("eval.problems")
        if config.data.eval and limit_from and limit_from.name != COMMAND_LINE and not resumed:
            settings["eval.problems"] = None  # The limit in a config is for the evaluations of training.
        if args.module and not getattr(config, args.module):
            settings[args.module] = engines.policy_as_role(config, config.model.name).model_dump()
        return settings

    config = load_config(args.config, words, cluster.gpus, "sample", implied)
    folder = evaluate(config, args.module, tools=not args.no_tools)
    lines = evaluation.readable(folder.read("summary")) | {"results": folder.path, "MLflow": where_to_look(config)}
    if folder.report.exists():
        lines["examples"] = folder.report
    width = max(map(len, lines))
    for name, value in lines.items():
        print(printable(f"{name:<{width}}  {value}"))
