"""Decides which spot each letter in the picture names. The question's segments settle what is unclear."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from metareason_rl.geometry.digitiser.glyphs import Glyph
from metareason_rl.geometry.digitiser.ink import Unreadable
from metareason_rl.geometry.digitiser.junctions import Network, Spot
from metareason_rl.geometry.digitiser.read_names import SMALL_TWINS, read_names
from metareason_rl.geometry.digitiser.segments import Segment
from metareason_rl.geometry.point_names import Mentions

_FAR = 1.9
"""The most that a letter may cost, in heights of a letter, to name a spot."""
_UNKNOWNS = {"X", "Y", "Z"}


def name_spots(network: Network, asked: Mentions) -> dict[str, Spot]:
    """Matches the picture's letters to spots, and returns the spots by name.

    A point that lies on a stroke, where no spot was, is added.
    """
    read = read_names(network, asked.points)
    read = {name: glyph for name, glyph in read.items() if name not in asked.areas}
    options = {name: _options(glyph, name, network, asked) for name, glyph in read.items()}
    if len(read) < 3:  # A letter that nothing vouches for makes no point in the middle of a stroke.
        for name in read.keys() - asked.points:
            options[name] = {spot: cost for spot, cost in options[name].items() if spot in network.spots}
    chosen = _matched(options)
    chosen = _agreeing(chosen, options, asked)
    for name in read.keys() - chosen.keys():
        if name not in asked.points and len(chosen) > 1 and not read[name].touching and name[0] not in SMALL_TWINS:
            raise Unreadable(f"a letter stands at no point: {name}")
    # An x or a y beside the middle of a stroke is a length or an angle, unless the question names such a point.
    chosen = {n: spot for n, spot in chosen.items() if spot in network.spots or n in asked.points or n not in _UNKNOWNS}
    network.spots += [spot for spot in chosen.values() if spot not in network.spots]
    for name, spot in chosen.items():
        spot.letter = read[name]
    return chosen


def _options(glyph: Glyph, name: str, network: Network, asked: Mentions) -> dict[Spot, float]:
    """Returns the spots that a letter may name, with the cost of each."""
    blot, height = glyph.blot, network.survey.height
    whole = sum([*glyph.above, *glyph.below], blot) if name[1:] else blot
    costs = {}
    for spot in network.spots:
        likely = (
            spot.dot
            or spot.ends
            or len(spot.strokes) > 2
            or (spot.centre_of and (name in asked.centres or name == "O"))
        )
        costs[spot] = float(whole.distance(spot.place)) / height
        if not likely:
            costs[spot] += 0.2
        if spot.dot:
            costs[spot] -= 0.12
        if not spot.strokes and not spot.centre_of:
            costs[spot] += 0.3
        if name in asked.centres and network.arcs:
            costs[spot] += -0.4 if spot.centre_of else 0.5
    for stroke in network.strokes:
        place = stroke.nearest(blot.center)
        if all(abs(place - spot.place) > 0.5 * height for spot in network.on(stroke)):
            inside = not isinstance(stroke, Segment) or stroke.core[0] < stroke.along(place) < stroke.core[1]
            gap = float(blot.distance(place)) / height
            if name in asked.points and gap < 1.1:  # The question vouches for it, so it may stand further off.
                gap = min(gap, 0.69)
            costs |= {Spot(place, [stroke]): gap + 1.2} if inside else {}
    return {spot: cost for spot, cost in costs.items() if cost < _FAR}


def _matched(options: dict[str, dict[Spot, float]]) -> dict[str, Spot]:
    names, spots = list(options), list(dict.fromkeys(spot for candidates in options.values() for spot in candidates))
    table = np.array([[options[name].get(spot, 9) for spot in spots] for name in names]).reshape(len(names), len(spots))
    return {
        names[row]: spots[column]
        for row, column in zip(*linear_sum_assignment(table), strict=True)
        if table[row, column] < 9
    }


def _agreeing(chosen: dict[str, Spot], options: dict[str, dict[Spot, float]], asked: Mentions) -> dict[str, Spot]:
    """Moves a name to another of its spots if more of the question's segments are then drawn."""

    def cost(choice: dict[str, Spot]) -> float:
        pairs = [[choice[name].strokes for name in pair] for pair in asked.pairs if pair <= choice.keys()]
        apart = sum(not any(stroke in second for stroke in first) for first, second in pairs)
        return 0.45 * apart + sum(options[name][spot] for name, spot in choice.items())

    for name in [*chosen, *chosen]:
        owners = {spot: other for other, spot in chosen.items() if other != name}
        moves = [chosen | {name: spot} for spot in options[name] if spot not in owners]
        for spot in (spot for spot in options[name] if spot in owners):
            free = [one for one in options[owners[spot]] if one not in owners]
            moves += [chosen | {name: spot, owners[spot]: one} for one in free]
        chosen = min([chosen, *moves], key=cost)
    return chosen
