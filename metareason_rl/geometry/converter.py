"""Asks the converter model to write the figure that a picture shows, and reads its reply.

The model writes points as a list, in whole thousandths of a unit box. A strict schema allows no free keys, and no
grammar can bound the decimals of a number.
"""

import json
import re
from dataclasses import dataclass
from typing import Any

from metareason_rl.data.traces import Trace
from metareason_rl.figures.figure import LINEARS, STYLES, Figure, FigureError, Linear, quote
from metareason_rl.files.reading import parse_json
from metareason_rl.geometry.prompts import PROMPTS
from rollouts.errors import UserError
from rollouts.helper_model import Model
from rollouts.messages import Message, Picture
from rollouts.policy import PromptTooLong, Sampling

PROMPT = PROMPTS / "converter.txt"
BOX = 1000
MOST = {"points": 32, "shapes": 48, "labels": 24}
_NAME = "^([A-Za-z]_?[0-9]{0,2}'{0,2}|point_[0-9]{1,3})$"
_TEXT = r'^[^"\\\n\r\t]{1,32}$'


def record(**properties: Any) -> dict[str, Any]:
    """Returns the JSON schema of an object, as strict servers want it. Its keys are written in this order."""
    return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}


def array(items: Any, least: int, most: int) -> dict[str, Any]:
    """Returns the JSON schema of a list of `least` to `most` items."""
    return {"type": "array", "items": items, "minItems": least, "maxItems": most}


def one_of(*words: str) -> dict[str, Any]:
    """Returns the JSON schema of a string that is one of the words."""
    return {"type": "string", "enum": list(words)}


NAME = {"type": "string", "pattern": _NAME}
_PLACE = {"type": "integer", "minimum": 0, "maximum": BOX}
_LINEAR = record(type=one_of(*LINEARS), points=array(NAME, 2, 2), style=one_of(*STYLES))
_CIRCLE = record(type=one_of("circle"), center=NAME, radius=_PLACE | {"minimum": 1}, style=one_of(*STYLES))
SCHEMA = record(
    points=array(record(name=NAME, x=_PLACE, y=_PLACE), 1, MOST["points"]),
    shapes=array({"anyOf": [_LINEAR, _CIRCLE]}, 1, MOST["shapes"]),
    labels=array(record(text={"type": "string", "pattern": _TEXT}, at=array(NAME, 2, 3)), 0, MOST["labels"]),
)
_SAMPLING = Sampling(temperature=0, max_tokens=3072, schema=SCHEMA)


@dataclass(frozen=True)
class Conversion:
    figure: Figure | None
    reason: str = ""
    """Why there is no figure."""
    repaired: bool = False
    """Whether the figure came from the second attempt."""


async def convert(model: Model, question: str, picture: Picture, instructions: str) -> Conversion:
    """Asks the converter model for the figure in a picture. Raises `Unavailable` in an outage."""
    text, fault = question, ""
    for repairing in (False, True):
        try:
            reply = await model.ask(_messages(text, picture, instructions), _SAMPLING)
        except PromptTooLong as error:
            what = f"the figure is not valid, and the prompt to repair it is too long: {fault}"
            return Conversion(None, what if repairing else f"the prompt is too long: {error}")
        if reply.cut:
            return Conversion(None, f"the reply was cut off ({reply.cut})")
        try:
            return Conversion(read_figure(reply.text), repaired=repairing)
        except UserError as error:
            fault = str(error)
        text = f"{question.strip()}\n\nYou wrote:\n{reply.text}\nIt is not valid: {fault}\nWrite the corrected figure."
    return Conversion(None, f"the figure is not valid, even after a repair: {fault}")


def pair(name: str, question: str, picture: Picture, figure: Figure, instructions: str) -> Trace:
    """Returns the converter's SFT sample for a known figure.

    Raises `FigureError` if the converter could not write that figure.
    """
    target = Message("assistant", (write_figure(figure),))
    return Trace(name, "converter", (*_messages(question, picture, instructions), target))


def _messages(question: str, picture: Picture, instructions: str) -> tuple[Message, ...]:
    return Message("system", (instructions,)), Message("user", (picture, question.strip()))


def write_figure(figure: Figure) -> str:
    """Returns `figure` as the converter's JSON reply, in the schema's key order and on its scale."""
    low, scale = figure.bounds.low, BOX / figure.bounds.size
    places = {name: (point - low) * scale for name, point in sorted(figure.points.items())}
    whole = figure.to_json()
    reply: dict[str, list[dict[str, Any]]] = {
        "points": [{"name": name, "x": round(p.real), "y": round(p.imag)} for name, p in places.items()],
        "shapes": [shape | {"style": shape.get("style", "solid")} for shape in whole["shapes"]],
        "labels": whole.get("labels", []),
    }
    for shape in reply["shapes"]:
        if "radius" in shape:
            shape["radius"] = max(1, round(shape["radius"] * scale))
    for key, most in MOST.items():
        if len(reply[key]) > most:
            raise FigureError(f"the converter writes at most {most} {key}: this figure has {len(reply[key])}")
    for word, pattern in [(name, _NAME) for name in places] + [(label.text, _TEXT) for label in figure.labels]:
        if not re.fullmatch(pattern, word):
            raise FigureError(f"the converter cannot write a name or label: {quote(word)}")
    text = json.dumps(reply, ensure_ascii=False, separators=(",", ":"))
    read_figure(text)
    return text


def parse_reply(text: str) -> Any:
    """Parses the JSON in a model's reply. A server that ignores the schema may put the JSON in a code fence."""
    return parse_json(text.strip().removeprefix("```json").strip("`").strip(), "the reply")


def read_figure(text: str) -> Figure:
    """Reads a reply, or a figure in the file format. The `UserError` is fit to show to the model."""
    reply = parse_reply(text)
    if isinstance(reply, dict) and isinstance(reply.get("points"), list):
        thousandths = Figure.from_json(reply | {"points": _points(reply["points"])})
        reply = thousandths.to_json()
        reply["points"] = {name: [value / BOX for value in place] for name, place in reply["points"].items()}
        reply["shapes"] = [s | {"radius": s["radius"] / BOX} if "radius" in s else s for s in reply["shapes"]]
    figure = Figure.from_json(reply)
    if not figure.shapes:
        raise FigureError("the figure has no shapes")
    for shape in figure.shapes:
        if isinstance(shape, Linear) and figure.points[shape.points[0]] == figure.points[shape.points[1]]:
            raise FigureError(f"the two points of {shape} are at the same place")
    if len(figure.points) > 1 and len(set(figure.points.values())) == 1:
        raise FigureError("all the points are at the same place")
    return figure


def _points(listed: list[Any]) -> dict[str, Any]:
    points: dict[str, Any] = {}
    for point in listed:
        match point:
            case {"name": str(name), "x": x, "y": y}:
                if points.setdefault(name, [x, y]) != [x, y]:
                    raise FigureError(f"the point {quote(name)} is listed at two places")
            case _:
                raise FigureError(f"a point needs name, x and y, not {quote(point)}")
    return points
