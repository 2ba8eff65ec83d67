"""Checks a figure against the picture's ink, with no model. A wrong figure is worse than none."""

import re

import numpy as np

from metareason_rl.figures.figure import Figure
from metareason_rl.figures.plane import uncovered
from metareason_rl.geometry.digitiser.classify_ink import Survey, distance_from
from metareason_rl.geometry.digitiser.glyphs import Blot, blots_of, words_of
from metareason_rl.geometry.digitiser.ink import SIDE, Unreadable, at
from metareason_rl.geometry.digitiser.junctions import Network
from metareason_rl.geometry.digitiser.segments import Segment
from metareason_rl.geometry.point_names import Mentions

_POLYHEDRON = re.compile(r"\b(?:prism|pyramid|cuboid|tetrahedron)s?\b|棱[柱锥台]|[正长]方体|四面体")
_ROUND_SOLID = re.compile(r"\b(?:cone|conical|cylinder|cylindrical|frustum)s?\b|圆[锥柱台]")


def check(figure: Figure, network: Network, asked: Mentions) -> None:
    """Raises `Unreadable` unless the figure has the question's points and agrees with the picture's ink.

    `figure` is in the coordinates of the working copy.
    """
    if missing := [name for name in asked.points if name not in figure.points]:
        raise Unreadable(f"the question names a point that was not found: {', '.join(missing)}")
    _check_strokes(figure, network)
    _check_ink(figure, network)


def _check_strokes(figure: Figure, network: Network) -> None:
    """Checks that every stroke lies on ink. A dashed one, or one that is interrupted by text, may have gaps."""
    ink, slack = network.survey.ink, network.near + 2
    for linear in figure.linears:
        start, end, _ = figure.stroke(linear)
        path = start + (end - start) * np.linspace(0, 1, 60)
        on = at(ink.away, path) <= slack
        for segment in network.segments:
            on |= (segment.gap(path) <= slack) & segment.broken
        if on.mean() < 0.9:
            raise Unreadable(f"a stroke of the figure is not in the picture: {linear}")
    for circle in figure.circles:
        centre = figure.points[circle.center]
        if not any(
            abs(arc.center - centre) + abs(arc.radius - circle.radius) < 0.1 * arc.radius for arc in network.arcs
        ):
            raise Unreadable(f"a stroke of the figure is not in the picture: the circle around {circle.center}")


def _check_ink(figure: Figure, network: Network) -> None:
    """Checks that the figure explains the picture's long strokes.

    A figure cannot hold an arc, which stays in the picture.
    """
    survey, strokes = network.survey, list(map(figure.stroke, figure.linears))
    long = max(SIDE / 4, 2.5 * survey.height)
    for segment in network.segments:
        start, end = (spot.place for spot in network.extents[segment])
        if any(abs(part.end - part.start) > long / 2 for part in uncovered(start, end, strokes, 3 * network.near)):
            raise Unreadable("a stroke of the picture is not in the figure")
    for arc in (arc for arc in network.arcs if arc.whole):
        if not any(abs(arc.radius - circle.radius) < 0.1 * arc.radius for circle in figure.circles):
            raise Unreadable("a stroke of the picture is not in the figure")
    curves = [blot for blot in survey.strays if max(blot.width, blot.height) > long and not _is_hatching(blot, network)]
    if curves or _bends(network) > 1:
        raise Unreadable("the picture has a long stroke that is neither straight nor round")
    if sum(len(blot.rows) for blot in survey.strays) > 0.55 * survey.ink.mask.sum():
        raise Unreadable("the picture is not a line drawing")


def _is_hatching(blot: Blot, network: Network) -> bool:
    """Returns whether unexplained ink lies along the segments, as that of a wall, the ground or a thick pole does."""
    places = blot.columns + 1j * blot.rows
    gaps = np.min([segment.gap(places) for segment in network.segments], axis=0, initial=SIDE)
    one_stroke = network.survey.ink.width * np.hypot(blot.width, blot.height)
    dense, close = len(places) > 1.5 * one_stroke, np.median(gaps) < 2 * network.near
    return bool(gaps.max() < SIDE / 10 and (dense or close))


def _bends(network: Network) -> int:
    """Returns how often a segment goes on as another, at a slight angle or by way of a crest. A curve gives several."""
    corners = [spot.strokes for spot in network.spots if spot.ends == len(spot.strokes) == 2]
    turns = [
        a.direction / b.direction
        for a, b in corners
        if isinstance(a, Segment) and isinstance(b, Segment) and abs(a.along(b.origin)) > a.length / 2
    ]
    ends = [spot for spot in network.spots if spot.ends == len(spot.strokes) == 1 and not spot.dot]
    free = [spot.place for spot in ends if spot.strokes[0] not in network.survey.walls]
    inks = [blot.columns + 1j * blot.rows for blot in network.survey.strays]
    crests = sum(sum(abs(ink - end).min() < 1.5 * network.survey.height for end in free) > 1 for ink in inks)
    return crests + sum(abs(turn.imag) < 0.4 for turn in turns)


def check_not_a_solid(network: Network, question: str) -> None:
    """Raises `Unreadable` if the question is about a solid, unless the picture is a round one's net or section."""
    if _POLYHEDRON.search(question) or (_ROUND_SOLID.search(question) and not _is_flat_and_round(network)):
        raise Unreadable("the picture shows a solid")


def _is_flat_and_round(network: Network) -> bool:
    """Returns whether the picture holds only circles or sectors, and segments that meet them.

    The oval base of a solid is left unexplained, or is taken for an arc with no centre.
    """
    ink, centred = network.survey.ink, [arc for spot in network.spots for arc in spot.centre_of]
    if not centred or any(arc not in centred for arc in network.arcs):
        return False
    on_rims = [spot for arc in centred for spot in network.on(arc)]
    if not all(any(segment in spot.strokes for spot in on_rims) for segment in network.segments):
        return False
    rest = blots_of(ink, ink.mask & (distance_from(ink, network.strokes) > ink.width + ink.wobble))
    return not any(blot.width > SIDE / 5 for blot in rest)


def check_not_a_chart(survey: Survey) -> None:
    """Raises `Unreadable` if the picture is a chart.

    A chart has percentages, or a scale: four numbers in line, at even steps of place and of value.
    """
    words = words_of([glyph.blot for glyph in survey.glyphs], survey.height)
    if len(words) < 12 and sum("%" in word.reading.text for word in words if word.width > 1.3 * word.height) > 1:
        raise Unreadable("the picture is a chart")
    for turn in (1, 1j):
        places = np.array(
            [complex(word.right if turn == 1j else word.center.real, word.center.imag) / turn for word in words]
        )
        for place in places:
            row = sorted(np.flatnonzero(abs((places - place).imag) < 0.3 * survey.height), key=lambda n: places[n].real)
            for four in (row[start : start + 4] for start in range(len(row) - 3)):
                if _is_even(places[four].real, 0.12):
                    digits = [
                        re.sub(r"\D", "", re.sub("[Oo]", "0", words[n].reading.text), flags=re.ASCII) for n in four
                    ]
                    if all(digits) and _is_even(np.array(digits, float), 0.01):
                        raise Unreadable("the picture is a chart")


def _is_even(values: np.ndarray, slack: float) -> bool:
    return bool(np.ptp(np.diff(values)) < slack * abs(np.diff(values)).max())
