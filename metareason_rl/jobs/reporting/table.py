"""Groups experiments into the rows and columns of a table. Those that differ only in their seeds are one row."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import NamedTuple

from metareason_rl.jobs.reporting import naming
from metareason_rl.jobs.reporting.experiments import Experiment, Metrics
from metareason_rl.runs.compare import compare, scored
from rollouts.errors import UserError

Curves = dict[tuple[int, ...], dict[int, Metrics]]
"""For each seed, the metrics at each step."""


class Cell(NamedTuple):
    mean: float
    spread: float | None
    """The sample standard deviation over the seeds, if there are several."""
    seeds: int
    step: int


@dataclass(frozen=True)
class Row:
    name: str
    sets: dict[str, Curves]
    rewards: list[dict[int, float]]
    """For each training run, the mean reward at each step."""

    def curve(self, name: str, metric: str) -> list[Cell]:
        """Returns a set's metric at each step at which every seed was evaluated."""
        by_seed = self.sets.get(name, {}).values()
        return over_seeds(
            [{step: row[metric] for step, row in steps.items() if row.get(metric) is not None} for steps in by_seed]
        )


@dataclass(frozen=True)
class Table:
    rows: list[Row]
    lines: list[Row]
    """The rows for curves, in which the checkpoints of a run are one."""
    sets: list[str]
    notes: list[str]


def over_seeds(curves: Sequence[dict[int, float]]) -> list[Cell]:
    """Returns the mean and the spread at each step that all the curves have."""
    steps = sorted(set.intersection(*map(set, curves))) if curves else []
    columns = ([curve[step] for curve in curves] for step in steps)
    return [
        Cell(fmean(values), stdev(values) if len(values) > 1 else None, len(values), step)
        for step, values in zip(steps, columns, strict=True)
    ]


def build(experiments: Sequence[Experiment]) -> Table:
    """Returns the table, and refuses experiments whose accuracies cannot stand side by side."""
    columns = _columns(experiments)
    for column in columns.values():
        _check_alike([experiment for experiment, _ in column])
    members = [[experiment for experiment, _ in column] for column in columns.values()]
    rows = _rows(experiments, naming.names(experiments, members), columns)
    lines = _rows(experiments, naming.names(experiments, members, by_checkpoint=False), columns)
    _check_comparable(rows)
    return Table(rows, lines, list(columns), [_note(name, column) for name, column in columns.items()])


Column = list[tuple[Experiment, dict[int, Metrics]]]


def _columns(experiments: Sequence[Experiment]) -> dict[str, Column]:
    """Returns who measured each set. A set has the first name that its problems were given."""
    names: dict[str, str] = {}
    found = defaultdict[tuple[str, bool], Column](list)
    for experiment in experiments:
        for name, curve in experiment.sets.items():
            if len(experiment.sets) == 1:
                name = names.setdefault(experiment.problems, name)
            found[name, experiment.is_training].append((experiment, curve))
    return {
        f"{name} (in training)" if is_training and (name, False) in found else name: column
        for (name, is_training), column in found.items()
    }


def _check_alike(experiments: Sequence[Experiment]) -> None:
    """Refuses what `compare` refuses, and also runs that have only some of their problems in common."""
    first = experiments[0]
    for other in experiments[1:]:
        common = compare(first.run.path, other.run.path)["problems"]
        if not common == scored(first.run) == scored(other.run):
            raise UserError(f"{first.run.path} and {other.run.path} evaluated different problems")


def _check_comparable(rows: Sequence[Row]) -> None:
    for row in rows:
        if len(rows) > 1 and not any(row.sets.keys() & other.sets.keys() for other in rows if other is not row):
            others = ", ".join(dict.fromkeys(name for other in rows if other is not row for name in other.sets))
            raise UserError(
                f"the runs evaluated different problems: {row.name} has {', '.join(row.sets)}, and the rest have "
                f"{others}. Evaluate them on one set."
            )
        for name in row.sets:
            if not row.curve(name, "accuracy"):
                raise UserError(f"the seeds of {row.name} were never evaluated on {name} at the same step")


def _rows(experiments: Sequence[Experiment], names: Sequence[str], columns: dict[str, Column]) -> list[Row]:
    rows = {name: Row(name, {}, []) for name in names}
    row_of = {experiment.run.path: rows[name] for experiment, name in zip(experiments, names, strict=True)}
    for name, column in columns.items():
        repeats = defaultdict[tuple[str, tuple[int, ...], int], list[Metrics]](list)
        for experiment, curve in column:
            for step, metrics in curve.items():
                repeats[row_of[experiment.run.path].name, experiment.seeds, step].append(metrics)
        for (row, seeds, step), found in repeats.items():
            rows[row].sets.setdefault(name, {}).setdefault(seeds, {})[step] = _mean(found)
    for experiment in experiments:
        if experiment.rewards:
            row_of[experiment.run.path].rewards.append(experiment.rewards)
    return list(rows.values())


def _mean(repeats: Sequence[Metrics]) -> Metrics:
    """Returns the mean of runs with the same settings and seeds, which count as one seed."""
    keys = [key for key in repeats[0] if all(isinstance(metrics.get(key), int | float) for metrics in repeats)]
    return {key: fmean(metrics[key] for metrics in repeats) for key in keys}


def _note(name: str, column: Column) -> str:
    """Returns what a reader must know about the problems of a set."""

    def most(key: str) -> int:
        return max(metrics.get(key, 0) for _, curve in column for metrics in curve.values())

    note = f"The set {name} has {most('problems'):,} problems."
    if skipped := most("skipped_rows"):
        note += f" Another {skipped:,} rows of its data could not be read."
    if left_out := most("left_out"):
        note += f" Another {left_out:,} are proofs, which were left out."
    if seen := max(experiment.run.read("run").get("trained_on", 0) for experiment, _ in column):
        note += f" It is not held out: a model was trained on {seen:,} of the problems that it was evaluated on."
    return note
