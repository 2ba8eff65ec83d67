"""`metareason grade`: checks responses against reference answers."""

import argparse
import json
from collections import Counter
from pathlib import Path

from metareason_rl.cli.shared_arguments import add_encoding
from metareason_rl.console import say
from rollouts.errors import RunError, UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="rows with `response`, `answer` and optionally `choices` and `question`"
    )
    parser.add_argument(
        "settings", nargs="*", metavar="key=value", help="a judge, by the config's keys: judge.model, judge.url, ..."
    )
    parser.add_argument("--always", action="store_true", help="the judge also rules on what SymPy decided")
    parser.add_argument(
        "--claims", action="store_true", help="also check the reasoning; a row may have a `figure` and `to_scale`"
    )
    add_encoding(parser)


def run(args: argparse.Namespace) -> None:
    from metareason_rl.jobs.grade import Findings, Grade, Trajectory, grade_all, read_responses

    for key in (word.partition("=")[0] for word in args.settings):
        if key.partition(".")[0] != "judge":
            raise UserError(f"{key}: grade takes one file and the judge's keys, such as judge.model=NAME")
    # Every row is read first, so that a bad one stops the command before it has printed half of the results.
    rows = read_responses(args.file, args.encoding, args.claims)
    counts, outages, unsound = Counter[str](), [], []

    def show(row: Trajectory, graded: Grade, findings: Findings | None) -> None:
        verdict, score = ("undecided", None) if graded.outage else (graded.verdict.verdict, graded.verdict.score)
        counts[verdict] += 1
        line: dict[str, object] = {"verdict": verdict, "score": score}
        if findings:
            false = [{"text": claim.text, "cause": claim.cause} for claim in findings.false]
            line["claims"] = {"checked": findings.checked, "false": false}
            if false:
                unsound.append(row)
            if not findings.is_whole:
                say(f"{row.problem.id}: the response is too long or too costly for all its claims to be checked")
        print(json.dumps(line), flush=True)
        if graded.outage:
            outages.append(row)
            say(f"{row.problem.id}: {graded.outage}")

    grade_all(rows, args.settings, args.always, show, args.claims)
    say(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
    if args.claims:
        say(f"{len(unsound)} of {len(rows)} hold a false claim")
    if outages:
        raise RunError(f"the judge could not rule on {len(outages)} of {len(rows)} rows; they are printed as undecided")
