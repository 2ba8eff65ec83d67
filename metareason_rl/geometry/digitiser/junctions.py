"""Finds where strokes meet and end, and tells the strokes of the figure from its marks and dimension lines."""

import itertools
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from metareason_rl.geometry.digitiser.arcs import Arc
from metareason_rl.geometry.digitiser.classify_ink import Survey, distance_from
from metareason_rl.geometry.digitiser.glyphs import Glyph, clumps_of
from metareason_rl.geometry.digitiser.ink import Unreadable, at
from metareason_rl.geometry.digitiser.segments import Segment

Stroke = Segment | Arc
_MOST_SEGMENTS = 40
_COLOURED = 700
"""The length of coloured strokes that makes a figure a coloured one."""
_RING = np.exp(1j * np.radians(np.arange(0, 360, 5)))


@dataclass(eq=False)
class Spot:
    """A place that may be a point of the figure."""

    place: complex
    strokes: list[Stroke] = field(default_factory=list)
    """Those that pass through it."""
    centre_of: list[Arc] = field(default_factory=list)
    dot: bool = False
    ends: int = 0
    """How many of its strokes end there."""
    letter: Glyph | None = None
    """The printed letter that names it."""


class Network:
    """The figure's strokes, the spots on them, and the two spots at which each segment ends."""

    def __init__(self, survey: Survey) -> None:
        self.survey, ink = survey, survey.ink
        self.near = 0.5 * ink.width + ink.wobble + 0.5
        """A place within this of a stroke's middle lies on it."""
        strokes: list[Stroke] = [*survey.arcs, *survey.segments]
        self._coloured = [one for one in strokes if np.ptp(self._colour(one)) > 45]
        self.arcs = [arc for arc in survey.arcs if not self._is_aside(arc) or arc.whole]
        short = max(1.55 * survey.height, 60)
        candidates = [segment for segment in survey.segments if not (self._is_aside(segment) or self._is_mark(segment))]
        self.segments = [segment for segment in candidates if segment.length >= short]
        if len(self.segments) > _MOST_SEGMENTS:
            raise Unreadable("the picture has too many strokes")
        # A short stroke belongs to the figure only if it joins two that do. A tick or a right angle's mark does not.
        for _ in range(2):
            self.segments += [one for one in candidates if one not in self.segments and self._joins(one)]
        self.spots: list[Spot] = []
        self.extents: dict[Segment, tuple[Spot, Spot]] = {}
        self._connect()

    def _colour(self, stroke: Stroke) -> np.ndarray:
        """Returns a stroke's red, green and blue, less their mean."""
        path = stroke.path[::3][at(self.survey.ink.mask, stroke.path[::3])]
        colour = np.median(at(self.survey.ink.colours, path), axis=0) if len(path) else np.zeros(3)
        return colour - colour.mean()

    def _is_aside(self, stroke: Stroke) -> bool:
        """Returns whether a stroke only measures or points: it is black in a coloured figure, with a free end."""
        coloured = self._coloured
        # A camera washes out thin colours, so a stroke with a tinge is not taken for black.
        if sum(len(one.path) for one in coloured) < _COLOURED or np.ptp(self._colour(stroke)) > 28:
            return False
        if isinstance(stroke, Arc):
            return True
        ends = [stroke(along) for along in stroke.reach]
        anchors = [*self.survey.dots, *self.survey.lone_dots, *(arc.center for arc in self.survey.arcs)]
        held = [
            any(one.gap(end) < 3 * self.near for one in coloured) or any(abs(end - a) < 15 for a in anchors)
            for end in ends
        ]
        return not all(held)

    def _is_mark(self, segment: Segment) -> bool:
        """Returns whether a segment is small and in a colour of its own, as the sign of a right angle often is."""
        strokes: list[Stroke] = [*self.survey.arcs, *self.survey.segments]
        longest = max(strokes, key=lambda stroke: stroke.length)
        dotted = any(
            segment.gap(dot) < 2 * self.near for dot in self.survey.dots + [a.center for a in self.survey.arcs]
        )
        small = segment.length < min(2.7 * self.survey.height, 170)
        return (
            small
            and not (segment.broken or dotted)
            and self._differs(segment, longest)
            and len(self._alike(segment)) == 0
        )

    def _alike(self, segment: Segment) -> list[Segment]:
        long = (
            one for one in self.survey.segments if one.length > min(2.7 * self.survey.height, 170) and not one.broken
        )
        return [
            one
            for one in long
            if not self._differs(segment, one) and any(place for place, _ in self._crossings(segment, one))
        ]

    def _joins(self, segment: Segment) -> bool:
        others = self.strokes
        low, high = segment.core
        held = list[list[tuple[Stroke, float]]]([[], []])
        for other in others:
            for place, _ in self._crossings(segment, other):
                along = segment.along(place)
                if min(abs(along - low), abs(along - high)) < 3 * self.survey.ink.width + 8 or not low < along < high:
                    held[int(along > (low + high) / 2)].append((other, along))
        if any(other.gap(segment.origin) < self.near for other in others):
            return False
        pairs = [(a, b, t - s) for (a, s), (b, t) in itertools.product(*held) if a is not b and t - s > 22]
        return bool(pairs) and not any(self._marks_an_angle(segment, *pair) for pair in pairs)

    def _marks_an_angle(self, segment: Segment, first: Stroke, second: Stroke, length: float) -> bool:
        cornered = any(
            abs(place - segment.origin) < 2.2 * self.survey.height for place, _ in self._crossings(first, second)
        )
        return cornered and (length < 1.05 * self.survey.height or self._differs(segment, first))

    def _differs(self, first: Stroke, second: Stroke) -> bool:
        return bool(abs(self._colour(first) - self._colour(second)).max() > 55)

    def _crossings(self, first: Stroke, second: Stroke) -> list[tuple[complex, float]]:
        """Returns where two strokes meet, each with the sine of their angle there."""
        if isinstance(first, Segment) and isinstance(second, Segment):
            sine = (second.direction / first.direction).imag
            offset = ((second.origin - first.origin) / first.direction).imag
            found = [(second(-offset / sine), abs(sine))] if abs(sine) > 0.04 else []
        else:
            walked, arc = (first, second) if isinstance(second, Arc) else (second, first)
            assert isinstance(arc, Arc)
            found = self._with_arc(walked, arc)
        slack = self.near
        if getattr(first, "broken", False) or getattr(second, "broken", False):
            slack += self.survey.ink.width * 2 + 8
        return [(place, sine) for place, sine in found if max(first.gap(place), second.gap(place)) < slack + 2]

    def _with_arc(self, walked: Stroke, arc: Arc) -> list[tuple[complex, float]]:
        if isinstance(walked, Segment):
            path = (
                walked(walked.along(arc.center)) + np.arange(-1.2, 1.2, 1 / arc.radius) * arc.radius * walked.direction
            )
        else:
            whole = Arc(walked.center, walked.radius, walked.squash).path
            path = np.interp(np.arange(0, 360, 0.2), np.arange(361), np.append(whole, whole[0]))
        offsets = arc.offset(path)
        for side in (1, -1):
            if abs((side * offsets).min()) < 0.8 * self.near and (side * offsets).max() > 3 * self.near:
                return [(complex(path[(side * offsets).argmin()]), 0.0)]  # They touch.
        changes = np.flatnonzero(np.diff(offsets > 0))
        return [(complex(path[i]), abs(offsets[i + 1] - offsets[i]) / abs(path[i + 1] - path[i])) for i in changes]

    def _add(self, place: complex, strokes: list[Stroke], sine: float = 1) -> Spot:
        """Adds a spot at a crossing, or merges it with one nearby.

        The flatter a crossing, the less sure its place, and the further off a spot may be that is the same.
        """
        apart = max(9, 1.9 * self.survey.ink.width)
        for spot in sorted(self.spots, key=lambda spot: abs(spot.place - place)):
            gap, on = abs(spot.place - place), all(stroke.gap(spot.place) < 1.3 * self.near for stroke in strokes)
            if gap < apart or (strokes and on and gap < min(55, 2 * self.near / max(sine, 0.01))):
                spot.strokes += [stroke for stroke in strokes if stroke not in spot.strokes]
                return spot
        self.spots.append(Spot(place, list(strokes)))
        return self.spots[-1]

    def _connect(self) -> None:
        pairs = itertools.combinations(self.strokes, 2)
        crossings = [(sine, place, [a, b]) for a, b in pairs for place, sine in self._crossings(a, b)]
        for sine, place, crossing_strokes in sorted(crossings, key=lambda crossing: -crossing[0]):
            self._add(place, crossing_strokes, sine)
        for dot in self.survey.dots:  # The ink is thick wherever strokes run together, so a dot there makes no spot.
            ring = at(self.survey.ink.mask, dot + (1.5 * at(self.survey.ink.depth, dot) + 3) * _RING)
            alone = np.count_nonzero(ring & ~np.roll(ring, 1)) <= 2 and ring.mean() < 0.4
            alone &= sum(stroke.gap(dot) < 3 * self.near for stroke in self.strokes) == 1
            alone &= not self._is_blurred_arrowhead(dot)
            if self.through(dot) and (alone or any(abs(spot.place - dot) < 1.5 * self.near for spot in self.spots)):
                self._add(dot, self.through(dot)).dot = True
        for dot in self.survey.lone_dots:
            self._add(dot, self.through(dot)).dot = True
        for arc in self.arcs:
            marked = [spot for spot in self.spots if spot.dot or len(spot.strokes) > 1]
            spot = min(marked, key=lambda spot: abs(spot.place - arc.center), default=None)
            if not spot or abs(spot.place - arc.center) > (0.07 if arc.whole else 0.12) * arc.radius:
                spot = self._add(arc.center, self.through(arc.center)) if arc.whole else None
            if spot:
                spot.centre_of.append(arc)
        for segment in self.segments:
            self.extents[segment] = self._end(segment, -1), self._end(segment, 1)
        for segment, ends in list(self.extents.items()):
            low, high = (segment.along(end.place) for end in ends)
            for spot in self.on(segment):
                if spot in ends:
                    spot.ends += 1
                if not low <= segment.along(spot.place) <= high or low >= high:
                    spot.strokes.remove(segment)
            if low >= high:
                self.segments.remove(segment)
        for arc in self.arcs:
            for end in arc.ends:
                near = [spot for spot in self.on(arc) if abs(spot.place - end) < 0.3 * arc.radius]
                (min(near, key=lambda spot: abs(spot.place - end)) if near else self._add(end, [arc])).ends += 1
        self.spots = [spot for spot in self.spots if len(spot.strokes) > 1 or spot.ends or spot.dot or spot.centre_of]

    def _is_blurred_arrowhead(self, dot: complex) -> bool:
        """Returns whether a thick place tapers to the end of its segment. A dot at the end stops at once."""
        radius = float(at(self.survey.ink.depth, dot))
        segments = [segment for segment in self.segments if segment.gap(dot) < self.near]
        return any(1.7 * radius < abs(end - one.along(dot)) < 4 * radius for one in segments for end in one.reach)

    def _end(self, segment: Segment, side: int) -> Spot:
        width = self.survey.ink.width
        core, reach = (side * ends[side > 0] for ends in (segment.core, segment.reach))
        places = {spot: side * segment.along(spot.place) for spot in self.on(segment)}
        if ending := [spot for spot, along in places.items() if reach - along < 1.5 * width + 5]:
            return max(ending, key=places.__getitem__)

        # A stroke seems to go on where it runs into another at a slight angle, or into a dot or hatching.
        def overhang(spot: Spot) -> float:
            hugs = any(one is not segment and one.gap(segment(side * core)) < 2 * self.near for one in spot.strokes)
            if not hugs and any(one is not segment and one in self.survey.walls for one in spot.strokes):
                return 40
            return 110 if hugs else max(12, 1.5 * width) + float(at(self.survey.ink.depth, spot.place))

        if near := [spot for spot, along in places.items() if core - along < overhang(spot)]:
            return min(near, key=lambda spot: abs(places[spot] - core))
        if places and self._goes_on_in_black(segment, side * (max(places.values()) + self.near), side * core):
            return max(places, key=places.__getitem__)
        for spot in self.spots:  # A large dot counts as shading, so a radius stops at its edge.
            ahead = (spot.place - segment(side * core)) / (side * segment.direction)
            if abs(ahead.imag) < self.near and any(0 < ahead.real < 0.12 * arc.radius for arc in spot.centre_of):
                return self._add(spot.place, [segment])
        return self._add(segment(side * min(reach - width / 2, core + 30)), [segment])

    def _goes_on_in_black(self, segment: Segment, start: float, end: float) -> bool:
        """Returns whether a coloured side goes on in black, as it does where it is extended to a dimension line."""
        if sum(len(one.path) for one in self._coloured) < _COLOURED:
            return False
        return bool(np.ptp(self._colour(replace(segment, reach=(min(start, end), max(start, end))))) < 20)

    def remove(self, segment: Segment) -> None:
        """Takes a segment out of the figure."""
        self.segments.remove(segment)
        for spot in self.on(segment):
            spot.strokes.remove(segment)
            if spot in self.extents[segment]:
                spot.ends -= 1

    def end_at_letters(self) -> None:
        """Moves a segment's bare end to the lettered point beside it, if the segment overshot or just missed that."""
        reach = 1.3 * self.survey.height
        for segment in self.segments:
            for side in (0, 1):
                end, other = self.extents[segment][side], self.extents[segment][1 - side]
                near = [s for s in self.spots if s.letter and s is not other and abs(s.place - end.place) < reach]
                overshot = [spot for spot in near if segment in spot.strokes and len(end.strokes) == 1]
                missed = [s for s in near if segment not in s.strokes and segment.gap(s.place) < 1.6 * self.near]
                if end.letter or end.dot or end.centre_of or not (overshot or missed):
                    continue
                spot = min(overshot or missed, key=lambda spot: abs(spot.place - end.place))
                if not overshot:
                    spot.strokes.append(segment)
                end.strokes.remove(segment)
                end.ends, spot.ends = end.ends - 1, spot.ends + 1
                self.extents[segment] = (other, spot) if side else (spot, other)

    def end_before_letters(self) -> None:
        """Moves a loose end back out of its own letter, if the segment seemed to run on into that."""
        for segment in self.segments:
            for end, side in zip(self.extents[segment], (1, -1), strict=True):
                if end.letter and len(end.strokes) == 1 and not (end.dot or end.centre_of):
                    back = end.place + side * segment.direction * np.arange(2 * self.survey.height)
                    end.place = complex(back[(end.letter.blot.distance(back) > 0).argmax()])

    @cached_property
    def clinging(self) -> list[Glyph]:
        """The clumps of ink that cling to the strokes. A letter that a stroke runs into is among them."""
        ink, height = self.survey.ink, self.survey.height
        strokes: list[Stroke] = [*self.arcs]
        for segment in self.segments:
            low, high = (segment.along(end.place) for end in self.extents[segment])
            met = [segment.along(spot.place) for spot in self.on(segment) if len(spot.strokes) > 1]
            low = min((along for along in met if along < low + height), default=low)
            high = max((along for along in met if along > high - height), default=high)
            strokes.append(replace(segment, reach=(low, high)))
        away = distance_from(ink, strokes)
        clumps = clumps_of(ink, ink.mask & (away > ink.width / 2 + 0.8 * ink.wobble), 0.9 * height)
        return [Glyph(c.blot, touching=True) for c in clumps if away[c.blot.rows, c.blot.columns].min() < self.near + 1]

    @property
    def strokes(self) -> list[Stroke]:
        return [*self.segments, *self.arcs]

    def on(self, stroke: Stroke) -> list[Spot]:
        """Returns the spots on a stroke."""
        return [spot for spot in self.spots if stroke in spot.strokes]

    def through(self, place: complex) -> list[Stroke]:
        """Returns the strokes that pass through a place."""
        return [stroke for stroke in self.strokes if stroke.gap(place) < self.near]
