"""Keeps track of how large a hint each training problem gets."""

from collections.abc import Mapping, Sequence

from rollouts.trajectory import Group

Hint = tuple[str, ...]
"""Whole turns, and last the start of the next one."""


class HintLevels:
    """A problem's level rises when a whole group fails, and falls when at least half of one is right."""

    def __init__(self, saved: Mapping[str, int]) -> None:
        self.levels = dict(saved)
        """By problem id. A problem that gets no hint is not in it."""

    def observe(self, group: Group) -> None:
        if not group.scored:
            return
        name = group.problem.id
        level = self.levels.get(name, 0)
        if not group.right:
            # One that was sampled before its hint was due says nothing about that hint.
            self._set(name, level + 1 if group.problem.hint else max(level, 1))
        elif not group.problem.hint:
            self._set(name, 0)
        elif 2 * len(group.right) >= len(group.scored):
            self._set(name, level - 1)

    def choose(self, name: str, hints: Sequence[Hint]) -> Hint:
        """Returns the hint that is due, of a problem's `hints` from the smallest up. Its level stops at the largest."""
        level = min(self.levels.get(name, 0), len(hints))
        self._set(name, level)
        return hints[level - 1] if level else ()

    def _set(self, name: str, level: int) -> None:
        if level > 0:
            self.levels[name] = level
        else:
            self.levels.pop(name, None)
