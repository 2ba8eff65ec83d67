"""Loads a problem's own picture, as a model is shown it."""

import struct
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from metareason_rl.figures.backdrop import fitted
from metareason_rl.figures.figure import Figure
from rollouts.errors import BadProblem
from rollouts.messages import Picture, on_white
from rollouts.trajectory import Problem

DAMAGE = (OSError, ValueError, SyntaxError, EOFError, IndexError, TypeError, struct.error, Image.DecompressionBombError)
"""What Pillow raises for a damaged file."""


def load_original(problem: Problem, longest: int, least: int = 0) -> Picture:
    """Returns the problem's own picture, upright.

    Its longer side is at most `longest`, and else is enlarged to `least`.
    """
    return Picture.of(fitted(upright(problem, longest), longest, least))


def under_figure(problem: Problem, figure: Figure, longest: int, least: int) -> Picture | None:
    """Returns the picture that the figure is to be drawn on, or None if it lies on none."""
    if not (figure.picture and problem.image):
        return None
    picture, (width, height) = load_original(problem, longest, least), figure.picture
    actual = picture.open().size
    if abs(actual[1] * width / height - actual[0]) > 0.02 * actual[0] + 1 + width / height:
        size = f"{width:g} × {height:g}"
        raise BadProblem(f"problem {problem.id}: its figure lies on a picture of {size}, and not on {problem.image}")
    return picture


def upright(problem: Problem, longest: int) -> Image.Image:
    """Loads a problem's picture upright and in RGB, no longer than `longest`."""
    path = Path(problem.image or "")
    if not path.is_file():
        raise BadProblem(f"problem {problem.id}: the picture {path} is not a file")
    try:
        with Image.open(path) as file:
            return as_seen(file, longest)
    except DAMAGE as error:
        raise BadProblem(f"problem {problem.id}: cannot read the picture {path}: {error}") from error


def as_seen(file: Image.Image, longest: int) -> Image.Image:
    """Returns a picture upright and in RGB, as on white paper. Raises one of `DAMAGE`."""
    image = ImageOps.exif_transpose(file)
    if image.mode[0] in "IF":
        # Converting deep grey clips it. Whole numbers may use fewer bits than they have, and fractions have any scale.
        grey = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        grey -= min(grey.min(), 0)
        scales = [2**bits - 1 for bits in (1, 8, 10, 12, 14, 16) if grey.max() < 2**bits and image.mode != "F"]
        image = Image.fromarray(np.rint(grey * (255 / min(scales, default=grey.max() or 1))).astype(np.uint8))
    # Palette and one-bit pictures would be shrunk by dropping pixels, and thin lines with them.
    image = _with_dark_ink(image.convert("RGBA")) if image.has_transparency_data else image.convert("RGB")
    image.thumbnail((longest, longest), Image.Resampling.LANCZOS)
    return on_white(image)


def _with_dark_ink(image: Image.Image) -> Image.Image:
    """Turns white strokes on a clear ground black. They are meant for a dark page, and would vanish on white."""
    pixels = np.array(image)
    drawn, white = pixels[..., 3] > 127, pixels[..., :3].min(2) > 200
    outline = drawn & ~np.all([np.roll(drawn, step, axis) for step in (1, -1) for axis in (0, 1)], axis=0)
    if drawn.mean() < 0.5 and 2 * (outline & white).sum() > outline.sum():
        pixels[white, :3] = 0
    return Image.fromarray(pixels)
