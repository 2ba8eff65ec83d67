"""Works out everything that a figure's picture holds, in pixels with y up: strokes, marks, dots and text."""

import cmath
import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from metareason_rl.figures import marks
from metareason_rl.figures.backdrop import Backdrop
from metareason_rl.figures.figure import UNNAMED, Figure, Label
from metareason_rl.figures.lettering import Text, set_label, set_name
from metareason_rl.figures.plane import Stroke, foot, relative, uncovered, unit
from metareason_rl.figures.text_placement import Page, boundary, extent
from metareason_rl.figures.view import DEFAULT_FONT, RenderStyle, View

RIGHT_ANGLE = re.compile(r"\$?\s*90(\.0*)?\s*(°|º|\\degree|\^\s*\{?\s*\\circ\s*\}?)?\s*\$?")
Candidates = Iterator[tuple[complex, float]]

# Where a name may go, as a turn from the best direction, a step outwards in ems, and a price.
_AROUND = sorted(
    (
        (cmath.rect(1, turn * math.pi / 12), step, abs(turn) / 60 + step / 2)
        for turn in range(-11, 13)
        for step in (0, 0.25, 0.5, 0.9, 1.4)
    ),
    key=lambda candidate: candidate[2],
)
# Where a side's label may go: a shift along the side as a share of it, the side of it, a step outwards, and a price.
_ALONG = sorted(
    (
        (shift, side, step, abs(shift) + (0.12 if side < 0 else 0) + step / 2)
        for shift in (0, 0.08, -0.08, 0.16, -0.16, 0.24, -0.24, 0.32, -0.32)
        for side in (1, -1)
        for step in (0, 0.3, 0.7, 1.3)
    ),
    key=lambda candidate: candidate[3],
)


class Placed(NamedTuple):
    source: str
    text: Text
    center: complex
    size: float


class Layout:
    def __init__(
        self, figure: Figure, style: RenderStyle, view: View, ground: Backdrop | None = None, font: str = DEFAULT_FONT
    ) -> None:
        """Lays out a figure's strokes, marks and text.

        `ground` is a picture to draw on, which already has the labels and most of the names.
        """
        self.em, self._font = style.em, font
        self.points = {name: view.pixel(point) for name, point in figure.points.items()}
        self.circles = [(self.points[c.center], c.radius * view.scale, c.dashed) for c in figure.circles]
        self.solid: list[Stroke] = []
        self.dashed: list[Stroke] = []
        self.marks: list[list[complex]] = []
        self.arcs: list[list[complex]] = []
        self.shaded: list[list[complex]] = []
        self.guides: list[Stroke] = []
        """Thin grey strokes that only say what a label measures."""
        self.texts: list[Placed] = []
        self._radii: defaultdict[complex, list[float]] = defaultdict(list)
        self._tolerance = figure.tolerance * view.scale
        ends = dict.fromkeys(name for linear in figure.linears if not linear.dashed for name in linear.points)
        self._corners = [self.points[name] for name in ends]
        solid = self._corners + [center for center, _, dashed in self.circles if not dashed]
        self._middle = sum(solid) / len(solid) if solid else view.pixel(view.center)
        self._page = Page(view.width, view.height, 0.13 * self.em + max(style.line_width, style.auxiliary_width) / 2)
        self._add_strokes(figure)
        named = {name: point for name, point in self.points.items() if not UNNAMED.fullmatch(name)}
        if ground:
            figure = replace(figure, labels=(), marks=())
            named = {name: named[name] for name in figure.written if name in named}
            if named:
                self._page.add_ink(ground.ink)
        self.dots = [point for point in named.values() if style.dots or not self._rays(point, self.solid)]
        for center, radius, _ in self.circles:
            self._page.add_circle(center, radius)
        for stroke in self.solid + self.dashed + [Stroke(point, point) for point in named.values()]:
            self._page.add_stroke(stroke)
        self._add_marks(figure)

        # Text with the least freedom goes first, and new points come last, so that they displace nothing.
        angles = [(label, self._mark_angle(label)) for label in figure.labels if len(label.at) == 3]
        for label, radius in angles:
            if radius:
                self._write(label.text, *self._in_angle(label, radius))
        sides = [(label, self._is_unclear(label)) for label in figure.labels if len(label.at) == 2]
        for label, unclear in sorted(sides, key=lambda side: side[1]):
            self._label_side(label, unclear)
        for name, point in named.items():
            text = set_name(name, self._font)
            size = self._size(text, self.em)
            self._write(name, text, size, self._around(point, text.half * size, self._openest(point)))

    def _add_strokes(self, figure: Figure) -> None:
        """Leaves out what is already covered: strokes that nearly coincide would blur, and red would show beside
        black."""
        solid: list[Stroke] = []
        dashed: list[Stroke] = []
        for linear in figure.linears:
            start, end = (self.points[name] for name in linear.points)
            if linear.type == "line" and start != end:
                direction = unit(end - start)
                start, end = (start + t * direction for t in self._page.box.clip(start, direction))
            (dashed if linear.dashed else solid).append(Stroke(start, end))
        for stroke in sorted(solid, key=lambda stroke: -abs(stroke.end - stroke.start)):
            if uncovered(stroke.start, stroke.end, self.solid, self._tolerance) or abs(stroke.end - stroke.start) < 8:
                self.solid.append(stroke)
        for stroke in dashed:
            self.dashed += uncovered(stroke.start, stroke.end, self.solid + self.dashed, self._tolerance)

    def _add_marks(self, figure: Figure) -> None:
        """Adds the marks of equal or parallel sides and of equal angles.

        The second mark of a type has two ticks or arrows, and so on.
        """
        counts: Counter[str] = Counter()
        for mark in figure.marks:
            counts[mark.type] += 1
            count, em, things = counts[mark.type], self.em, [[self.points[name] for name in at] for at in mark.at]
            for places in things:
                start, middle, end = places[0], places[1], places[-1]
                lines = []
                match mark.type:
                    case "equal_sides":
                        lines = marks.ticks(start, end, count, em)
                    case "parallel":
                        if ((end - start) * (things[0][1] - things[0][0]).conjugate()).real < 0:
                            start, end = end, start
                        lines = marks.arrows(start, end, count, em, self._corners)
                    case "equal_angles":
                        radius = self._add_arc(start, middle, end, 1.3)
                        lines = marks.angle_ticks(start, middle, end, count, radius, em)
                    case "arc":
                        self.arcs.append(marks.arc(start, middle, end, abs(start - middle), 48))
                    case "shading":
                        self.shaded.append(places)
                for line in lines:
                    self._mark(line)

    def _rays(self, point: complex, strokes: list[Stroke]) -> list[complex]:
        """Returns the directions in which `strokes` leave `point`."""
        rays, near = [], 2 * self._tolerance
        for start, end, _ in strokes:
            length = abs(end - start)
            if length and abs((place := (point - start) * length / (end - start)).imag) <= near:
                if -near <= place.real < length - near:
                    rays.append(end - start)
                if near < place.real <= length + near:
                    rays.append(start - end)
        return rays

    def _openest(self, point: complex) -> complex:
        """Returns the direction of the widest gap between solid shapes at `point`, outwards in a tie."""
        outwards = unit(point - self._middle) if abs(point - self._middle) > 1 else -1j
        rays = self._rays(point, self.solid)
        for center, radius, dashed in self.circles:
            if not dashed and abs(abs(point - center) - radius) < self.em / 4:
                rays += [(point - center) * (-0.2 + 1j), (point - center) * (-0.2 - 1j)]
        if not rays:
            return outwards
        phases = sorted(map(cmath.phase, rays))
        gaps = [(b - a, cmath.rect(1, (a + b) / 2)) for a, b in itertools.pairwise([*phases, phases[0] + math.tau])]
        return max(gaps, key=lambda gap: gap[0] + 0.3 * (gap[1] / outwards).real)[1]

    def _around(self, point: complex, half: complex, best: complex) -> Candidates:
        gap = self._page.clearance + 0.14 * self.em
        for turn, step, price in _AROUND:
            direction = best * turn
            reach = min(boundary(half + (1 + 1j) * gap, direction), extent(half, direction) + gap)
            yield point + direction * (reach + step * self.em), price

    def _is_unclear(self, label: Label) -> bool:
        """Returns whether a side is not drawn, or solid shapes meet inside it so that its label is ambiguous."""
        start, end = (self.points[name] for name in label.at)
        if uncovered(start, end, self.solid + self.dashed, self._tolerance):
            return True
        near = 2 * self._tolerance
        places = (relative(corner, start, end) for corner in self._corners)
        return any(abs(place.imag) <= near < place.real < abs(end - start) - near for place in places)

    def _label_side(self, label: Label, unclear: bool) -> None:
        """Places the label of a side.

        An unclear side has its label on a dimension line, far enough out for names to fit in between.
        """
        start, end = (self.points[name] for name in label.at)
        text = set_label(label.text, self._font)
        size = self._size(text, 0.95 * self.em)
        along, half = unit(end - start), text.half * size
        normal = along * (-1j if relative(self._middle, start, end).imag > 0 else 1j)
        reach = extent(half, normal) + self._page.clearance + 0.08 * self.em
        reach = max(reach, 1.4 * self.em) if unclear else reach
        candidates = (
            (start + (0.5 + shift) * (end - start) + side * normal * (reach + step * self.em), price)
            for shift, side, step, price in _ALONG
        )
        self._write(label.text, text, size, candidates)
        if unclear and half:
            center = self.texts[-1].center
            gap = boundary(half + (1 + 1j) * 1.5 * self._page.clearance, along)
            for point, direction in (start, -along), (end, along):
                tip, tick = foot(point, center, center + along), 0.2 * self.em * normal
                if abs(tip - center) > gap:
                    self._guide([Stroke(center + gap * direction, tip), Stroke(tip - tick, tip + tick)])

    def _guide(self, strokes: list[Stroke]) -> None:
        self.guides += strokes
        for stroke in strokes:
            self._page.add_stroke(stroke)

    def _arms(self, label: Label) -> tuple[complex, complex, float, float]:
        """Returns an angle's vertex, its first arm's direction, its signed turn, and its shorter arm's length."""
        start, vertex, end = (self.points[name] for name in label.at)
        turn = cmath.phase(unit(end - vertex) / unit(start - vertex))
        return vertex, unit(start - vertex), turn, min(abs(start - vertex), abs(end - vertex))

    def _mark_angle(self, label: Label) -> float:
        """Draws an arc and returns its radius, or draws the mark of a right angle, which needs no text."""
        vertex, first, turn, arm = self._arms(label)
        for name in label.at[::2]:
            self._guide(uncovered(vertex, self.points[name], self.solid + self.dashed + self.guides, self._tolerance))
        # A square squeezed into an angle far from 90° would not be recognised.
        if RIGHT_ANGLE.fullmatch(label.text) and abs(abs(turn) - math.pi / 2) < 0.35:
            a = first * min(0.55 * self.em, max(0.4 * arm, 0.25 * self.em))
            b = a * cmath.rect(1, turn)
            self._mark([vertex + a, vertex + a + b, vertex + b])
            return 0
        return self._add_arc(self.points[label.at[0]], vertex, self.points[label.at[2]])

    def _add_arc(self, start: complex, vertex: complex, end: complex, scale: float = 1) -> float:
        turn = abs(cmath.phase(unit(end - vertex) / unit(start - vertex)))
        arm = min(abs(start - vertex), abs(end - vertex))
        radius = min(scale * self.em * (0.75 + 0.25 / max(turn, 0.25)), max(0.45 * arm, 0.4 * self.em))
        # Arcs of one radius around one vertex would read as one arc.
        for other in sorted(self._radii[vertex]):
            if abs(other - radius) < 0.19 * self.em:
                radius = other + 0.2 * self.em
        self._radii[vertex].append(radius)
        self._mark(marks.arc(start, vertex, end, radius, 4 + 2 * int(2 * turn)))
        return radius

    def _mark(self, corners: list[complex]) -> None:
        self.marks.append(corners)
        for start, end in itertools.pairwise(corners[::2] if len(corners) > 3 else corners):
            self._page.add_stroke(Stroke(start, end))

    def _in_angle(self, label: Label, radius: float) -> tuple[Text, float, Candidates]:
        vertex, first, turn, arm = self._arms(label)
        text = set_label(label.text, self._font)
        size = self._size(text, 0.85 * self.em)
        half, gap = text.half * size, self._page.clearance + 0.05 * self.em

        def candidates() -> Candidates:
            for step in range(24):
                for share in 0.5, 0.4, 0.6, 0.25, 0.75:
                    direction = first * cmath.rect(1, turn * share)
                    reach = radius + gap + extent(half, direction) + step * 0.25 * self.em
                    if step == 0 or reach < max(0.8 * arm, 3 * self.em):
                        yield vertex + direction * reach, step * 0.03 + abs(share - 0.5) / 10
            # Too narrow an angle has its label just outside, next to the arc.
            for step, (direction, side) in itertools.product(range(4), [(first, -1), (first * cmath.rect(1, turn), 1)]):
                normal = direction * 1j * math.copysign(1, side * turn)
                along = direction * (radius + step * 0.4 * self.em)
                yield vertex + along + normal * (extent(half, normal) + gap), 0.75 + step * 0.03

        return text, size, candidates()

    def _size(self, text: Text, size: float) -> float:
        """Returns `size`, or less if the text would not fit on the page."""
        page = self._page
        return size / max(
            1, 2 * size * text.half.real / (page.width - 4), 2 * size * text.half.imag / (page.height - 4)
        )

    def _write(self, source: str, text: Text, size: float, candidates: Candidates) -> None:
        if text.half:
            self.texts.append(Placed(source, text, self._page.place(text.half * size, candidates), size))
