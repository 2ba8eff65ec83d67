"""`metareason data convert`."""

import argparse
from collections import Counter
from pathlib import Path

from metareason_rl.cli import settings
from metareason_rl.console import printable
from rollouts.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="problems: anything that `data import` reads")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="OUT.jsonl", help="naming it again resumes the work"
    )
    settings.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from metareason_rl.config.loading import Given
    from metareason_rl.data.problems import write_problems
    from metareason_rl.jobs.problems import prepared, read
    from metareason_rl.jobs.warmup import named_model
    from metareason_rl.launch import cluster, tasks
    from metareason_rl.launch.settings import inference_config

    output = args.output
    if output.suffix != ".jsonl":
        raise UserError(f"{output}: the output must be a .jsonl file")
    if args.config or Given(None, args.settings).model:
        config = inference_config(args.config, settings.words(args), cluster.local_gpus)
        # This command has no other use for a model that is named, but a preset's is not trained for it.
        if Given(args.config, args.settings).model and not (config.converter and config.figure_judge):
            name = config.model.name if config.model.url else named_model(config)
            config = config.changed("model", name=name).policy_as("converter", "figure_judge")
    else:
        config = settings.data_config_of(args)
    problems = read(config, args.source)
    problems = prepared(config, tasks.load_task(config), problems, journal=output.with_suffix(".journal"))
    write_problems(problems, output)
    print(f"Wrote {len(problems)} problems to {output}")
    outcomes = Counter(
        (p.extra["solver_path"], ":".join(p.extra["solver_reason"].split(":")[:2]))
        for p in problems
        if "solver_path" in p.extra
    )
    for (path, reason), count in outcomes.most_common():
        print(printable(f"  {count:>6}  {path}: {reason}"))
