"""Holds a figure while a tool adds to it, and enforces the rules that every tool must keep."""

from dataclasses import replace

from metareason_rl.figures import plane
from metareason_rl.figures.figure import MAX_COORDINATE, MAX_POINTS, MAX_SHAPES, UNNAMED, Circle, Figure, Linear

MAX_WIDTHS = 5
_ASKEW = 0.02
"""The sine of about one degree."""


class Refusal(Exception):
    """Raised when a tool call cannot be carried out.

    The message is for the policy, so it is short and holds no coordinates.
    """


class Sketch:
    def __init__(self, figure: Figure) -> None:
        self.before = self.figure = figure
        self.tolerance = figure.tolerance
        self._added: list[str] = []
        self._repeated: list[str] = []

    def __getitem__(self, name: str) -> complex:
        return self.figure.points[name]

    def ends(self, linear: Linear) -> tuple[complex, complex]:
        """Returns the coordinates of a segment's or line's two points, and refuses the call if they coincide."""
        start, end, _ = self.figure.stroke(linear)
        if abs(end - start) <= self.tolerance:
            raise Refusal(f"{' and '.join(linear.points)} are the same point; give two different points.")
        return start, end

    def name_at(self, place: complex) -> str | None:
        """Returns the name of the point that is already at `place`, if there is one."""
        name = min(self.figure.points, key=lambda name: abs(self[name] - place))
        return name if abs(self[name] - place) <= self.tolerance else None

    def add_point(self, name: str, place: complex) -> None:
        """Adds a named point, or refuses the call if the name or the place will not do."""
        bounds = self.before.bounds
        place = complex(place)
        if not (bounds.distance(place) <= MAX_WIDTHS * bounds.size and abs(place) <= MAX_COORDINATE):
            raise Refusal(f"{name} would be too far outside the figure.")
        if (other := self.name_at(place)) is None:
            self._added.append(f"point {name}")
        else:
            self._repeated.append(f"{name} coincides with {'an unnamed point' if UNNAMED.fullmatch(other) else other}")
        written = (*self.figure.written, name) if self.figure.picture else ()
        self.figure = replace(self.figure, points={**self.figure.points, name: place}, written=written)

    def add_linear(self, linear: Linear) -> None:
        """Draws `linear`, unless what is already drawn covers it."""
        start, end, endless = self.figure.stroke(linear)
        if endless:
            # Two lines that agree between close points may part farther on.
            half = plane.unit(end - start) * self.figure.bounds.size / 2
            start, end = (start + end) / 2 - half, (start + end) / 2 + half
        strokes = [self.figure.stroke(other) for other in self.figure.linears if other.type == "line" or not endless]
        if plane.uncovered(start, end, strokes, self.tolerance):
            self._add(replace(linear, dashed=True), str(linear))

    def join(self, start: str, end: str) -> None:
        """Draws the segment between two named points."""
        self.add_linear(Linear("segment", (start, end)))

    def reach(self, linear: Linear, name: str) -> None:
        """Draws what is missing of `linear` between its two points, and from there to the point `name` on it."""
        self.join(*linear.points)
        if not plane.within(self[name], *self.ends(linear), self.tolerance):
            self.join(min(linear.points, key=lambda end: abs(self[end] - self[name])), name)

    def add_circle(self, center: str, radius: float) -> None:
        """Draws a dashed circle, unless it is already there."""
        if radius > MAX_COORDINATE:
            raise Refusal("The circle would be too large.")
        differences = (abs(self[c.center] - self[center]) + abs(c.radius - radius) for c in self.figure.circles)
        if all(difference > self.tolerance for difference in differences):
            self._add(Circle(center, radius, dashed=True), f"circle {center}")

    def drawn_through(self, point: str, direction: complex) -> Linear | None:
        """Returns a stroke of the figure that passes through `point` in that direction, as far as the eye can tell."""
        for linear in self.before.linears:
            start, end, endless = self.before.stroke(linear)
            on = abs(plane.relative(self[point], start, end).imag) <= self.tolerance if start != end else False
            reached = on and (endless or plane.within(self[point], start, end, self.tolerance))
            if reached and abs((plane.unit(end - start) / direction).imag) < _ASKEW:
                return linear
        return None

    def need_stroke(self) -> None:
        """Has the call refused if it drew no new stroke.

        For a tool that is there to draw a line, a new dot is not enough.
        """
        if self.figure.shapes == self.before.shapes:
            self._added.clear()

    def _add(self, shape: Linear | Circle, description: str) -> None:
        self.figure = replace(self.figure, shapes=(*self.figure.shapes, shape))
        self._added.append(description)

    def finish(self) -> tuple[Figure, str]:
        """Returns the new figure and what was drawn. A call that added nothing new is refused."""
        repeated = "".join(f" {note}." for note in self._repeated)
        if not self._added:
            raise Refusal(f"Nothing new to draw:{repeated}" if repeated else "That is already drawn.")
        if len(self.figure.points) > MAX_POINTS or len(self.figure.shapes) > MAX_SHAPES:
            raise Refusal("The figure is full.")
        return self.figure, f"Drew {', '.join(self._added)}.{repeated}"
