"""Tells whether a policy drew what a problem's reference solution draws, whatever it named the points."""

import functools
import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from metareason_rl.figures import plane, toolbox
from metareason_rl.figures.figure import Circle, Figure
from metareason_rl.geometry.environment import GeometryEnvironment
from metareason_rl.geometry.tool_calls import parse_calls
from metareason_rl.geometry.traces.chinese_constructions import Irregular, calls_of
from rollouts.messages import spoken

_TOOLS = tuple(toolbox.TOOLS)
_MOST_CALLS = 64


class Construction(NamedTuple):
    """What a solution adds to a figure, by its coordinates."""

    strokes: tuple[plane.Stroke, ...]
    circles: tuple[tuple[complex, float], ...]
    points: tuple[complex, ...]
    """Only those that were marked with no new stroke, such as a midpoint."""


class MatchingEnvironment(GeometryEnvironment):
    """The geometry environment, which also measures whether the reference construction was drawn."""

    def metrics(self) -> Mapping[str, float]:
        if not (self.figure and self.tools):
            return {}
        extra = self.problem.extra
        source = [extra.get(name) for name in ("figure", "turns", "refused_turns", "auxiliary_text")]
        wanted = reference_construction(json.dumps(source))
        return {"construction_match": float(is_drawn(wanted, self.figure))} if any(wanted) else {}


def calls_in(text: str) -> list[dict[str, object]]:
    """Returns the calls that a text makes outside its thoughts."""
    return [{"name": call.name, "arguments": call.arguments} for call in parse_calls(spoken(text), _MOST_CALLS)]


def after_calls(figure: Figure, calls: Iterable[object]) -> Figure:
    """Returns a figure after those of the calls that a built-in tool accepts."""
    for call in calls:
        figure = toolbox.apply(figure, call, _TOOLS).figure
    return figure


@functools.lru_cache(maxsize=1024)
def reference_construction(source: str) -> Construction:
    """Replays a problem's reference calls. `source` is JSON, so that a problem's episodes share one replay."""
    figure_json, turns, refused, words = json.loads(source)
    figure = Figure.from_json(figure_json)
    strokes, circles, points = [], [], list[complex]()
    for call in _reference_calls(figure, turns, refused or (), words):
        before, figure = figure, after_calls(figure, [call])
        for shape in (added := figure.shapes[len(before.shapes) :]):
            if isinstance(shape, Circle):
                circles.append((figure.points[shape.center], shape.radius))
            else:
                strokes.append(figure.stroke(shape))
        if not added:
            points += [place for name, place in figure.points.items() if name not in before.points]
    return Construction(tuple(strokes), tuple(circles), tuple(points))


def _reference_calls(figure: Figure, turns: object, refused: Iterable[int], words: object) -> list[dict[str, object]]:
    if isinstance(turns, list):
        return [call for number, turn in enumerate(turns) if number not in refused for call in calls_in(str(turn))]
    try:
        return list(calls_of(str(words), figure, _TOOLS)) if words else []
    except Irregular:
        return []


def is_drawn(wanted: Construction, figure: Figure) -> bool:
    """Returns whether a figure has all of a construction. It may have more."""
    tolerance, strokes = figure.tolerance, list(map(figure.stroke, figure.linears))

    def has_stroke(start: complex, end: complex, endless: bool) -> bool:
        if not endless:
            return not plane.uncovered(start, end, strokes, tolerance)
        # A whole line is only a direction from its first point, so any new stroke along it will do.
        added = (figure.stroke(linear) for linear in figure.linears if linear.dashed)
        return any(all(abs(plane.relative(one, start, end).imag) <= tolerance for one in ends[:2]) for ends in added)

    def has_circle(centre: complex, radius: float) -> bool:
        return any(abs(figure.points[c.center] - centre) + abs(c.radius - radius) <= tolerance for c in figure.circles)

    return (
        all(has_stroke(*stroke) for stroke in wanted.strokes)
        and all(has_circle(*circle) for circle in wanted.circles)
        and all(any(abs(place - point) <= tolerance for place in figure.points.values()) for point in wanted.points)
    )
