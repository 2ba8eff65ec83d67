"""Says what level a solved question has, and how far the search for one goes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from metareason_rl.geometry.generators.composer import exact_numbers
from metareason_rl.geometry.generators.composer.scene_index import Board, kind
from metareason_rl.geometry.generators.composer.steps import Fact, Theorem
from metareason_rl.geometry.generators.composer.theorems import areas

HARD_LEVELS = ("L5", "L6")
_LEAST = {"L6": (12, 6), "L5": (9, 4)}
"""The items of a level's skeleton, and the different theorems among them."""
_AREA_THEOREMS = {name for name, value in vars(areas).items() if isinstance(value, Theorem)}
_FAMILIAR_SQUARES = (1, 4 / 3, 2, 3, 4, 9)
"""The squares of the ratios that the eye knows, from halves, thirds and the two set squares."""


class Search(NamedTuple):
    stated_moves: tuple[int, ...]
    """The numbers of constructions that a question may state, from which one is drawn."""
    rounds: int
    """Choices of givens for one scene."""
    least_cost: int
    most_cost: int
    """Of a derivation, in which a theorem costs 2 and a step of bookkeeping 1."""
    most_sentences: int
    is_hard: bool


USUAL = Search(stated_moves=(0, 1, 1, 2, 2), rounds=14, least_cost=3, most_cost=40, most_sentences=13, is_hard=False)
HARD = Search(stated_moves=(2,), rounds=30, least_cost=12, most_cost=120, most_sentences=22, is_hard=True)


def usual_level(skeleton: Sequence[str]) -> str:
    """Returns a skeleton's level, from L1 to L4."""
    return f"L{min((len(skeleton) + 1) // 2, 4)}"


def hard_level(skeleton: Sequence[str], stated: int) -> str:
    """Returns L5 or L6, or nothing if that is not earned. `stated` counts the constructions in the question.

    Cutting up an area makes a skeleton long and not hard, and so does repeating a theorem, so neither counts.
    """
    drawn = [item for item in skeleton if item.startswith("draw_")]
    ideas = set(skeleton) - set(drawn) - _AREA_THEOREMS
    if stated < 2 or len(drawn) < 2 or set(drawn) == {"draw_segment"}:
        return ""
    reached = (
        level for level, (items, theorems) in _LEAST.items() if len(skeleton) >= items and len(ideas) >= theorems
    )
    return next(reached, "")


def is_readable_by_eye(board: Board, goal: Fact, givens: list[str]) -> bool:
    """Returns whether an estimate from the picture, rounded to a likely number, could give the answer."""
    if not isinstance(goal, str):
        return exact_numbers.fraction(board.value(goal[1]) / board.value(goal[2]), most=5) is not None
    value = board.value(goal)

    def is_multiple(step: float) -> bool:
        return exact_numbers.same(value / step, round(value / step))

    if kind(goal) == "angle":
        return is_multiple(5) or is_multiple(18)
    if kind(goal) == "area":
        return is_multiple(10) or (is_multiple(0.5) and value < 50)
    if kind(goal) == "arc":
        return is_multiple(math.pi / 2)
    lengths = [board.value(given) for given in givens if kind(given) in ("length", "radius")]
    squares = [max(value / length, length / value) ** 2 for length in lengths]
    return is_multiple(0.5) or any(exact_numbers.same(one, other) for one in squares for other in _FAMILIAR_SQUARES)
