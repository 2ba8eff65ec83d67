"""`metareason data traces`: builds SFT traces from solutions, from a teacher's episodes, or from an evaluation's."""

import argparse
import os
from pathlib import Path

from metareason_rl.cli import shared_arguments
from metareason_rl.files.input_guard import guard
from rollouts.errors import RunError, UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="SOURCE", help="problems, as anything that `data import` reads, or an evaluation's directory"
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="OUT.jsonl", help="naming it again resumes the work"
    )
    shared_arguments.add_arguments(
        parser, "a Qwen3-VL preset. Give the one that GRPO will use, since it shapes every trace"
    )


def run(args: argparse.Namespace) -> None:
    from metareason_rl.config.home import run_path
    from metareason_rl.config.models import TeacherConfig
    from metareason_rl.console import say
    from metareason_rl.jobs.problems.sources import read
    from metareason_rl.jobs.traces.from_evaluation import traces_of_evaluation
    from metareason_rl.jobs.traces.from_problems import build_traces
    from metareason_rl.jobs.traces.output import set_aside_path
    from metareason_rl.runs.directory import named

    config = shared_arguments.data_config_of(args)
    output = args.output
    if output.suffix != ".jsonl" or (output.exists() and not output.is_file()):
        raise UserError(f"{output}: the output must be a file whose name ends in .jsonl")
    guard(set_aside_path(output))
    folder = args.source if os.path.exists(args.source) else run_path(args.source)
    is_run = os.path.isfile(os.path.join(folder, "run.json"))
    if is_run:
        say("Using the evaluation's own settings. GRPO must run with the same ones.")
        keep = (config.teacher or TeacherConfig()).keep
        summary = traces_of_evaluation(
            named(args.source), keep, output, config.accept_changes, config.data.keep_false_claims
        )
        say("A model that learns these traces has seen their problems, so evaluate it on others.")
    else:
        problems = read(config.data, args.source)
        preset = args.config or "the Qwen3-VL presets"
        say(f"Using the {config.environment} settings of {preset}. GRPO must run with the same ones.")
        summary = build_traces(problems, config, output)

    gave = summary.problems
    print(f"Problems: {gave.total()} ({gave['all']} gave all their traces, {gave['some']} some, {gave['none']} none)")
    if summary.kinds:
        print(f"Traces: {summary.kinds.total()}, in {output}")
        for kind, count in sorted(summary.kinds.items()):
            print(f"  {count:>6}  {kind}")
    if summary.reasons:
        print(f"Set aside: {summary.reasons.total()}, in {set_aside_path(output)}")
        for (stage, reason), count in summary.reasons.most_common():
            print(f"  {count:>6}  {stage}: {reason}")
    if not summary.kinds:
        message = f"{args.source}: no problem gave a trace, so {output} was not written; see {set_aside_path(output)}"
        raise RunError(message) if config.teacher or is_run else UserError(message)
