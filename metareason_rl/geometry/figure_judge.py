"""Asks the figure judge whether a converted figure matches the picture well enough to draw on."""

import json
from collections.abc import Collection
from dataclasses import dataclass

from metareason_rl.geometry.converter import parse_reply, record
from metareason_rl.geometry.point_names import mentions
from metareason_rl.geometry.prompts import PROMPTS
from rollouts.errors import UserError
from rollouts.helper_model import Model
from rollouts.messages import Message, Picture
from rollouts.policy import PromptTooLong, Sampling, Unavailable

PROMPT = PROMPTS / "figure_judge.txt"
_GREEDY = Sampling(temperature=0, max_tokens=32, schema=record(holds={"type": "boolean"}))
_CHECKS = {
    "topology": "its topology matches the picture's",
    "constraints": "it differs from the picture, but meets the text's constraints",
}


@dataclass(frozen=True)
class Ruling:
    accepted: bool
    reason: str


def constrains(question: str, points: Collection[str]) -> bool:
    """Returns whether the question names most of the points. Any figure meets a text such as "Find x"."""
    return 2 * len(set(mentions(question).points) & set(points)) > len(points)


async def judge_figure(
    model: Model, question: str, points: Collection[str], picture: Picture, render: Picture, instructions: str
) -> Ruling:
    """Accepts a render with the picture's topology or, failing that, one that meets the text's constraints."""
    for check, reason in _CHECKS.items():
        if check == "constraints" and not constrains(question, points):
            return Ruling(False, "its topology differs from the picture's, and the text does not describe the figure")
        case = json.dumps({"check": check, "problem": question}, ensure_ascii=False)
        messages = Message("system", (instructions,)), Message("user", ("Picture:", picture, "Drawing:", render, case))
        try:
            reply = await model.ask(messages, _GREEDY)
            verdict = parse_reply(reply.text)
        except PromptTooLong as error:
            return Ruling(False, f"the figure judge's prompt is too long: {error}")
        except UserError:
            verdict = None
        if not (isinstance(verdict, dict) and isinstance(verdict.get("holds"), bool)):
            raise Unavailable("the figure judge's reply is not a verdict")
        if verdict["holds"]:
            return Ruling(True, reason)
    return Ruling(False, "it matches neither the picture's topology nor the text's constraints")
