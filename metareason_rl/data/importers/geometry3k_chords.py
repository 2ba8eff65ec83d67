"""Geometry3K often lists a short arc among its lines. The picture tells such an arc from a real chord."""

import cmath
import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from metareason_rl.data.importers.pictures import FORMATS
from rollouts.errors import UserError

_SHORT = math.radians(75)
_MAX_SIDE = 2000


def without_false_chords(figure: dict[str, Any], picture: Path) -> dict[str, Any]:
    points = {name: complex(x, -y) for name, (x, y) in figure["points"].items()}
    marked = [{*label["at"][n : n + 2]} for label in figure["labels"] for n in (0, 1)]
    circles = [(points[shape["center"]], shape["radius"]) for shape in figure["shapes"] if "center" in shape]
    doubtful = []
    for shape in figure["shapes"]:
        for center, radius in circles if "points" in shape and {*shape["points"]} not in marked else ():
            a, b = (points[name] - center for name in shape["points"])
            if max(abs(abs(end) / radius - 1) for end in (a, b)) < 0.01 and abs(cmath.phase(a / b)) < _SHORT:
                doubtful.append((shape, center, a, b))
    if not doubtful:
        return figure
    try:
        with Image.open(picture, formats=FORMATS) as opened:
            if max(opened.size) > _MAX_SIDE:
                return figure
            ink = np.asarray(opened.convert("L")) < 160
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise UserError(f"{picture}: cannot be read: {error}") from error
    shift = _offset(figure, points, ink)
    false = [shape for shape, center, a, b in doubtful if _one_stroke(ink, center + shift, a, b)]
    return {**figure, "shapes": [shape for shape in figure["shapes"] if shape not in false]}


def _offset(figure: dict[str, Any], points: dict[str, complex], ink: np.ndarray) -> complex:
    """The positions are shifted from the picture by an unrecorded amount: the one that puts most of them on ink."""
    steps, strokes = np.linspace(0, 1, 60), []
    for shape in figure["shapes"]:
        if "center" in shape:
            strokes.append(points[shape["center"]] + shape["radius"] * np.exp(2j * np.pi * steps))
        else:
            a, b = (points[name] for name in shape["points"])
            strokes.append(a + (b - a) * steps[::3])
    samples = np.concatenate(strokes)
    corner = complex(samples.real.min(), samples.imag.min())
    # At a third of the size, a stroke that is two pixels off still meets its ink.
    small = np.asarray(Image.fromarray(ink.astype(np.uint8) * 255).reduce(3)) > 0
    cells, drawn = (samples - corner) / 3, np.zeros(small.shape)
    np.add.at(drawn, (cells.imag.astype(int) % small.shape[0], cells.real.astype(int) % small.shape[1]), 1)
    overlap = np.fft.irfft2(np.fft.rfft2(small) * np.fft.rfft2(drawn).conj(), small.shape)
    y, x = divmod(int(overlap.argmax()), small.shape[1])
    return complex(3 * x, 3 * y) - corner


def _one_stroke(ink: np.ndarray, center: complex, a: complex, b: complex) -> bool:
    """Whether rays across the middle of the chord meet the circle alone."""
    counts = []
    for share in (0.4, 0.5, 0.6):
        middle = a + share * (b - a)
        ray = center + middle / abs(middle) * np.arange(abs(middle) - 7, min(abs(a), _MAX_SIDE) + 7, 0.5)
        met = ink[ray.imag.astype(int).clip(0, ink.shape[0] - 1), ray.real.astype(int).clip(0, ink.shape[1] - 1)]
        counts.append(int(np.count_nonzero(np.diff(met.astype(int), prepend=0) == 1)))
    return counts.count(1) > 1
