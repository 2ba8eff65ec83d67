"""Lays out a problem's picture as the background that its figure is drawn on."""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image

from metareason_rl.figures.figure import Figure
from metareason_rl.figures.plane import Box
from metareason_rl.figures.view import RenderStyle, View

_MOST_GROWTH = 1.5
"""Past this many times the picture's longer side, all is shrunk instead."""


class Backdrop(NamedTuple):
    image: Image.Image
    view: View
    style: RenderStyle
    """With letters of a size that suits this picture."""

    @property
    def ink(self) -> np.ndarray:
        """Where a name would hide something, with y up. Even shading is not ink."""
        # The shape is (3, height, width), since NumPy is slow along a short last axis.
        bands: np.ndarray = np.array(self.image.split(), np.int16)[:, ::-1]
        steps = np.zeros_like(bands)
        steps[:, :-1] = abs(np.diff(bands, axis=1))
        steps[:, :, :-1] += abs(np.diff(bands, axis=2))
        return (steps.max(0) > 24) | (bands.max(0) < 110)


def fitted(picture: Image.Image, longest: int, least: int) -> Image.Image:
    """Returns a picture whose longer side is at most `longest`, and else is enlarged to `least`."""
    if max(picture.size) > longest:
        picture = picture.copy()
        picture.thumbnail((longest, longest), Image.Resampling.LANCZOS)
    if (factor := min(least, longest) / max(picture.size)) > 1:
        size = round(picture.width * factor), round(picture.height * factor)
        picture = picture.resize(size, Image.Resampling.LANCZOS)
    return picture


def backdrop(figure: Figure, picture: Image.Image, style: RenderStyle) -> Backdrop:
    """Returns a problem's picture as the background to draw on, on a canvas that grows to hold constructions."""
    assert figure.picture
    most = style.size if style.square else _MOST_GROWTH * max(picture.size)
    style = style.model_copy(update={"size": max(picture.size)})
    scale, whole = picture.width / figure.picture[0], Box(0j, complex(*picture.size))
    added = [figure.points[name] for name in figure.written]
    added += [
        figure.points[c.center] + c.radius * turn for c in figure.circles if c.dashed for turn in (1, 1j, -1, -1j)
    ]
    corners = [*whole]
    for place in (point * scale for point in added):
        for side in (1, 1j, -1, -1j):
            if whole.distance(place + 0.25 * style.em * side):
                corners.append(place + 1.6 * style.em * side)
    canvas = Box.around(corners)
    shrink = min(1, most / canvas.size)
    left, bottom = (math.ceil(-low * shrink) for low in (canvas.low.real, canvas.low.imag))
    width, height = left + math.ceil(canvas.high.real * shrink), bottom + math.ceil(canvas.high.imag * shrink)
    if style.square:
        left, bottom, width, height = (
            left + (int(most) - width) // 2,
            bottom + (int(most) - height) // 2,
            int(most),
            int(most),
        )
    if shrink < 1:
        picture = picture.resize([max(1, round(side * shrink)) for side in picture.size], Image.Resampling.LANCZOS)
    image = Image.new("RGB", (width, height), "white")
    image.paste(picture, (left, height - bottom - picture.height))
    scale *= shrink
    return Backdrop(
        image, View(width, height, (complex(width, height) / 2 - complex(left, bottom)) / scale, scale), style
    )
