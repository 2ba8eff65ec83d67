"""A table with small objects, and the large ones that hide some of them. Lengths are in sides of a small block."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from metareason_rl.config.environments import Attribute

Colour = Literal["red", "green", "blue", "yellow", "purple", "cyan"]
Shape = Literal["block", "cylinder", "sphere"]
Size = Literal["small", "tall", "flat"]
Position = tuple[float, float]
VALUES: dict[Attribute, tuple[str, ...]] = {"colour": get_args(Colour), "shape": get_args(Shape)}

CELL = 4.4
"""The side of the square of table that one spot has to itself."""
WIDTHS: dict[Size, float] = {"small": 1.0, "tall": 2.0, "flat": 3.7}
HEIGHTS: dict[Size, float] = {"small": 1.0, "tall": 3.3, "flat": 0.5}


@dataclass(frozen=True)
class Thing:
    """A small object. Questions are about these alone."""

    colour: Colour
    shape: Shape

    def __str__(self) -> str:
        return f"a small {self.colour} {self.shape}"


@dataclass(frozen=True)
class Cover:
    """A large object that hides a spot.

    A tall object stands in front of its spot, which may be empty. A flat one is stacked on the thing there.
    """

    colour: Colour
    shape: Literal["block", "cylinder"]
    size: Literal["tall", "flat"]
    at: Position

    def __str__(self) -> str:
        return f"{self.size} {self.colour} {self.shape}"

    @property
    def where(self) -> str:
        return f"{'behind' if self.size == 'tall' else 'under'} the {self}"


@dataclass(frozen=True)
class Spot:
    """A place where a small object is, or could be."""

    at: Position
    thing: Thing | None
    cover: Cover | None = None


@dataclass(frozen=True)
class Scene:
    table: tuple[float, float]
    spots: tuple[Spot, ...]
    free: tuple[Position, ...]
    """Where objects can be moved to."""
    seed: int
    """Of each step's options."""


class Body(NamedTuple):
    """An object as it now stands."""

    spot: int
    size: Size
    colour: str
    shape: str
    at: Position
    above: float = 0.0
    """The height of its underside."""
