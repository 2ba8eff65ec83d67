"""Checks what a solution says of a shape in words: that it is a rectangle, that a point is a midpoint, and the like."""

import re
from collections.abc import Callable, Iterator

from rewards.claims.diagram import Diagram, angle, are_parallel, close, side_lengths
from rewards.claims.phrases import POINT, SEGMENT

Test = Callable[..., bool]


def _is_isosceles(*corners: complex) -> bool:
    a, b, c = sorted(side_lengths(corners))
    return close(a, b) or close(b, c)


def _has_equal_sides(*corners: complex) -> bool:
    return close(min(side_lengths(corners)), max(side_lengths(corners)))


def _is_right(*corners: complex) -> bool:
    a, b, c = sorted(side_lengths(corners))
    return close(a**2 + b**2, c**2)


def _is_midpoint(middle: complex, a: complex, b: complex) -> bool:
    half = abs(a - b) / 2
    return close(abs(middle - a), half) and close(abs(middle - b), half) and are_parallel(middle - a, b - a)


def _quadrilateral(right: bool = False, equal: bool = False) -> Test:
    """Returns the test for a parallelogram that may have right angles or equal sides, with its corners in any order."""

    def test(a: complex, b: complex, c: complex, d: complex) -> bool:
        return any(
            _is_midpoint((q + s) / 2, p, r)
            and (not right or close(angle(p, q, r), 90))
            and (not equal or _has_equal_sides(p, q, r, s))
            for p, q, r, s in ((a, b, c, d), (a, b, d, c), (a, c, b, d))
        )

    return test


def _bisects(start: complex, end: complex, a: complex, vertex: complex, b: complex) -> bool:
    far = max(start, end, key=lambda place: abs(place - vertex))
    return close(angle(a, vertex, far), angle(far, vertex, b))


_IS = r"(?<!\bof )(?<!\bon )(?<!\bin )(?<![A-Za-z∠△的])"
_TRIANGLE, _FOUR = rf"{_IS}△?((?:{POINT}){{3}}) ≐ ?(?:an? )?", rf"{_IS}((?:{POINT}){{4}}) ≐ ?(?:an? )?"
_PROPERTIES: list[tuple[str, Test]] = [
    (rf"{_TRIANGLE}(?:isosceles|等腰)", _is_isosceles),
    (rf"{_TRIANGLE}(?:equilateral|等边)", _has_equal_sides),
    (rf"{_TRIANGLE}(?:right triangle|right-angled|直角三角形)", _is_right),
    (rf"{_FOUR}(?:parallelogram|平行四边形)", _quadrilateral()),
    (rf"{_FOUR}(?:rectangle|矩形)", _quadrilateral(right=True)),
    (rf"{_FOUR}(?:rhombus|菱形)", _quadrilateral(equal=True)),
    (rf"{_FOUR}(?:square|正方形)", _quadrilateral(right=True, equal=True)),
    (rf"{_IS}(?<!、)({POINT}) ≐ ?(?:the midpoint of ({SEGMENT})|({SEGMENT}) ?的?中点)", _is_midpoint),
    (rf"{_IS}({SEGMENT}) ?(?:bisects |平分)∠((?:{POINT}){{3}})", _bisects),
]


def properties(text: str, start: int, end: int, diagram: Diagram) -> Iterator[tuple[re.Match[str], bool]]:
    """Yields each property that a stretch of the text states and the diagram can settle, and whether it holds."""
    for pattern, test in _PROPERTIES:
        for match in re.compile(pattern).finditer(text, start, end):
            places = [diagram.places(name) for name in match.groups() if name]
            if all(places):
                yield match, test(*(place for group in places for place in group or ()))
