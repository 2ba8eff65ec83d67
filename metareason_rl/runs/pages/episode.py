"""Shows the parts of an episode as blocks of HTML."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from typing import Any

from metareason_rl.runs.pages import prose, wording
from rollouts.messages import CALL_CLOSE, CALL_OPEN, Message, Picture
from rollouts.trajectory import Call, FalseClaim, Problem, StopReason, Trajectory, Turn

Address = Callable[[Picture], str]
"""Returns what a page gives as the source of a picture."""

_THOUGHT = re.compile(r"<think>(.*?)(?:</think>|\Z)", re.DOTALL)
_CALL = re.compile(rf"{CALL_OPEN}.*?(?:{CALL_CLOSE}|\Z)", re.DOTALL)


def _inline(picture: Picture) -> str:
    return picture.data_url


def whole(episode: Trajectory, address: Address = _inline) -> str:
    """Returns an episode from its problem to its ending."""
    blocks = [opening(episode.prompt, address), preparation(episode.problem)]
    for number, one in enumerate(episode.turns):
        claims = [claim for claim in episode.score.false_claims if claim.turn == number]
        blocks.append(turn(one, claims, address))
    return "".join(blocks) + ending(episode)


def opening(messages: Sequence[Message], address: Address = _inline) -> str:
    """Returns the problem as the model was shown it."""
    asked = next((message for message in reversed(messages) if message.role == "user"), Message("user", ()))
    pictures = _pictures(asked.pictures, "The picture as the model sees it", address)
    return f'<section class="problem">{prose.paragraphs(asked.text)}{pictures}</section>'


def preparation(problem: Problem) -> str:
    """Returns what was found in a problem's picture, or why the model cannot draw."""
    if not problem.tools:
        return note(wording.without_a_figure(problem.path_reason))
    figure = problem.extra.get("figure")
    if not (figure and figure.get("picture")):
        return ""
    text = f"Found in the picture: the points {', '.join(figure['points'])}"
    circles = sum(shape["type"] == "circle" for shape in figure["shapes"])
    for count, noun in ((len(figure["shapes"]) - circles, "line"), (circles, "circle")):
        if count:
            text += f"; {count} {noun}{'s' if count > 1 else ''}"
    if written := figure.get("written"):
        text += f". The picture has no letter for {', '.join(written)}, so the model is shown ours"
    return note(f"{text}.")


def turn(one: Turn, false_claims: Sequence[FalseClaim] = (), address: Address = _inline) -> str:
    """Returns what the model wrote in a turn, its calls in words, and what it was shown in reply."""
    blocks = [writing(one.text, false_claims)]
    for claim in false_claims:
        blocks.append(note(f"The marked claim is wrong ({wording.FAULTS[claim.cause]}): {claim.text}", "refused"))
    blocks += [_call(call, was_shown=bool(one.observation)) for call in one.calls]
    if not one.calls and CALL_OPEN in _THOUGHT.sub("", one.text):
        blocks.append(note("The model began a call to a tool, which was not carried out."))
    said = {call.message for call in one.calls}
    for message in one.observation:
        if message.text.strip() and message.text not in said:
            blocks.append(note(message.text))
        blocks.append(_pictures(message.pictures, "The picture after this turn", address))
    return "".join(blocks)


def writing(text: str, false_claims: Sequence[FalseClaim] = ()) -> str:
    """Returns a turn's text, with its thoughts folded and without its calls. It may be unfinished."""
    marked = prose.with_marks(text, [(claim.start, claim.end) for claim in false_claims])
    if "</think>" in marked and "<think>" not in marked.partition("</think>")[0]:  # The template opened the thought.
        marked = f"<think>{marked}"
    blocks = []
    for place, part in enumerate(_THOUGHT.split(marked)):
        is_thought = place % 2 == 1
        shown = prose.prose(part if is_thought else re.sub("</?answer>", " ", _CALL.sub("\n", part)))
        if shown and is_thought:
            blocks.append(f"<details{' open' if '<mark>' in shown else ''}><summary>Thought</summary>{shown}</details>")
        else:
            blocks.append(shown)
    return f'<section class="text">{"".join(blocks)}</section>' if any(blocks) else ""


def ending(episode: Trajectory) -> str:
    if episode.stop_reason == StopReason.ANSWERED:
        return f'<p class="answer">Answer: {prose.answer(episode.answer)}</p>'
    return f'<p class="ending">{escape(wording.ENDINGS[episode.stop_reason])}</p>'


def note(text: str, kind: str = "") -> str:
    return f'<p class="{f"note {kind}".strip()}">{escape(text)}</p>'


def _call(call: Call, was_shown: bool) -> str:
    tried = f"{call.name.replace('_', ' ')} ({_in_words(call.arguments)})".removesuffix(" ()")
    if not call.ok:
        return note(f"Refused: {tried or 'a call that cannot be read'}. {call.message}", "refused")
    if not was_shown:
        return note(f"The model asked to {tried}, and the episode ended before it saw the result.")
    return note(call.message, "drawn")


def _in_words(value: Any) -> str:
    """Returns a call's arguments, such as `point C, linear segment AB`."""
    if isinstance(value, Mapping) and value.keys() == {"type", "points"}:
        return f"{value['type']} {_in_words(value['points'])}"
    if isinstance(value, Mapping):
        return ", ".join(f"{key} {_in_words(entry)}" for key, entry in value.items())
    return "".join(map(_in_words, value)) if isinstance(value, list) else str(value)


def _pictures(pictures: Iterable[Picture], description: str, address: Address) -> str:
    return "".join(f'<img alt="{description}" src="{address(picture)}">' for picture in pictures)
