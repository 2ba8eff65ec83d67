"""Decides how the policy meets a problem: with a figure that it can draw on, or in text alone."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from metareason_rl.config.environments import GeometryOptions
from metareason_rl.config.models import RoleConfig, instructions
from metareason_rl.data.decisions import verdict_of
from metareason_rl.data.importers.row_to_problem import NO_FIGURE
from metareason_rl.data.pictures import load_original
from metareason_rl.figures.figure import Figure
from metareason_rl.geometry import converter, figure_judge
from metareason_rl.geometry.environment import render
from metareason_rl.geometry.ink_check import check_on_ink, strokes_off_ink
from metareason_rl.geometry.point_names import mentions
from metareason_rl.geometry.run_digitiser import digitised, laid_on_ink
from metareason_rl.task import Services
from rollouts.errors import UserError
from rollouts.messages import Picture
from rollouts.sandbox import SandboxError
from rollouts.trajectory import PREPARATION_FAILED, TEXT_ONLY, Problem

GIVEN, DIGITISED, CONVERTED = "given_figure", "digitised_figure", "converted_figure"
PATHS = (GIVEN, DIGITISED, CONVERTED, TEXT_ONLY, PREPARATION_FAILED)


class Outcome(NamedTuple):
    path: str
    reason: str
    fields: Mapping[str, Any] = {}
    """What is added to the problem's `extra`."""


def _wants_no_figure(problem: Problem) -> bool:
    """Returns whether a row says `"figure": false`, or has lost the figure that `data convert` gave it."""
    return bool(problem.extra.get(NO_FIGURE)) or problem.extra.get("solver_path") in (DIGITISED, CONVERTED)


def figure_warnings(problem: Problem) -> list[str]:
    """Returns what looks wrong with a figure that lies on its problem's picture."""
    figure = Figure.from_json(problem.extra["figure"])
    lacking = [name for name in mentions(problem.question).points if name not in figure.points]
    return [
        *(f"{stroke} is not on the ink" for stroke in strokes_off_ink(problem, figure)),
        *(f"the question names {name}, which the figure lacks" for name in lacking),
    ]


class Preparation:
    def __init__(
        self, options: GeometryOptions, converter_role: RoleConfig | None, judge_role: RoleConfig | None
    ) -> None:
        self._options, self._has_converter = options, converter_role is not None
        self._converting = instructions("converter", converter_role, converter.PROMPT)
        self._judging = instructions("figure_judge", judge_role, figure_judge.PROMPT)

    def roles(self, problem: Problem) -> tuple[str, ...]:
        """Returns the helper models that preparing a problem may need."""
        lacking = problem.image and "figure" not in problem.extra and not _wants_no_figure(problem)
        return ("converter", "figure_judge") if lacking and self._has_converter else ()

    async def prepare(self, problem: Problem, services: Services) -> Problem:
        """Finds a figure for a problem if it can, and returns the problem with its path and the reason for it.

        The figure decides how the picture is shown, so it is looked for even if the tools are off.
        """
        if "avr" in problem.extra:
            raise UserError(f"problem {problem.id} is a tabletop scene, not geometry; use an avr preset")
        path, reason, found = await self._find_figure(problem, services)
        if not self._options.tools and path != PREPARATION_FAILED:
            path, reason = TEXT_ONLY, "the tools are off"
        # In `extra` too, so that a file which `data convert` writes says how each figure was made.
        extra = {**problem.extra, **found, "solver_path": path, "solver_reason": reason}
        return replace(problem, extra=extra, tools=path in (GIVEN, DIGITISED, CONVERTED), path=path, path_reason=reason)

    async def _find_figure(self, problem: Problem, services: Services) -> Outcome:
        if "figure" in problem.extra:
            # A person who has seen the figure on its picture overrules the check.
            if problem.image and problem.extra["figure"].get("picture") and not verdict_of(problem):
                await asyncio.to_thread(check_on_ink, problem, Figure.from_json(problem.extra["figure"]))
            if problem.extra.get("solver_path") in (DIGITISED, CONVERTED) and "solver_reason" in problem.extra:
                return Outcome(problem.extra["solver_path"], problem.extra["solver_reason"])
            return Outcome(GIVEN, "the problem came with a figure")
        if _wants_no_figure(problem):
            return Outcome(TEXT_ONLY, "its row has no figure, and asks for none", {NO_FIGURE: True})
        if not problem.image:
            return Outcome(TEXT_ONLY, "there is no picture")
        reason = "there is no figure, and geometry.digitise is off"
        if self._options.digitise:
            read = await digitised(problem, services.sandbox, services.remember)
            if read.get("failed"):
                return Outcome(PREPARATION_FAILED, read["reason"])
            if "figure" in read:
                return Outcome(DIGITISED, "the figure was found in the picture", read)
            reason = f"the digitiser gave no figure: {read['reason']}"
        if "converter" not in services.models:
            return Outcome(TEXT_ONLY, reason)
        return await self._ask_converter(problem, services)

    async def _ask_converter(self, problem: Problem, services: Services) -> Outcome:
        conversion = await self.convert(problem, services)
        if conversion.figure is None:
            return Outcome(TEXT_ONLY, f"the converter gave no figure: {conversion.reason}")
        laid = await laid_on_ink(problem, conversion.figure, services.sandbox)
        if laid.get("failed"):
            return Outcome(PREPARATION_FAILED, laid["reason"])
        if "figure" not in laid:
            return Outcome(TEXT_ONLY, f"the converter's figure does not fit the picture: {laid['reason']}")
        ruling = await self.judge(problem, Figure.from_json(laid["figure"]).as_printed(), services)
        if not ruling.accepted:
            return Outcome(TEXT_ONLY, f"the figure was rejected: {ruling.reason}")
        return Outcome(CONVERTED, f"the figure was accepted: {ruling.reason}", {"figure": laid["figure"]})

    async def convert(self, problem: Problem, services: Services) -> converter.Conversion:
        """Asks the converter for a problem's figure."""
        picture = await self._picture(problem)
        return await converter.convert(services.models["converter"], problem.question, picture, self._converting)

    async def judge(self, problem: Problem, figure: Figure, services: Services) -> figure_judge.Ruling:
        """Renders a figure, and asks the figure judge whether it may stand for the problem's picture."""
        try:
            drawn = await render(figure, self._options.render, services.sandbox)
        except SandboxError as error:
            return figure_judge.Ruling(False, f"it could not be rendered: {error}")
        model = services.models["figure_judge" if "figure_judge" in services.models else "converter"]
        picture = await self._picture(problem)
        return await figure_judge.judge_figure(model, problem.question, figure.points, picture, drawn, self._judging)

    async def _picture(self, problem: Problem) -> Picture:
        return await asyncio.to_thread(load_original, problem, self._options.max_picture_size)
