"""Turns a draft into a problem, with its own point names, pose and wording."""

from typing import Any

from metareason_rl.geometry.generators.notation import LETTERS, latex, listed
from metareason_rl.geometry.generators.plane import is_roomy, polar
from metareason_rl.geometry.generators.textbook.draft import Draft, Family
from metareason_rl.geometry.tool_calls import format_call
from rollouts.trajectory import Problem

OPENINGS = ("", "In the figure, ", "In the diagram, ", "As shown in the figure, ", "In the figure shown, ")
REQUESTS = ("Find {}.", "Determine {}.", "Calculate {}.", "Compute {}.", "Work out {}.", "What is {}?")


def finish(draft: Draft, family: Family, identifier: str) -> Problem:
    """Turns a draft into a problem, with random point names, pose and wording."""
    points = draft.points | draft.new_points
    draft.need(is_roomy(points, draft.strokes + draft.new_strokes, draft.circles))
    names = dict(zip(points, draft.shuffled(LETTERS), strict=False)) | {"O": "O"}
    answers = tuple(latex(f"${answer}$", names).strip("$") for _, answer in draft.parts)
    if len(answers) > 1:
        draft.say(f"So the answers are {listed([f'({i}) ${a}$' for i, (_, a) in enumerate(draft.parts, 1)])}.")
    prose = [latex("\n".join(passage.sentences), names) for passage in draft.passages]
    turns = [
        "\n".join([text, *(format_call(tool, _renamed(arguments, names)) for tool, arguments in passage.calls)])
        for text, passage in zip(prose, draft.passages, strict=True)
    ]
    turns[-1] += "\n<answer>" + ", ".join(rf"\boxed{{{answer}}}" for answer in answers) + "</answer>"
    return Problem(
        id=identifier,
        question=latex(_question(draft), names),
        answer=answers if len(answers) > 1 else answers[0],
        solution="\n".join(prose),
        level=family.level,
        category=family.category,
        extra={"figure": _figure(draft, names), "to_scale": True, "family": family.name, "turns": turns},
    )


def _question(draft: Draft) -> str:
    statement, request = draft.choice(*OPENINGS) + draft.statement, draft.choice(*REQUESTS)
    requests = [request.format(quantity) for quantity, _ in draft.parts]
    ending = "".join(f"\n({i}) {text}" for i, text in enumerate(requests, 1)) if requests[1:] else " " + requests[0]
    return statement[0].upper() + statement[1:] + ending


def _figure(draft: Draft, names: dict[str, str]) -> dict[str, Any]:
    # Half of the figures stand square to the page, as in a book.
    rotation = polar(1, draft.choice(draft.choice(0, 0, 0, 90, 180, 270), draft.integer(0, 359)))
    mirror = draft.choice(1, -1)
    posed = {names[name]: complex(mirror * p.real, p.imag) * rotation for name, p in draft.points.items()}
    left, bottom = min(p.real for p in posed.values()), min(p.imag for p in posed.values())
    segments = [{"type": "segment", "points": [names[name] for name in stroke]} for stroke in draft.strokes]
    circles = [{"type": "circle", "center": names[o], "radius": round(r, 8)} for o, r in draft.circles.items()]
    return {
        "points": {name: [round(p.real - left, 8), round(p.imag - bottom, 8)] for name, p in sorted(posed.items())},
        "shapes": [*segments, *circles],
        "labels": [{"text": text, "at": [names[name] for name in at]} for at, text in draft.labels.items()],
    }


def _renamed(value: Any, names: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _renamed(item, names) for key, item in value.items()}
    return [names[name] for name in value] if isinstance(value, list) else names.get(value, value)
