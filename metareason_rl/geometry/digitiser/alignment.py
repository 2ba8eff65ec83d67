"""Lays a figure that a model wrote on the picture's ink. Its coordinates are rough, and in a box of its own."""

import contextlib
import itertools
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from metareason_rl.figures.figure import UNNAMED, Circle, Figure
from metareason_rl.figures.plane import relative, within
from metareason_rl.geometry.digitiser.diagram import find_diagram
from metareason_rl.geometry.digitiser.ink import SIDE, Unreadable
from metareason_rl.geometry.digitiser.junctions import Network
from metareason_rl.geometry.digitiser.pipeline import network_of, on_picture
from metareason_rl.geometry.digitiser.read_names import read_names
from metareason_rl.geometry.digitiser.snapping import made_exact
from metareason_rl.geometry.point_names import free_names, mentions

_SNAP = 0.12 * SIDE
"""How far a point may move to a spot. To a stroke, it may move half as far."""


def laid_on(picture: np.ndarray, question: str, figure: Figure) -> Figure:
    """Aligns a model's figure with the picture's ink.

    Raises `Unreadable` unless the figure passes the digitiser's own check.
    """
    network = network_of(find_diagram(picture))
    rough = np.conj(list(figure.points.values()))
    spots = np.array([spot.place for spot in network.spots])
    scale, shift = _pose(figure, rough, spots, network)
    points = dict(zip(figure.points, _snapped(rough * scale + shift, spots, network), strict=True))
    lines = [_along(linear.points, points, network.near) for linear in figure.linears]
    points = made_exact(points, lines, [], SIDE)
    shapes = [
        replace(s, radius=_radius(s, scale, points, network)) if isinstance(s, Circle) else s for s in figure.shapes
    ]
    # What is dashed in the picture is given, and is not to be drawn again in red.
    laid = Figure(points, tuple(replace(shape, dashed=False) for shape in shapes), figure.labels)

    reach = 2.5 * network.survey.height
    letters = {}
    with contextlib.suppress(Unreadable):  # which may be why the converter was asked
        letters = read_names(network, [])
    for name, glyph in letters.items():
        if name in points and glyph.blot.reading.text == name and glyph.blot.distance(points[name]) > reach:
            raise Unreadable(f"a point is far from its letter: {name}")
    unnamed = [name for name in points if UNNAMED.fullmatch(name)]
    given = dict(zip(unnamed, free_names({*points, *letters}, question), strict=False))
    unseen = [n for n, place in points.items() if all(g.blot.distance(place) > reach for g in network.survey.glyphs)]
    return on_picture(
        replace(laid, written=tuple(dict.fromkeys([*unnamed, *unseen]))).renamed(given), network, mentions(question)
    )


def _pose(figure: Figure, rough: np.ndarray, spots: np.ndarray, network: Network) -> tuple[float, complex]:
    """Returns the scale and the shift that put the most points near spots.

    The model has seen which way up the picture is.
    """
    poses = []
    for circle, arc in itertools.product(figure.circles, network.arcs):
        scale = arc.radius / circle.radius
        poses.append((scale, arc.center - scale * figure.points[circle.center].conjugate()))
    pairs = sorted(itertools.combinations(rough, 2), key=lambda pair: -abs(pair[0] - pair[1]))
    for (a, b), (p, q) in itertools.product(pairs[:3], itertools.permutations(spots[:60], 2)):
        if a != b and abs(np.angle(turn := (q - p) / (b - a))) < 0.35 and abs(turn) * figure.bounds.size > SIDE / 3:
            poses.append((abs(turn), (p + q - abs(turn) * (a + b)) / 2))
    if not poses:
        raise Unreadable("the figure does not fit the picture")
    return min(
        poses, key=lambda pose: np.minimum(abs((rough * pose[0] + pose[1])[:, None] - spots).min(1), _SNAP).sum()
    )


def _snapped(places: np.ndarray, spots: np.ndarray, network: Network) -> list[complex]:
    gaps = np.minimum(abs(places[:, None] - spots), _SNAP)
    found = {
        row: spots[column]
        for row, column in zip(*linear_sum_assignment(gaps), strict=True)
        if gaps[row, column] < _SNAP
    }
    for row, place in enumerate(places):
        nearest = min((stroke.nearest(place) for stroke in network.strokes), key=lambda other: abs(other - place))
        if row not in found and abs(nearest - place) > _SNAP / 2:
            raise Unreadable("a point of the figure is not on the picture's ink")
        found.setdefault(row, nearest)
    return [complex(found[row]) for row in range(len(places))]


def _along(ends: tuple[str, ...], points: dict[str, complex], near: float) -> list[str]:
    start, end = (points[name] for name in ends)
    between = [
        name
        for name, place in points.items()
        if abs(relative(place, start, end).imag) < near and within(place, start, end, -near)
    ]
    return [ends[0], *between, ends[1]]


def _radius(circle: Circle, scale: float, points: dict[str, complex], network: Network) -> float:
    around = [arc.radius for arc in network.arcs if abs(arc.center - points[circle.center]) < 0.1 * arc.radius]
    return min(around, key=lambda radius: abs(radius - scale * circle.radius), default=scale * circle.radius)
