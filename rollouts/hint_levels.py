"""Keeps track of how large a hint each training problem gets."""

from collections.abc import Mapping, Sequence

from rollouts.trajectory import Group

Hint = tuple[str, ...]
"""Whole turns, and last the start of the next one."""


class HintLevels:
    """A problem's level rises when a whole group fails, and falls when more than half of one is right.

    At level 0 it is tried without a hint. Unless that group is mostly right too, it has not been learned, and gets its
    smallest hint back.
    """

    def __init__(self, saved: Mapping[str, int]) -> None:
        self.levels = dict(saved)
        """By problem id, for those that have failed and have not been learned since."""

    def observe(self, group: Group) -> None:
        if not group.scored:
            return
        name, mostly_right = group.problem.id, 2 * len(group.right) > len(group.scored)
        level = self.levels.get(name, 0)
        if group.problem.hint:
            if not group.right:
                self.levels[name] = level + 1
            elif mostly_right:
                self.levels[name] = max(level - 1, 0)
        elif mostly_right:
            self.levels.pop(name, None)
        elif name in self.levels or not group.right:
            self.levels[name] = max(level, 1)

    def choose(self, name: str, hints: Sequence[Hint]) -> Hint:
        """Returns the hint that is due, of a problem's `hints` from the smallest up. Its level stops at the largest."""
        level = min(self.levels.get(name, 0), len(hints))
        if not level:
            self.levels.pop(name, None)
            return ()
        self.levels[name] = level
        return hints[level - 1]
