"""Turns a solved scene into a problem, with its own names and pose, once it has passed every check."""

from dataclasses import replace
from typing import Any

from metareason_rl.figures import toolbox
from metareason_rl.figures.figure import Figure
from metareason_rl.geometry.generators.composer import numeric_check
from metareason_rl.geometry.generators.composer.question_text import Question
from metareason_rl.geometry.generators.composer.scene import Call
from metareason_rl.geometry.generators.composer.solution_text import passages
from metareason_rl.geometry.generators.composer.solved_question import Solved, bits
from metareason_rl.geometry.generators.notation import LETTERS, latex
from metareason_rl.geometry.generators.passage import Passage
from metareason_rl.geometry.generators.plane import is_roomy, polar
from metareason_rl.geometry.generators.rng import Rng, Unsuitable
from metareason_rl.geometry.tool_calls import format_call
from rollouts.trajectory import Problem

MOST_TURNS, MOST_CALLS, MOST_CALLS_A_TURN = 6, 8, 4
"""The default limits of an episode."""
_SLIPS = 0.1
_RUNS = ("ABCDE",) * 6 + ("PQRST", "PQRST", "DEFGH", "JKLMN", "EFGHJ", "KLMNP")


def problem(solved: Solved) -> Problem:
    """Turns a solved scene into a finished problem.

    Raises `Unsuitable` if the figure is cramped, or the answer is not confirmed.
    """
    rng = solved.board.scene
    _check_room(solved)
    question, names = Question(solved), _names(solved)
    figure = _renamed(_figure(solved, question), names)
    givens, asked = _renamed(question.givens, names), _renamed(question.asked, names)
    if fault := numeric_check.fault(figure["points"], givens, asked, question.value):
        raise Unsuitable(fault)
    turns = [
        replace(turn, calls=[(tool, _renamed(one, names)) for tool, one in turn.calls])
        for turn in passages(solved, question)
    ]
    turns = [replace(turn, sentences=[latex(one, names) for one in turn.sentences]) for turn in turns]
    sentences = list(turns[0].sentences)
    for turn in turns[1:]:
        sentences += turn.sentences[1:]  # Its first sentence only says what the new picture shows.
    solution = "\n".join(sentences)
    slips = _replayed(turns, Figure.from_json(figure), rng)
    texts = ["\n".join([*turn.sentences, *(format_call(*call) for call in turn.calls)]) for turn in turns]
    answer = latex(f"${question.answer}$", {}).strip("$")
    texts[-1] += f"\n<answer>\\boxed{{{answer}}}</answer>"
    extra = {"figure": figure, "family": ">".join(solved.skeleton), "turns": texts, "asked": asked, "givens": givens}
    extra |= {"constructions": len(solved.constructions), "refused_turns": slips, "to_scale": True}
    return Problem(
        "",
        latex(question.text, names),
        answer,
        solution=solution,
        level=solved.level,
        category=solved.category,
        extra=extra,
    )


def _strokes(solved: Solved, mask: int) -> list[str]:
    """Returns each straight stroke by its ends, with the constructions in `mask` made."""
    board, strokes = solved.board, []
    for line in board.scene.lines:
        if len(there := [name for name in line if not board.masks[name] & ~mask]) > 1:
            ends = "".join(sorted(there[0] + there[-1]))
            if not board.masks[ends] & ~mask:
                strokes.append(ends)
    return strokes + [board.joins[bit] for bit in bits(mask) if bit in board.joins]


def _check_room(solved: Solved) -> None:
    board, mask = solved.board, solved.drawn | sum(solved.constructions)
    points = {name: place for name, place in board.points.items() if not board.masks[name] & ~mask}
    radii = {centre: radius for centre, radius in board.scene.radii.items() if not board.masks["∘" + centre] & ~mask}
    board.scene.need(is_roomy(points, _strokes(solved, mask), radii))


def _names(solved: Solved) -> dict[str, str]:
    """Returns the letter that each point has in the finished problem.

    The shape takes a run of letters, as in an exam, and most often the points after it go on with the run.
    """
    scene = solved.board.scene
    corners = sorted(name for name in solved.stated[0].points if name != "O")
    run = scene.pick(_RUNS)[: len(corners)]
    later = LETTERS[LETTERS.index(run[-1]) + 1 :] + LETTERS[: LETTERS.index(run[0])]
    others = [name for move in (*solved.stated[1:], *solved.constructions.values()) for name in move.points]
    letters = [*run, *(later if scene.chance(0.6) else scene.shuffled(later))]
    return dict(zip([*corners, *others, *"WXYZ"], letters, strict=False))


def _figure(solved: Solved, question: Question) -> dict[str, Any]:
    scene = solved.board.scene
    turn = polar(1, scene.choice(0, 0, 0, 0, scene.choice(90, 180, 270), scene.integer(0, 359)))
    mirror = scene.choice(1, 1, -1)
    posed = {name: complex(mirror * p.real, p.imag) * turn for move in solved.stated for name, p in move.points.items()}
    shapes: list[dict[str, Any]] = [
        {"type": "segment", "points": list(ends)} for ends in _strokes(solved, solved.drawn)
    ]
    for move in solved.stated:
        if move.circle:
            shapes.append({"type": "circle", "center": "O", "radius": round(scene.radii["O"], 10)})
    low = complex(min(p.real for p in posed.values()), min(p.imag for p in posed.values()))
    points = {name: [round((p - low).real, 10), round((p - low).imag, 10)] for name, p in posed.items()}
    figure = {"points": points, "shapes": shapes, "labels": question.labels, "marks": question.marks}
    return {key: value for key, value in figure.items() if value}


def _renamed(value: Any, names: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {names.get(key, key): _renamed(item, names) for key, item in value.items()}
    return [_renamed(item, names) for item in value] if isinstance(value, list) else names.get(value, value)


def _replayed(turns: list[Passage], figure: Figure, rng: Rng) -> list[int]:
    """Checks every call with the toolbox. It may add a turn whose call is refused, and returns its index."""
    calls = sum(len(turn.calls) for turn in turns)
    rng.need(calls <= MOST_CALLS and max(len(turn.calls) for turn in turns) <= MOST_CALLS_A_TURN)
    before = figure
    for tool, arguments in (call for turn in turns for call in turn.calls):
        figure, ok, message = toolbox.apply(figure, {"name": tool, "arguments": arguments}, [tool])
        rng.need(ok and "coincides" not in message)
    if not (0 < calls < MOST_CALLS and len(turns) < MOST_TURNS and rng.chance(_SLIPS)):
        return []
    for (tool, arguments), lesson in _slips(turns[0].calls[0], before, rng):
        if not toolbox.apply(before, {"name": tool, "arguments": arguments}, [tool]).ok:
            turns[:1] = Passage(turns[0].sentences, [(tool, arguments)]), Passage([lesson], turns[0].calls)
            return [0]
    return []


def _slips(call: Call, figure: Figure, rng: Rng) -> list[tuple[Call, str]]:
    """Returns mistaken versions of a call, each with what its refusal teaches."""
    tool, arguments = call
    slips = []
    if tool in ("draw_intersection_point", "draw_circle_intersection"):
        short = {
            key: value | {"type": "segment"} if isinstance(value, dict) else value for key, value in arguments.items()
        }
        slips.append(((tool, short), "The point is beyond the end of a segment, so the call needs a line."))
    if "name" in arguments:
        taken = rng.pick(list(figure.points))
        slips.append(
            (
                (tool, arguments | {"name": taken}),
                f"The name ${taken}$ is taken, so the new point is ${arguments['name']}$.",
            )
        )
    if tool == "draw_segment":
        wrong = rng.pick([name for name in LETTERS if name not in figure.points])
        slips.append(
            (
                (tool, arguments | {"end": wrong}),
                f"The picture has no point ${wrong}$. That end is ${arguments['end']}$.",
            )
        )
    return slips
