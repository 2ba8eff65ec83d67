"""Runs the digitiser's stages, from a picture to a checked figure."""

from dataclasses import replace
from statistics import median

import numpy as np

from metareason_rl.figures.figure import UNNAMED, Circle, Figure, Linear
from metareason_rl.geometry.digitiser import ocr
from metareason_rl.geometry.digitiser.agreement import agree
from metareason_rl.geometry.digitiser.assign_names import name_spots
from metareason_rl.geometry.digitiser.bare_points import (
    drop_marks,
    is_beside_unread_letter,
    spots_to_letter,
    trim_loose_ends,
)
from metareason_rl.geometry.digitiser.classify_ink import survey
from metareason_rl.geometry.digitiser.diagram import Diagram, find_diagram
from metareason_rl.geometry.digitiser.dimension_lines import drop_dimension_lines
from metareason_rl.geometry.digitiser.doubts import UNCONFIRMED, Doubt, confidence, doubts_of
from metareason_rl.geometry.digitiser.figure_checks import check, check_not_a_chart, check_not_a_solid
from metareason_rl.geometry.digitiser.ink import SIDE, VIEWS, Ink, Unreadable, View
from metareason_rl.geometry.digitiser.junctions import Network, Spot
from metareason_rl.geometry.digitiser.segments import Segment
from metareason_rl.geometry.digitiser.snapping import made_exact
from metareason_rl.geometry.point_names import Mentions, free_names, mentions

MOST_WRITTEN = 20
"""More letters than this would hide the picture."""
_MOST_LINES, _WIDEST_LINE = 6, 1600
_SHORTEST_LINE = 9
"""In characters. The grain of a desk reads as a few letters."""
_SURE = 0.86
"""A clean picture's figure with this confidence needs no second view."""
_LEAST_CONFIDENCE = 0.6
"""Below this, the figure of a picture that had to be cleaned is too often wrong."""

Finding = tuple[Figure, list[Doubt]]


def digitise(picture: np.ndarray, question: str) -> Finding:
    """Finds the figure in a picture, checks it against the ink, and returns it with the doubts that remain.

    `picture` is RGB. Raises `Unreadable` with the reason.
    """
    diagram = find_diagram(picture)
    if diagram.text and not mentions(question).points:
        lines = [ocr.read(line, _WIDEST_LINE).text for line in diagram.text[:_MOST_LINES]]
        printed = " ".join(line for line in lines if len(line) >= _SHORTEST_LINE)
        if mentions(printed).points:
            return _with_printed_question(diagram, question, printed)
    return _confirmed(diagram, question)


def _with_printed_question(diagram: Diagram, question: str, printed: str) -> Finding:
    """Returns the figure that fits the question in the picture. That may be another problem's, and then it need not."""
    try:
        return _confirmed(diagram, f"{question}\n{printed}")
    except Unreadable:
        figure, doubts = _confirmed(diagram, question)
        names = set(mentions(printed).points)
        if len(names & figure.points.keys() - set(figure.written)) > len(names) / 2:
            raise
        return figure, doubts


def _confirmed(diagram: Diagram, question: str) -> Finding:
    """Returns the figure that two views of the diagram agree on. A sure figure in a clean picture needs only one."""
    found, refusals = list[Finding](), list[Unreadable]()
    for view in VIEWS:
        try:
            figure, doubts = _digitised(diagram, question, view)
        except Unreadable as refusal:
            refusals.append(refusal)
            if len(refusals) == 2:
                break
            continue
        if not (diagram.cleaned or found or refusals) and confidence(doubts) >= _SURE:
            return figure, doubts
        for earlier in found:
            if agree(earlier[0], figure):
                return earlier
        found.append((figure, doubts))
    if refusals:
        raise refusals[0]
    if diagram.cleaned:
        raise Unreadable("the picture is too unclear: each look at it gives another figure")
    figure, doubts = max(found, key=lambda finding: confidence(finding[1]))
    return figure, sorted([UNCONFIRMED, *doubts])


def _digitised(diagram: Diagram, question: str, view: View) -> Finding:
    network, asked = network_of(diagram, view), mentions(question)
    check_not_a_solid(network, question)
    named = name_spots(network, asked)
    network.end_at_letters()
    network.end_before_letters()
    drop_dimension_lines(network)
    if not named or len(asked.points) < 3:
        check_not_a_chart(network.survey)
    # A dot with no letter, where no strokes meet, is more often a speck or an arrowhead than a point.
    bare = [
        spot for spot in network.spots if not spot.letter and (spot.ends or spot.centre_of or len(spot.strokes) > 1)
    ]
    if len(bare) > MOST_WRITTEN:
        raise Unreadable("too many points have no letter")
    corners = [spot for spot in bare if spot.ends > 1 or spot.centre_of]
    if diagram.cleaned and named and any(is_beside_unread_letter(spot, network) for spot in corners):
        raise Unreadable("a letter could not be read")
    figure, doubts = _figure(network, named, _given_names(network, named, bare, asked, question), asked)
    if diagram.cleaned:
        _check_cleaned(network, doubts)
    return figure, doubts


def _check_cleaned(network: Network, doubts: list[Doubt]) -> None:
    """Raises `Unreadable` if the figure has a fault of the kinds that a camera or the cleaning causes."""
    if any(_is_stray(segment, network) for segment in network.segments):
        raise Unreadable("a line may belong to the page and not to the diagram")
    if any(_is_lost(segment, network) for segment in network.survey.segments):
        raise Unreadable("a stroke of the picture is not in the figure")
    if confidence(doubts) < _LEAST_CONFIDENCE:
        raise Unreadable(f"the picture is too unclear: {doubts[0].text}")


def _is_lost(segment: Segment, network: Network) -> bool:
    """Returns whether a segment was set aside, though it joins two points that nothing else joins."""
    if segment in network.segments or segment.length < SIDE / 4:
        return False
    joined = [spot for spot in network.spots if segment.gap(spot.place) < network.near]
    return len(joined) > 1 and not any(all(stroke in spot.strokes for spot in joined) for stroke in network.segments)


def _is_stray(segment: Segment, network: Network) -> bool:
    return not segment.broken and all(len(spot.strokes) == 1 and not spot.letter for spot in network.on(segment))


def network_of(diagram: Diagram, view: View = VIEWS[0]) -> Network:
    """Finds a diagram's strokes, and the spots where they meet and end."""
    network = Network(survey(Ink(diagram.picture, diagram.corner, diagram.whole, view)))
    if not network.strokes:
        raise Unreadable("the picture has no long stroke")
    return network


def _reading_order(spot: Spot) -> tuple[int, float]:
    return round(spot.place.imag / 60), spot.place.real


def _given_names(
    network: Network, named: dict[str, Spot], bare: list[Spot], asked: Mentions, question: str
) -> dict[str, Spot]:
    """Returns the names that are to be written on the picture, with their spots."""
    bare = sorted(bare, key=_reading_order)
    centres, lacking = [spot for spot in bare if spot.centre_of], [n for n in asked.centres if n not in named]
    given = dict(zip(lacking, centres, strict=False)) if len(centres) == len(lacking) == 1 else {}
    chosen = [spot for spot in spots_to_letter(network, bare) if spot not in given.values()]
    taken = {*named, *(glyph.blot.reading.text for glyph in network.survey.glyphs if glyph.blot.was_read)}
    return given | dict(zip(free_names(taken, question), chosen, strict=False))


def _figure(network: Network, named: dict[str, Spot], given: dict[str, Spot], asked: Mentions) -> Finding:
    names = {spot: name for name, spot in (dict(sorted(named.items())) | given).items()}
    if not names:
        raise Unreadable("no point is sure enough to be named")
    drop_marks(network, names)
    trim_loose_ends(network, names)
    # A segment needs its ends and a circle its centre, so these are kept without a letter.
    ends = {spot for segment in network.segments for spot in network.extents[segment]}
    unnamed = [s for s in network.spots if s not in names and (s in ends or any(arc.whole for arc in s.centre_of))]
    names |= {spot: f"point_{number}" for number, spot in enumerate(sorted(unnamed, key=_reading_order))}
    network.spots = list(names)
    lines = [[names[s] for s in sorted(network.on(one), key=lambda s: one.along(s.place))] for one in network.segments]
    circles = {arc: names[spot] for spot in names for arc in spot.centre_of if arc.whole}
    rims = {arc: [names[spot] for spot in network.on(arc) if arc not in spot.centre_of] for arc in circles}
    points = {name: spot.place for spot, name in names.items()}
    round_ = [(circles[arc], rim) for arc, rim in rims.items() if abs(arc.squash) < 0.01 * arc.radius]
    points = made_exact(points, lines, round_, max(network.survey.ink.mask.shape))
    shapes: list[Linear | Circle] = [Linear("segment", tuple(sorted((on[0], on[-1])))) for on in lines]
    for arc, centre in circles.items():
        radii = [abs(points[name] - points[centre]) for name in rims[arc]]
        centred = abs(points[centre] - arc.center) < 0.05 * arc.radius  # A book's dot may be off the true centre.
        shapes.append(Circle(centre, median(radii) if radii and centred else arc.radius))
    figure = on_picture(Figure(points, tuple(shapes), written=tuple(given)), network, asked)
    return _without_nameless_segments(figure, lines), doubts_of(names, network, asked.points)


def _without_nameless_segments(figure: Figure, lines: list[list[str]]) -> Figure:
    """Removes the segments with no named point, such as a border, since no tool can refer to them.

    `lines` lists the points along each segment.
    """
    nameless = [{on[0], on[-1]} for on in lines if all(map(UNNAMED.fullmatch, on))]
    linears = [linear for linear in figure.linears if set(linear.points) not in nameless]
    used = {end for linear in linears for end in linear.points} | {circle.center for circle in figure.circles}
    points = {name: place for name, place in figure.points.items() if name in used or not UNNAMED.fullmatch(name)}
    return replace(figure, points=points, shapes=(*linears, *figure.circles))


def on_picture(figure: Figure, network: Network, asked: Mentions) -> Figure:
    """Checks a figure in the coordinates of the working copy, and gives it those of the picture."""
    check(figure, network, asked)
    ink = network.survey.ink
    places = {name: ink.in_picture(place) for name, place in figure.points.items()}
    points = {name: complex(round(place.real, 2), round(place.imag, 2)) for name, place in places.items()}
    shapes = [replace(s, radius=round(s.radius / ink.scale, 2)) if isinstance(s, Circle) else s for s in figure.shapes]
    return replace(figure, points=points, shapes=tuple(shapes), picture=ink.size)
