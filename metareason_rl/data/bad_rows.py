"""Collects the rows that cannot be read, and counts those that were left out of a set of problems."""

import re
from collections.abc import Iterable
from dataclasses import replace

from rollouts.trajectory import Problem

SKIPPED_ROWS = "skipped_rows"
"""The field of `extra` that counts the rows that were left out of a problem's source. It follows the problem into every
file that is written, so that a result can tell that its set is not whole."""

_PARTICULARS = re.compile(r"""\(.*\)|(?<!\w)(['"]).*\1| at .*|\S*[^a-z\s,;:]\S*""", re.DOTALL)
"""What differs between two messages of one cause: quotations, numbers, names and paths."""


class BadRows:
    """The places of bad rows, grouped by cause."""

    def __init__(self) -> None:
        self._groups: dict[str, tuple[str, list[str]]] = {}

    def add(self, where: str, message: str) -> None:
        """Records a row. Its `message` starts with `where`."""
        cause = " ".join(re.findall("[a-z]+", _PARTICULARS.sub("", message.removeprefix(where))))
        self._groups.setdefault(cause, (message, []))[1].append(where)

    def __len__(self) -> int:
        return sum(len(places) for _, places in self._groups.values())

    def listing(self, among: int) -> str:
        """Returns the first message of each cause, with the places of its other rows. `among` counts all the rows."""
        lines = []
        for message, (first, *others) in sorted(self._groups.values(), key=lambda group: -len(group[1])):
            lines.append(f"  {len(others) + 1:>5}  {message}")
            if others and len(others) + 1 == among:
                lines.append("         and so does every other row")
            elif others:
                file = first.rpartition(", ")[0]
                lines.append(f"         also {', '.join(place.removeprefix(f'{file}, ') for place in others)}")
        return "\n".join(lines)


def with_skipped_rows(problem: Problem, count: int) -> Problem:
    """Returns the problem with `count` more rows recorded as left out of its source."""
    if not count:
        return problem
    return replace(problem, extra={**problem.extra, SKIPPED_ROWS: skipped_rows([problem]) + count})


def skipped_rows(problems: Iterable[Problem]) -> int:
    """Returns how many bad rows were left out of the sources of these problems."""
    counts = {p.source: count for p in problems if isinstance(count := p.extra.get(SKIPPED_ROWS), int)}
    return sum(counts.values())
