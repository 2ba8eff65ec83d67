"""`metareason eval`."""

import argparse
import json
import os

from metareason_rl.cli import settings
from metareason_rl.console import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", nargs="?", metavar="DATA", help="anything that `data import` reads; by default the config's data.eval"
    )
    parser.add_argument("--no-tools", action="store_true", help="the paper's ablation: reason in text alone")
    parser.add_argument(
        "--module", choices=("converter", "figure_judge"), help="measure that module alone, against known figures"
    )
    settings.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from metareason_rl.config.home import run_path
    from metareason_rl.config.loading import Given
    from metareason_rl.jobs.evaluate import evaluate
    from metareason_rl.launch import cluster, tasks
    from metareason_rl.launch.settings import inference_config
    from metareason_rl.runs import evaluation
    from metareason_rl.tracking import where_to_look

    words = [
        word if "=" in word and not os.path.exists(word) else f"data.eval={json.dumps(word, ensure_ascii=False)}"
        for word in filter(None, [args.source, *settings.words(args)])
    ]
    config = inference_config(args.config, words, cluster.gpus)
    if args.no_tools:
        config = tasks.without_tools(config, "--no-tools")
    resumed = config.output_dir and (run_path(config.output_dir) / "config.yaml").exists()
    if config.data.eval and not resumed and "eval.problems" not in Given(None, words).typed:
        config = config.changed("eval", problems=None)  # the limit in a config is for the evaluations of training
    folder = evaluate(config, args.module)
    lines = evaluation.readable(folder.read("summary")) | {"results": folder.path, "MLflow": where_to_look(config)}
    if folder.report.exists():
        lines["examples"] = folder.report
    width = max(map(len, lines))
    for name, value in lines.items():
        print(printable(f"{name:<{width}}  {value}"))
