"""Compares the figures that several views of one picture gave."""

from metareason_rl.figures.figure import UNNAMED, Figure

_SLACK = 0.025
"""Two points are at one place within this share of the figure's size."""


def agree(first: Figure, second: Figure) -> bool:
    """Returns whether two figures on one picture have the same points, printed names and strokes."""
    twins = {name: _twin(name, first, second) for name in first.points}
    if len(first.points) != len(second.points) or set(twins.values()) != set(second.points):
        return False
    segments = {frozenset(twins[end] for end in linear.points) for linear in first.linears}
    same_segments = segments == {frozenset(linear.points) for linear in second.linears}
    return same_segments and len(first.circles) == len(second.circles)


def _twin(name: str, figure: Figure, other: Figure) -> str | None:
    """Returns the other figure's point that is at the same place and is named in the same way."""
    place = figure.points[name]
    nearest = min(other.points, key=lambda one: abs(other.points[one] - place))
    if abs(other.points[nearest] - place) > _SLACK * figure.bounds.size:
        return None
    if name in figure.written or nearest in other.written:
        alike = name in figure.written and nearest in other.written
    else:
        alike = name == nearest or bool(UNNAMED.fullmatch(name) and UNNAMED.fullmatch(nearest))
    return nearest if alike else None
