"""Generates seeded tabletop problems, whose answers can be found only by looking.

The question and its candidate answers are drawn first, and the answer evenly from the candidates. If the problem is to
need an action, all that the first view shows is then drawn without regard to the answer, and so that every candidate
stays possible. Only the hidden objects are fitted to the answer.
"""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from metareason_rl.avr import observation, simulator
from metareason_rl.avr.camera import Camera
from metareason_rl.avr.questions import THINGS, Question, Sort, draw_question
from metareason_rl.avr.scene import CELL, VALUES, Cover, Position, Scene, Spot, Thing
from metareason_rl.avr.scene_json import to_json
from metareason_rl.avr.scripted_agents import best_option
from metareason_rl.avr.state import State
from metareason_rl.config.environments import AVROptions, Layout
from rollouts.trajectory import Problem

PLAIN_SHARE = 0.15
"""Of the problems, those that need no action."""
MAX_STEPS = 6
_GRIDS = ((2, 2), (3, 2), (3, 3), (4, 3))
_BEHIND = 1.7  # from the middle of a tall cover to its spot
_MARGIN = 1.15  # a block this much larger must be hidden too, so that nothing shows at any picture size


def generate(count: int, seed: int, split: str, options: AVROptions) -> Iterator[Problem]:
    """Yields `count` seeded problems, each a tabletop scene with a question."""
    for index in range(count):
        name = f"avr-{split}-{seed}-{index}"
        yield _problem(name, options, random.Random(name))


def _problem(name: str, options: AVROptions, rng: random.Random) -> Problem:
    hidden, layout = rng.random() >= PLAIN_SHARE, rng.choice(options.scenes)
    most = min(4, options.covers if hidden else options.objects)
    question, candidates = draw_question(rng.choice(options.questions), options.attributes, most, hidden, rng)
    answer, seed = rng.choice(candidates), rng.getrandbits(31)
    while True:
        spots = _spots(question, layout, options, hidden, rng)
        plain = [index for index, spot in enumerate(spots) if not spot.cover]
        possible = question.possible(spots, plain)
        if spots and (possible >= set(candidates) if hidden else possible == {answer}):
            break
    while question.possible(spots := _refilled(spots, question, rng), range(len(spots))) != {answer}:
        pass
    steps = None
    while not steps:
        state = State.first(_laid_out(spots, seed, rng), question, tuple(candidates))
        steps = _hides_as_meant(state) and _oracle_steps(state)
    sizes = {spot.cover.size for spot in spots if spot.cover}
    shown = "both" if len(sizes) == 2 else "occlusion" if "tall" in sizes else "stacking" if sizes else "open"
    return Problem(
        name,
        question.text(spots),
        answer,
        choices=tuple(candidates),
        level=f"{steps} step{'s' if steps > 1 else ''}",
        category=question.kind,
        extra={"layout": shown, "avr": to_json(state)},
    )


def _thing(question: Question, rng: random.Random) -> Thing:
    """Returns a random small object, which is often one that the question speaks of."""
    sort = rng.choice([question.first, question.second or question.first, None])
    return rng.choice([thing for thing in THINGS if not sort or sort.holds(thing)])


def _spots(question: Question, layout: Layout, options: AVROptions, hidden: bool, rng: random.Random) -> list[Spot]:
    """Returns the random spots of a new scene.

    The covered spots come first, and are still empty. None has its place yet.
    """
    fewest = min(options.covers, 2 if layout == "both" else 1) if hidden else 0
    count = rng.randint(fewest, options.covers)
    if question.attribute and question.spot is None and question.first == Sort():
        count = 0  # "the small object" must be the only one
    sizes: list[Any] = {"occlusion": ["tall"], "stacking": ["flat"], "both": rng.sample(["tall", "flat"], 2)}[layout]
    sizes += rng.choices(sizes, k=count)
    colours: list[Any] = rng.sample(VALUES["colour"], count)
    shapes: list[Any] = rng.choices(["block", "cylinder"], k=count)
    covered = [Spot((0, 0), None, Cover(*cover, (0, 0))) for cover in zip(colours, shapes, sizes, strict=False)]
    return covered + [Spot((0, 0), _thing(question, rng)) for _ in range(rng.randint(0, options.objects))]


def _refilled(spots: Sequence[Spot], question: Question, rng: random.Random) -> list[Spot]:
    def content(cover: Cover) -> Thing | None:
        return None if cover.size == "tall" and rng.random() < 0.25 else _thing(question, rng)

    return [replace(spot, thing=content(spot.cover)) if spot.cover else spot for spot in spots]


def _laid_out(spots: Sequence[Spot], seed: int, rng: random.Random) -> Scene:
    columns, rows = next(grid for grid in _GRIDS if math.prod(grid) > len(spots))
    table = round(columns * CELL, 2), round(rows * CELL, 2)
    eye = Camera().eye(table)
    cells = [
        (round((column - (columns - 1) / 2) * CELL, 2), round((row - (rows - 1) / 2) * CELL, 2))
        for column, row in itertools.product(range(columns), range(rows))
    ]
    rng.shuffle(cells)

    def near(cell: Position, reach: float, forward: float = 0) -> Position:
        return round(cell[0] + rng.uniform(-reach, reach), 2), round(cell[1] - forward + rng.uniform(-reach, reach), 2)

    def placed(spot: Spot, cell: Position) -> Spot:
        if not spot.cover:
            return replace(spot, at=near(cell, 1.2))
        if spot.cover.size == "flat":
            at = near(cell, 0.3)
            return Spot(at, spot.thing, replace(spot.cover, at=at))
        x, y = near(cell, 0.3, forward=0.9)
        away = _BEHIND / math.hypot(x - eye[0], y - eye[1])
        behind = round(x + (x - eye[0]) * away, 2), round(y + (y - eye[1]) * away, 2)
        return Spot(behind, spot.thing, replace(spot.cover, at=(x, y)))

    return Scene(table, tuple(map(placed, spots, cells)), tuple(cells[len(spots) :]), seed)


def _hides_as_meant(state: State) -> bool:
    bodies = state.bodies(probes=True)
    areas = simulator.visible_areas(bodies, state.camera, state.scene.table, _MARGIN)
    return all(
        area >= 1.1 * _MARGIN**2 if body.spot in state.seen else area == 0
        for body, area in zip(bodies, areas, strict=True)
        if body.size == "small"
    )


def _oracle_steps(state: State) -> int | None:
    """Returns how many steps the oracle takes to answer, or None if it would be stuck."""
    while state.wanted:
        option = best_option(state, observation.options(state))
        if not (option.action and option.exposes & state.wanted) or state.steps + 1 == MAX_STEPS:
            return None
        state = state.after(option.action, option.exposes)
    return state.steps + 1
