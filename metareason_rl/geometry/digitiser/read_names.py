"""Decides which glyphs are the names of points, and what they say. The question's own names settle what is unclear."""

import itertools
import math
import string
from collections import Counter
from collections.abc import Sequence
from statistics import median

import numpy as np
from scipy.optimize import linear_sum_assignment

from metareason_rl.geometry.digitiser.glyphs import Glyph
from metareason_rl.geometry.digitiser.ink import Unreadable
from metareason_rl.geometry.digitiser.junctions import Network

SMALL_TWINS = "COSVWXZPUKYJ"
"""The capitals that look like their small letters."""
_LOOK_ALIKES = {
    "O": "0QD",
    "Q": "O0",
    "I": "1l",
    "S": "5",
    "B": "8",
    "Z": "2",
    "G": "6C",
    "C": "G",
    "D": "O0",
    "J": "1I",
    "A": "4",
}
_MOST_READ = 36


def read_names(network: Network, asked: Sequence[str]) -> dict[str, Glyph]:
    """Returns the glyphs that are points' names, by name.

    Each reading takes milliseconds, so a glyph is read only while a name is still missing that it might be.
    """
    survey = network.survey
    glyphs = _nearest(survey.glyphs, network)
    alone = [glyph for glyph in glyphs if not glyph.crowded and glyph.suffix is not None]
    reader = _Reader(network, asked, alone)
    found = reader.best(alone)
    if not found.keys() >= set(asked):
        found = reader.best(glyphs)
    if not found.keys() >= set(asked):
        clear = [glyph for name, glyph in found.items() if reader.chance(glyph, name) > 0.5]
        clumps = [c for c in _nearest(survey.clumps, network) if all(max(c.blot.gaps(g.blot)) > 0 for g in clear)]
        found = max(found, reader.best(clear + clumps), key=lambda names: len(names.keys() & asked))
    if not found.keys() >= set(asked):
        used = list(found.values())
        rest = [c for c in _nearest(network.clinging, network) if all(max(c.blot.gaps(g.blot)) > 0 for g in used)]
        more = reader.best(used + rest).items()
        found |= {n: g for n, g in more if g in rest and n in asked and n not in found and reader.chance(g, n) > 0.02}
    return found


def _nearest(glyphs: Sequence[Glyph], network: Network) -> list[Glyph]:
    def distance(glyph: Glyph) -> float:
        places = [spot.place for spot in network.spots] + [one.nearest(glyph.blot.center) for one in network.strokes]
        return float(glyph.blot.distance(np.array(places)).min())

    near = sorted((glyph.crowded, distance(glyph), index) for index, glyph in enumerate(glyphs))
    return [glyphs[index] for _, gap, index in near if gap < 1.9 * network.survey.height][:_MOST_READ]


class _Reader:
    def __init__(self, network: Network, asked: Sequence[str], alone: Sequence[Glyph]) -> None:
        self._asked, self._places = (
            asked,
            np.array([spot.place for spot in network.spots if spot.strokes or spot.centre_of]),
        )
        capitals = [g for g in alone if g.blot.reading.text in set(string.ascii_uppercase) and not g.touching]
        self._sure = [glyph for glyph in capitals if glyph.blot.reading.text not in SMALL_TWINS + "I"]
        self._many = len(capitals) > 2
        self._lettered = bool(self._many or self._sure or asked)
        self._height = float(median(glyph.blot.height for glyph in self._sure)) if self._sure else network.survey.height
        self._boldest = max((glyph.blot.darkness for glyph in alone), default=0)
        counts = Counter(f"{glyph.blot.reading.text}{glyph.suffix}" for glyph in self._sure)
        if len(twice := [name for name, count in counts.items() if count > 1]) > 1:
            raise Unreadable(f"letters appear twice, as in several diagrams: {', '.join(twice)}")

    def best(self, glyphs: Sequence[Glyph]) -> dict[str, Glyph]:
        """Returns the best one-to-one assignment of names to glyphs."""
        suffixes = {glyph.suffix or "" for glyph in glyphs}
        names = sorted({*self._asked, *map("".join, itertools.product(string.ascii_uppercase, suffixes))})
        table = np.zeros((len(glyphs), len(names)))
        for row, glyph in enumerate(glyphs):
            gap = float(glyph.blot.distance(self._places).min(initial=999)) / self._height
            table[row] = [max(0, self._worth(glyph, name, gap)) for name in names]
        pairs = zip(*linear_sum_assignment(table, maximize=True), strict=True)
        return {names[column]: glyphs[row] for row, column in pairs if table[row, column] > 0}

    def chance(self, glyph: Glyph, name: str) -> float:
        """Returns how likely it is that a glyph spells this name."""
        (text, chances), letter = glyph.blot.reading, name[0]
        chance = chances[letter] + chances[letter.lower()] * (0.8 if letter in SMALL_TWINS else 0.02)
        chance += 0.1 * sum(chances[other] for other in _LOOK_ALIKES.get(letter, ""))
        if name == "O" and self._is_lone_zero(glyph):
            chance += 0.7 * chances["0"]
        doubts = (
            (glyph.blot.height < 0.82 * self._height, 0.15),
            (sum(map(str.isalpha, text)) > 1, 0.6),
            (glyph.crowded, 0.1),
            (glyph.touching, 0.4),
            (glyph.suffix != name[1:], 0 if glyph.suffix and name[1:] else 0.02),
        )
        return chance * math.prod(factor for holds, factor in doubts if holds)

    def _is_lone_zero(self, glyph: Glyph) -> bool:
        """Returns whether a glyph reads as 0 among capitals. No length or angle is 0, so it is an O."""
        return glyph.blot.reading.text == "0" and bool(self._sure) and not (glyph.crowded or glyph.touching)

    def _worth(self, glyph: Glyph, name: str, gap: float) -> float:
        """Returns a score that is above 0 if the glyph is to be taken for the name.

        `gap` is to the nearest spot, in heights of a letter.
        """
        odds = math.log(self.chance(glyph, name) + 1e-9)
        if name in self._asked:
            return odds + 6.5 - min(gap, 1.5)
        if glyph.blot.darkness < 0.45 * self._boldest:  # a watermark
            return 0
        # The question does not vouch for this name, so an x beside a side or a tick across it must not pass for one.
        clear = glyph.blot.reading.chances[name[0]] > 0.5 or (name[0] in SMALL_TWINS and len(self._sure) > 1)
        zero = name == "O" and self._is_lone_zero(glyph)
        doubtful = name[0] in SMALL_TWINS + "IL" or glyph.touching
        like_a_mark = glyph.touching and (name[0] in "ILVJTYX" or not self._sure or glyph.blot.is_coloured)
        capital = glyph.blot.reading.text == name and glyph.blot.height > 0.9 * self._height and self._many
        reach = 1.5 if zero or (capital and name in SMALL_TWINS and not glyph.touching) else 0.7
        if not (clear or zero) or like_a_mark or (doubtful and gap > reach) or not (self._lettered or name == "O"):
            return 0
        return odds + 1.6 - 0.3 * min(gap, 2)
