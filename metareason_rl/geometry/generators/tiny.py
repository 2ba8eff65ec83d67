"""Generates the toy task: yes-or-no questions about a circle among six points, one kind for each drawing tool.

The picture is too small for the policy to read the names, and every figure has a question of the same kind with
each answer. So the picture and the question give nothing away, and only what the tool draws does.
"""

import cmath
import itertools
import math
import random
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from metareason_rl.geometry.tool_calls import format_call
from rollouts.trajectory import Problem

NAMES = "ABCDEFGH"
NEW_POINT = "P"
RADIUS = 0.34
_INSIDE, _OUTSIDE = 0.55 * RADIUS, 1.4 * RADIUS  # what lies between is too near a tangent to see at 96 pixels

Points = Mapping[str, complex]
Question = tuple[str, str, dict[str, Any]]  # its text, and the tool and arguments that settle it


def _along(point: complex, start: complex, end: complex) -> float:
    return ((point - start) / (end - start)).real


def _clearance(start: complex, end: complex) -> float:
    """Returns the distance from the circle's centre, which is the origin, to a segment."""
    return abs(start + (end - start) * min(1, max(0, _along(0, start, end))))


def _verdict(distance: float) -> bool | None:
    return True if distance < _INSIDE else False if distance > _OUTSIDE else None


def _segment(names: str) -> dict[str, Any]:
    return {"type": "segment", "points": list(names)}


def _crossing(at: Points, names: str) -> tuple[bool | None, Question]:
    a, b = names[0], names[1]
    question = f"Does segment {a}{b} cross the circle?", "draw_segment", {"start": a, "end": b}
    return _verdict(_clearance(at[a], at[b])), question


def _perpendicular(at: Points, names: str) -> tuple[bool | None, Question]:
    a, b, c = (at[name] for name in names[:3])
    share = _along(a, b, c)
    foot = b + (c - b) * share
    clear = 0.15 < share < 0.85 and abs(foot - a) > RADIUS and _clearance(b, c) > _OUTSIDE
    text = f"Does the perpendicular from {names[0]} to {names[1:3]} cross the circle?"
    arguments = {"point": names[0], "linear": _segment(names[1:3]), "name": NEW_POINT}
    return _verdict(_clearance(a, foot)) if clear else None, (text, "draw_perpendicular_to_linear", arguments)


def _meeting(at: Points, names: str) -> tuple[bool | None, Question]:
    a, b, c, d = (at[name] for name in names[:4])
    text = f"Do segments {names[:2]} and {names[2:4]} meet inside the circle?"
    arguments = {"first": _segment(names[:2]), "second": _segment(names[2:4]), "name": NEW_POINT}
    share = ((c - a) / (d - c)).imag / (((b - a) / (d - c)).imag or math.inf)
    point = a + (b - a) * share
    verdict = None
    if 0.1 < share < 0.9 and 0.1 < _along(point, c, d) < 0.9:
        verdict = (
            True if abs(point) < _INSIDE else False if min(_clearance(a, b), _clearance(c, d)) > _OUTSIDE else None
        )
    return verdict, (text, "draw_intersection_point", arguments)


KINDS: dict[str, Callable[[Points, str], tuple[bool | None, Question]]] = {
    "segment": _crossing,
    "perpendicular": _perpendicular,
    "intersection": _meeting,
}


def _problem(name: str, kind: str, rng: random.Random) -> Problem:
    found: dict[bool | None, Question] = {}
    while True not in found or False not in found:
        turn, found = rng.uniform(0, math.tau), {}
        at = {
            label: cmath.rect(rng.uniform(0.85, 1.1), turn + math.tau * (index + rng.uniform(-0.3, 0.3)) / 6)
            for index, label in enumerate(rng.sample(NAMES, 6))
        }
        for _ in range(60):
            verdict, question = KINDS[kind](at, "".join(rng.sample(sorted(at), 4)))
            found.setdefault(verdict, question)
            if True in found and False in found:
                break
    yes = rng.random() < 0.5
    text, tool, arguments = found[yes]
    answer = "yes" if yes else "no"
    figure = {
        "points": {label: [round(z.real, 3), round(z.imag, 3)] for label, z in sorted({**at, "O": 0j}.items())},
        "shapes": [{"type": "circle", "center": "O", "radius": RADIUS}],
    }
    # Half of the worked solutions draw. So SFT teaches the policy to see, and leaves GRPO to teach it to look.
    turns = [format_call(tool, arguments)] if rng.random() < 0.5 else []
    turns.append(f"<answer>\\boxed{{{answer}}}</answer>")
    return Problem(name, text, answer, category=kind, extra={"figure": figure, "to_scale": True, "turns": turns})


def generate(n: int, seed: int = 0, split: str = "train") -> Iterator[Problem]:
    """Yields n yes-or-no problems of the toy task, taking its kinds in turn."""
    rng = random.Random(f"tiny/{split}/{seed}")
    for index, kind in zip(range(n), itertools.cycle(KINDS)):
        yield _problem(f"tiny-{split}-{seed}-{index}", kind, rng)
