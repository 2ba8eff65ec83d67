"""A question about a scene, with its derivation."""

from dataclasses import dataclass
from functools import cached_property

from metareason_rl.geometry.composer.board import Board
from metareason_rl.geometry.composer.deduction import Rule
from metareason_rl.geometry.composer.scene import Move
from metareason_rl.geometry.composer.steps import Fact, Theorem


@dataclass(frozen=True)
class Solved:
    board: Board
    category: str
    goal: Fact
    rules: list[Rule]
    drawn: int
    """The moves and joins that the problem's own figure has."""

    @cached_property
    def stated(self) -> list[Move]:
        return [move for bit, move in self.board.scene.moves.items() if not bit & ~self.drawn]

    @cached_property
    def givens(self) -> list[str]:
        return [str(rule.step.fact) for rule in self.rules if rule.source is None]

    @cached_property
    def plan(self) -> list[Rule | int]:
        """The steps, with the bit of each construction just before the first step that needs it."""
        plan: list[Rule | int] = []
        there = self.drawn
        for rule in self.rules:
            plan += [*bits(rule.mask & ~there), rule]
            there |= rule.mask
        return plan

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
        return f"L{min((len(self.skeleton) + 1) // 2, 4)}"


def bits(mask: int) -> list[int]:
    return [1 << place for place in range(mask.bit_length()) if mask >> place & 1]
