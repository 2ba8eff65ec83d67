"""Evaluates the converter and the figure judge as the paper does, on problems whose figure is known."""

import itertools
import random
from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import Any

from metareason_rl.figures.figure import Figure
from metareason_rl.geometry.preparation import Preparation
from metareason_rl.geometry.run_digitiser import laid_on_ink
from metareason_rl.geometry.topology import ALTERATIONS, alterations, same_figure
from metareason_rl.runs.evaluation import share
from metareason_rl.task import Module, Services
from rollouts.errors import UserError
from rollouts.trajectory import Problem


async def try_converter(preparation: Preparation, problem: Problem, services: Services) -> dict[str, Any]:
    """Converts one problem's picture, and returns how the result compares with the known figure."""
    conversion = await preparation.convert(problem, services)
    laid = await laid_on_ink(problem, conversion.figure, services.sandbox) if conversion.figure else {}
    figure = Figure.from_json(laid["figure"]).as_printed() if "figure" in laid else conversion.figure
    known = Figure.from_json(problem.extra["figure"]).as_printed()
    return {
        "id": problem.id,
        "accuracy": float(figure is not None and same_figure(figure, known)),
        "figure": figure and figure.to_json(),
        "on_ink": "figure" in laid,
        "repaired": conversion.repaired,
        "reason": conversion.reason,
    }


def measure_converter(rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Returns the converter's metrics from the results of `try_converter`."""
    return {
        **share("eval/accuracy", [row["accuracy"] for row in rows]),
        "eval/problems": len(rows),
        "eval/valid_figures": fmean(row["figure"] is not None for row in rows),
        "eval/on_ink": fmean(row["on_ink"] for row in rows),
        "eval/repaired": fmean(row["repaired"] for row in rows),
    }


async def try_figure_judge(preparation: Preparation, problem: Problem, services: Services) -> dict[str, Any]:
    """Shows the judge the true figure, and one altered figure, which is the same for every judge."""
    figure = Figure.from_json(problem.extra["figure"]).as_printed()
    cases = [("true", figure), *itertools.islice(alterations(figure, random.Random(problem.id)), 1)]
    accepted = {kind: (await preparation.judge(problem, shown, services)).accepted for kind, shown in cases}
    right = fmean(verdict == (kind == "true") for kind, verdict in accepted.items())
    return {"id": problem.id, "accuracy": right, "accepted": accepted}


def measure_figure_judge(rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Returns the figure judge's metrics from the results of `try_figure_judge`."""
    rulings = [(kind, accepted) for row in rows for kind, accepted in row["accepted"].items()]
    figures = {
        **share("eval/accuracy", [row["accuracy"] for row in rows]),
        "eval/problems": len(rows),
        **share("eval/acceptance_precision", [kind == "true" for kind, accepted in rulings if accepted]),
        **share("eval/rejection_rate", [not accepted for kind, accepted in rulings if kind != "true"]),
        **share("eval/true_accepted", [accepted for kind, accepted in rulings if kind == "true"]),
    }
    for wanted in ALTERATIONS:
        if rejections := [not accepted for kind, accepted in rulings if kind == wanted]:
            figures |= share(f"eval/rejected/{wanted}", rejections)
    return figures


def _with_known_figures(problems: Sequence[Problem]) -> list[Problem]:
    if not (known := [problem for problem in problems if problem.image and "figure" in problem.extra]):
        raise UserError("measuring a module needs problems that have both a picture and a figure")
    return known


def modules(preparation: Preparation) -> dict[str, Module]:
    """Returns what `eval --module` can evaluate: the converter and the figure judge."""
    return {
        "converter": Module(_with_known_figures, partial(try_converter, preparation), measure_converter),
        "figure_judge": Module(_with_known_figures, partial(try_figure_judge, preparation), measure_figure_judge),
    }
