"""Tests whether two figures are the same but for their pose, and alters a figure so that it is not."""

import itertools
import random
from collections.abc import Callable, Iterator
from dataclasses import replace

import networkx

from metareason_rl.figures.figure import UNNAMED, Figure, Linear
from metareason_rl.figures.plane import relative, unit, within

TOLERANCE = 0.025
"""A point lies on a shape within this share of the figure's size. Annotated figures are no more exact than that."""


def _graph(figure: Figure) -> networkx.Graph:
    """Returns a figure's incidences as a graph.

    Points, and a node for each drawn piece between neighbours, each straight join of pieces, and each circle.
    """
    near = TOLERANCE * figure.bounds.size
    graph, neighbours = networkx.Graph(), networkx.Graph()
    for name in figure.points:
        graph.add_node(name, kind="" if UNNAMED.fullmatch(name) else name)
    for linear in figure.linears:
        start, end, endless = figure.stroke(linear)
        places = {name: relative(point, start, end) for name, point in figure.points.items()}
        on = [n for n, p in places.items() if abs(p.imag) <= near and (endless or within(p, 0, abs(end - start), near))]
        neighbours.add_edges_from(itertools.pairwise(sorted(on, key=lambda name: places[name].real)))

    def relate(kind: str, members: list[str], special: str | None = None) -> None:
        node = (kind, special, frozenset(members))
        graph.add_node(node, kind=f"({kind})")
        graph.add_edges_from(((node, name) for name in members), special=False)
        if special:
            graph.add_edge(node, special, special=True)

    for pair in neighbours.edges:
        relate("piece", list(pair))
    for middle in neighbours:
        for first, second in itertools.combinations(neighbours[middle], 2):
            point, ends = figure.points[middle], (figure.points[first], figure.points[second])
            if abs(relative(point, *ends).imag) <= near and within(point, *ends, 0):
                relate("straight", [first, second], middle)
    for circle in figure.circles:
        centre = figure.points[circle.center]
        relate(
            "circle",
            [n for n, p in figure.points.items() if abs(abs(p - centre) - circle.radius) <= near],
            circle.center,
        )
    return graph


def same_figure(first: Figure, second: Figure) -> bool:
    """Returns whether two figures have the same named points, shapes and incidences.

    Lengths, angles, labels and how lines are cut up do not count.
    """
    return networkx.is_isomorphic(_graph(first), _graph(second), dict.__eq__, dict.__eq__)


def _without_a_shape(figure: Figure, rng: random.Random) -> Figure:
    gone = rng.choice(figure.shapes)
    return replace(figure, shapes=tuple(shape for shape in figure.shapes if shape != gone))


def _with_another_segment(figure: Figure, rng: random.Random) -> Figure:
    return replace(figure, shapes=(*figure.shapes, Linear("segment", tuple(rng.sample(sorted(figure.points), 2)))))


def _with_names_swapped(figure: Figure, rng: random.Random) -> Figure:
    first, second = rng.sample(sorted(figure.points), 2)
    return figure.renamed({first: second, second: first})


def _with_a_point_moved(figure: Figure, rng: random.Random) -> Figure:
    name = rng.choice(sorted(figure.points))
    shift = 0.2 * figure.bounds.size * unit(complex(rng.gauss(), rng.gauss()))
    return replace(figure, points={**figure.points, name: figure.points[name] + shift})


ALTERATIONS: dict[str, Callable[[Figure, random.Random], Figure]] = {
    "shape_removed": _without_a_shape,
    "segment_added": _with_another_segment,
    "names_swapped": _with_names_swapped,
    "point_moved": _with_a_point_moved,
}


def alterations(figure: Figure, rng: random.Random) -> Iterator[tuple[str, Figure]]:
    """Returns altered figures whose topology really differs, at most one of each kind, in random order."""
    if len(figure.points) > 1 and figure.shapes:
        for kind in rng.sample(sorted(ALTERATIONS), len(ALTERATIONS)):
            tries = (ALTERATIONS[kind](figure, rng) for _ in range(10))
            if altered := next((other for other in tries if not same_figure(figure, other)), None):
                yield kind, altered
