"""Holds a question about a scene with its derivation, and orders the derivation's steps and constructions."""

from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_

from metareason_rl.geometry.generators.composer import levels
from metareason_rl.geometry.generators.composer.deduction import Rule
from metareason_rl.geometry.generators.composer.scene import Move
from metareason_rl.geometry.generators.composer.scene_index import Board, kind
from metareason_rl.geometry.generators.composer.steps import Fact, Theorem


@dataclass(frozen=True)
class Solved:
    board: Board
    category: str
    goal: Fact
    rules: list[Rule]
    drawn: int
    """The moves and joins that the problem's own figure has."""
    search: levels.Search = levels.USUAL

    @cached_property
    def stated(self) -> list[Move]:
        return [move for bit, move in self.board.scene.moves.items() if not bit & ~self.drawn]

    @cached_property
    def givens(self) -> list[str]:
        return [str(rule.step.fact) for rule in self.rules if rule.source is None]

    @cached_property
    def plan(self) -> list[Rule | int]:
        """The steps, and each construction's bit before the first step that needs it or one with the same aim."""
        plan: list[Rule | int] = []
        there, later = self.drawn, bits(reduce(or_, (rule.mask for rule in self.rules)) & ~self.drawn)
        for rule in self.rules:
            aims = [self.aim(bit) for bit in bits(rule.mask & ~there)]
            if aims:
                for bit in later:
                    ready = not self._needs(bit) & ~(there | bit)
                    if not bit & there and (bit & rule.mask or (ready and self.aim(bit) in aims)):
                        plan.append(bit)
                        there |= bit
            plan.append(rule)
        return plan

    def _needs(self, bit: int) -> int:
        return self.board.masks[self.board.joins[bit]] if bit in self.board.joins else self.board.scene.needs[bit]

    def aim(self, bit: int) -> str:
        """Returns what a construction is for. Angles that lead to a length are only a means."""
        served = [(rule.source, rule.step) for rule in self.rules if rule.mask & bit]
        aims = [(source, step) for source, step in served if isinstance(source, Theorem) and not source.is_minor]
        aims.sort(key=lambda one: _is_angle(one[1].fact) != _is_angle(self.goal))
        if not aims:
            return "carry what is known to another part of the figure"
        return aims[0][0].aim.format(aims[0][1].seen.partition(" ")[0])

    @cached_property
    def constructions(self) -> dict[int, Move]:
        return {bit: self._move(bit) for bit in self.plan if isinstance(bit, int)}

    def _move(self, bit: int) -> Move:
        if ends := self.board.joins.get(bit):
            return Move(
                {}, ends, order=f"Join ${ends}$.", calls=(("draw_segment", {"start": ends[0], "end": ends[1]}),)
            )
        return self.board.scene.moves[bit]

    @cached_property
    def skeleton(self) -> list[str]:
        """The theorems and constructions in order. A construction goes by the tool that it begins with."""
        names = []
        for item in self.plan:
            if isinstance(item, int):
                names.append(self.constructions[item].calls[0][0])
            elif isinstance(item.source, Theorem) and not item.source.is_minor:
                names.append(item.source.name)
        return names

    @property
    def level(self) -> str:
        """Empty if the search was for a hard problem, and this is none."""
        if not self.search.is_hard:
            return levels.usual_level(self.skeleton)
        if levels.is_readable_by_eye(self.board, self.goal, self.givens):
            return ""
        return levels.hard_level(self.skeleton, len(self.stated) - 1)


def _is_angle(fact: Fact) -> bool:
    return kind(fact) == "angle" if isinstance(fact, str) else fact[0] == "ratio" and kind(fact[1]) == "angle"


def bits(mask: int) -> list[int]:
    """Returns each set bit of a mask, as a mask of its own."""
    return [1 << place for place in range(mask.bit_length()) if mask >> place & 1]
