"""Checks that a figure which says that it lies on its problem's picture does so."""

from dataclasses import replace

import numpy as np

from metareason_rl.data.pictures import under_figure
from metareason_rl.figures.figure import Circle, Figure
from metareason_rl.figures.view import LARGEST_SIZE
from rollouts.errors import BadProblem
from rollouts.trajectory import Problem

_SAMPLES = 24
_SLACK = 0.02
"""How far a stroke may be from the ink, as a share of the figure's size."""
_CONTRAST = 24  # of 255
_LEAST_ON_INK = 0.6
"""The share of a stroke that must be near ink. Text may interrupt one."""


def check_on_ink(problem: Problem, figure: Figure) -> None:
    """Raises `BadProblem` if a solid stroke of the figure is not in the picture that it claims to lie on."""
    if not (figure.picture and (missing := strokes_off_ink(problem, figure))):
        return
    flipped = {name: complex(point.real, figure.picture[1] - point.imag) for name, point in figure.points.items()}
    if strokes_off_ink(problem, replace(figure, points=flipped)):
        cause = f'{missing[0]} is not on the ink. Correct the figure, or give "figure": false'
    else:
        cause = f"its y is counted downwards. Count up from the bottom edge, so that y is {figure.picture[1]:g} - y"
    raise BadProblem(f"problem {problem.id}: its figure does not lie on {problem.image}: {cause}")


def strokes_off_ink(problem: Problem, figure: Figure) -> list[str]:
    """Returns the names of the solid strokes that are not on the ink of the picture that the figure lies on."""
    picture = under_figure(problem, figure, LARGEST_SIZE, 0)
    if not (picture and figure.picture):
        return []
    pixels = np.asarray(picture.open())[::-1]  # with y up
    scale, shares = pixels.shape[1] / figure.picture[0], (np.arange(_SAMPLES) + 0.5) / _SAMPLES
    missing = []
    for shape in figure.shapes:
        if shape.dashed:
            continue
        slack = _SLACK * figure.bounds.size
        if isinstance(shape, Circle):
            name = f"the circle around {shape.center}"
            places = figure.points[shape.center] + shape.radius * np.exp(2j * np.pi * shares)
            slack = max(slack, 0.08 * shape.radius)  # A scan may have squashed it.
        else:
            start, end, _ = figure.stroke(shape)
            name, places = str(shape), start + (end - start) * shares
        if np.mean([_is_near_ink(place * scale, slack * scale + 2, pixels) for place in places]) < _LEAST_ON_INK:
            missing.append(name)
    return missing


def _is_near_ink(place: complex, reach: float, pixels: np.ndarray) -> bool:
    rows, columns = (slice(max(0, round(at - reach)), max(0, round(at + reach))) for at in (place.imag, place.real))
    around = pixels[rows, columns]
    return bool(around.size and np.ptp(around, axis=(0, 1)).max() > _CONTRAST)
