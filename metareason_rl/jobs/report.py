"""Writes a table and curves of several runs and evaluations."""

import difflib
from collections.abc import Sequence
from pathlib import Path

from metareason_rl.files.writing import write_file
from metareason_rl.jobs.reporting import curves, experiments, formats
from metareason_rl.jobs.reporting.table import Table, build
from rollouts.errors import UserError

_USUAL_METRICS = ("accuracy", "majority_accuracy")


def report(names: Sequence[str], folder: Path, metrics: Sequence[str] = ()) -> str:
    """Writes the table and the curves into the folder, and returns the table as Markdown."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder}: is a file; name a folder to write in")
    table = build(experiments.read_all(names))
    columns = _columns(table, [metric.removeprefix("eval/") for metric in metrics])
    png, pdf = curves.plot(table, ["png", "pdf"])
    markdown = formats.markdown(table, columns)
    files: dict[str, str | bytes] = {
        "table.md": markdown,
        "table.tex": formats.latex(table, columns),
        "table.csv": formats.comma_separated(table, columns),
        "curves.png": png,
        "curves.pdf": pdf,
    }
    for name, content in files.items():
        write_file(folder / name, content)
    return markdown


def _columns(table: Table, asked: Sequence[str]) -> list[formats.Column]:
    """Returns each set with each of the usual and the asked metrics that some row has for it."""
    metrics = dict.fromkeys([*_USUAL_METRICS, *asked])
    columns = [
        (name, metric)
        for name in table.sets
        for metric in metrics
        if any(row.curve(name, metric) for row in table.rows)
    ]
    if missing := [metric for metric in asked if all(metric != found for _, found in columns)]:
        by_seed = [steps for row in table.rows for seeds in row.sets.values() for steps in seeds.values()]
        known = {key for steps in by_seed for measured in steps.values() for key in measured}
        near = "".join(f" Did you mean {name}?" for name in difflib.get_close_matches(missing[0], known, 1))
        raise UserError(f"--metric: no run measured {missing[0]}.{near}")
    return columns
