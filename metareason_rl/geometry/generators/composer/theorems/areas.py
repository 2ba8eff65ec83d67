"""Theorems on areas."""

from collections.abc import Iterator
from itertools import combinations, permutations

from metareason_rl.geometry.generators.composer.scene import pair
from metareason_rl.geometry.generators.composer.scene_index import Board, area, sides
from metareason_rl.geometry.generators.composer.steps import Step, parallel, ratio, sum_of, theorem


def _heights(b: Board) -> Iterator[tuple[str, str, str]]:
    """Yields each height: a point, the points of a line, and the right angle at the foot of the perpendicular."""
    for v in b.points:
        for apex, along in permutations(b.rays[v], 2):
            if b.measures(right := b.angle(apex, v, along), 90):
                for point in b.lines[pair(apex, v)]:
                    if point != v and b.angle(point, v, along) == right:
                        yield point, b.lines[pair(v, along)], right


@theorem("give triangle ${}$ a base and a height")
def triangle_area(b: Board) -> Iterator[Step]:
    for apex, line, right in _heights(b):
        for p, q in combinations(line, 2):
            size, base, height, seen = area(apex + p + q), pair(p, q), pair(apex, right[1]), apex + p + q
            yield Step(size, (base, height, right), f"With base ${base}$ and height ${height}$, <>.", "½ · a · b", seen)
            for side, other in (base, height), (height, base):
                text = f"Triangle ${seen}$ has base ${base}$ and height ${height}$, so <>."
                yield Step(side, (size, other, right), text, "[2 · a]/[b]", seen)


@theorem("give quadrilateral ${}$ a base and a height")
def trapezoid_area(b: Board) -> Iterator[Step]:
    heights = list(_heights(b))
    for corners in b.quadrilaterals:
        four, size = sides(corners), area(corners)
        for index, base in enumerate(four):
            if not b.is_parallel(base, top := four[index - 2]):
                continue
            for apex, line, right in heights:
                if line == b.lines[base] and apex in b.lines[top]:
                    height, premises = pair(apex, right[1]), [right, parallel(b, base, top)]
                    if b.is_parallel(four[index - 1], four[index - 3]):
                        premises.append(parallel(b, four[index - 1], four[index - 3]))
                        name = "Rectangle" if height in four else "Parallelogram"
                        text = f"{name} ${corners}$ has base ${base}$ and height ${height}$, so <>."
                        yield Step(size, (base, height, *premises), text, "a · b", corners)
                        yield Step(height, (size, base, *premises), text, "[a]/[b]", corners)
                    else:
                        text = f"Trapezoid ${corners}$ has height ${height}$, so <>."
                        yield Step(size, (base, top, height, *premises), text, "½ · (a + b) · c", corners)


@theorem("split the region into parts whose areas can be found")
def area_sum(b: Board) -> Iterator[Step]:
    for p, m, q in b.betweens:
        for v in b.scene.off(p + q):
            yield from sum_of(area(v + p + q), area(v + p + m), area(v + m + q), "Then <>.")
    for corners in b.quadrilaterals:
        for start in range(4):
            p, q, r, s = (corners * 2)[start : start + 4]
            if start < 2:
                yield from sum_of(area(corners), area(p + q + r), area(r + s + p), "Then <>.")
            for v in set(b.lines[pair(p, q)]) & set(b.lines[pair(r, s)]):
                if v + p + q in b.betweens or q + p + v in b.betweens:
                    yield from sum_of(area(v + q + r), area(v + p + s), area(corners), "Then <>.")


@theorem("make triangles with a common height")
def common_height(b: Board) -> Iterator[Step]:
    for p, m, q in b.betweens:
        for v in b.scene.off(p + q):
            for first, second in combinations((pair(p, m), pair(m, q), pair(p, q)), 2):
                text = f"Triangles ${v}{first}$ and ${v}{second}$ have the same height from ${v}$, and <0>, so <>."
                yield Step(ratio(area(v + first), area(v + second)), (ratio(first, second),), text)


@theorem("make two similar triangles")
def similar_areas(b: Board) -> Iterator[Step]:
    for first, second in b.alike:
        for one, other in zip(sides(first), sides(second), strict=True):
            if not b.same(one, other):
                text = "Similar areas are as the squares of matching sides, and <1>, so <>."
                yield Step(ratio(area(first), area(second)), (("similar", first, second), ratio(one, other)), text)


@theorem("give a diagonal that halves parallelogram ${}$")
def half_parallelogram(b: Board) -> Iterator[Step]:
    for corners in b.quadrilaterals:
        four = sides(corners)
        if b.is_parallel(four[0], four[2]) and b.is_parallel(four[1], four[3]):
            premises = parallel(b, four[0], four[2]), parallel(b, four[1], four[3])
            for index, base in enumerate(four):
                for v in b.lines[four[index - 2]]:
                    text = f"Triangle ${v}{base}$ has the base and height of parallelogram ${corners}$, so <>."
                    yield Step(ratio(area(v + base), area(corners)), premises, text, seen=corners)
