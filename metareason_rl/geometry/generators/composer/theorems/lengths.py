"""Theorems on lengths in triangles and parallelograms."""

from collections.abc import Iterator
from itertools import combinations, permutations

from metareason_rl.geometry.generators.composer.scene import pair
from metareason_rl.geometry.generators.composer.scene_index import Board, sides
from metareason_rl.geometry.generators.composer.steps import Fact, Step, parallel, ratio, sum_of, theorem

_FACTORS = {4: "2 · a", 3: "√[3] · a", 2: "√[2] · a", 4 / 3: "[2 · a]/[√[3]]", 1: "a"}
_FACTORS |= {3 / 4: "[√[3] · a]/[2]", 1 / 2: "[a]/[√[2]]", 1 / 3: "[a]/[√[3]]", 1 / 4: "½ · a"}
"""By the factor's square."""


@theorem()
def segment_sum(b: Board) -> Iterator[Step]:
    for p, m, q in b.betweens:
        three = pair(p, q), pair(p, m), pair(m, q)
        yield from sum_of(*three, "Then <>.")
        for x, y, z in permutations(three):
            yield Step(ratio(x, z), (ratio(x, y),), "Since <0>, <>.")


@theorem("make right triangle ${}$, where the Pythagorean theorem applies")
def pythagoras(b: Board) -> Iterator[Step]:
    for p, v, q in b.right_triangles:
        right, long, legs = b.angle(p, v, q), pair(p, q), (pair(p, v), pair(v, q))
        text = f"In right triangle ${p}{v}{q}$, <>."
        yield Step(long, (*legs, right), text, "√[a² + b²]", p + v + q)
        for leg, other in permutations(legs):
            yield Step(leg, (long, other, right), text, "√[a² - b²]", p + v + q)
            if b.same(*legs):
                text = f"Triangle ${p}{v}{q}$ is right-angled at ${v}$ with <1>, so <>."
                yield Step(leg, (long, ratio(*legs), right), text, "[a]/[√[2]]", p + v + q)


@theorem("make triangle ${}$, whose sides can be tested for a right angle")
def converse_of_pythagoras(b: Board) -> Iterator[Step]:
    for p, v, q in b.right_triangles:
        text = f"Since ${p}{v}² + {v}{q}² = {p}{q}²$, the converse of the Pythagorean theorem gives <>."
        yield Step(b.angle(p, v, q), tuple(sides(p + v + q)), text)


@theorem("make right triangle ${}$, whose angles fix the ratios of its sides")
def special_triangle(b: Board) -> Iterator[Step]:
    for p, v, q in b.right_triangles:
        right, three = b.angle(p, v, q), sides(p + v + q)
        for acute in b.angle(v, p, q), b.angle(v, q, p):
            if b.tidy(acute) in ("30°", "45°", "60°"):
                for side, other in permutations(three, 2):
                    square = (b.value(side) / b.value(other)) ** 2
                    formula = _FACTORS[min(_FACTORS, key=lambda factor: abs(factor - square))]
                    yield Step(
                        side, (other, acute, right), f"In right triangle ${p}{v}{q}$, <1>, so <>.", formula, p + v + q
                    )
                    if side < other and b.tidy(acute) != "45°":
                        text = (
                            f"Right triangle ${p}{v}{q}$ has <0> and <1>, so it is half an equilateral triangle and <>."
                        )
                        yield Step(acute, (side, other, right), text, seen=p + v + q)


@theorem("split triangle ${}$ into two right triangles with a common leg")
def common_leg(b: Board) -> Iterator[Step]:
    for corner in b.right_triangles:
        for v, h, p in corner, corner[::-1]:
            for q in b.lines[pair(h, p)]:
                if (q + h + p in b.betweens or p + h + q in b.betweens) and not b.same(pair(v, p), pair(v, q)):
                    text = f"Here ${v}{h}² = {v}{p}² - {p}{h}² = {v}{q}² - ({p}{q} - {p}{h})²$. Solving gives <>."
                    premises = pair(v, p), pair(p, q), pair(v, q), b.angle(v, h, p)
                    yield Step(pair(p, h), premises, text, "[a² + b² - c²]/[2 · b]", v + p + q + " " + v + h)


@theorem("make right triangle ${}$, where the Pythagorean theorem gives an equation")
def unknown_hypotenuse(b: Board) -> Iterator[Step]:
    for corner in b.right_triangles:
        for p, v, o in corner, corner[::-1]:
            for c in b.lines[pair(v, o)]:
                if c not in (v, o) and b.same(pair(o, c), pair(o, p)):
                    leg = f"{o}{p} - {v}{c}" if b.value(pair(v, c)) < b.value(pair(o, c)) else f"{v}{c} - {o}{p}"
                    text = f"Since <2>, right triangle ${p}{v}{o}$ gives ${o}{p}² = {p}{v}² + ({leg})²$. Solving, <>."
                    premises = pair(p, v), pair(v, c), ratio(pair(o, c), pair(o, p)), b.angle(p, v, o)
                    yield Step(pair(o, p), premises, text, "[a² + b²]/[2 · b]", corner)


@theorem("make triangle ${}$, which has two equal angles and so two equal sides")
def equal_sides(b: Board) -> Iterator[Step]:
    for p, v, q in b.isosceles:
        base = ratio(b.angle(v, p, q), b.angle(v, q, p))
        yield Step(ratio(pair(v, p), pair(v, q)), (base,), f"In triangle ${p}{v}{q}$, <0>, so <>.", seen=p + v + q)


@theorem("give the axis of symmetry of isosceles triangle ${}$")
def isosceles_axis(b: Board) -> Iterator[Step]:
    for p, v, q in b.isosceles:
        for m in b.lines[pair(p, q)]:
            if m not in (p, q) and b.same(pair(p, m), pair(m, q)):
                legs, seen = ratio(pair(v, p), pair(v, q)), f"{p}{v}{q} {v}{m}"
                roles: dict[Fact, str] = {b.angle(v, m, p): "altitude", b.angle(v, m, q): "altitude"}
                roles |= {
                    ratio(pair(p, m), pair(m, q)): "median",
                    ratio(b.angle(p, v, m), b.angle(m, v, q)): "bisector",
                }
                for (fact, role), (premise, known) in permutations(roles.items(), 2):
                    if role != known:
                        text = f"Since <0>, the {known} ${v}{m}$ of triangle ${p}{v}{q}$ is also its {role}, so <>."
                        yield Step(fact, (legs, premise), text, seen=seen)
                        if role != "altitude" and known == "altitude":
                            text = f"The altitude ${v}{m}$ of triangle ${p}{v}{q}$ is also its {role}, so <>."
                            yield Step(legs, (fact, premise), text, seen=seen)


@theorem("give the median to the hypotenuse of right triangle ${}$")
def median_to_hypotenuse(b: Board) -> Iterator[Step]:
    for p, v, q in b.right_triangles:
        for m in b.lines[pair(p, q)]:
            if m not in (p, q) and b.same(pair(p, m), pair(m, q)):
                text = f"${v}{m}$ is the median to the hypotenuse of right triangle ${p}{v}{q}$, so <>."
                premises = b.angle(p, v, q), ratio(pair(p, m), pair(m, q))
                for other in pair(p, q), pair(p, m), pair(m, q):
                    yield Step(ratio(pair(v, m), other), premises, text, seen=p + v + q)


@theorem("give a midline of triangle ${}$")
def midline(b: Board) -> Iterator[Step]:
    halved = [way for three in b.betweens if b.same(pair(*three[:2]), pair(*three[1:])) for way in (three, three[::-1])]
    for (v, m, p), (w, n, q) in permutations(halved, 2):
        if v == w and b.left(v, p, q):
            first, second = ratio(pair(v, m), pair(m, p)), ratio(pair(v, n), pair(n, q))
            text, seen = f"${m}{n}$ is a midline of triangle ${v}{p}{q}$, so <>.", f"{v}{p}{q} {m}{n}"
            for fact in ratio(pair(m, n), pair(p, q)), parallel(b, m + n, p + q):
                yield Step(fact, (first, second), text, seen=seen)
            for fact in second, ratio(pair(m, n), pair(p, q)):
                yield Step(fact, (first, parallel(b, m + n, p + q)), f"Since <0> and <1>, {text}", seen=seen)


def _parallelograms(b: Board) -> Iterator[tuple[str, tuple[Fact, Fact]]]:
    for p, q, r, s in b.quadrilaterals:
        if b.is_parallel(p + q, r + s) and b.is_parallel(q + r, s + p):
            yield p + q + r + s, (parallel(b, p + q, r + s), parallel(b, q + r, s + p))


@theorem("make parallelogram ${}$, whose opposite sides are equal")
def opposite_sides(b: Board) -> Iterator[Step]:
    for corners, premises in _parallelograms(b):
        four = sides(corners)
        angles = [b.angle(*(corners * 2)[start : start + 3]) for start in range(4)]
        for first, second in four[::2], four[1::2]:
            fact = ratio(first, second)
            yield Step(fact, premises, f"In parallelogram ${corners}$, <>.", seen=corners)
            if b.measures(angles[0], 90):
                for three in combinations(angles, 3):
                    yield Step(
                        fact, three, f"${corners}$ has three right angles, so it is a rectangle and <>.", seen=corners
                    )


@theorem("give the diagonals of parallelogram ${}$, which bisect each other")
def diagonals(b: Board) -> Iterator[Step]:
    for corners, premises in _parallelograms(b):
        p, q, r, s = corners
        for m in set(b.lines[pair(p, r)]) & set(b.lines[pair(q, s)]):
            seen = f"{corners} {p}{r} {q}{s}"
            for x, y in (p, r), (q, s):
                text = f"The diagonals of parallelogram ${corners}$ bisect each other, so <>."
                yield Step(ratio(pair(x, m), pair(m, y)), premises, text, seen=seen)
            for x, y in (p, q), (q, r), (r, s), (s, p):
                if b.same(pair(p, q), pair(q, r)):
                    text = f"The diagonals of rhombus ${corners}$ are perpendicular, so <>."
                    yield Step(b.angle(x, m, y), (*premises, ratio(pair(p, q), pair(q, r))), text, seen=seen)
        if b.measures(right := b.angle(p, q, r), 90):
            text = f"The diagonals of rectangle ${corners}$ are equal, so <>."
            yield Step(ratio(pair(p, r), pair(q, s)), (*premises, right), text, seen=corners)
