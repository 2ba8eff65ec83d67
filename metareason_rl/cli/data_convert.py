"""`metareason data convert`."""

import argparse
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from metareason_rl.cli import shared_arguments
from metareason_rl.console import printable
from rollouts.errors import UserError

if TYPE_CHECKING:
    from rollouts.trajectory import Problem


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="problems: anything that `data import` reads")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="OUT.jsonl", help="naming it again resumes the work"
    )
    shared_arguments.add_arguments(parser)
    parser.set_defaults(keeps_decisions=True)


def run(args: argparse.Namespace) -> None:
    from metareason_rl.config.layers import Resolved
    from metareason_rl.data.decisions import verdict_of, with_decisions
    from metareason_rl.data.problems import write_problems
    from metareason_rl.files import input_guard
    from metareason_rl.jobs.models.warmup import named_model
    from metareason_rl.jobs.problems.preparing import kind_of_reason, prepared
    from metareason_rl.jobs.problems.sources import read
    from metareason_rl.launch import cluster, engines, tasks
    from metareason_rl.launch.settings import UserOverrides, load_config

    output = args.output
    if output.suffix != ".jsonl":
        raise UserError(f"{output}: the output must be a .jsonl file")
    names_a_model = bool(UserOverrides(args.config, args.settings).model)

    def implied(resolved: Resolved) -> dict[str, Any]:
        """Makes a model that the user names the converter. A preset's is not trained for that."""
        config = resolved.config
        unset = [role for role in ("converter", "figure_judge") if not getattr(config, role)]
        if not (names_a_model and unset):
            return {}
        model = config.model.name if config.model.url else named_model(config)
        return dict.fromkeys(unset, engines.policy_as_role(config, model).model_dump())

    words = shared_arguments.words(args)
    config = load_config(
        args.config, words, cluster.local_gpus, "sample" if args.config or names_a_model else "data", implied
    )
    problems = read(config.data, args.source)
    input_guard.release()
    _decided(output, problems)  # A conflict shows before the work.
    problems = prepared(config, tasks.load_task(config), problems, journal=output.with_suffix(".journal"))
    problems = with_decisions(problems, _decided(output, problems))
    write_problems(problems, output)
    print(f"Wrote {len(problems)} problems to {output}")
    outcomes = Counter((p.path, kind_of_reason(p)) for p in problems if p.path and not verdict_of(p))
    outcomes.update(("reviewed", verdict) for verdict in map(verdict_of, problems) if verdict)
    for (path, reason), count in outcomes.most_common():
        print(printable(f"  {count:>6}  {path}: {reason}"))


def _decided(output: Path, problems: "list[Problem]") -> "list[Problem]":
    """Returns the problems that were reviewed in an earlier output. Each must be among `problems`."""
    from metareason_rl.data.decisions import check_among, holds_decisions, verdict_of
    from metareason_rl.data.problems import load_problems

    if not holds_decisions(output):
        return []
    decided = list(filter(verdict_of, load_problems(str(output))))
    check_among(decided, problems, output)
    return decided
