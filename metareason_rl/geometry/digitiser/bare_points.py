"""Decides which of the spots with no printed letter are given one. A letter is written only if needed and sure."""

import string
from collections.abc import Collection

import numpy as np

from metareason_rl.geometry.digitiser.arcs import Arc
from metareason_rl.geometry.digitiser.glyphs import Glyph
from metareason_rl.geometry.digitiser.ink import at
from metareason_rl.geometry.digitiser.junctions import Network, Spot, Stroke
from metareason_rl.geometry.digitiser.read_names import SMALL_TWINS
from metareason_rl.geometry.digitiser.segments import Segment

_SHORTEST_RAY = 150
"""A shorter stroke with a loose end is more often an arrowhead, or leads to a label."""


def spots_to_letter(network: Network, bare: list[Spot]) -> list[Spot]:
    """Returns those of the bare spots that get a letter, in their order.

    In a picture without letters, each corner and crossing gets one. A book that letters its points has left the rest
    bare on purpose, so there a letter is added only to a centre, or to a segment that could not be named without it.
    """
    printed = [spot for spot in network.spots if spot.letter]
    lettered = len(printed) > 2
    main = _main_strokes(network, lettered)
    sure = [spot for spot in bare if _is_sure(spot, main) and not is_beside_unread_letter(spot, network)]
    if lettered:
        sure = [spot for spot in sure if not (_is_beside_hatching(spot, network) or _is_among_dashes(spot))]
    chosen = list(printed)

    def lacks_a_name(spot: Spot) -> bool:
        segments = [stroke for stroke in spot.strokes if stroke in main and not isinstance(stroke, Arc)]
        return any(sum(segment in one.strokes for one in chosen) < 2 for segment in segments)

    def add(spots: list[Spot]) -> None:
        for spot in sorted(spots, key=lambda spot: (not spot.centre_of, -len(spot.strokes))):
            if spot not in chosen and all(abs(spot.place - one.place) > _apart(network) for one in chosen):
                chosen.append(spot)

    corners = [spot for spot in sure if len(spot.strokes) > 1 and spot.ends]
    crossings = [spot for spot in sure if len(spot.strokes) > 1 and not spot.ends]
    add([spot for spot in sure if spot.centre_of])
    for meetings in (corners, crossings):
        add([spot for spot in meetings if not lettered or lacks_a_name(spot)])
    add([spot for spot in sure if lacks_a_name(spot) or (spot.dot and not lettered)])
    return [spot for spot in bare if spot in chosen]


def drop_marks(network: Network, named: Collection[Spot]) -> None:
    """Removes the segments that only mark or measure: those that are short or faint, and lack two named points."""
    main = _main_strokes(network, lettered=False)
    for segment in [one for one in network.segments if one not in main]:
        names = sum(spot in named for spot in network.on(segment))
        if names == 0 or (names == 1 and segment.length < _SHORTEST_RAY):
            network.remove(segment)


def trim_loose_ends(network: Network, named: Collection[Spot]) -> None:
    """Ends each segment at its last named point, if it has two and meets nothing beyond them."""
    for segment in network.segments:
        spots = sorted(network.on(segment), key=lambda spot: segment.along(spot.place))
        needed = [spot for spot in spots if spot in named or len(spot.strokes) > 1]
        if sum(spot in named for spot in spots) > 1:
            start, end = network.extents[segment]
            network.extents[segment] = (
                needed[0] if needed[0] in named else start,
                needed[-1] if needed[-1] in named else end,
            )


def is_beside_unread_letter(spot: Spot, network: Network) -> bool:
    """Returns whether ink that looks like a capital, and names no point, lies beside a spot."""
    survey = network.survey
    letters = [one.letter for one in network.spots if one.letter]
    # Where nothing is lettered, what clings to a stroke is a mark.
    glyphs = survey.glyphs + network.clinging if letters else [one for one in survey.glyphs if not one.touching]
    near = [glyph for glyph in glyphs if glyph.blot.distance(spot.place) < 1.5 * survey.height]
    return any(_may_be_a_name(glyph, letters, survey.height) for glyph in near)


def _is_beside_hatching(spot: Spot, network: Network) -> bool:
    """Returns whether much unexplained ink lies at a spot. Its printed letter may be lost in that."""
    height = network.survey.height
    gaps = [abs(blot.columns + 1j * blot.rows - spot.place) for blot in network.survey.strays]
    return bool(sum(np.count_nonzero(gap < 1.5 * height) for gap in gaps) > 0.3 * height**2)


def _is_among_dashes(spot: Spot) -> bool:
    """Returns whether the only segments at a spot are dashed, as those of a grid are."""
    segments = [stroke for stroke in spot.strokes if isinstance(stroke, Segment)]
    return bool(segments) and all(segment.broken for segment in segments) and not spot.centre_of


def _may_be_a_name(glyph: Glyph, letters: list[Glyph], height: float) -> bool:
    blot = glyph.blot
    if glyph.crowded or blot.height < 0.75 * height:
        return False
    if glyph.touching and (blot.is_coloured or len(blot.rows) < 0.22 * blot.width * blot.height):  # an angle's mark
        return False
    if any(max(blot.gaps(letter.blot)) <= 0 for letter in letters):
        return False
    if letters:
        return sum(blot.reading.chances[capital] for capital in string.ascii_uppercase) > 0.2
    # Where nothing is lettered, an X is the unknown x.
    return sum(blot.reading.chances[capital] for capital in string.ascii_uppercase if capital not in SMALL_TWINS) > 0.8


def _apart(network: Network) -> float:
    return min(0.5 * network.survey.height, 24)


def _is_sure(spot: Spot, main: Collection[Stroke]) -> bool:
    strokes = [stroke for stroke in spot.strokes if stroke in main]
    dashed = any(not isinstance(stroke, Arc) and stroke.broken for stroke in strokes)
    if spot.centre_of:
        return True
    if len(strokes) > 1:
        return bool(spot.ends) or not dashed
    if len(strokes) == 0 or dashed or isinstance(strokes[0], Arc):
        return False
    # A long stroke ends here, alone or at a short side. A mark would meet it on its way.
    if len(spot.strokes) > 1:
        return spot.ends > 1
    return bool(spot.ends) and (spot.dot or strokes[0].length > _SHORTEST_RAY)


def _main_strokes(network: Network, lettered: bool) -> list[Stroke]:
    """Returns the strokes that are neither marks, such as hatching or an angle's arc, nor dimension lines."""
    height = network.survey.height
    weights = {stroke: _weight(stroke, network) for stroke in network.strokes}
    usual = np.median(np.repeat(list(weights.values()), [len(stroke.path) for stroke in weights]))
    main = list[Stroke]()
    for stroke, weight in weights.items():
        if isinstance(stroke, Arc):
            large = stroke.whole or stroke.radius > min(3 * height, 120)
        else:
            large = stroke.length > min(2.2 * height, 100) and not _runs_into_a_number(stroke, network)
            large = large and not _is_stub(stroke, network)
        if large and weight > 0.45 * usual:
            main.append(stroke)
    if not lettered:
        return main
    # The book's own strokes have a letter on them, or meet one that has on its way.
    printed = [stroke for stroke in main if any(spot.letter for spot in network.on(stroke))]
    return [one for one in main if any(other in printed for spot in network.on(one) for other in spot.strokes)]


def _is_stub(segment: Segment, network: Network) -> bool:
    """Returns whether a short segment leads from the figure to nothing, as a barb or an extension line does."""
    ends = network.extents[segment]
    loose = [end for end in ends if len(end.strokes) == 1 and not (end.letter or end.dot or end.centre_of)]
    return len(loose) == 1 and len(network.on(segment)) == 2 and segment.length < _SHORTEST_RAY


def _runs_into_a_number(segment: Segment, network: Network) -> bool:
    """Returns whether a segment stops at a number, as each half of a dimension line does."""
    height = network.survey.height
    if any(spot.letter for spot in network.on(segment)) or len(network.on(segment)) > 2:
        return False
    for end, side in zip(network.extents[segment], (-1, 1), strict=True):
        if len(end.strokes) == 1 and not (end.letter or end.dot):
            ahead = end.place + side * 0.6 * height * segment.direction
            met = [glyph for glyph in network.survey.glyphs if glyph.blot.distance(ahead) < 0.2 * height]
            if any(glyph.crowded or glyph.blot.reading.text.isdecimal() for glyph in met):
                return True
    return False


def _weight(stroke: Stroke, network: Network) -> float:
    """Returns how much ink lies across a stroke, which is its width times its darkness."""
    ink, path = network.survey.ink, stroke.path
    across = 1j * np.exp(1j * np.angle(np.gradient(path)))
    steps = np.arange(-round(ink.width) - 1, round(ink.width) + 2)
    sums = at(ink.dark, path[:, None] + steps * across[:, None]).sum(1)
    inked = sums[at(ink.away, path) <= 1]
    return float(np.median(inked)) if len(inked) else 0.0
