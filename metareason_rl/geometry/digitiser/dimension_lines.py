"""Removes the dimension lines that are drawn in the figure's own ink, and so cannot be told by colour or weight."""

import numpy as np

from metareason_rl.geometry.digitiser.classify_ink import distance_from
from metareason_rl.geometry.digitiser.junctions import Network, Stroke
from metareason_rl.geometry.digitiser.segments import Segment

_BARB = 45
"""The furthest that an arrowhead reaches from its tip."""


def drop_dimension_lines(network: Network) -> None:
    """Removes each segment with no letter that runs close beside another, and has an arrowhead at both ends."""
    bare = [one for one in network.segments if not any(spot.letter for spot in network.on(one))]
    beside = [one for one in bare if any(_runs_beside(one, other) for other in network.segments)]
    if not beside:
        return
    ink = network.survey.ink
    long: list[Stroke] = [stroke for stroke in network.strokes if stroke.length > 2 * _BARB]
    rows, columns = np.nonzero(ink.mask & (distance_from(ink, long) > ink.width / 2 + 1))
    marks = columns + 1j * rows
    for segment in beside:
        start, end = network.extents[segment]
        from_tips = (marks - start.place) / segment.direction, (end.place - marks) / segment.direction
        if all(map(_is_arrowhead, from_tips)) and not all(len(tip.strokes) == 1 for tip in (start, end)):
            for spot in network.on(segment):
                spot.dot = False  # It was where arrowheads meet.
            network.remove(segment)


def _runs_beside(segment: Segment, other: Segment) -> bool:
    parallel = abs((segment.direction / other.direction).imag) < 0.05
    return other is not segment and parallel and bool(np.median(other.gap(segment.path)) < 70)


def _is_arrowhead(marks: np.ndarray) -> bool:
    """Returns whether there is ink on both sides of a shaft. `marks` count from its tip, along it and across it."""
    barbs = marks[(marks.real < _BARB) & (abs(marks.imag) < 0.8 * marks.real)]
    return bool(min((barbs.imag > 0).sum(), (barbs.imag < 0).sum()) > 10)
