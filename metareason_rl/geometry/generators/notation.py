"""Writes exact numbers, and the shorthand that the generators use for mathematics, as LaTeX."""

import math
import re
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache

# O is kept for a circle's centre. I looks like 1, and U like V.
LETTERS = "ABCDEFGHJKLMNPQRSTVWXYZ"
_SYMBOLS = {
    "∠": r"\angle ",
    "△": r"\triangle ",
    "°": r"^\circ",
    "²": "^2",
    "½": r"\frac{1}{2}",
    "·": r"\cdot",
    "⊥": r"\perp",
    "∥": r"\parallel",
    "∼": r"\sim",
    "≅": r"\cong",
    "π": r"\pi",
}
_ROOT = re.compile(r"√\[([^]]*)]")
_QUOTIENT = re.compile(r"(\[[^]]*]|\b\w+)/(\[[^]]*]|\w+)")


@lru_cache(maxsize=2**16)
def simplest_root(numerator: int, denominator: int) -> tuple[int, int, int]:
    """Returns (p, n, q) such that √(numerator/denominator) = p√n/q, with n square-free and p/q in lowest terms."""
    outside, inside, rest, factor = 1, 1, numerator * denominator, 2
    while factor**3 <= rest:
        while rest % factor**2 == 0:
            outside, rest = outside * factor, rest // factor**2
        if rest % factor == 0:
            inside, rest = inside * factor, rest // factor
        factor += 1
    # What is left has at most two prime factors, so it is a square or square-free.
    if math.isqrt(rest) ** 2 == rest:
        outside, rest = outside * math.isqrt(rest), 1
    coefficient = Fraction(outside, denominator)
    return coefficient.numerator, inside * rest, coefficient.denominator


def surd(p: int, n: int, q: int) -> str:
    """Returns p√n/q as LaTeX."""
    top = str(p) if n == 1 else rf"{p if p > 1 else ''}\sqrt{{{n}}}"
    return top if q == 1 else rf"\frac{{{top}}}{{{q}}}"


def latex(text: str, names: dict[str, str]) -> str:
    """Turns the shorthand between dollar signs into LaTeX.

    It renames the points and expands the symbols, `√[…]`, `a/b` and `[…]/[…]`.
    """
    pieces = text.split("$")
    mathematics = _ROOT.sub(r"\\sqrt{\1}", "$".join(pieces[1::2]))
    mathematics = _QUOTIENT.sub(lambda m: rf"\frac{{{m[1].strip('[]')}}}{{{m[2].strip('[]')}}}", mathematics)
    if mathematics:
        pieces[1::2] = mathematics.translate(str.maketrans(_SYMBOLS | names)).split("$")
    return "$".join(pieces)


def listed(items: Sequence[str]) -> str:
    """Joins items as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
