"""`metareason data traces`: builds SFT traces from generated problems, or from written solutions with a teacher."""

import argparse
from pathlib import Path

from metareason_rl.cli import shared_arguments
from metareason_rl.files.input_guard import guard
from rollouts.errors import RunError, UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="problems: anything that `data import` reads")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="OUT.jsonl", help="naming it again resumes the work"
    )
    shared_arguments.add_arguments(
        parser, "a Qwen3-VL preset. Give the one that GRPO will use, since it shapes every trace"
    )


def run(args: argparse.Namespace) -> None:
    from metareason_rl.console import say
    from metareason_rl.jobs.data_traces import build_traces, set_aside_path
    from metareason_rl.jobs.problems.sources import read

    config = shared_arguments.data_config_of(args)
    output = args.output
    if output.suffix != ".jsonl" or (output.exists() and not output.is_file()):
        raise UserError(f"{output}: the output must be a file whose name ends in .jsonl")
    guard(set_aside_path(output))
    problems = read(config.data, args.source)
    preset = args.config or "the Qwen3-VL presets"
    say(f"Using the {config.environment} settings of {preset}. GRPO must run with the same ones.")
    summary = build_traces(problems, config, output)

    gave = summary.problems
    print(f"Problems: {len(problems)} ({gave['all']} gave all their traces, {gave['some']} some, {gave['none']} none)")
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
        raise RunError(message) if config.teacher else UserError(message)
