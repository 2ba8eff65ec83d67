"""Builds a scene at random, and finds questions about it that are worth asking."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import reduce
from itertools import islice
from operator import or_
from random import Random

from metareason_rl.geometry.generators.composer.base_shapes import SHAPES
from metareason_rl.geometry.generators.composer.constructions import AUXILIARY, STATED, TOOLS, Construction
from metareason_rl.geometry.generators.composer.deduction import Deduction, Known, proof
from metareason_rl.geometry.generators.composer.levels import USUAL, Search
from metareason_rl.geometry.generators.composer.scene import MOST_MOVES, MOVES, Scene
from metareason_rl.geometry.generators.composer.scene_index import Board, kind
from metareason_rl.geometry.generators.composer.solved_question import Solved, bits
from metareason_rl.geometry.generators.composer.steps import Fact
from metareason_rl.geometry.generators.plane import is_roomy
from metareason_rl.geometry.generators.rng import Unsuitable

_TRIAL_ROUNDS, _PROMISING = 3, 9
"""The search for a hard problem leaves a scene whose first rounds have given no skeleton of this length."""
_GIVEN = {"length": 1, "radius": 2, "angle": 1, "area": 0.03}
_ASKED = {"length": 1, "radius": 1, "angle": 1, "area": 0.2, "arc": 0.3, "ratio": 0.15}
"""The chance that a goal of each kind is considered."""


def rounds(
    random: Random, tools: Collection[str], wanted: Callable[[Solved], bool], search: Search = USUAL
) -> Iterator[Iterator[Solved]]:
    """Builds one new scene and yields, for each of a few choices of givens, the questions that they allow."""
    try:
        scene, category = _scene(random, tools, search)
    except Unsuitable:
        return
    deduction, barred = Deduction(Board(scene), search.most_cost), 0 if "draw_segment" in tools else ~MOVES
    barred |= sum(
        bit for bit, move in scene.moves.items() if not move.calls or any(c[0] not in tools for c in move.calls)
    )
    sayable = next((index for index, move in enumerate(scene.moves.values()) if not move.says), len(scene.moves)) - 1
    longest = 0

    def noted(solved: Solved) -> bool:
        nonlocal longest
        longest = max(longest, len(solved.skeleton))
        return wanted(solved)

    for number in range(search.rounds):
        count = min(scene.integer(0, max(len(scene.moves) - 2, 0)) + scene.chance(0.3), sayable)
        if search.is_hard:
            count = min(2, sayable)
            if number >= _TRIAL_ROUNDS and longest < _PROMISING:
                return
        yield _questions(deduction, category, (1 << count) - 1, barred, noted, search)


def _scene(random: Random, tools: Collection[str], search: Search = USUAL) -> tuple[Scene, str]:
    scene = Scene(random)
    shape, category = scene.weighted(SHAPES)
    scene = scene.plus(shape(scene))
    allowed = {one: weight for one, weight in AUXILIARY.items() if TOOLS[one] <= set(tools)}
    stated = scene.choice(*search.stated_moves)
    for weights in ([STATED] * stated + [allowed] * scene.choice(2, 2, 3))[:MOST_MOVES]:
        scene = _extended(scene, weights) if weights else scene
    if search.is_hard:  # Deducing is costly, so a scene that is short of moves or of room is left at once.
        strokes = [line[0] + line[-1] for line in scene.lines]
        scene.need(len(scene.moves) > 3 and is_roomy(scene.points, strokes, scene.radii))
    return scene, category


def _extended(scene: Scene, weights: dict[Construction, float]) -> Scene:
    for _ in range(4):
        construction = scene.weighted(weights)
        for _ in range(3):
            with contextlib.suppress(Unsuitable):
                return scene.plus(construction(scene, scene.free_name()))
    return scene


def _questions(
    deduction: Deduction, category: str, stated: int, barred: int, wanted: Callable[[Solved], bool], search: Search
) -> Iterator[Solved]:
    board, scene = deduction.board, deduction.board.scene
    givens = list(
        islice(
            deduction.independent(_simple(deduction, stated), barred & ~stated), scene.choice(1, 2, 3, 3, 4, 4, 4, 4)
        )
    )
    known = deduction.derive(givens, stated | _needs(board, givens), barred)
    far = {goal: found for goal, found in known.items() if found.cost >= search.least_cost}
    if search.is_hard:
        far = {goal: found for goal, found in far.items() if found.mask.bit_count() > 1}
    goals = [goal for goal, found in far.items() if scene.chance(_promise(board, goal, found, stated))]
    for goal in scene.shuffled(goals):
        rules = proof(known, goal)
        drawn = _needs(board, [*(str(rule.step.fact) for rule in rules if rule.source is None), *_named(goal)])
        drawn |= stated & reduce(or_, (rule.mask for rule in rules))
        if _is_fit(rough := Solved(board, category, goal, rules, drawn, search)) and wanted(rough):
            solved = _without_spare_lines(rough, deduction, barred)
            if solved and _is_fit(solved) and wanted(solved) and set(solved.givens) == set(rough.givens):
                yield solved


def _simple(deduction: Deduction, stated: int) -> list[str]:
    """Returns the quantities that a question could give, shuffled in favour of whole numbers on drawn lines."""
    board, keys = deduction.board, {}
    for quantity in deduction.quantities:
        text, needs = str(board.tidy(quantity)), board.needs(quantity) & ~stated
        root = text.endswith((r"\sqrt{2}", r"\sqrt{3}")) and " " not in text
        if (
            (root or text.rstrip("°").isdigit())
            and kind(quantity) in _GIVEN
            and not needs & MOVES
            and needs.bit_count() < 2
        ):
            weight = _GIVEN[kind(quantity)] * (0.1 if needs else 1) * (0.15 if root else 1)
            keys[quantity] = board.scene.random.random() ** (1 / weight)
    return sorted(keys, key=lambda quantity: -keys[quantity])


def _named(fact: Fact) -> tuple[str, ...]:
    return (fact,) if isinstance(fact, str) else fact[1:]


def _needs(board: Board, quantities: Iterable[str]) -> int:
    return reduce(or_, map(board.needs, quantities), 0)


def _promise(board: Board, goal: Fact, found: Known, stated: int) -> float:
    """Returns the chance that a fact is considered as a goal. Most need no line, or only a join, so those have less."""
    if isinstance(goal, str):
        asked = 0 if kind(goal) == "angle" and board.measures(goal, 90) else _ASKED[kind(goal)]
    else:
        asked = _ASKED["ratio"] if goal[0] == "ratio" and found.rule.step.text and not board.same(*goal[1:]) else 0
    if not asked or (needs := _needs(board, _named(goal)) & ~stated) & MOVES or needs.bit_count() > 1:
        return 0
    mask = found.mask & ~needs
    drawing = 2 if mask.bit_count() > 1 else 1 if mask & MOVES else 0.25 if mask else 0.015
    return asked * drawing * (0.5 if needs else 1)


def _without_spare_lines(solved: Solved, deduction: Deduction, barred: int) -> Solved | None:
    """Derives the goal again from what the problem itself holds, and drops each construction that it can do without."""
    goal, givens, drawn = solved.goal, solved.givens, solved.drawn
    known = deduction.derive(givens, drawn, barred, goal)
    if goal not in known:
        return None
    # `derive` gives up on long ways, and a problem must not claim a need for a line if there is such a way without it.
    if known[goal].mask and goal not in deduction.independent([*givens, goal], ~drawn):
        return None
    if known[goal].mask.bit_count() > 1:
        for bit in bits(known[goal].mask):
            if goal in (fewer := deduction.derive(givens, drawn, ~known[goal].mask | bit, goal)):
                known = fewer
    return Solved(solved.board, solved.category, goal, proof(known, goal), drawn, solved.search)


def _is_fit(solved: Solved) -> bool:
    """Returns whether the solution is of a fair length, cites every stated move, and has a use for every point."""
    board, goal, rules = solved.board, solved.goal, solved.rules
    if isinstance(goal, str) and any(board.same(goal, given) for given in solved.givens):
        return False
    if not all(any(rule.source is move for rule in rules) for move in solved.stated if move.facts):
        return False
    named = [name for rule in rules for name in (*_named(rule.step.fact), rule.step.seen)]
    if not all(name in "".join(named) + "O" for move in solved.stated for name in move.points):
        return False
    # A new point that only lends its name to a ray has done nothing.
    used = "".join(name[1] if len(name) == 3 else name for name in named) + "".join(rule.step.seen for rule in rules)
    if not all(name in used for move in solved.constructions.values() for name in move.points):
        return False
    if any(_is_height(solved, *move.lines) for move in solved.constructions.values() if len(move.lines) == 2):
        return False
    return len(solved.skeleton) >= 2 and sum(bool(rule.step.text) for rule in rules) <= solved.search.most_sentences


def _is_height(solved: Solved, *ends: str) -> bool:
    """Returns whether a join to a constructed point is a perpendicular, which one construction would have given."""
    board = solved.board
    for foot, top in ends, ends[::-1]:
        if board.masks[foot] & ~solved.drawn:
            beside = (
                ray for ray in board.rays[foot] if not board.masks[ray] & ~solved.drawn and board.beyond(ray, foot)
            )
            if any(board.measures(board.angle(top, foot, ray), 90) for ray in beside):
                return True
    return False
