"""Applies a tool call to a figure, and describes the tools to a policy."""

import inspect
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, get_type_hints

from metareason_rl.figures.builtin_tools import TOOLS, Tool
from metareason_rl.figures.figure import Figure, quote
from metareason_rl.figures.sketch import Refusal, Sketch
from metareason_rl.figures.tool_arguments import Argument
from rollouts.errors import UserError, describe
from rollouts.plugins import load_function

DEFAULT_TOOLS = ("draw_segment", "draw_intersection_point", "draw_perpendicular_to_linear")


class Result(NamedTuple):
    figure: Figure
    ok: bool
    message: str


class ToolCrashed(Exception):
    """Raised when a tool raises something other than a `Refusal`."""


def tool(function: Tool) -> Tool:
    """Checks that a function is a tool: it takes a `Sketch` and then typed arguments, and has a docstring."""
    _signature(function)
    return function


@cache
def named(tools: tuple[str, ...]) -> dict[str, Callable[..., None]]:
    """Returns the tools' functions, by the names that a policy calls.

    Each entry is a built-in name, or a user's `file.py:function`.
    """
    found: dict[str, Callable[..., None]] = {}
    for entry in tools:
        if (name := entry.rpartition(":")[2]) in found:
            raise UserError(f"two tools are named {name}")
        found[name] = tool(load_function(entry)) if ":" in entry else TOOLS[entry]
    return found


def apply(figure: Figure, call: object, tools: Sequence[str] = DEFAULT_TOOLS) -> Result:
    """Carries out `call`, which may be any JSON value. A refused call leaves the figure as it was."""
    sketch = Sketch(figure)
    try:
        function, arguments = _read(figure, call, named(tuple(tools)))
        try:
            function(sketch, **arguments)
        except (Refusal, MemoryError):
            raise
        except Exception as error:
            line = traceback.extract_tb(error.__traceback__)[:2][-1].lineno
            raise ToolCrashed(f"{describe(error)}, at line {line} of {function.__name__}") from error
        drawn, message = sketch.finish()
    except Refusal as refusal:
        return Result(figure, False, str(refusal))
    return Result(drawn, True, message)


def schemas(tools: Sequence[str] = DEFAULT_TOOLS) -> tuple[dict[str, Any], ...]:
    """Returns the tools' schemas, in OpenAI's function format."""
    functions = []
    for name, function in named(tuple(tools)).items():
        arguments, required = _signature(function)
        properties = {key: argument.schema for key, argument in arguments.items()}
        parameters = {"type": "object", "properties": properties, "required": list(required)}
        functions.append(
            {"name": name, "description": " ".join(str(function.__doc__).split()), "parameters": parameters}
        )
    return tuple({"type": "function", "function": function} for function in functions)


@cache
def _signature(function: Callable[..., None]) -> tuple[dict[str, Argument], tuple[str, ...]]:
    """Returns a tool's arguments, and the names of those that are required."""
    parameters = list(inspect.signature(function).parameters.values())
    if not (parameters and (function.__doc__ or "").strip()) or inspect.iscoroutinefunction(function):
        raise UserError(f"{function.__name__} must be a plain function of a Sketch, with a docstring for the policy")
    hints, arguments = get_type_hints(function, include_extras=True), {}
    for parameter in parameters[1:]:
        kind = getattr(hints.get(parameter.name), "__metadata__", [None])[0]
        if not isinstance(kind, Argument):
            raise UserError(f"{function.__name__}: annotate {parameter.name} as Point, AnyLinear or NewName")
        arguments[parameter.name] = kind
    return arguments, tuple(parameter.name for parameter in parameters[1:] if parameter.default is parameter.empty)


def _read(figure: Figure, call: object, tools: Mapping[str, Tool]) -> tuple[Tool, dict[str, object]]:
    if not isinstance(call, Mapping) or not isinstance(name := call.get("name"), str):
        raise Refusal('A call is {"name": "tool name", "arguments": {...}}.')
    if name not in tools:
        raise Refusal(f"There is no tool {quote(name)}. The tools are {', '.join(tools)}.")
    arguments, required = _signature(tools[name])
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
    return tools[name], values
