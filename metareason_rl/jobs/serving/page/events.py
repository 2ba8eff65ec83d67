"""An episode as the page is sent it: finished blocks of HTML, and the turn that is being written."""

import asyncio
from collections.abc import Sequence

from metareason_rl.data.overlay import overlay
from metareason_rl.data.pictures import load_original
from metareason_rl.figures.figure import Figure
from metareason_rl.jobs.serving.reasoner import Listener, Solution
from metareason_rl.jobs.serving.replies import Event
from metareason_rl.runs.pages import episode
from rollouts.environment import Opening
from rollouts.trajectory import Problem, Turn

_OVERLAY_SIDE = 600


class PageReply(Listener):
    def __init__(self) -> None:
        self.events: asyncio.Queue[Event | None] = asyncio.Queue()
        self.listeners: Sequence[Listener] = [self]
        self.text = self._on_text
        self._written = self._found = ""

    async def prepared(self, problem: Problem) -> None:
        self._found = episode.preparation(problem) + await asyncio.to_thread(_what_was_found, problem)

    def opened(self, opening: Opening) -> None:
        self.events.put_nowait({"block": episode.opening(opening.messages) + self._found})

    def turn(self, turn: Turn) -> None:
        self._written = ""
        self.events.put_nowait({"block": episode.turn(turn)})

    def last_events(self, solutions: Sequence[Solution]) -> list[Event]:
        return [{"block": episode.ending(solutions[0].trajectory) + solutions[0].votes_as_html()}]

    def _on_text(self, text: str) -> None:
        self._written += text
        self.events.put_nowait({"writing": episode.writing(self._written)})


def _what_was_found(problem: Problem) -> str:
    """Returns the points and strokes that were found, laid over the picture."""
    if not (problem.image and problem.extra.get("figure", {}).get("picture")):
        return ""
    picture = overlay(load_original(problem, _OVERLAY_SIDE), Figure.from_json(problem.extra["figure"]))
    image = f'<img id="found" alt="The points and strokes that were found" src="{picture.data_url}">'
    return f'<details class="note"><summary>Show them on the picture</summary>{image}</details>'
