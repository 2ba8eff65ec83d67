"""Lists what may be wrong with a figure that has passed the checks, and gives it a confidence.

The confidence puts figures in order for a person to look at. It is not a probability.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from metareason_rl.figures.figure import UNNAMED
from metareason_rl.geometry.digitiser.arcs import Arc
from metareason_rl.geometry.digitiser.bare_points import is_beside_unread_letter
from metareason_rl.geometry.digitiser.glyphs import Glyph
from metareason_rl.geometry.digitiser.junctions import Network, Spot, Stroke

_MUCH_TEXT = 30  # glyphs


class Doubt(NamedTuple):
    factor: float
    """What the confidence is multiplied by."""
    text: str


UNCONFIRMED = Doubt(0.4, "each look at the picture gives another figure")


def confidence(doubts: Sequence[Doubt]) -> float:
    """Returns a number from 0 to 1, which is 1 if there is no doubt."""
    return round(math.prod(doubt.factor for doubt in doubts), 3)


def doubts_of(names: Mapping[Spot, str], network: Network, asked: Sequence[str]) -> list[Doubt]:
    """Returns the doubts about a figure whose points are these spots, with the gravest first."""
    letters = [spot.letter for spot in names if spot.letter]
    doubts, loose = list(_of_picture(network)), []
    for spot, name in names.items():
        if spot.letter:
            doubts += _of_lettered_point(spot, spot.letter, name, network, name in asked)
        elif UNNAMED.fullmatch(name):
            doubts.append(_of_unnamed_point(spot, network))
        else:
            doubts.append(min(_of_written_point(spot, name, network, len(letters) > 2)))
            if len(spot.strokes) == 1 and not (spot.dot or spot.centre_of):
                loose.append(name)
    if loose:  # One doubt covers them all, since a plain pair of parallels has four.
        text = f"a letter is written at the loose end of a stroke: {', '.join(loose)}"
        doubts.append(Doubt(0.75 if len(letters) > 2 else 0.87, text))
    return sorted(doubts)


def _of_unnamed_point(spot: Spot, network: Network) -> Doubt:
    if is_beside_unread_letter(spot, network):
        return Doubt(0.5, "a point has no name, beside what may be a printed letter")
    if len(spot.strokes) == 1:
        return Doubt(0.95, "the loose end of a stroke has no name")
    return Doubt(0.8, "a corner or a centre has no name")


def _of_written_point(spot: Spot, name: str, network: Network, lettered: bool) -> Iterator[Doubt]:
    """Yields at least one doubt about a point whose name we made up."""
    height = network.survey.height
    if lettered:
        yield Doubt(0.93, f"{name} has no letter, though other points do")
    else:
        yield Doubt(0.98, f"{name} has no letter")
    if is_beside_unread_letter(spot, network):
        yield Doubt(0.5, f"{name} is written beside what may be a printed letter")
    if spot.centre_of:
        return
    if lettered and spot.ends > 1:
        yield Doubt(0.55, f"{name} is a corner, whose printed letter may have been missed")
    if any(_may_be_a_mark(stroke, height) for stroke in spot.strokes):
        yield Doubt(0.65, f"{name} is on a short stroke or arc, which may be a mark")
    dashed = sum(not isinstance(stroke, Arc) and stroke.broken for stroke in spot.strokes)
    if dashed and len(spot.strokes) - dashed < 2:
        yield Doubt(0.85, f"{name} is on a dashed or broken stroke")
    if any(other is not spot and abs(other.place - spot.place) < 0.8 * height for other in network.spots):
        yield Doubt(0.65, f"{name} is very near another point")


def _may_be_a_mark(stroke: Stroke, height: float) -> bool:
    if isinstance(stroke, Arc):
        return not stroke.whole and stroke.radius < 3 * height
    return stroke.length < 2 * height


def _of_lettered_point(spot: Spot, letter: Glyph, name: str, network: Network, asked: bool) -> Iterator[Doubt]:
    chances, height = letter.blot.reading.chances, network.survey.height
    if chances[name[0]] + chances[name[0].lower()] < 0.3 and name != "O":
        yield Doubt(0.9 if asked else 0.7, f"the letter {name} is hard to read")
    elif letter.touching and not asked:
        yield Doubt(0.8, f"the letter {name} touches a stroke")
    gap = float(letter.blot.distance(spot.place))
    if any(not other.letter and letter.blot.distance(other.place) < gap for other in network.spots):
        yield Doubt(0.7, f"the letter {name} is nearer to another point")
    elif gap > 1.1 * height:
        yield Doubt(0.85, f"the letter {name} is far from its point")


def _of_picture(network: Network) -> Iterator[Doubt]:
    survey = network.survey
    unexplained = sum(len(blot.rows) for blot in survey.strays) / int(np.count_nonzero(survey.ink.mask))
    if unexplained > 0.08:
        yield Doubt(1 - unexplained, f"{unexplained:.0%} of the ink is neither a stroke nor a letter")
    arcs = [arc for arc in network.arcs if not arc.whole]
    for arc in arcs:
        alike = [one for one in arcs if abs(one.center - arc.center) + abs(one.radius - arc.radius) < 0.4 * arc.radius]
        if sum(one.drawn.sum() for one in alike) > 320:
            yield Doubt(0.5, "a circle may have been taken for arcs")
            break
    if len(survey.glyphs) > _MUCH_TEXT:
        yield Doubt(0.7, "the picture holds much text")
