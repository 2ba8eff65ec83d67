"""Recognises the numbers that a textbook would print. A solution passes through no others."""

import math
from functools import lru_cache

from metareason_rl.geometry.generators.notation import simplest_root, surd

_CLOSE = 1e-10
_SUMS = {round(b * math.sqrt(n) % 1, 8): (b, n) for n in (2, 3) for b in range(-40, 41) if b}
"""b√n by its fractional part."""


def same(a: float, b: float) -> bool:
    """Returns whether two numbers are equal but for rounding."""
    return abs(a - b) <= _CLOSE * (1 + abs(b))


@lru_cache(maxsize=4096)
def number(value: float) -> str | None:
    """Returns a positive value as LaTeX, if it is a small p√n/q or a + b√n."""
    for denominator in (1, 2, 3, 4, 5, 6, 8, 13):
        square = (value * denominator) ** 2
        if square > 0.5 and same(math.sqrt(round(square)) / denominator, value):
            p, n, q = simplest_root(round(square), denominator**2)
            small = p <= 600 if n == 1 else p <= 200 and n <= 130 if q == 1 else p <= 50 and n <= 21 and q <= 5
            return surd(p, n, q) if small else None
    if found := _SUMS.get(round(value % 1, 8)):
        b, n = found
        a, root = round(value - b * math.sqrt(n)), surd(abs(b), n, 1)
        return f"{root} - {-a}" if a < 0 else f"{a} {'+' if b > 0 else '-'} {root}"
    return None


def degrees(value: float) -> str | None:
    """Returns an angle as text, if it is a whole number of degrees between 0 and 180."""
    return f"{round(value)}°" if same(round(value), value) and 0 < round(value) < 180 else None


def times_pi(value: float) -> str | None:
    """Returns a value as LaTeX, if it is a small fraction of π."""
    if not (found := fraction(value / math.pi, 60)) or found[1] > 9:
        return None
    top = f"{found[0] if found[0] > 1 else ''}π"
    return top if found[1] == 1 else rf"\frac{{{top}}}{{{found[1]}}}"


@lru_cache(maxsize=4096)
def fraction(value: float, most: int = 16) -> tuple[int, int] | None:
    """Returns the value in lowest terms, if neither term is above `most`."""
    for denominator in range(1, most + 1):
        if (numerator := round(value * denominator)) > most:
            break
        if numerator and same(numerator / denominator, value):
            return numerator, denominator
    return None
