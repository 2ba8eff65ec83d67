"""Runs the digitiser's stages, from a picture to a checked figure."""

from dataclasses import replace
from statistics import median

import cv2
import numpy as np

from metareason_rl.figures.figure import Circle, Figure, Linear
from metareason_rl.geometry.digitiser.assign_names import name_spots
from metareason_rl.geometry.digitiser.classify_ink import survey
from metareason_rl.geometry.digitiser.doubts import Doubt, doubts_of
from metareason_rl.geometry.digitiser.figure_checks import check, check_not_a_chart
from metareason_rl.geometry.digitiser.ink import Ink, Unreadable
from metareason_rl.geometry.digitiser.junctions import Network, Spot
from metareason_rl.geometry.digitiser.snapping import made_exact
from metareason_rl.geometry.point_names import Mentions, free_names, mentions

MOST_WRITTEN = 20
"""More letters than this would hide the picture."""


def digitise(picture: np.ndarray, question: str) -> tuple[Figure, list[Doubt]]:
    """Finds the figure in a picture, checks it against the ink, and returns it with the doubts that remain.

    `picture` is RGB. Raises `Unreadable` with the reason.
    """
    network, asked = network_of(picture), mentions(question)
    named = name_spots(network, asked)
    if not named or len(asked.points) < 3:
        check_not_a_chart(network.survey)
    return _figure(network, named, asked, question)


def network_of(picture: np.ndarray) -> Network:
    """Finds a picture's strokes, and the spots where they meet and end."""
    cv2.setNumThreads(1)  # pictures are digitised side by side
    network = Network(survey(Ink(picture)))
    if not network.strokes:
        raise Unreadable("the picture has no long stroke")
    return network


def _figure(network: Network, named: dict[str, Spot], asked: Mentions, question: str) -> tuple[Figure, list[Doubt]]:
    # A dot with no letter, where no strokes meet, is more often a speck or an arrowhead than a point.
    bare = [
        spot
        for spot in network.spots
        if spot not in named.values() and (spot.ends or spot.centre_of or len(spot.strokes) > 1)
    ]
    bare.sort(key=lambda spot: (round(spot.place.imag / 60), spot.place.real))
    if len(bare) > MOST_WRITTEN:
        raise Unreadable("too many points have no letter")
    centres, lacking = [spot for spot in bare if spot.centre_of], [n for n in asked.centres if n not in named]
    given = dict(zip(lacking, centres, strict=False)) if len(centres) == len(lacking) == 1 else {}
    taken = {*named, *(glyph.blot.reading.text for glyph in network.survey.glyphs if glyph.blot.was_read)}
    given |= dict(zip(free_names(taken, question), [spot for spot in bare if spot not in given.values()], strict=False))
    names = {spot: name for name, spot in (dict(sorted(named.items())) | given).items()}

    network.spots = list(names)
    lines = [[names[s] for s in sorted(network.on(one), key=lambda s: one.along(s.place))] for one in network.segments]
    circles = {arc: names[spot] for spot in names for arc in spot.centre_of if arc.whole}
    rims = {arc: [names[spot] for spot in network.on(arc) if arc not in spot.centre_of] for arc in circles}
    points = {name: spot.place for spot, name in names.items()}
    round_ = [(circles[arc], rim) for arc, rim in rims.items() if abs(arc.squash) < 0.01 * arc.radius]
    points = made_exact(points, lines, round_, max(network.survey.ink.mask.shape))
    shapes: list[Linear | Circle] = [Linear("segment", tuple(sorted((on[0], on[-1])))) for on in lines]
    for arc, centre in circles.items():
        shapes.append(
            Circle(centre, median([abs(points[name] - points[centre]) for name in rims[arc]] or [arc.radius]))
        )
    figure = on_picture(Figure(points, tuple(shapes), written=tuple(given)), network, asked)
    return figure, doubts_of(names, network, asked.points)


def on_picture(figure: Figure, network: Network, asked: Mentions) -> Figure:
    """Checks a figure in the coordinates of the working copy, and gives it those of the picture."""
    check(figure, network, asked)
    ink = network.survey.ink
    places = {name: ink.in_picture(place) for name, place in figure.points.items()}
    points = {name: complex(round(place.real, 2), round(place.imag, 2)) for name, place in places.items()}
    shapes = [replace(s, radius=round(s.radius / ink.scale, 2)) if isinstance(s, Circle) else s for s in figure.shapes]
    return replace(figure, points=points, shapes=tuple(shapes), picture=ink.size)
