"""Saves and reads a problem's scene and question, as the JSON in its `avr` field."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from metareason_rl.avr.questions import Question
from metareason_rl.avr.scene import Scene
from metareason_rl.avr.state import State
from rollouts.errors import BadProblem
from rollouts.trajectory import Problem

MAX_SPOTS, MAX_TABLE = 16, 30


@dataclass(frozen=True)
class _Record:
    version: Literal[1]
    scene: Scene
    question: Question


_JSON = TypeAdapter(_Record)


def to_json(state: State) -> dict[str, Any]:
    """Returns a state's scene and question as JSON."""
    return _JSON.dump_python(_Record(1, state.scene, state.question), mode="json")


def first_state(problem: Problem) -> State:
    """Reads a problem's scene and question, checks them, and returns the state in which its episodes begin."""

    def refusal(cause: str) -> BadProblem:
        return BadProblem(f"problem {problem.id}: {cause}; `metareason data generate --config avr-tiny` makes problems")

    if not (stored := problem.extra.get("avr")):
        raise refusal("it has no scene, which the avr environment needs")
    try:  # a table holds it as text
        record = _JSON.validate_json(stored) if isinstance(stored, str) else _JSON.validate_python(stored)
    except ValidationError as error:
        fault = error.errors()[0]
        raise refusal(f"{'.'.join(map(str, ('avr', *fault['loc'])))}: {fault['msg']}") from None
    scene, candidates = record.scene, problem.choices or ()
    if len(scene.spots) > MAX_SPOTS or not all(1 <= side <= MAX_TABLE for side in scene.table):
        raise refusal(f"a scene has at most {MAX_SPOTS} spots, on a table whose sides are from 1 to {MAX_TABLE}")
    colours = [spot.cover.colour for spot in scene.spots if spot.cover]
    if len(set(colours)) < len(colours):
        raise refusal("no two covers may have the same colour")
    if record.question.spot not in (None, *(index for index, spot in enumerate(scene.spots) if spot.cover)):
        raise refusal(f"its question is about spot {record.question.spot}, which has no cover")
    if len(candidates) not in (2, 3) or problem.answer not in candidates:
        raise refusal("it needs two or three choices, with the answer among them")
    if record.question.possible(scene.spots, range(len(scene.spots))) != {problem.answer}:
        raise refusal(f"its scene does not give the answer {problem.answer}")
    return State.first(scene, record.question, candidates)
