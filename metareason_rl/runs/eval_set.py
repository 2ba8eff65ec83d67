"""The held-out problems of a run: one set or several, each of which may also be tried without tools."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from metareason_rl.data.bad_rows import skipped_rows
from metareason_rl.runs import evaluation, reasoning_metrics
from rollouts.trajectory import Group, Problem


@dataclass(frozen=True)
class EvalSet:
    problems: Sequence[Problem]
    left_out: Sequence[Problem] = ()
    """Those that cannot be graded."""
    sets: Sequence[str] = ()
    """The names of the sets, if there are several."""
    without_tools: bool = False
    """Whether each problem that has tools gets a second try without them."""
    paths: Sequence[str] = ()
    """The ways in which the task may prepare a problem."""

    @property
    def second_tries(self) -> list[Problem]:
        return [problem.without_tools() for problem in self.problems if self.without_tools and problem.tools]

    @property
    def tries(self) -> list[Problem]:
        """All that is to be sampled."""
        return [*self.problems, *self.second_tries]

    def measure(self, groups: Sequence[Group]) -> dict[str, Any]:
        """Returns each set's metrics under `eval/NAME/`. The first set's are also those under `eval/`."""
        sets = {name: self._measure(groups, name) for name in self.sets or [""]}
        named = {key.replace("/", f"/{name}/", 1): value for name in self.sets for key, value in sets[name].items()}
        return next(iter(sets.values())) | named

    def results(self, groups: Sequence[Group]) -> Iterator[dict[str, Any]]:
        """Yields a line of results for each problem."""
        for first, second in self._paired(groups):
            line = evaluation.result(first)
            if second:
                line["accuracy_without_tools"] = evaluation.accuracy(second)
            yield line

    def _paired(self, groups: Sequence[Group]) -> Iterator[tuple[Group, Group | None]]:
        """Yields each problem's group, with that of its second try if it had one."""
        found = {(group.problem.id, group.problem.tools): group for group in groups}
        for problem in self.problems:
            yield found[problem.id, problem.tools], found.get((problem.id, False)) if problem.tools else None

    def _measure(self, groups: Sequence[Group], name: str) -> dict[str, Any]:
        pairs = [pair for pair in self._paired(groups) if not name or pair[0].problem.source == name]
        firsts = [first for first, _ in pairs]
        left_out = sum(not name or problem.source == name for problem in self.left_out)
        metrics = evaluation.measure(firsts, left_out) | reasoning_metrics.measure(firsts)
        metrics |= evaluation.breakdown(firsts)
        if skipped := skipped_rows(group.problem for group in firsts):
            metrics["eval/skipped_rows"] = skipped
        for path in self.paths:
            metrics[f"eval/path/{path}"] = fmean(group.problem.path == path for group in firsts)
        if marks := [(evaluation.accuracy(first), evaluation.accuracy(second)) for first, second in pairs if second]:
            gain = evaluation.paired([drawing - plain for drawing, plain in marks])
            metrics |= evaluation.share("eval/without_tools/accuracy", [plain for _, plain in marks])
            metrics |= dict(zip(("eval/tool_gain", "eval/tool_gain_low", "eval/tool_gain_high"), gain, strict=True))
            metrics["eval/tool_gain_problems"] = len(marks)
        return metrics
