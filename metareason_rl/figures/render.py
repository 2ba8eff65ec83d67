"""Paints a figure straight on Matplotlib's Agg, with no pyplot, artists or rcParams."""

import struct
import zlib
from collections.abc import Sequence

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.path import Path
from matplotlib.transforms import IdentityTransform
from PIL import Image

from metareason_rl.figures.backdrop import backdrop
from metareason_rl.figures.figure import Figure
from metareason_rl.figures.layout import Layout
from metareason_rl.figures.view import DEFAULT_FONT, RenderStyle, View

INK = (0.0, 0.0, 0.0, 1.0)
GUIDE = (0.45, 0.45, 0.45, 1.0)
SHADE = (0.82, 0.85, 0.9, 1.0)
AUXILIARY = (1.0, 0.0, 0.0, 1.0)
_CIRCLE = Path.unit_circle()
_CIRCLE_VERTICES = np.asarray(_CIRCLE.vertices) @ [1, 1j]
_IDENTITY = IdentityTransform()

Piece = tuple[Sequence[complex] | np.ndarray, Sequence[int] | np.ndarray]


def render(
    figure: Figure,
    style: RenderStyle = RenderStyle(),  # noqa: B008
    view: View | None = None,
    picture: Image.Image | None = None,
    font: str = DEFAULT_FONT,
) -> Image.Image:
    """Paints `figure` as an image. `view` is that of its last picture, and is kept if the figure still fits.

    Given the `picture` that the figure lies on, it draws on that only what has been added to the figure.
    """
    ground = backdrop(figure, picture, style) if picture else None
    view, style = (ground.view, ground.style) if ground else (View.of(figure, style, view), style)
    layout = Layout(figure, style, view, ground, font)
    # At 72 dots an inch, Matplotlib's points are pixels.
    canvas = RendererAgg(view.width, view.height, 72)
    np.asarray(canvas.buffer_rgba()).fill(255)
    if ground:
        np.asarray(canvas.buffer_rgba())[..., :3] = ground.image

    def paint(pieces: list[Piece], width: float = 0, color: tuple[float, float, float, float] = INK) -> None:
        """Strokes the pieces, or fills them if there is no width."""
        if not pieces:
            return
        vertices, codes = (np.concatenate(column) for column in zip(*pieces, strict=True))
        path = Path(vertices.view(float).reshape(-1, 2), codes)
        path.should_simplify = False
        pen, dashed = canvas.new_gc(), color == AUXILIARY
        pen.set_foreground(color, isRGBA=True)
        pen.set_linewidth(width)
        pen.set_antialiased(style.antialias or not width)
        pen.set_snap(False)
        pen.set_capstyle("butt" if dashed else "round")
        if dashed:
            pen.set_dashes(0, [max(0.42 * style.em, 2 * width), max(0.22 * style.em, width)])
        canvas.draw_path(pen, path, _IDENTITY, None if width else color)

    for polygon in layout.shaded:  # one at a time, or two that overlap could cancel
        paint([_polyline(polygon)], color=SHADE)
    paint([_polyline(stroke[:2]) for stroke in layout.guides], 0.55 * style.line_width, GUIDE)
    kinds = [(True, layout.dashed, style.auxiliary_width)]
    if not ground:  # A picture to draw on already has the solid strokes.
        kinds.append((False, layout.solid, style.line_width))
    for dashed, strokes, width in kinds:
        circles = [_circle(center, radius) for center, radius, is_dashed in layout.circles if is_dashed == dashed]
        paint([_polyline(stroke[:2]) for stroke in strokes] + circles, width, AUXILIARY if dashed else INK)
    paint([_polyline(arc) for arc in layout.arcs], 2.4 * style.line_width)
    paint([_polyline(mark) for mark in layout.marks], 0.7 * style.line_width)
    paint([_circle(dot, style.line_width / 2 + 0.1 * style.em) for dot in layout.dots])
    paint([(text.outline.vertices * size + center, text.outline.codes) for _, text, center, size in layout.texts])
    # `Image.frombytes` would fill the image first.
    image = Image.new("RGB", (view.width, view.height), None)
    image.frombytes(canvas.buffer_rgba(), "raw", "RGBX")
    return image


def encode(image: Image.Image) -> bytes:
    """Encodes an RGB image as PNG.

    Pillow tries every filter on every row, which takes longer than drawing the figure.
    """
    rows = np.zeros((image.height, 1 + 3 * image.width), np.uint8)
    rows[:, 1:] = np.frombuffer(image.tobytes(), np.uint8).reshape(image.height, -1)
    header = struct.pack(">2I5B", image.width, image.height, 8, 2, 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows.data, 1), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


def _polyline(corners: Sequence[complex]) -> Piece:
    return corners, [int(Path.MOVETO)] + [int(Path.LINETO)] * (len(corners) - 1)


def _circle(center: complex, radius: float) -> Piece:
    return _CIRCLE_VERTICES * radius + center, np.asarray(_CIRCLE.codes)
