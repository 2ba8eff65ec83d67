"""Compares two evaluations of the same problems, pair by pair. A training run stands for its last evaluation."""

import math
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from metareason_rl.config.keys import flatten
from metareason_rl.runs import fingerprint, migrations
from metareason_rl.runs.directory import RunDirectory, numbered
from metareason_rl.runs.evaluation import paired
from rollouts.errors import UserError
from rollouts.trajectory import PREPARATION_FAILED, TEXT_ONLY

_GRADING = ("judge.model", "judge.prompt", "judge: always", "the revision of judge.model")
UNUSED = ("preset", "output_dir", "tracking.", "eval.every")
"""How the keys begin that no result depends on."""
ONLY_FOR_TRAINING = ("warmup", "teacher", "train.", "sft.", "data.")
"""How the keys begin that an evaluation of given problems does not depend on."""


def compare(first: Path, second: Path) -> dict[str, Any]:
    """Returns the paired comparison of two evaluations. The difference is the second's accuracy minus the first's."""
    runs = RunDirectory(first), RunDirectory(second)
    files = list(map(_results, runs))
    differences = _differences(*runs)
    ours, theirs = (
        {row["id"]: row for row in migrations.results(file, run.read("run"))}
        for file, run in zip(files, runs, strict=True)
    )
    if any(
        len({rows[key].get("question") for rows in (ours, theirs)} - {None}) > 1 for key in ours.keys() & theirs.keys()
    ):
        raise UserError(f"{first} and {second} evaluated different problems")
    keys = [
        key for key in ours if ours[key]["accuracy"] is not None and theirs.get(key, {}).get("accuracy") is not None
    ]
    if not (pairs := [(ours[key]["accuracy"], theirs[key]["accuracy"]) for key in keys]):
        raise UserError(f"{first} and {second} have no evaluated problem in common")
    tooled = [
        sum(rows[key].get("path") not in (TEXT_ONLY, PREPARATION_FAILED) for key in keys) for rows in (ours, theirs)
    ]
    if not any(tooled) and any(key.endswith(".tools") or key == fingerprint.NO_TOOLS for key in differences):
        raise UserError(f"{first} and {second} differ in their tools, but no problem had a figure to use them on")
    changes = [b - a for a, b in pairs]
    better, worse = sum(change > 0 for change in changes), sum(change < 0 for change in changes)
    difference, low, high = paired(changes)
    return {
        **{
            f"{name}_step": int(file.stem[5:])
            for name, file in zip(("first", "second"), files, strict=True)
            if file.stem != "results"
        },
        "problems": len(pairs),
        "left_out": len(ours) - len(pairs),
        **{
            f"{name}_skipped_rows": count
            for name, run in zip(("first", "second"), runs, strict=True)
            if (count := run.read("summary").get("eval/skipped_rows"))
        },
        "first_with_tools": tooled[0],
        "second_with_tools": tooled[1],
        "first": fmean(a for a, _ in pairs),
        "second": fmean(b for _, b in pairs),
        "difference": difference,
        "difference_low": low,
        "difference_high": high,
        "second_better": better,
        "first_better": worse,
        "p_value": sign_test(better, worse),
        "settings_that_differ": differences,
    }


def sentence(first: str, second: str, compared: Mapping[str, Any]) -> str:
    """Returns what `compare` found, for people."""
    points, low, high = (100 * compared[f"difference{end}"] for end in ("", "_low", "_high"))
    if compared["p_value"] < 0.05 and low * high > 0:
        finding = f"{second} is {'better' if points > 0 else 'worse'} than {first}"
    else:
        finding = f"These problems do not show that {second} differs from {first}"
    return (
        f"{finding}: {compared['second']:.1%} against {compared['first']:.1%} on {compared['problems']:,} problems, "
        f"a difference of {points:+.1f} points (95% interval {low:+.1f} to {high:+.1f}, p = {compared['p_value']:.2g})."
    )


def scored(run: RunDirectory) -> int:
    """Returns the number of problems that have an accuracy in a run's last evaluation."""
    return sum(row["accuracy"] is not None for row in migrations.results(_results(run), run.read("run")))


def _results(run: RunDirectory) -> Path:
    if run.read("run").get("kind") == "grpo" and (evaluations := numbered(run.path / "evaluations")):
        return evaluations[max(evaluations)]
    if not run.results.is_file() or run.read("summary").get("status") != "finished":
        raise UserError(f"{run.path} is not a finished evaluation, or a training run that has been evaluated")
    return run.results


def _differences(first: RunDirectory, second: RunDirectory) -> dict[str, list[Any]]:
    """Returns each setting that differs, with its two values. Refuses other problems, or other grading."""
    one, other = (migrations.about(run.read("run")) for run in (first, second))
    # A training run and an evaluation depend on different settings, so only those of both are compared.
    common = one["work"].keys() & other["work"].keys()
    changes = fingerprint.changes(*({key: about["work"][key] for key in sorted(common)} for about in (one, other)))
    if any(key in changes for key in ("data.eval", "a picture of data.eval", "module")):
        raise UserError(f"{first.path} and {second.path} evaluated different problems")
    if unlike := [changes[key] for key in _GRADING if key in changes]:
        raise UserError(
            f"{first.path} and {second.path} were graded differently, so their accuracies cannot be compared: "
            f"{'; '.join(unlike)}. Evaluate both with the same judge."
        )
    ours, theirs = (dict(flatten(about["config"])) for about in (one, other))
    found = {key: [one["work"][key], other["work"][key]] for key in changes}
    unused = UNUSED if one["kind"] == other["kind"] == "grpo" else (*UNUSED, *ONLY_FOR_TRAINING)
    for key in ours | theirs:
        if ours.get(key) != theirs.get(key) and not key.startswith(unused):
            found[key] = [ours.get(key), theirs.get(key)]
    accepted = [[change["change"] for change in about.get("accepted_changes", [])] for about in (one, other)]
    return found | ({"accepted_changes": accepted} if any(accepted) else {})


def sign_test(better: int, worse: int) -> float:
    """Returns the p-value of the sign test. Two-sided and exact. With one sample a problem, it is McNemar's test."""
    total = better + worse

    def chance(count: int) -> float:
        ways = math.lgamma(total + 1) - math.lgamma(count + 1) - math.lgamma(total - count + 1)
        return math.exp(ways - total * math.log(2))

    return min(1.0, 2 * math.fsum(map(chance, range(min(better, worse) + 1))))
