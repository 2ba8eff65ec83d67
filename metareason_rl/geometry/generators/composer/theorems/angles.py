"""Theorems on angles and parallels."""

from collections.abc import Iterator
from itertools import combinations, permutations, product

from metareason_rl.geometry.generators.composer.scene import pair
from metareason_rl.geometry.generators.composer.scene_index import Board
from metareason_rl.geometry.generators.composer.steps import Fact, Step, adding_to, parallel, ratio, sum_of, theorem


@theorem()
def adjacent_angles(b: Board) -> Iterator[Step]:
    for large, middle, small in b.fans:
        if b.measures(large, 180):
            obvious = b.measures(small, 90)
            yield from adding_to(180, (middle, small), "" if obvious else "By the angles on a straight line, <>.")
        elif not b.measures(large, b.value(middle) + b.value(small)):
            if b.tidy(small):
                yield from adding_to(360, (large, middle, small), f"Around ${large[1]}$, <>.")
        else:
            if b.tidy(small):
                yield from sum_of(large, middle, small, "Then <>.")
            if b.same(middle, small):
                for half in middle, small:
                    yield Step(large, (half, ratio(middle, small)), "Since <1>, <>.", "2 · a")
                    yield Step(half, (large, ratio(middle, small)), "Since <1>, <>.", "½ · a")


@theorem()
def vertical_angles(b: Board) -> Iterator[Step]:
    for (p, v, q), (r, w, s) in combinations(b.betweens, 2):
        if v == w and b.left(p, q, r):
            for x, y in (r, s), (s, r):
                yield Step(ratio(b.angle(p, v, x), b.angle(q, v, y)), (), "Vertical angles are equal, so <>.")


@theorem("make triangle ${}$, whose angles add up to $180°$")
def angle_sum(b: Board) -> Iterator[Step]:
    for p, q, r in b.triangles:
        angles = b.angle(p, q, r), b.angle(q, r, p), b.angle(r, p, q)
        if all(map(b.tidy, angles)):
            yield from adding_to(180, angles, f"In triangle ${p}{q}{r}$, <>.", seen=p + q + r)


@theorem("make triangle ${}$, which has a useful exterior angle")
def exterior_angle(b: Board) -> Iterator[Step]:
    for p, v, q in b.corners:
        if b.tidy(first := b.angle(v, p, q)) and b.tidy(second := b.angle(v, q, p)):
            for near, far in (p, q), (q, p):
                for outer in (b.angle(ray, v, far) for ray in b.beyond(near, v)):
                    text = f"$∠{outer}$ is an exterior angle of triangle ${p}{v}{q}$, so <>."
                    yield from sum_of(outer, first, second, text, p + v + q)


@theorem("close quadrilateral ${}$, whose angles add up to $360°$")
def quadrilateral_sum(b: Board) -> Iterator[Step]:
    for corners in b.quadrilaterals:
        angles = tuple(b.angle(*(corners * 2)[start : start + 3]) for start in range(4))
        if all(map(b.tidy, angles)):
            yield from adding_to(360, angles, f"In quadrilateral ${corners}$, <>.", seen=corners)


def _transversals(b: Board) -> Iterator[tuple[Fact, str, str, str, str, bool]]:
    """Yields each transversal PQ of two parallel lines.

    X and P are on one of two parallels, Q and Y on the other. Last is whether X and Y are on one side of PQ.
    """
    for first, second in b.parallels:
        fact = parallel(b, first[:2], second[:2])
        for p, q in product(first, second):
            for x, y in product(b.rays[p], b.rays[q]):
                if x in first and y in second:
                    yield fact, x, p, q, y, b.left(p, q, x) == b.left(p, q, y)


@theorem("give equal angles between parallel lines")
def parallel_angles(b: Board) -> Iterator[Step]:
    for fact, x, p, q, y, same_side in _transversals(b):
        if not same_side:
            yield Step(ratio(b.angle(x, p, q), b.angle(p, q, y)), (fact,), "Since <0>, <> (alternate angles).")
            continue
        for near, v, w, far in (x, p, q, y), (y, q, p, x):
            for ray in b.beyond(w, v):
                equal = ratio(b.angle(near, v, ray), b.angle(v, w, far))
                yield Step(equal, (fact,), "Since <0>, <> (corresponding angles).")


@theorem("give co-interior angles between parallel lines")
def co_interior_angles(b: Board) -> Iterator[Step]:
    for fact, x, p, q, y, same_side in _transversals(b):
        if same_side:
            yield from adding_to(180, (b.angle(x, p, q), b.angle(p, q, y)), "Since <1>, <> (co-interior angles).", fact)


@theorem("give two lines that are perpendicular to a third, and so parallel")
def two_perpendiculars(b: Board) -> Iterator[Step]:
    for fact, x, p, q, y, _ in _transversals(b):
        if b.measures(first := b.angle(x, p, q), 90):
            yield Step(fact, (first, b.angle(p, q, y)), f"Two perpendiculars to ${p}{q}$ are parallel, so <>.")


@theorem()
def parallel_to_both(b: Board) -> Iterator[Step]:
    for one, other in combinations(b.parallels, 2):
        if len(ends := sorted(set(one) ^ set(other))) == 2:
            premises = tuple(parallel(b, first[:2], second[:2]) for first, second in (one, other))
            yield Step(parallel(b, ends[0][:2], ends[1][:2]), premises, "Since <0> and <1>, <>.")


@theorem("make isosceles triangle ${}$, with equal base angles")
def base_angles(b: Board) -> Iterator[Step]:
    for p, v, q in b.isosceles:
        legs, apex, base = ratio(pair(v, p), pair(v, q)), b.angle(p, v, q), (b.angle(v, p, q), b.angle(v, q, p))
        yield Step(ratio(*base), (legs,), "Since <0>, <>.", seen=p + v + q)
        for angle in base:
            text = f"Triangle ${p}{v}{q}$ is isosceles with <1>, so <>."
            yield Step(angle, (apex, legs), text, "[180° - a]/[2]", p + v + q)
            yield Step(apex, (angle, legs), text, "180° - 2 · a", p + v + q)


@theorem("give two angles with the same complement")
def equal_complements(b: Board) -> Iterator[Step]:
    pairs = [(b.angle(v, p, q), b.angle(v, q, p), b.angle(p, v, q)) for p, v, q in b.right_triangles]
    pairs += [
        (middle, small, large) for large, middle, small in b.fans if b.measures(large, 90) and b.value(middle) < 90
    ]
    for p, v, q in b.betweens:
        for x, y in permutations([ray for ray in b.rays[v] if b.left(p, q, ray)], 2):
            if (
                b.left(p, q, x) == b.left(p, q, y)
                and b.measures(right := b.angle(x, v, y), 90)
                and b.left(v, x, p) != b.left(v, x, y)
            ):
                pairs.append((b.angle(p, v, x), b.angle(y, v, q), right))
    partners: dict[str, list[tuple[str, str]]] = {}
    for first, second, right in pairs:
        partners.setdefault(first, []).append((second, right))
        partners.setdefault(second, []).append((first, right))
    for common, found in partners.items():
        for (first, one), (second, other) in combinations(found, 2):
            if first != second and one != other:
                text = f"Since <0> and <1>, both $∠{first}$ and $∠{second}$ are complements of $∠{common}$, so <>."
                yield Step(ratio(first, second), (one, other), text, seen=f"{common[:2]} {common[1:]}")
