"""The drawing tools. A tool's docstring is what the policy reads about it."""

import itertools
import math
from collections.abc import Callable
from typing import TypeVar

from metareason_rl.figures.figure import TOLERANCE, Linear
from metareason_rl.figures.plane import foot, relative, unit, within
from metareason_rl.figures.sketch import Refusal, Sketch
from metareason_rl.figures.tool_arguments import AnyLinear, LinearType, NewName, Point

TOOLS: dict[str, Callable[..., None]] = {}
Tool = TypeVar("Tool", bound=Callable[..., None])


def _built_in(function: Tool) -> Tool:
    TOOLS[function.__name__] = function
    return function


@_built_in
def draw_segment(sketch: Sketch, start: Point, end: Point, type: LinearType = "segment") -> None:
    """Join the existing points `start` and `end` with a segment (the default) or a whole line."""
    linear = Linear(type, (start, end))
    sketch.ends(linear)
    sketch.add_linear(linear)


@_built_in
def draw_intersection_point(sketch: Sketch, first: AnyLinear, second: AnyLinear, name: NewName) -> None:
    """Add the point where `first` and `second` meet, as `name`. A segment must contain it; a line is extended to it."""
    (a, b), (c, d) = sketch.ends(first), sketch.ends(second)
    farthest = max(itertools.combinations((a, b, c, d), 2), key=lambda pair: abs(pair[0] - pair[1]))
    if all(abs(relative(point, *farthest).imag) <= sketch.tolerance for point in (a, b, c, d)):
        raise Refusal(f"{first} and {second} lie on the same line.")
    sine = (unit(d - c) / unit(b - a)).imag
    if abs(sine) <= TOLERANCE:
        raise Refusal(f"{first} and {second} are parallel.")
    place = c - unit(d - c) * relative(c, a, b).imag / sine
    sketch.add_point(name, place)
    for linear in first, second:
        if linear.type == "segment" and not within(place, *sketch.ends(linear), sketch.tolerance):
            raise Refusal(f'They meet outside {linear}; use type "line" to extend it.')
        sketch.reach(linear, name)


@_built_in
def draw_perpendicular_to_linear(sketch: Sketch, point: Point, linear: AnyLinear, name: NewName) -> None:
    """Draw the perpendicular from `point` to `linear`, and call its foot `name`. If `point` is on `linear`, `name` is
    a new point on the perpendicular through it."""
    start, end = sketch.ends(linear)
    place = foot(sketch[point], start, end)
    if abs(place - sketch[point]) > sketch.tolerance:
        sketch.add_point(name, place)
        sketch.reach(linear, name)
    else:
        sketch.add_point(name, _step_inwards(sketch, point, unit(end - start) * 1j))
        sketch.reach(linear, point)
        if drawn := sketch.drawn_through(point, unit(end - start) * 1j):
            raise Refusal(f"That is already drawn: it is {drawn}.")
    sketch.join(point, name)
    sketch.need_stroke()


@_built_in
def draw_midpoint(sketch: Sketch, start: Point, end: Point, name: NewName) -> None:
    """Add the midpoint of `start` and `end`, as `name`."""
    sketch.add_point(name, sum(sketch.ends(Linear("segment", (start, end)))) / 2)
    sketch.join(start, end)


@_built_in
def draw_parallel(sketch: Sketch, point: Point, linear: AnyLinear, name: NewName) -> None:
    """Draw the line through `point` parallel to `linear`. `name` is a new point on it."""
    start, end = sketch.ends(linear)
    if abs(relative(sketch[point], start, end).imag) <= sketch.tolerance:
        raise Refusal(f"{point} is in line with {linear}; choose a point off it.")
    sketch.add_point(name, _step_inwards(sketch, point, unit(end - start)))
    sketch.add_linear(Linear("line", (point, name)))
    sketch.need_stroke()


@_built_in
def draw_angle_bisector(sketch: Sketch, start: Point, vertex: Point, end: Point, name: NewName) -> None:
    """Bisect the angle `start`-`vertex`-`end`. `name` is where the bisector meets the line through `start` and
    `end`."""
    (v, a), (_, b) = sketch.ends(Linear("segment", (vertex, start))), sketch.ends(Linear("segment", (vertex, end)))
    if abs(relative(v, a, b).imag) <= sketch.tolerance or abs(a - b) <= sketch.tolerance:
        raise Refusal(f"{start}, {vertex} and {end} lie on one line.")
    sketch.add_point(name, a + (b - a) * abs(a - v) / (abs(a - v) + abs(b - v)))
    sketch.join(vertex, name)
    sketch.need_stroke()


@_built_in
def draw_circle(sketch: Sketch, center: Point, through: Point) -> None:
    """Draw the circle around `center` that passes through the point `through`."""
    start, end = sketch.ends(Linear("segment", (center, through)))
    sketch.add_circle(center, abs(end - start))


@_built_in
def draw_circle_intersection(sketch: Sketch, linear: AnyLinear, center: Point, name: NewName, on: Point = "") -> None:
    """Add a point where `linear` meets the circle around `center`, as `name`: one that is not yet a point, and of two
    the one farther in the direction of `linear`. Among circles with one center, choose with a point `on` the circle."""
    start, end = sketch.ends(linear)
    middle, tolerance = sketch[center], sketch.tolerance
    radii = [circle.radius for circle in sketch.figure.circles if abs(sketch[circle.center] - middle) <= tolerance]
    if on:
        radii = [radius for radius in radii if abs(abs(sketch[on] - middle) - radius) <= tolerance]
    if not radii:
        raise Refusal(f"There is no circle around {center}{on and ' through ' + on}.")
    if max(radii) - min(radii) > tolerance:
        raise Refusal(f'There are several circles around {center}; give a point on one as "on".')
    nearest = foot(middle, start, end)
    depth = radii[0] - abs(nearest - middle)
    # Rounding turns a tangent into a short chord, whose ends are much farther apart than the rounding.
    half_chord = math.sqrt(depth * (2 * radii[0] - depth)) * unit(end - start) if depth > tolerance / 5 else 0
    places = [nearest + half_chord, nearest - half_chord] if depth >= -tolerance else []
    places = [place for place in places if linear.type == "line" or within(place, start, end, tolerance)]
    if not places:
        raise Refusal(f"{linear} does not meet the circle.")
    sketch.add_point(name, min(places, key=lambda place: sketch.name_at(place) is not None))
    sketch.reach(linear, name)


def _step_inwards(sketch: Sketch, point: str, direction: complex) -> complex:
    """Returns a place along `direction` from `point`, or against it: inside the figure if there is room."""
    bounds = sketch.figure.solid_bounds
    origin = sketch[point]
    if bounds.distance(origin) > 0:
        room = math.copysign(math.inf, ((bounds.center - origin) / direction).real)
    else:
        room = max(bounds.clip(origin, direction), key=abs)
    length = max(min(abs(room), 0.4 * bounds.size), 0.2 * bounds.size, 10 * sketch.tolerance)
    return origin + math.copysign(length, room) * direction
