"""Turns a construction that a problem gives in words, as its `auxiliary_text`, into the turns that draw it."""

from metareason_rl.config.environments import GeometryOptions
from metareason_rl.figures.figure import Figure
from metareason_rl.geometry.tool_calls import format_call
from metareason_rl.geometry.traces.chinese_constructions import Irregular, calls_of
from rollouts.trajectory import Problem


def turns_of(text: str, figure: Figure, options: GeometryOptions) -> list[str]:
    """Returns the turns, of which the first opens with the text. Raises `Irregular` if the text cannot be read."""
    calls, size = [format_call(**call) for call in calls_of(text, figure, options.tools)], options.max_calls_per_turn
    turns = ["\n".join(calls[start : start + size]) for start in range(0, len(calls), size)]
    return [f"{text}\n{turns[0]}", *turns[1:]]


def drawing_turns(problem: Problem, options: GeometryOptions) -> list[str]:
    """Returns the turns that draw a problem's construction, and none if it has none that can be drawn."""
    text, figure = problem.extra.get("auxiliary_text"), problem.extra.get("figure")
    if not (text and figure and problem.tools):
        return []
    try:
        return turns_of(str(text), Figure.from_json(figure), options)
    except Irregular:
        return []
