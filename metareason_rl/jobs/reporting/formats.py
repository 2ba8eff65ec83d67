"""Writes a table as Markdown, LaTeX and CSV. The names of rows and sets stay text in each."""

import csv
import io
import re
from collections.abc import Callable, Sequence

from metareason_rl.jobs.reporting.table import Cell, Row, Table

Column = tuple[str, str]
"""An evaluation set, and one of its metrics."""

_NOT_A_SHARE = re.compile(
    r"(?:reward|problems|left_out|skipped_rows|claims_checked|with_a_false_claim|construction_episodes)$|first_fault/"
)
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # which the end of the row before would read
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def markdown(table: Table, columns: Sequence[Column]) -> str:
    head, *body = _grid(table, columns, markdown_text, " ± ")
    lines = [head, [":--", *["--:"] * (len(head) - 1)], *body]
    text = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return f"{text}\n{markdown_text(_caption(table))}\n"


def latex(table: Table, columns: Sequence[Column]) -> str:
    """Returns a `table` environment that needs the package `booktabs`."""
    head, *body = _grid(table, columns, lambda text: text.translate(_LATEX), r" $\pm$ ")
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_caption(table).translate(_LATEX)}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(head) - 1)}}}",
        r"\toprule",
        " & ".join(head) + r" \\",
        r"\midrule",
        *(" & ".join(line) + r" \\" for line in body),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def comma_separated(table: Table, columns: Sequence[Column]) -> str:
    """Returns the unrounded figures. A name begins with a key of ours, so no spreadsheet reads it as a formula."""
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    headings = [f"{metric}{end} ({name})" for name, metric in columns for end in ("", " std")]
    writer.writerow(["run", "seeds", "step", *headings])
    for row in table.rows:
        cells = _cells(row, columns)
        figures = [value for cell in cells for value in ((cell.mean, cell.spread) if cell else (None, None))]
        writer.writerow([row.name, *_seeds_and_step(cells), *figures])
    return file.getvalue()


def _grid(table: Table, columns: Sequence[Column], text: Callable[[str], str], plus_minus: str) -> list[list[str]]:
    headings = [name if metric == "accuracy" else f"{name}: {metric.replace('_', ' ')}" for name, metric in columns]
    grid = [["Run", "Seeds", "Step", *map(text, headings)]]
    for row in table.rows:
        cells = _cells(row, columns)
        figures = [_figure(cell, metric, plus_minus) for cell, (_, metric) in zip(cells, columns, strict=True)]
        grid.append([text(row.name), *_seeds_and_step(cells), *figures])
    return grid


def _cells(row: Row, columns: Sequence[Column]) -> list[Cell | None]:
    curves = [row.curve(name, metric) for name, metric in columns]
    return [curve[-1] if curve else None for curve in curves]


def _seeds_and_step(cells: Sequence[Cell | None]) -> list[str]:
    """Returns the number of seeds and the step, each once if all the cells agree, and otherwise for each cell."""
    counts = [str(cell.seeds) for cell in cells if cell], [str(cell.step) for cell in cells if cell]
    return [values[0] if len(set(values)) == 1 else "; ".join(values) for values in counts]


def _figure(cell: Cell | None, metric: str, plus_minus: str) -> str:
    if cell is None:
        return ""
    values = [cell.mean] if cell.spread is None else [cell.mean, cell.spread]
    if _NOT_A_SHARE.search(metric):
        return plus_minus.join(f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}" for value in values)
    return plus_minus.join(f"{100 * value:.1f}" for value in values)


def _caption(table: Table) -> str:
    method = "Accuracy in percent at the last step that every seed reached: the mean and standard deviation over seeds."
    return " ".join([method, *table.notes])


def markdown_text(text: str) -> str:
    """Returns text that Markdown shows as it is. An underscore inside a word is no markup, and is left alone."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
