"""The held-out problems of a run: one set or several, each of which may also be tried without tools."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from metareason_rl.runs import evaluation
from metareason_rl.runs.measures import has_tools, source_of
from rollouts.trajectory import Group, Problem

WITHOUT_TOOLS = "#without-tools"
"""Ends the id of a problem's second try."""


@dataclass(frozen=True)
class Exam:
    problems: Sequence[Problem]
    left_out: Sequence[Problem] = ()
    """Those that cannot be graded."""
    sets: Sequence[str] = ()
    without_tools: bool = False
    paths: Sequence[str] = ()
    """The ways in which the task may prepare a problem."""

    @property
    def tries(self) -> list[Problem]:
        """All that is to be sampled."""
        again = [problem for problem in self.problems if self.without_tools and has_tools(problem)]
        return [*self.problems, *(replace(problem, id=problem.id + WITHOUT_TOOLS) for problem in again)]

    def measure(self, groups: Sequence[Group]) -> dict[str, Any]:
        """Each set's figures are under `eval/NAME/`. The first set's are also those under `eval/`."""
        sets = {name: self._measure(groups, name) for name in self.sets or [""]}
        named = {key.replace("/", f"/{name}/", 1): value for name in self.sets for key, value in sets[name].items()}
        return next(iter(sets.values())) | named

    def _measure(self, groups: Sequence[Group], name: str) -> dict[str, Any]:
        found = {group.problem.id: group for group in groups}
        own = [found[problem.id] for problem in self.problems if not name or source_of(problem) == name]
        left_out = sum(not name or source_of(problem) == name for problem in self.left_out)
        figures = evaluation.measure(own, left_out) | evaluation.breakdown(own)
        for path in self.paths:
            figures[f"eval/path/{path}"] = fmean(group.problem.extra["solver_path"] == path for group in own)
        pairs = [(group, found[key]) for group in own if (key := group.problem.id + WITHOUT_TOOLS) in found]
        if pairs:
            marks = [[evaluation.accuracy(group) for group in pair] for pair in pairs]
            gain = evaluation.paired([drawing - plain for drawing, plain in marks])
            figures |= evaluation.share("eval/without_tools/accuracy", [plain for _, plain in marks])
            figures |= dict(zip(("eval/tool_gain", "eval/tool_gain_low", "eval/tool_gain_high"), gain, strict=True))
            figures["eval/tool_gain_problems"] = len(pairs)
        return figures

    def results(self, groups: Sequence[Group]) -> Iterator[dict[str, Any]]:
        """A line for each problem."""
        found = {group.problem.id: group for group in groups}
        for problem in self.problems:
            plain = found.get(problem.id + WITHOUT_TOOLS)
            more = {"accuracy_without_tools": evaluation.accuracy(plain)} if plain else {}
            yield evaluation.result(found[problem.id]) | more
