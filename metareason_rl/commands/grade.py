"""`metareason grade`: checks responses against reference answers."""

import argparse
import asyncio
import json
import math
import sys
from collections import Counter
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from metareason_rl.files import read_json_lines
from rewards.answers import PRELOAD, check
from rewards.answers.extraction import extract
from rollouts.errors import UserError
from rollouts.sandbox import Sandbox

_WORKERS = 2
_BATCH = 256


class Row(NamedTuple):
    boxes: tuple[str, ...]
    reference: str | tuple[str, ...] | None
    choices: tuple[str, ...] | None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, metavar="FILE.jsonl", help="rows that hold `response`, `answer` and optionally `choices`"
    )


def run(args: argparse.Namespace) -> None:
    # Every row is read first, so that a bad one stops the command before it has printed half of the results.
    rows = [_row(fields, f"{args.file}, line {number}") for number, fields in read_json_lines(args.file)]
    if not rows:
        raise UserError(f"{args.file} holds no rows")
    with Sandbox(_WORKERS, preload=PRELOAD) as sandbox:
        counts = asyncio.run(_grade(rows, sandbox))
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()), file=sys.stderr)


async def _grade(rows: list[Row], sandbox: Sandbox) -> Counter[str]:
    counts: Counter[str] = Counter()
    for start in range(0, len(rows), _BATCH):
        batch = rows[start : start + _BATCH]
        for verdict in await asyncio.gather(*(check(row.boxes, row.reference, row.choices, sandbox) for row in batch)):
            counts[verdict.verdict] += 1
            print(json.dumps({"verdict": verdict.verdict, "score": verdict.score}))
        sys.stdout.flush()
    return counts


def _row(fields: Any, where: str) -> Row:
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
    return Row(
        extract(response or ""), reference, tuple(_text(item, "choices", where) for item in choices or ()) or None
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
