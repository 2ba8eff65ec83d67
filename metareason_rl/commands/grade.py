"""`metareason grade`: checks responses against reference answers."""

import argparse
import asyncio
import contextlib
import json
import math
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from metareason_rl.files import read_json_lines
from rewards.answers import PRELOAD
from rewards.answers.extraction import extract
from rewards.grading import grade
from rewards.judge import Judge
from rollouts.errors import RunError, UserError
from rollouts.sandbox import Sandbox
from rollouts.trajectory import Problem, StopReason, Trajectory, Turn

_WORKERS = 2
_BATCH = 256


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE.jsonl",
        help="rows that hold `response`, `answer` and optionally `choices`, `question` and `solution`",
    )
    parser.add_argument(
        "settings", nargs="*", metavar="key=value", help="a judge, by the config's keys: judge.model, judge.url, ..."
    )
    parser.add_argument("--always", action="store_true", help="the judge also rules on what SymPy decided")


def run(args: argparse.Namespace) -> None:
    # Every row is read first, so that a bad one stops the command before it has printed half of the results.
    rows = [_row(fields, f"{args.file}, line {number}") for number, fields in read_json_lines(args.file)]
    if not rows:
        raise UserError(f"{args.file} holds no rows")
    with _judge(args.settings) as make_judge:
        if args.always and not make_judge:
            raise UserError("--always needs a judge; set judge.model")
        for row in rows:
            if make_judge and row.problem.answer is None and not row.problem.question.strip():
                raise UserError(f"{row.problem.id}: `question` is missing, and the judge needs it for a proof")
        with Sandbox(_WORKERS, preload=PRELOAD) as sandbox:
            asyncio.run(_grade(rows, sandbox, make_judge, args.always))


@contextlib.contextmanager
def _judge(settings: Sequence[str]) -> Iterator[Callable[[], Judge] | None]:
    """A judge belongs to an event loop, so this gives the means to make one."""
    if not settings:
        yield None
        return
    for key in (word.partition("=")[0] for word in settings):
        if key.partition(".")[0] != "judge":
            raise UserError(f"{key}: grade takes one file and the judge's keys, such as judge.model=NAME")
    from metareason_rl.cluster import local_gpus
    from metareason_rl.configure import load_config
    from metareason_rl.serving import Roles, instructions

    role = load_config("tiny", settings).judge
    with Roles({"judge": role}, local_gpus).here() as models:
        yield (lambda: Judge(models["judge"], instructions(role, Judge.PROMPT))) if role else None


async def _grade(
    rows: list[Trajectory], sandbox: Sandbox, make_judge: Callable[[], Judge] | None, always: bool
) -> None:
    judge = make_judge() if make_judge else None
    counts: Counter[str] = Counter()
    outages = 0
    for start in range(0, len(rows), _BATCH):
        batch = rows[start : start + _BATCH]
        # A local engine may print as it starts, and standard output is for the results.
        with contextlib.redirect_stdout(sys.stderr):
            grades = await asyncio.gather(*(grade(row, sandbox, judge, always) for row in batch))
        for row, graded in zip(batch, grades, strict=True):
            verdict, score = ("undecided", None) if graded.outage else (graded.verdict.verdict, graded.verdict.score)
            counts[verdict] += 1
            print(json.dumps({"verdict": verdict, "score": score}))
            if graded.outage:
                outages += 1
                print(f"{row.problem.id}: {graded.outage}", file=sys.stderr)
        sys.stdout.flush()
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()), file=sys.stderr)
    if outages:
        raise RunError(f"the judge could not rule on {outages} of {len(rows)} rows, which are printed as undecided")


def _row(fields: Any, where: str) -> Trajectory:
    if not isinstance(fields, dict):
        raise UserError(f"{where}: a row must be a JSON object")
    for key in ("response", "answer"):
        if key not in fields:
            raise UserError(f"{where}: `{key}` is missing")
    response, answer, choices = fields["response"], fields["answer"], fields.get("choices")
    if not isinstance(response, str | None):
        raise UserError(f"{where}: `response` must be a string")
    if not isinstance(choices, list | None):
        raise UserError(f"{where}: `choices` must be a list")
    parts = answer if isinstance(answer, list) else [] if answer is None else [answer]
    texts = tuple(_text(part, "answer", where) for part in parts)
    if answer is not None and not (texts and all(text.strip() for text in texts)):
        raise UserError(f"{where}: `answer` is empty; a proof has null")
    reference = None if answer is None else texts if isinstance(answer, list) else texts[0]
    question, solution = (
        "" if fields.get(key) is None else _text(fields[key], key, where) for key in ("question", "solution")
    )
    options = tuple(_text(item, "choices", where) for item in choices or ())
    problem = Problem(where, question, reference, choices=options or None, solution=solution or None)
    boxes = extract(response or "")
    return Trajectory(
        problem, (), (Turn(response or ""),), StopReason.ANSWERED if boxes else StopReason.NO_ANSWER, boxes
    )


def _text(value: Any, key: str, where: str) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool | int):
        return json.dumps(value)
    if isinstance(value, float) and math.isfinite(value):
        # Data frames save 12 as 12.0, which must not gain the leeway of a rounded reference.
        return format(Decimal(repr(value)), "f").removesuffix(".0")
    raise UserError(f"{where}: `{key}` must hold strings or finite numbers, not {json.dumps(value)[:40]}")
