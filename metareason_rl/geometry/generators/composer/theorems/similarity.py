"""Congruent and similar triangles."""

from collections.abc import Iterator
from itertools import combinations, permutations

from metareason_rl.geometry.generators.composer.scene import pair
from metareason_rl.geometry.generators.composer.scene_index import Board
from metareason_rl.geometry.generators.composer.steps import Fact, Step, ratio, theorem

Matched = list[tuple[str, str]]


def _matching(b: Board, congruent: bool) -> Iterator[tuple[Fact, Matched, Matched]]:
    """Yields each congruence or similarity of triangles, with the matching angles and the sides opposite them."""
    for first, second in b.alike:
        if b.same(pair(*first[:2]), pair(*second[:2])) == congruent:
            turns = [((first * 2)[start : start + 3], (second * 2)[start : start + 3]) for start in range(3)]
            angles = [(b.angle(*x), b.angle(*y)) for x, y in turns]
            opposite = [(pair(x[0], x[2]), pair(y[0], y[2])) for x, y in turns]
            yield ("congruent" if congruent else "similar", first, second), angles, opposite


@theorem("make two congruent triangles")
def congruence(b: Board) -> Iterator[Step]:
    for fact, matched, opposite in _matching(b, congruent=True):
        angles, lengths = [ratio(*two) for two in matched], [ratio(*two) for two in opposite]
        tests = [("SSS", *lengths)]
        for i, j, k in (0, 1, 2), (1, 2, 0), (2, 0, 1):
            tests += [("SAS", lengths[j], angles[i], lengths[k]), ("ASA", angles[j], lengths[i], angles[k])]
            tests += [("AAS", angles[j], angles[k], lengths[side]) for side in (j, k)]
            if b.measures(matched[i][0], 90):
                for leg in (j, k):
                    text = f"Right triangles ${fact[1]}$ and ${fact[2]}$ have <0> and <1>, so <> (hypotenuse and leg)."
                    yield Step(fact, (lengths[i], lengths[leg], *matched[i]), text)
        for name, *premises in tests:
            yield Step(fact, tuple(premises), f"Since <0>, <1> and <2>, <> ({name}).")


@theorem("make two similar triangles")
def similarity(b: Board) -> Iterator[Step]:
    for fact, angles, _ in _matching(b, congruent=False):
        for first, second in combinations(angles, 2):
            yield Step(fact, (ratio(*first), ratio(*second)), "Since <0> and <1>, <>.")


@theorem()
def matching_parts(b: Board) -> Iterator[Step]:
    for fact, angles, opposite in _matching(b, congruent=True):
        for two in angles + opposite:
            yield Step(ratio(*two), (fact,), "Since <0>, <>.")
    for fact, _, opposite in _matching(b, congruent=False):
        for one, other in permutations(opposite, 2):
            yield Step(ratio(*one), (fact, ratio(*other)), "Matching sides are in proportion and <1>, so <>.")
            for (x, y), (u, v) in (one, other), (one[::-1], other[::-1]):
                text = f"Matching sides give $[{x}]/[{y}] = [{u}]/[{v}]$, so <>."
                if x == v:
                    yield Step(x, (y, u, fact), text, "√[a · b]")
                else:
                    yield Step(x, (y, u, v, fact), text, "[a · b]/[c]")
