"""Defines the style of a render, and the map from a figure to pixels. Importing this does not import Matplotlib."""

from __future__ import annotations

import math
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from metareason_rl.figures.figure import Figure
from metareason_rl.figures.plane import Box

PATCH = 32
"""The shorter side is a multiple of this, so that Qwen3-VL's processor need not stretch the picture."""
SMALLEST_SIZE, LARGEST_SIZE = 64, 2048
DEFAULT_FONT = "stix"
FONTS = {
    DEFAULT_FONT: ("STIXGeneral.ttf", "STIXGeneralItalic.ttf"),
    "stix_upright": ("STIXGeneral.ttf", "STIXGeneral.ttf"),
    "stix_bold": ("STIXGeneralBol.ttf", "STIXGeneralBolIta.ttf"),
    "computer_modern": ("cmr10.ttf", "cmr10.ttf"),
    "dejavu_serif": ("DejaVuSerif.ttf", "DejaVuSerif-Italic.ttf"),
    "dejavu_sans": ("DejaVuSans.ttf", "DejaVuSans-Oblique.ttf"),
    "dejavu_sans_upright": ("DejaVuSans.ttf", "DejaVuSans.ttf"),
}
"""Each font's files among Matplotlib's: one for numbers and words, and one for names and variables."""


class RenderStyle(BaseModel):
    """How figures are drawn."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    size: int = Field(
        default=512, ge=SMALLEST_SIZE, le=LARGEST_SIZE, description="The longer side of the picture, in pixels."
    )
    square: bool = Field(
        default=False, description="Make every picture size x size, instead of fitting it to the figure."
    )
    dots: bool = Field(default=True, description="Dot every named point, not only those on no solid segment or line.")
    line_width: float = Field(default=1.8, gt=0, le=16, description="The width of solid strokes, in pixels.")
    auxiliary_width: float = Field(default=2.2, gt=0, le=16, description="The width of dashed red strokes, in pixels.")
    font_size: float | None = Field(
        default=None,
        ge=4,
        le=128,
        description="The size of names and labels, in pixels; by default size / 22, at least 10.",
    )
    antialias: bool = Field(default=True, description="Smooth the edges of strokes. Text is always smooth.")

    @property
    def em(self) -> float:
        """The font size in use."""
        return self.font_size or max(10, self.size / 22)

    @property
    def margin(self) -> float:
        return min(2 * self.em, self.size / 7)


class View(NamedTuple):
    """A picture's size, and the map from a figure's coordinates to its pixels, with y up."""

    width: int
    height: int
    center: complex
    scale: float

    @classmethod
    def of(cls, figure: Figure, style: RenderStyle, previous: View | None = None) -> View:
        """Returns the view in which a figure is rendered.

        `previous` if the figure still fits in it. Without one, the view of the solid shapes stands in for it, so that
        auxiliary shapes do not move a figure even when it is drawn afresh.
        """
        view = previous or cls._fit(figure.solid_bounds, style)
        room = style.margin * 0.6
        inside = Box(complex(room, room), complex(view.width - room, view.height - room))
        if all(inside.distance(view.pixel(corner)) == 0 for corner in figure.bounds):
            return view
        return cls._fit(figure.bounds, style)

    @classmethod
    def _fit(cls, bounds: Box, style: RenderStyle) -> View:
        scale = (style.size - 2 * style.margin) / bounds.size

        def side(extent: float) -> int:
            pixels = max(extent * scale + 2 * style.margin, style.size / 4)
            return style.size if style.square else min(style.size, PATCH * math.ceil(round(pixels) / PATCH))

        extent = bounds.high - bounds.low
        # A lone point has no extent, and gets a square.
        extent = extent if abs(extent) >= bounds.size else complex(bounds.size, bounds.size)
        return cls(side(extent.real), side(extent.imag), bounds.center, scale)

    def pixel(self, point: complex) -> complex:
        """Converts a point from the figure's coordinates to pixels."""
        return (point - self.center) * self.scale + complex(self.width, self.height) / 2
