"""Every construction against SymPy's exact geometry, on small grids where special positions are common."""

import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from sympy import Circle, Line, Point, Segment

from metareason_rl.figures import toolbox
from metareason_rl.figures.figure import Figure

pytestmark = pytest.mark.slow

# On this grid no exact miss is as small as the tolerance.
grids = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=4, max_size=4, unique=True)
# A similarity changes no answer.
frames = st.sampled_from([(1, 0), (0.001, 5 + 5j), (0.37j, -2), (-250, 1e4j)])
kinds = st.sampled_from(["segment", "line"])


class Case:
    """Points A, B, C and D, exact and as a figure."""

    def __init__(self, grid, frame, shapes=()):
        self.factor, self.shift = frame
        self.exact = [Point(*place) for place in grid]
        places = [complex(*place) * self.factor + self.shift for place in grid]
        points = {name: [place.real, place.imag] for name, place in zip("ABCD", places, strict=True)}
        self.figure = Figure.from_json({"points": points, "shapes": list(shapes)})

    def call(self, tool, **arguments):
        result = toolbox.apply(self.figure, {"name": tool, "arguments": arguments}, tuple(toolbox.TOOLS))
        assert result.ok or result.figure == self.figure
        self.figure = result.figure
        return result.ok

    def point(self, name):
        return (self.figure.points[name] - self.shift) / self.factor

    def is_at(self, name, exact):
        return self.point(name) == pytest.approx(complex(exact.x, exact.y), abs=1e-8)

    def is_drawn(self, start, end):
        """Whether ink runs all the way between two points, by the triangle inequality on samples."""
        strokes = [[self.point(name) for name in linear.points] for linear in self.figure.linears]
        samples = [self.point(start) + (self.point(end) - self.point(start)) * i / 16 for i in range(17)]
        return all(any(abs(p - a) + abs(p - b) - abs(a - b) < 1e-8 for a, b in strokes) for p in samples)


def linear(kind, ends):
    return {"type": kind, "points": list(ends)}


@given(grids, frames, kinds, kinds)
@settings(max_examples=80)
def test_intersection(grid, frame, first, second):
    case = Case(grid, frame)
    a, b, c, d = case.exact
    shape = {"segment": Segment, "line": Line}
    meeting = [] if Line(a, b).is_parallel(Line(c, d)) else shape[first](a, b).intersection(shape[second](c, d))
    xs, ys = zip(*grid, strict=True)
    if meeting:
        x, y = meeting[0]
        squared = max(min(xs) - x, x - max(xs), 0) ** 2 + max(min(ys) - y, y - max(ys), 0) ** 2
        meeting = meeting if squared <= (5 * max(max(xs) - min(xs), max(ys) - min(ys))) ** 2 else []
    ok = case.call("draw_intersection_point", first=linear(first, "AB"), second=linear(second, "CD"), name="P")
    assert ok == bool(meeting)
    if ok:
        assert case.is_at("P", meeting[0])
        assert all(case.is_drawn(end, "P") for end in "ABCD")


@given(grids, frames, kinds)
def test_perpendicular(grid, frame, kind):
    case = Case(grid, frame, [linear("segment", "AB")])
    a, b, c, _ = case.exact
    assert case.call("draw_perpendicular_to_linear", point="C", linear=linear(kind, "AB"), name="H")
    if Line(a, b).contains(c):
        along, across = case.point("B") - case.point("A"), case.point("H") - case.point("C")
        assert (across / along).real == pytest.approx(0, abs=1e-8)
        assert abs(across) > 0.1
        assert case.is_drawn("A", "C")
    else:
        assert case.is_at("H", Line(a, b).projection(c))
        assert case.is_drawn("A", "H")
    assert case.is_drawn("C", "H")
    assert not case.call("draw_perpendicular_to_linear", point="C", linear=linear(kind, "AB"), name="K")


@given(st.permutations(range(4)), st.lists(st.permutations("ABCD"), max_size=4), st.integers(0, 1), frames)
def test_a_segment_is_new_unless_the_union_of_strokes_covers_it(order, drawn, slope, frame):
    case = Case([(x, slope * x) for x in order], frame, [linear("segment", ends[:2]) for ends in drawn])
    x = dict(zip("ABCD", order, strict=True))
    ink = sympy.Union(*(sympy.Interval(*sorted(x[end] for end in ends[:2])) for ends in drawn))
    assert case.call("draw_segment", start="A", end="B") != sympy.Interval(*sorted(order[:2])).is_subset(ink)
    assert case.is_drawn("A", "B")


@given(grids, frames)
def test_midpoint_and_circle(grid, frame):
    case = Case(grid, frame)
    a, b, *_ = case.exact
    assert case.call("draw_midpoint", start="A", end="B", name="M")
    assert case.is_at("M", a.midpoint(b))
    assert case.call("draw_circle", center="M", through="A")
    assert case.figure.circles[0].radius / abs(case.factor) == pytest.approx(float(a.distance(b) / 2))
    assert not case.call("draw_circle", center="M", through="B")


@given(grids, frames)
def test_parallel(grid, frame):
    case = Case(grid, frame)
    a, b, c, _ = case.exact
    ok = case.call("draw_parallel", point="C", linear=linear("segment", "AB"), name="P")
    assert ok != Point.is_collinear(a, b, c)
    if ok:
        p, q, r = map(float, Line(a, b).parallel_line(c).coefficients)
        assert p * case.point("P").real + q * case.point("P").imag + r == pytest.approx(0, abs=1e-8)
        assert abs(case.point("P") - case.point("C")) > 0.1


@given(grids, frames)
@settings(max_examples=15)
def test_angle_bisector(grid, frame):
    case = Case(grid, frame)
    a, b, c, _ = case.exact
    ok = case.call("draw_angle_bisector", start="A", vertex="B", end="C", name="P")
    assert ok != Point.is_collinear(a, b, c)
    if ok:
        # The bisector passes through the incenter.
        incenter = sympy.Triangle(a, b, c).incenter.evalf(30)
        assert case.is_at("P", Line(b, Point(*map(sympy.Rational, incenter))).intersection(Line(a, c))[0])
        assert case.is_drawn("B", "P")


@given(grids, frames, kinds, st.integers(1, 2))
@settings(max_examples=25)
def test_circle_intersection(grid, frame, kind, radius):
    case = Case(grid, frame, [{"type": "circle", "center": "C", "radius": radius * abs(frame[0])}])
    a, b, c, _ = case.exact
    meetings = Circle(c, radius).intersection((Segment if kind == "segment" else Line)(a, b))
    meetings.sort(key=lambda point: (point in case.exact, -float((point - a).dot(b - a))))
    ok = case.call("draw_circle_intersection", linear=linear(kind, "AB"), center="C", name="P")
    assert ok == bool(meetings)
    if ok:
        assert case.is_at("P", meetings[0])
        assert case.is_drawn("A", "P")
