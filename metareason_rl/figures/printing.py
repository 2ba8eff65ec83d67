"""Gives a figure a picture of its own, so that it can be shown and drawn on as a user's picture is."""

import random
from dataclasses import replace
from typing import NamedTuple, Self

from metareason_rl.figures.figure import Circle, Figure
from metareason_rl.figures.view import DEFAULT_FONT, FONTS, RenderStyle, View


class Print(NamedTuple):
    """A figure, and the style in which it is printed."""

    figure: Figure
    style: RenderStyle
    font: str = DEFAULT_FONT

    @classmethod
    def of(cls, figure: Figure, size: int | None = None) -> Self:
        """Returns the figure's plain print at `size`, or else one with a font, strokes and a size of its own.

        Those depend only on the figure's points, so they stay the same under another id or in another file.
        """
        if size:
            return cls(figure, RenderStyle(size=size))
        # Adding zero makes one of 0.0 and -0.0, which a file may not keep apart.
        rng = random.Random(repr(sorted((point.real + 0, point.imag + 0) for point in figure.points.values())))
        size = rng.randint(352, 640)
        style = RenderStyle(size=size, line_width=size / rng.uniform(170, 380), font_size=size / rng.uniform(20, 26))
        return cls(figure, style, rng.choice(sorted(FONTS)))

    @property
    def view(self) -> View:
        return View.of(self.figure, self.style)

    def on_picture(self, figure: Figure) -> Figure:
        """Returns the printed figure, or what tools have made of it, in the pixels of the print."""
        view = self.view
        # What was dashed from the start is in the print, and is not to be drawn again.
        shapes = [replace(shape, dashed=False) if shape in self.figure.shapes else shape for shape in figure.shapes]
        return replace(
            figure,
            points={name: view.pixel(point) for name, point in figure.points.items()},
            shapes=tuple(replace(s, radius=s.radius * view.scale) if isinstance(s, Circle) else s for s in shapes),
            picture=(view.width, view.height),
            written=tuple(name for name in figure.points if name not in self.figure.points),
        )
