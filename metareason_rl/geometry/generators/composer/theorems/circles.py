"""Theorems on circles."""

from collections.abc import Iterator
from itertools import combinations, permutations

from metareason_rl.geometry.generators.composer.scene import pair, parsed
from metareason_rl.geometry.generators.composer.scene_index import Board
from metareason_rl.geometry.generators.composer.steps import Fact, Step, adding_to, on, ratio, theorem


def _circles(b: Board) -> list[tuple[str, list[str]]]:
    return [(centre, b.scene.on_circle(centre)) for centre in b.scene.radii]


@theorem()
def radii(b: Board) -> Iterator[Step]:
    for o, points in _circles(b):
        for p in points:
            for x, y in permutations((o, pair(o, p))):
                yield Step(x, (y, *on(o, p)), f"${o}{p}$ is a radius, so <>.", "a")
        for p, q in permutations(points, 2):
            equal = ratio(pair(o, p), pair(o, q))
            yield Step(equal, on(o, p, q), "Radii are equal, so <>.")
            if b.masks["∘" + o]:
                yield Step(on(o, q)[0], (equal, *on(o, p)), "Since <0>, <>.")
            if p + o + q in b.betweens:
                text = f"${p}{q}$ is a diameter, so <>."
                yield Step(pair(p, q), (o, *on(o, p, q)), text, "2 · a")
                yield Step(o, (pair(p, q), *on(o, p, q)), text, "½ · a")


@theorem("put the vertex of a right angle on the circle whose diameter is its hypotenuse")
def converse_of_thales(b: Board) -> Iterator[Step]:
    for o, points in _circles(b):
        if b.masks["∘" + o]:
            for p, q, x in permutations(points, 3):
                if p + o + q in b.betweens:
                    yield Step(
                        on(o, x)[0], (b.angle(p, x, q), *on(o, p, q)), f"Since <0> and ${p}{q}$ is a diameter, <>."
                    )


@theorem("give an angle in a semicircle, which is a right angle")
def thales(b: Board) -> Iterator[Step]:
    for o, points in _circles(b):
        for p, q, x in permutations(points, 3):
            if p + o + q in b.betweens:
                yield Step(b.angle(p, x, q), on(o, p, q, x), f"Since ${p}{q}$ is a diameter, <>.")


@theorem("give a central angle and an inscribed angle on the same arc")
def central_angle(b: Board) -> Iterator[Step]:
    for o, points in _circles(b):
        for p, q, x in permutations(points, 3):
            if p < q and b.left(p, q, o):
                central, inscribed, premises = b.angle(p, o, q), b.angle(p, x, q), on(o, p, q, x)
                near = b.left(p, q, o) == b.left(p, q, x)
                text = "An inscribed angle is half the central angle on its arc, so <>."
                text = text if near else f"$∠{inscribed}$ stands on the major arc ${p}{q}$, so <>."
                yield Step(inscribed, (central, *premises), text, "½ · a" if near else "½ · (360° - a)")
                yield Step(central, (inscribed, *premises), text, "2 · a" if near else "360° - 2 · a")


def _angles_on_chords(b: Board, same_side: bool) -> Iterator[tuple[str, str, str, tuple[Fact, ...]]]:
    for o, points in _circles(b):
        for p, q, x, y in permutations(points, 4):
            if p < q and x < y and (b.left(p, q, x) == b.left(p, q, y)) == same_side:
                yield b.angle(p, x, q), b.angle(p, y, q), p + x + q + y, on(o, p, q, x, y)


@theorem("give two inscribed angles on the same arc")
def same_arc(b: Board) -> Iterator[Step]:
    for first, second, points, premises in _angles_on_chords(b, same_side=True):
        yield Step(ratio(first, second), premises, f"Angles on the same arc ${points[::2]}$ are equal, so <>.")


@theorem("make cyclic quadrilateral ${}$, whose opposite angles add up to $180°$")
def cyclic_quadrilateral(b: Board) -> Iterator[Step]:
    for first, second, corners, premises in _angles_on_chords(b, same_side=False):
        yield from adding_to(
            180, (first, second), f"Quadrilateral ${corners}$ is cyclic, so <>.", *premises, seen=corners
        )


@theorem("give a perpendicular from the centre, which bisects the chord")
def chord_bisector(b: Board) -> Iterator[Step]:
    for o, points in _circles(b):
        for p, m, q in b.betweens:
            if p in points and q in points and m != o and b.left(p, q, o) and b.same(pair(p, m), pair(m, q)):
                halves = ratio(pair(p, m), pair(m, q))
                for right in b.angle(o, m, p), b.angle(o, m, q):
                    yield Step(
                        halves, (right, *on(o, p, q)), "The perpendicular from the centre bisects a chord, so <>."
                    )
                    yield Step(right, (halves, *on(o, p, q)), f"${m}$ is the midpoint of chord ${p}{q}$, so <>.")


def _tangents(b: Board) -> list[tuple[str, ...]]:
    facts = (fact for move in b.scene.moves.values() for fact in parsed(move.facts))
    return [("tangent", line, centre) for line, sign, centre in facts if sign == "|"]


@theorem("give the radius to the point of contact, which is perpendicular to the tangent")
def tangent_radius(b: Board) -> Iterator[Step]:
    for fact in _tangents(b):
        _, (p, t), o = fact
        for ray in b.rays[t]:
            if ray in b.lines[pair(p, t)]:
                yield Step(b.angle(o, t, ray), (fact,), "A tangent is perpendicular to its radius, so <>.")


@theorem("give two tangents from one point")
def equal_tangents(b: Board) -> Iterator[Step]:
    for one, other in combinations(_tangents(b), 2):
        if one[1][1] != other[1][1]:
            for p in set(b.lines[pair(*one[1])]) & set(b.lines[pair(*other[1])]):
                equal = ratio(pair(p, one[1][1]), pair(p, other[1][1]))
                yield Step(equal, (one, other), f"The two tangents from ${p}$ are equal, so <>.")


@theorem("give the central angle of the arc")
def arc_length(b: Board) -> Iterator[Step]:
    for o, points in _circles(b):
        for p, q in combinations(sorted(points), 2):
            if b.left(p, q, o):
                premises = b.angle(p, o, q), o, *on(o, p, q)
                yield Step(f"~{p}{o}{q}", premises, "An arc is its share of the circle, so <>.", "[a]/[360°] · 2π · b")
