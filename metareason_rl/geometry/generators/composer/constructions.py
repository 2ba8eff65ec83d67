"""Defines the ways to add a point `n` to a scene. A question can state some, and a solver can draw some with tools."""

import cmath
import math
from collections.abc import Callable
from itertools import combinations
from typing import Any

from metareason_rl.figures.plane import foot, unit
from metareason_rl.geometry.generators.composer.scene import Move, Scene, pair
from metareason_rl.geometry.generators.plane import along, crossing, polar

Construction = Callable[[Scene, str], Move]
STATED: dict[Construction, float] = {}
AUXILIARY: dict[Construction, float] = {}
TOOLS: dict[Construction, set[str]] = {}


def construction(stated: float = 0, auxiliary: float = 0, tools: str = "") -> Callable[[Construction], Construction]:
    """Registers a construction, with its weights in questions and in solutions, and the tools that it needs."""

    def register(function: Construction) -> Construction:
        for weights, weight in (STATED, stated), (AUXILIARY, auxiliary):
            if weight:
                weights[function] = weight
        TOOLS[function] = set(tools.split())
        return function

    return register


def _linear(s: Scene, side: str, place: complex | None = None) -> dict[str, Any]:
    return {"type": "segment" if place is None or s.holds(side, place) else "line", "points": list(side)}


def _towards(s: Scene, side: str, place: complex) -> str:
    """Returns a side, named in the direction in which it is extended to reach a place."""
    return side if along(place, s[side[0]], s[side[1]]) > 0 else side[::-1]


def _reaching(s: Scene, side: str, place: complex) -> str:
    return f"${side}$" if s.holds(side, place) else f"the extension of ${_towards(s, side, place)}$"


def _meeting(s: Scene, a: complex, b: complex, side: str) -> complex:
    s.need(abs((unit(b - a) / unit(s[side[1]] - s[side[0]])).imag) > 0.2)
    return crossing(a, b, s[side[0]], s[side[1]])


@construction(stated=3)
def point_on_side(s: Scene, n: str) -> Move:
    a, b = s.shuffled(side := s.pick(s.sides()))
    if s.by_angles:
        p = s.pick(s.off(side))
        way = (s[a] - s[p]) * polar(1, math.copysign(s.degrees(15, 70), ((s[b] - s[p]) / (s[a] - s[p])).imag))
        place = _meeting(s, s[p], s[p] + way, side)
    else:
        place = s[a] + unit(s[b] - s[a]) * s.integer(1, 1.5 * s.length(side))
    where = _reaching(s, side, place)
    return Move({n: place}, side + n, says=(f"${n}$ lies on {where}", f"${n}$ is a point on {where}"))


@construction(stated=1.2)
def dividing_point(s: Scene, n: str) -> Move:
    s.need(not s.by_angles)
    (a, b), (p, q) = s.shuffled(side := s.pick(s.sides())), s.choice((2, 1), (2, 1), (3, 1), (3, 2), (4, 3))
    says: tuple[str, ...] = (f"${n}$ lies on ${side}$ so that ${a}{n} : {n}{b} = {p} : {q}$",)
    if q == 1:
        says += (f"${n}$ is the point on ${side}$ with ${a}{n} = {p}{n}{b}$",)
    return Move({n: s[a] + (s[b] - s[a]) * p / (p + q)}, side + n, f"{a}{n}:{n}{b}", says)


@construction(stated=5, auxiliary=5, tools="draw_midpoint")
def midpoint(s: Scene, n: str) -> Move:
    halved = [
        p + q for line in s.lines for p, m, q in combinations(line, 3) if math.isclose(s.length(p + m), s.length(m + q))
    ]
    midlines = [side for side in s.sides() + s.unjoined() if any(len({*side, *other}) == 3 for other in halved)]
    a, b = side = s.pick(midlines or s.sides())
    because = f"${n}$ is the midpoint of ${side}$"
    return Move(
        {n: (s[a] + s[b]) / 2},
        side + n,
        f"{a}{n}={n}{b}",
        (because, because, f"the midpoint of ${side}$ is ${n}$"),
        f"${n}$ lies on ${side}$",
        because=because,
        order=s.choice(f"Mark the midpoint ${n}$ of ${side}$.", f"Let ${n}$ be the midpoint of ${side}$."),
        calls=(("draw_midpoint", {"start": a, "end": b, "name": n}),),
    )


@construction(stated=2.5, auxiliary=7, tools="draw_perpendicular_to_linear")
def perpendicular(s: Scene, n: str) -> Move:
    off = s.off(side := s.pick(s.sides()))
    p = "O" if "O" in off and s.chance(0.6) else s.pick(off)
    where = _reaching(s, side, place := foot(s[p], s[side[0]], s[side[1]]))
    return Move(
        {n: place},
        f"{side}{n} {p}{n}",
        f"{p}{n}⊥{side}",
        (
            f"${n}$ is the foot of the perpendicular from ${p}$ to {where}",
            f"${p}{n}$ is perpendicular to {where} at ${n}$",
        ),
        f"${n}$ lies on {where}",
        order=s.choice(
            f"Drop the perpendicular from ${p}$ to {where}, with foot ${n}$.",
            f"Draw ${p}{n}$ perpendicular to {where} at ${n}$.",
        ),
        calls=(("draw_perpendicular_to_linear", {"point": p, "linear": _linear(s, side, place), "name": n}),),
    )


@construction(stated=2, auxiliary=3, tools="draw_angle_bisector")
def bisector(s: Scene, n: str) -> Move:
    a, b = side = s.pick(s.sides())
    v = s.pick([v for v in s.off(side) if pair(v, a) in s.masks and pair(v, b) in s.masks])
    because = f"${v}{n}$ bisects $∠{a}{v}{b}$"
    return Move(
        {n: s[a] + (s[b] - s[a]) * s.length(v + a) / (s.length(v + a) + s.length(v + b))},
        f"{side}{n} {v}{n} {v}{a} {v}{b}",
        f"{a}{v}{n}={n}{v}{b}",
        (f"the bisector of $∠{a}{v}{b}$ meets ${side}$ at ${n}$", f"${n}$ lies on ${side}$, and {because}"),
        f"${n}$ lies on ${side}$",
        because=because,
        order=f"Draw the bisector of $∠{a}{v}{b}$, meeting ${side}$ at ${n}$.",
        calls=(("draw_angle_bisector", {"start": a, "vertex": v, "end": b, "name": n}),),
    )


@construction(stated=3, auxiliary=4, tools="draw_intersection_point")
def intersection(s: Scene, n: str) -> Move:
    lines = s.sides() + s.unjoined() * s.chance(0.6)
    first, second = s.pick([(a, b) for a, b in combinations(lines, 2) if set(b) <= set(s.off(a))])
    place = _meeting(s, s[first[0]], s[first[1]], second)
    short = [f"${_towards(s, side, place)}$" for side in (first, second) if not s.holds(side, place)]
    whole = [f"${side}$" for side in (first, second) if s.holds(side, place)]
    new = [f"${side}$" for side in (first, second) if side not in s.masks]
    s.need(len(new) < 2 or not short)
    if len(short) == 1:
        says = (
            f"the extension of {short[0]} meets {whole[0]} at ${n}$",
            f"{short[0]} extended meets {whole[0]} at ${n}$",
        )
        order = f"Extend {short[0]} to meet {whole[0]} at ${n}$."
    elif short:
        says = (f"the extensions of {short[0]} and {short[1]} meet at ${n}$",) * 2
        order = f"Extend {short[0]} and {short[1]} to meet at ${n}$."
    else:
        says = (f"{whole[0]} and {whole[1]} meet at ${n}$", f"{whole[0]} crosses {whole[1]} at ${n}$")
        order = f"Let {whole[0]} and {whole[1]} meet at ${n}$."
    call = {"first": _linear(s, first, place), "second": _linear(s, second, place), "name": n}
    order = f"Join {' and '.join(new)}. {order}" if new else order
    return Move(
        {n: place}, f"{first}{n} {second}{n}", says=says, order=order, calls=(("draw_intersection_point", call),)
    )


@construction(stated=1.5, auxiliary=4, tools="draw_parallel draw_intersection_point")
def parallel(s: Scene, n: str) -> Move:
    p = s.pick(s.off(side := s.pick(s.sides())))
    other = s.pick([line for line in s.sides() if line != side and p in s.off(line)])
    where = _reaching(s, other, place := _meeting(s, s[p], s[p] + s[side[1]] - s[side[0]], other))
    helper = "WXYZ"[len(s.moves) - 1]  # the tool names a second point on its line
    line = {"type": "line", "points": [p, helper]}
    return Move(
        {n: place},
        f"{other}{n} {p}{n} {side}",
        f"{p}{n}∥{side}",
        (
            f"the line through ${p}$ parallel to ${side}$ meets {where} at ${n}$",
            f"${n}$ lies on {where} so that ${p}{n} ∥ {side}$",
        ),
        f"${n}$ lies on {where}",
        order=f"Through ${p}$ draw the parallel to ${side}$, meeting {where} at ${n}$.",
        calls=(
            ("draw_parallel", {"point": p, "linear": _linear(s, side), "name": helper}),
            ("draw_intersection_point", {"first": line, "second": _linear(s, other, place), "name": n}),
        ),
    )


@construction(stated=2)
def equal_distance(s: Scene, n: str) -> Move:
    a, b = s.shuffled(side := s.pick(s.sides()))
    p = s.pick(s.off(side))
    nearest, middle = foot(s[p], s[a], s[b]), (s[a] + s[p]) / 2
    match s.choice("from the end", "from the point", "between"):
        case "from the end":
            place, lines, fact = (
                s[a] + unit(s[b] - s[a]) * s.length(a + p) * s.choice(1, 1, -1),
                a + p,
                f"{a}{n}={a}{p}",
            )
        case "from the point":
            place, lines, fact = 2 * nearest - s[a], f"{p}{a} {p}{n}", f"{p}{n}={p}{a}"
        case _:
            place, lines, fact = _meeting(s, middle, middle + (s[p] - s[a]) * 1j, side), p + n, f"{n}{a}={n}{p}"
    plain, equation = f"${n}$ lies on {_reaching(s, side, place)}", fact.replace("=", " = ")
    says = (f"{plain} so that ${equation}$", f"{plain}, and ${equation}$")
    return Move({n: place}, f"{side}{n} {lines}", fact, says, plain)


@construction(stated=6)
def point_on_circle(s: Scene, n: str) -> Move:
    s.need("O" in s.radii)
    p, q = s.shuffled(on := s.on_circle("O"))[0], s.pick(on)
    turn = math.radians(2 * s.integer(18, 80) if s.by_angles else s.choice(60, 90, 120))
    if not s.by_angles and s.chance(0.8):
        turn = 2 * math.asin(s.integer(1, 1.95 * s.radii["O"]) / s.radii["O"] / 2)
    place = s["O"] + (s[p] - s["O"]) * cmath.rect(1, turn * s.choice(1, -1))
    says = (f"${n}$ is another point on the circle", f"${n}$ also lies on the circle")
    return Move({n: place}, f"{p}{n} {q}{n}", f"{n}∘O", says)


@construction(stated=3, auxiliary=12, tools="draw_circle_intersection")
def meeting_circle(s: Scene, n: str) -> Move:
    s.need("O" in s.radii)
    a, b = side = s.pick([pair("O", name) for name in s.on_circle("O")] if s.chance(0.6) else s.sides())
    nearest = foot(s["O"], s[a], s[b])
    s.need((depth := s.radii["O"] ** 2 - abs(nearest - s["O"]) ** 2) > 0.01)
    places = [nearest + sign * math.sqrt(depth) * unit(s[b] - s[a]) for sign in (1, -1)]
    place = s.pick([place for place in places if all(abs(place - other) > 1e-6 for other in s.points.values())])
    # Of two new crossings, the tool takes the farther one.
    side = side if place == places[0] else side[::-1]
    says = f"{_reaching(s, side, place)} meets the circle at ${n}$"
    order = f"Let ${side}$ meet" if s.holds(side, place) else f"Extend ${_towards(s, side, place)}$ to meet"
    return Move(
        {n: place},
        side + n,
        f"{n}∘O",
        (says,),
        order=("" if pair(a, b) in s.masks else f"Join ${side}$. ") + f"{order} the circle at ${n}$.",
        calls=(("draw_circle_intersection", {"linear": _linear(s, side, place), "center": "O", "name": n}),),
    )


@construction(stated=3)
def tangent_at_point(s: Scene, n: str) -> Move:
    s.need("O" in s.radii)
    t = s.pick(s.on_circle("O"))
    side = s.pick([line for line in s.sides() if t in s.off(line)])
    where = _reaching(s, side, place := _meeting(s, s[t], s[t] + (s[t] - s["O"]) * 1j, side))
    says = (
        f"the tangent at ${t}$ meets {where} at ${n}$",
        f"${n}$ lies on {where}, and ${n}{t}$ touches the circle at ${t}$",
    )
    return Move({n: place}, f"{side}{n} {t}{n}", f"{n}{t}|O", says)


@construction(auxiliary=12, tools="draw_circle")
def hidden_circle(s: Scene, n: str) -> Move:
    s.need(s.by_angles and not s.radii)
    found = []
    for centre in s.points:
        for p in s.points:
            if p != centre and sum(math.isclose(s.length(centre + q), s.length(centre + p)) for q in s.points) > 2:
                found.append(centre + p)
    centre, p = circle = s.pick(found)
    order = f"Draw the circle with centre ${centre}$ through ${p}$."
    call = {"center": centre, "through": p}
    return Move({}, "", f"{p}∘{centre}", circle=circle, order=order, calls=(("draw_circle", call),))
