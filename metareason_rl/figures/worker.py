"""Applies a turn's tool calls and renders the figure, inside a sandbox worker."""

from collections.abc import Mapping, Sequence
from typing import Any

from metareason_rl.figures import toolbox
from metareason_rl.figures.backdrop import fitted
from metareason_rl.figures.figure import Figure
from metareason_rl.figures.printing import Print
from metareason_rl.figures.view import RenderStyle, View
from rollouts.messages import Picture


class Tools(tuple[str, ...]):
    """Entries of `geometry.tools`. A worker imports a user's files as it receives them, before its deadline."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _imported, (tuple(self),)


def _imported(tools: tuple[str, ...]) -> tuple[str, ...]:
    toolbox.named(tools)
    return tools


def draw(figure: Figure, style: RenderStyle, view: View, picture: Picture | None = None) -> bytes:
    """Renders a figure, and returns it as PNG."""
    # Imported here so that only workers load Matplotlib.
    from metareason_rl.figures.render import encode, render

    return encode(render(figure, style, view, picture.open() if picture else None))


def draw_print(printed: Print) -> bytes:
    """Renders a print at its own size, and returns it as PNG."""
    from metareason_rl.figures.render import encode, render

    return encode(render(printed.figure, printed.style, font=printed.font))


def show_print(printed: Print, style: RenderStyle, longest: int) -> tuple[bytes, bytes]:
    """Returns a print as the picture to draw on, and as it is first shown. Both are what its saved file would give."""
    from metareason_rl.figures.render import encode, render

    ground = fitted(render(printed.figure, printed.style, font=printed.font), longest, style.size)
    return encode(ground), encode(render(printed.on_picture(printed.figure), style, picture=ground))


def apply_and_draw(
    figure: Figure,
    calls: Sequence[object],
    tools: Sequence[str],
    style: RenderStyle,
    view: View,
    picture: Picture | None = None,
    printed: Print | None = None,
) -> tuple[list[tuple[bool, str]], Mapping[str, Any] | None, bytes]:
    """Applies tool calls, and returns their outcomes and, if any succeeded, the new figure and its picture.

    If `picture` is a print, the figure keeps its own units, and `printed` says where it lies.
    """
    outcomes = []
    for call in calls:
        figure, ok, message = toolbox.apply(figure, call, tools)
        outcomes.append((ok, message))
    if not any(ok for ok, _ in outcomes):
        return outcomes, None, b""
    return outcomes, figure.to_json(), draw(printed.on_picture(figure) if printed else figure, style, view, picture)
