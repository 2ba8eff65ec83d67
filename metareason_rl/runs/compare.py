"""Compares two evaluations of the same problems, pair by pair."""

import math
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from metareason_rl.files.reading import read_json_lines
from metareason_rl.runs.directory import RunDirectory
from metareason_rl.runs.evaluation import Z95
from rollouts.errors import UserError


def compare(first: Path, second: Path) -> dict[str, Any]:
    """The difference is the second's accuracy minus the first's, over the problems that both could sample."""
    runs = RunDirectory(first), RunDirectory(second)
    for run in runs:
        if not run.results.is_file():
            raise UserError(f"{run.path} is not a finished evaluation")
    if runs[0].read("run")["data"] != runs[1].read("run")["data"]:
        raise UserError(f"{first} and {second} evaluated different problems")
    ours, theirs = ({row["id"]: row["accuracy"] for _, row in read_json_lines(run.results)} for run in runs)
    pairs = [(ours[key], theirs[key]) for key in ours if ours[key] is not None and theirs.get(key) is not None]
    if not pairs:
        raise UserError(f"{first} and {second} have no evaluated problem in common")
    changes = [b - a for a, b in pairs]
    better, worse = sum(change > 0 for change in changes), sum(change < 0 for change in changes)
    spread = Z95 * stdev(changes) / math.sqrt(len(changes)) if len(changes) > 1 else 2
    return {
        "problems": len(pairs),
        "left_out": len(ours) - len(pairs),
        "first": fmean(a for a, _ in pairs),
        "second": fmean(b for _, b in pairs),
        "difference": fmean(changes),
        "difference_low": max(-1, fmean(changes) - spread),
        "difference_high": min(1, fmean(changes) + spread),
        "second_better": better,
        "first_better": worse,
        "p_value": sign_test(better, worse),
    }


def sign_test(better: int, worse: int) -> float:
    """Two-sided and exact. With one sample a problem, it is McNemar's test."""
    tail = sum(math.comb(better + worse, k) for k in range(min(better, worse) + 1))
    return min(1.0, 2 * tail / 2 ** (better + worse))
