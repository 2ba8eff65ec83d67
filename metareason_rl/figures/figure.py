"""A figure as immutable data, and its JSON form."""

import re
import reprlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any, Self, TypeVar

from metareason_rl.figures.plane import Box, Stroke
from rollouts.errors import UserError

MAX_POINTS = 200
MAX_SHAPES = 500
MAX_LABELS = 200
MAX_NAME = 32
MAX_TEXT = 100
MAX_COORDINATE = 1e9
TOLERANCE = 0.005
"""Places closer than this share of the figure's size are one place."""
LINEARS = ("segment", "line")
STYLES = ("solid", "dashed")
MARKS = {"equal_sides": (2,), "parallel": (2,), "equal_angles": (3,), "arc": (3,), "shading": tuple(range(3, 13))}
"""The types of mark, each with the numbers of points that can name a thing which it marks."""
MAX_MARKS = 12
UNNAMED = re.compile(r"point_\d+")
"""The names of points that are drawn without a name, as Geometry3K writes them."""

T = TypeVar("T")


class FigureError(UserError):
    """Raised when JSON is not a valid figure."""


@dataclass(frozen=True)
class Linear:
    type: str
    points: tuple[str, ...]
    dashed: bool = False

    def __str__(self) -> str:
        return f"{self.type} {''.join(self.points)}"


@dataclass(frozen=True)
class Circle:
    center: str
    radius: float
    dashed: bool = False


@dataclass(frozen=True)
class Label:
    text: str
    at: tuple[str, ...]
    """The ends of a side, or an angle with its vertex in the middle."""


@dataclass(frozen=True)
class Mark:
    type: str
    at: tuple[tuple[str, ...], ...]
    """Sides, angles, arcs or polygons. An angle has its vertex in the middle, and an arc its center."""


@dataclass(frozen=True)
class Figure:
    points: Mapping[str, complex]
    shapes: tuple[Linear | Circle, ...] = ()
    labels: tuple[Label, ...] = ()
    picture: tuple[float, float] | None = None
    """The width and height of the picture that the figure lies on. Its coordinates are then that picture's pixels."""
    written: tuple[str, ...] = ()
    """The points that the picture has no letter for, so that we write their names on it."""
    marks: tuple[Mark, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "points", MappingProxyType(dict(self.points)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Figure, (dict(self.points), self.shapes, self.labels, self.picture, self.written, self.marks)

    @cached_property
    def linears(self) -> tuple[Linear, ...]:
        return tuple(shape for shape in self.shapes if isinstance(shape, Linear))

    @cached_property
    def circles(self) -> tuple[Circle, ...]:
        return tuple(shape for shape in self.shapes if isinstance(shape, Circle))

    @cached_property
    def bounds(self) -> Box:
        return Box.around([*self.points.values(), *(p for circle in self.circles for p in self._extremes(circle))])

    @cached_property
    def solid_bounds(self) -> Box:
        """The bounds of the solid shapes, which no tool changes; of everything if there are none."""
        points = [p for shape in self.shapes if not shape.dashed for p in self._extremes(shape)]
        return Box.around(points) if points else self.bounds

    @property
    def tolerance(self) -> float:
        return TOLERANCE * self.bounds.size

    def stroke(self, linear: Linear) -> Stroke:
        """Returns a segment or line of the figure, by the coordinates of its ends."""
        return Stroke(self.points[linear.points[0]], self.points[linear.points[1]], linear.type == "line")

    def renamed(self, names: Mapping[str, str]) -> Self:
        """Returns the figure with its points renamed."""

        def new(old: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(names.get(name, name) for name in old)

        shapes = (
            replace(s, points=new(s.points))
            if isinstance(s, Linear)
            else replace(s, center=names.get(s.center, s.center))
            for s in self.shapes
        )
        labels = tuple(replace(label, at=new(label.at)) for label in self.labels)
        marks = tuple(replace(mark, at=tuple(map(new, mark.at))) for mark in self.marks)
        points = {names.get(name, name): point for name, point in self.points.items()}
        return replace(self, points=points, shapes=tuple(shapes), labels=labels, written=new(self.written), marks=marks)

    def as_printed(self) -> Self:
        """Returns the figure apart from its picture, with no name for a point that has no letter there."""
        unnamed = self.renamed({name: f"point_{number}" for number, name in enumerate(self.written)})
        return replace(unnamed, picture=None, written=())

    def _extremes(self, shape: Linear | Circle) -> list[complex]:
        if isinstance(shape, Linear):
            return [self.points[name] for name in shape.points]
        return [self.points[shape.center] + sign * shape.radius * (1 + 1j) for sign in (-1, 1)]

    @classmethod
    def from_json(cls, obj: object) -> Self:
        fields = _object(obj, "a figure", ("points",), ("shapes", "labels", "marks", "picture", "written"))
        if not isinstance(fields["points"], Mapping) or not fields["points"]:
            raise FigureError('points must map at least one name to coordinates, as in {"A": [0, 0]}')
        if len(fields["points"]) > MAX_POINTS:
            raise FigureError(f"the figure has {len(fields['points'])} points; the limit is {MAX_POINTS}")
        points = {name: _point(name, place) for name, place in fields["points"].items()}
        return cls(
            points,
            _each(fields, "shapes", MAX_SHAPES, lambda shape: _shape(shape, points)),
            _each(fields, "labels", MAX_LABELS, lambda label: _label(label, points)),
            _picture(fields["picture"]) if "picture" in fields else None,
            _each(fields, "written", MAX_POINTS, lambda name: _names([name], "written", (1,), points)[0]),
            _each(fields, "marks", MAX_MARKS, lambda mark: _mark(mark, points)),
        )

    def to_json(self) -> dict[str, Any]:
        shapes: list[dict[str, Any]] = []
        for shape in self.shapes:
            if isinstance(shape, Linear):
                shapes.append({"type": shape.type, "points": list(shape.points)})
            else:
                shapes.append({"type": "circle", "center": shape.center, "radius": shape.radius})
            if shape.dashed:
                shapes[-1]["style"] = "dashed"
        points = {name: [point.real, point.imag] for name, point in self.points.items()}
        optional = {
            "labels": [{"text": label.text, "at": list(label.at)} for label in self.labels],
            "marks": [{"type": mark.type, "at": list(map(list, mark.at))} for mark in self.marks],
            "picture": list(self.picture or ()),
            "written": list(self.written),
        }
        return {"points": points, "shapes": shapes} | {key: value for key, value in optional.items() if value}


def quote(value: object) -> str:
    """Returns `value` quoted for a message: one short line, safe to encode, that spells no tag or special token."""
    text = reprlib.repr(value).replace("<", "‹").replace(">", "›")
    return text if len(text) <= 40 else text[:37] + "..."


def _object(obj: object, what: str, required: tuple[str, ...], optional: tuple[str, ...] = ()) -> Mapping[str, Any]:
    if not isinstance(obj, Mapping):
        raise FigureError(f"{what} must be an object with {' and '.join(required)}, not {quote(obj)}")
    # Parquet gives every record every field, with null where it has none.
    fields = {key: value for key, value in obj.items() if value is not None}
    for key in fields:
        if key not in required + optional:
            raise FigureError(f"{what} has no field {quote(key)}; its fields are {', '.join(required + optional)}")
    for key in required:
        if key not in fields:
            raise FigureError(f"{what} needs the field {key!r}")
    return fields


def _each(fields: Mapping[str, Any], key: str, limit: int, read: Callable[[object], T]) -> tuple[T, ...]:
    items = fields.get(key, ())
    if not isinstance(items, list | tuple):
        raise FigureError(f"{key} must be a list, not {quote(items)}")
    if len(items) > limit:
        raise FigureError(f"the figure has {len(items)} {key}; the limit is {limit}")
    done: list[T] = []
    for item in items:
        try:
            done.append(read(item))
        except FigureError as error:
            raise FigureError(f"{key}[{len(done)}]: {error}") from None
    return tuple(done)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= MAX_COORDINATE


def _point(name: object, place: Any) -> complex:
    if not (isinstance(name, str) and 0 < len(name) <= MAX_NAME and name.isprintable() and name == name.strip()):
        raise FigureError(f"the name {quote(name)} must be 1 to {MAX_NAME} printable characters, with no space around")
    if not (isinstance(place, list | tuple) and len(place) == 2 and all(map(_is_number, place))):
        raise FigureError(f"point {name} must be [x, y], two numbers within ±{MAX_COORDINATE:g}, not {quote(place)}")
    return complex(*place)


def _picture(size: Any) -> tuple[float, float]:
    if not (isinstance(size, list | tuple) and len(size) == 2 and all(_is_number(side) and side >= 1 for side in size)):
        raise FigureError(f"picture must be [width, height], in pixels, not {quote(size)}")
    return size[0], size[1]


def _names(names: object, key: str, counts: tuple[int, ...], points: Collection[str]) -> tuple[str, ...]:
    if not isinstance(names, list | tuple) or len(names) not in counts:
        wanted = f"{counts[0]} to {counts[-1]}" if len(counts) > 2 else " or ".join(map(str, counts))
        raise FigureError(f"{key} must list {wanted} point names, not {quote(names)}")
    for name in names:
        if not isinstance(name, str) or name not in points:
            raise FigureError(f"there is no point {quote(name)}")
    if len(set(names)) < len(names):
        raise FigureError(f"{key} names a point twice: {quote(names)}")
    return tuple(names)


def _shape(obj: object, points: Collection[str]) -> Linear | Circle:
    if not isinstance(obj, Mapping):
        raise FigureError(f"a shape must be an object with a type, not {quote(obj)}")
    if (kind := obj.get("type")) not in (*LINEARS, "circle"):
        raise FigureError(f"type must be segment, line or circle, not {quote(kind)}")
    required = ("type", "center", "radius") if kind == "circle" else ("type", "points")
    fields = _object(obj, f"a {kind}", required, ("style",))
    if (style := fields.get("style", "solid")) not in STYLES:
        raise FigureError(f"style must be solid or dashed, not {quote(style)}")
    if kind != "circle":
        return Linear(kind, _names(fields["points"], "points", (2,), points), style == "dashed")
    if not _is_number(radius := fields["radius"]) or radius <= 0:
        raise FigureError(f"radius must be a number above 0 and at most {MAX_COORDINATE:g}, not {quote(radius)}")
    return Circle(_names([fields["center"]], "center", (1,), points)[0], float(radius), style == "dashed")


def _label(obj: object, points: Collection[str]) -> Label:
    fields = _object(obj, "a label", ("text", "at"))
    text = str(fields["text"]) if _is_number(fields["text"]) else fields["text"]
    if not isinstance(text, str) or len(text) > MAX_TEXT or re.search("[\ud800-\udfff]", text):
        raise FigureError(f"text must be a string of at most {MAX_TEXT} characters, not {quote(text)}")
    return Label(text, _names(fields["at"], "at", (2, 3), points))


def _mark(obj: object, points: Collection[str]) -> Mark:
    fields = _object(obj, "a mark", ("type", "at"))
    if not isinstance(kind := fields["type"], str) or kind not in MARKS:
        raise FigureError(f"type must be one of {', '.join(MARKS)}, not {quote(kind)}")
    return Mark(kind, _each(fields, "at", MAX_MARKS, lambda names: _names(names, "each item", MARKS[kind], points)))
