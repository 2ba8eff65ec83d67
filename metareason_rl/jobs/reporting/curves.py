"""Plots each evaluation set's accuracy over the steps, and the reward of training."""

import io
import math
import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from metareason_rl.jobs.reporting.table import Cell, Table, over_seeds

_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
"""They stay apart for colour-blind readers."""
_MARKERS = "os^Dv"
_STYLE: Any = {"text.parse_math": False, "pdf.fonttype": 42, "font.size": 9}
_PANELS_ACROSS = 3


def plot(table: Table, formats: Sequence[str]) -> list[bytes]:
    """Returns the figure as a file in each of the formats."""
    panels = {name: [line.curve(name, "accuracy") for line in table.lines] for name in table.sets}
    rewards = [over_seeds(line.rewards) for line in table.lines]
    count = len(panels) + (1 if any(rewards) else 0)
    down = math.ceil(count / _PANELS_ACROSS)
    across = math.ceil(count / down)
    labels = [textwrap.fill(line.name, 55 * across) for line in table.lines]
    legend_height = 0.19 * sum(label.count("\n") + 1 for label in labels)
    with rc_context(_STYLE):
        figure = Figure(figsize=(3.6 * across + 0.6, 2.9 * down + legend_height), layout="constrained")
        for number, (name, curves) in enumerate(panels.items(), 1):
            axes = figure.add_subplot(down, across, number, title=name, ylabel="Accuracy")
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            if any(len(curve) > 1 for curve in curves):
                _lines(axes, curves, marked=True)
            else:
                _points(axes, curves)
            low, high = axes.get_ylim()
            axes.set_ylim(max(low, -0.02), min(high, 1.02))
        if any(rewards):
            _lines(figure.add_subplot(down, across, count, title="Training", ylabel="Mean reward"), rewards, False)
        for axes in figure.axes:
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(axis="y", alpha=0.3)
        handles = [figure.axes[0].plot([], [], **_look(number))[0] for number in range(len(labels))]
        figure.legend(handles, labels, loc="outside lower center", frameon=False)
        return [_saved(figure, kind) for kind in formats]


def _look(number: int) -> dict[str, Any]:
    return {"color": _COLOURS[number % len(_COLOURS)], "marker": _MARKERS[number % len(_MARKERS)], "markersize": 4}


def _lines(axes: Any, curves: Sequence[Sequence[Cell]], marked: bool) -> None:
    """Draws each mean in a band of one standard deviation. A model that was measured once is a dashed level."""
    for number, curve in enumerate(curves):
        look, steps = _look(number), [cell.step for cell in curve]
        if len(curve) == 1:
            axes.axhline(curve[0].mean, color=look["color"], linestyle="--", linewidth=1)
        axes.plot(steps, [cell.mean for cell in curve], **(look if marked else {"color": look["color"]}))
        low, high = ([cell.mean + sign * (cell.spread or 0) for cell in curve] for sign in (-1, 1))
        axes.fill_between(steps, low, high, color=look["color"], alpha=0.15, linewidth=0)
    axes.set_xlabel("Step")
    axes.set_xlim(left=-0.03 * axes.get_xlim()[1])
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))


def _points(axes: Any, curves: Sequence[Sequence[Cell]]) -> None:
    """Draws models that were each measured once side by side, with one standard deviation."""
    for number, curve in enumerate(curves):
        for cell in curve:
            axes.errorbar(number, cell.mean, cell.spread, capsize=3, **_look(number) | {"markersize": 7})
    axes.set(xticks=[], xlim=(-1, len(curves)))


def _saved(figure: Figure, kind: str) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=kind, dpi=200)
    return file.getvalue()
