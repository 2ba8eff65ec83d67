"""Applies a tool call to a figure, and describes the tools to a policy."""

import inspect
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, get_type_hints

from metareason_rl.figures.arguments import Argument
from metareason_rl.figures.constructions import TOOLS
from metareason_rl.figures.figure import Figure, quote
from metareason_rl.figures.sketch import Refusal, Sketch

DEFAULT_TOOLS = ("draw_segment", "draw_intersection_point", "draw_perpendicular_to_linear")


class Result(NamedTuple):
    figure: Figure
    ok: bool
    message: str


def apply(figure: Figure, call: object, tools: Sequence[str] = DEFAULT_TOOLS) -> Result:
    """Carries out `call`, which may be any JSON value. A refused call leaves the figure as it was."""
    sketch = Sketch(figure)
    try:
        name, arguments = _read(figure, call, tools)
        TOOLS[name](sketch, **arguments)
        drawn, message = sketch.finish()
    except Refusal as refusal:
        return Result(figure, False, str(refusal))
    return Result(drawn, True, message)


def schemas(tools: Sequence[str] = DEFAULT_TOOLS) -> tuple[dict[str, Any], ...]:
    """The tools in OpenAI's function format."""
    functions = []
    for name in tools:
        arguments, required = _signature(name)
        properties = {key: argument.schema for key, argument in arguments.items()}
        parameters = {"type": "object", "properties": properties, "required": list(required)}
        description = " ".join((TOOLS[name].__doc__ or "").split())
        functions.append({"name": name, "description": description, "parameters": parameters})
    return tuple({"type": "function", "function": function} for function in functions)


@cache
def _signature(name: str) -> tuple[dict[str, Argument], tuple[str, ...]]:
    """A tool's arguments, and the names of those that are required."""
    hints = get_type_hints(TOOLS[name], include_extras=True)
    _, *parameters = inspect.signature(TOOLS[name]).parameters.values()
    arguments = {parameter.name: hints[parameter.name].__metadata__[0] for parameter in parameters}
    return arguments, tuple(parameter.name for parameter in parameters if parameter.default is parameter.empty)


def _read(figure: Figure, call: object, tools: Sequence[str]) -> tuple[str, dict[str, object]]:
    if not isinstance(call, Mapping) or not isinstance(name := call.get("name"), str):
        raise Refusal('A call is {"name": "tool name", "arguments": {...}}.')
    if name not in tools:
        raise Refusal(f"There is no tool {quote(name)}. The tools are {', '.join(tools)}.")
    arguments, required = _signature(name)
    if not isinstance(given := call.get("arguments"), Mapping):
        raise Refusal(f'"arguments" must be an object with {", ".join(required)}.')
    values = {}
    for key, value in given.items():
        if key not in arguments:
            raise Refusal(f"There is no argument {quote(key)}. The arguments are {', '.join(arguments)}.")
        try:
            if value is not None:
                values[key] = arguments[key].read(figure, value)
        except Refusal as refusal:
            raise Refusal(f'In "{key}": {refusal}') from None
    if missing := [key for key in required if key not in values]:
        raise Refusal(f"Missing from the arguments: {', '.join(missing)}.")
    return name, values
