"""`metareason eval`."""

import argparse
import json
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from metareason_rl.cli import shared_arguments
from metareason_rl.console import printable
from rollouts.errors import UserError

if TYPE_CHECKING:
    from metareason_rl.config.schema import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", nargs="?", metavar="DATA", help="anything that `data import` reads; by default the config's data.eval"
    )
    parser.add_argument("--no-tools", action="store_true", help="the paper's ablation: reason in text alone")
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "--module", choices=("converter", "figure_judge"), help="measure that module alone, against known figures"
    )
    what.add_argument(
        "--checkpoints",
        nargs="+",
        metavar="CHECKPOINT",
        help="evaluate each of these, or each checkpoint of these runs, with one start of the engines for a run",
    )
    shared_arguments.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from metareason_rl.jobs.evaluate import evaluate
    from metareason_rl.runs import evaluation
    from metareason_rl.tracking import where_to_look

    words = [
        word if _is_setting(word) else _setting("data.eval", word)
        for word in filter(None, [args.source, *shared_arguments.words(args)])
    ]
    if args.checkpoints:
        return _run_on_checkpoints(args, words)
    config = _config(args, words)
    folder = evaluate(config, args.module, tools=not args.no_tools)
    lines = evaluation.readable(folder.read("summary")) | {"results": folder.path, "MLflow": where_to_look(config)}
    if folder.report.exists():
        lines["report"] = folder.report
    _print_aligned(lines)


def _run_on_checkpoints(args: argparse.Namespace, words: Sequence[str]) -> None:
    from metareason_rl.config.home import run_path
    from metareason_rl.jobs.evaluate import evaluate_checkpoints
    from metareason_rl.launch.settings import UserOverrides
    from metareason_rl.runs import evaluation
    from metareason_rl.runs.checkpoint_files import named_checkpoints
    from metareason_rl.runs.directory import new_run_name

    words = [*words, *filter(_is_setting, args.checkpoints)]
    checkpoints = named_checkpoints([word for word in args.checkpoints if not _is_setting(word)])
    user = UserOverrides(args.config, words)
    if "model.name" in user.words.values or user.values.get("model.url"):
        raise UserError("--checkpoints names the models, so leave out model.name and model.url")
    parent = run_path(str(user.values.get("output_dir") or f"runs/{new_run_name('checkpoints', 'eval')}"))
    if (parent / "run.json").exists():
        raise UserError(f"output_dir: {parent} holds a run, and cannot also hold a folder for each checkpoint")
    words = [word for word in words if not word.startswith("output_dir=")]
    configs = [
        _config(args, [*words, _setting("model.name", path), f"output_dir={parent / name}"])
        for name, path in checkpoints.items()
    ]
    runs = evaluate_checkpoints(configs, tools=not args.no_tools)
    lines = {run.path.name: evaluation.readable(run.read("summary"))["accuracy"] for run in runs}
    _print_aligned(lines | {"results": parent})


def _config(args: argparse.Namespace, words: Sequence[str]) -> "Config":
    from metareason_rl.config.home import run_path
    from metareason_rl.config.layers import Resolved
    from metareason_rl.launch import cluster, engines
    from metareason_rl.launch.settings import COMMAND_LINE, UserOverrides, load_config
    from metareason_rl.runs.directory import run_of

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

    return load_config(args.config, words, cluster.gpus, "sample", implied)


def _is_setting(word: str) -> bool:
    return "=" in word and not os.path.exists(word)


def _setting(key: str, path: object) -> str:
    return f"{key}={json.dumps(str(path), ensure_ascii=False)}"


def _print_aligned(lines: Mapping[str, object]) -> None:
    width = max(map(len, lines))
    for name, value in lines.items():
        print(printable(f"{name:<{width}}  {value}"))
