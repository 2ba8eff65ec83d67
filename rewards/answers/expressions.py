r"""Evaluates an expression, through latex2sympy2_extended's parser and SymPy's arbitrary-precision arithmetic.

The parser hands its number tokens to `sympify`, reads `2(3)` as 5, and gives `I`, `dx` and `a(b)` meanings that they do
not have in geometry. So it never sees the policy's text, only its shape: operators of our own spelling, with a
placeholder for every number and name. The tree is then evaluated to 300 digits, with variables at a few fixed points.
"""

import functools
import random
import re
from dataclasses import dataclass
from typing import Any

from antlr4 import PredictionMode, Token
from latex2sympy2_extended.latex2sympy2 import _Latex2Sympy

from rewards.answers.precision import EPSILON, MATH

_LARGEST = MATH.mpf(10) ** 80
_MAX_TOKENS, _MAX_DEPTH = 200, 12
_SAMPLES = 6

NUMBER = r"(?:\d+(?:\.\d+)?|\.\d+)"
_FUNCTIONS = ("arcsin", "arccos", "arctan", "sin", "cos", "tan", "cot", "sec", "csc")
_SUBSCRIPT = r"(?:\s*_\s*(?:\{[^{}]*\}|\w))?'*"
_TOKEN = re.compile(
    rf"\s*(?:(?P<number>{NUMBER})|\\?(?P<function>{'|'.join(_FUNCTIONS)})|(?P<sign>\\frac|[-+*/^!√π°|()\[\]{{}}])"
    rf"|(?P<name>(?:m\s*)?∠\s*\d+|(?:(?:m\s*)?[∠⌒]\s*)?(?:[A-Z]{_SUBSCRIPT})+|[a-zα-ω]{_SUBSCRIPT}))"
)
_WORD = re.compile(
    r"(?!abc)(?=[a-z]*[aeiou])[a-z]{3}|[A-Z][a-z]{2}|\t[A-Za-z]{2}|\b(?:is|to|of|in|no|if|so|at|ft|cm|mm|km)\b"
)
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"(?<![\d.,])([1-9]\d{0,2})((?:,\d{3})+)(?![\d,])", lambda m: m[0].replace(",", "")),
        (r"(?<=\d)\.(?=\s*[})])", ""),
        (r"(?<=\d)[eE]([-+]?\d+)$", r"*10^{\1}"),
        (rf"({NUMBER})\s*[°度]\s*({NUMBER})\s*['分]\s*({NUMBER})\s*(?:'\s*'|秒)", r"(\1+\2/60+\3/3600)°"),
        (rf"({NUMBER})\s*[°度]\s*({NUMBER})\s*['分]", r"(\1+\2/60)°"),
        (r"\\frac\s*(\d)", r"\\frac{\1}"),
        (r"(\\frac\s*(?:\{[^{}]*\}|\S))\s*(?<=[}πa-z])\s*(\d)(?!\d)", r"\1{\2}"),
        (r"(?<![\d.^√/])(\d+)[\s又]+(\d+)/(\d+)(?![\d.])", r"\1\\frac{\2}{\3}"),
        (r"(?<![\d.^√/])(\d+)/(\d+) (?=[√π(a-z])", r"\\frac{\1}{\2}"),
    ]
]
_MIXED = re.compile(r"(?P<bound>[\^√_]\s*)?(?<![\d.])(\d+)\s*\\frac\s*\{\s*(\d+)\s*\}\s*\{\s*(\d+)\s*\}")
_CLOSERS = {"(": ")", "[": "]", "{": "}", "|": "|"}


class Unreadable(Exception):
    """Raised when a text is not mathematics that we can read with certainty."""


class Void(Exception):
    """Raised when a text has no value worth comparing: it is undefined, contradicts itself or is too costly."""


@dataclass(frozen=True)
class Expression:
    samples: tuple[Any, ...]
    """The value at each of the fixed points."""
    variables: frozenset[str] = frozenset()
    degrees: bool = False
    """It has a degree sign outside any function."""
    radians: bool = False
    """It has π or an inverse function, so it may be an angle without saying so."""


def evaluate(text: str) -> Expression:
    """Parses a mathematical expression, and returns its values at sample points of its variables."""
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)  # type: ignore[call-overload]
    shape = _Shape(_MIXED.sub(_mixed_number, text))
    tree = _parse(shape.latex)
    variables = frozenset(leaf for leaf in shape.leaves if not re.fullmatch(rf"{NUMBER}|π|°|π/180", leaf))
    try:
        samples = tuple(
            _compute(tree, [_leaf(leaf, sample) for leaf in shape.leaves])
            for sample in range(_SAMPLES if variables else 1)
        )
    except ZeroDivisionError:
        raise Void from None
    radians = "π" in shape.leaves or "arc" in shape.latex
    return Expression(samples if variables else samples * _SAMPLES, variables, "°" in shape.leaves, radians)


def _mixed_number(match: re.Match[str]) -> str:
    bound, whole, top, bottom = match.groups()
    if bound:
        return match[0]
    if int(top) >= int(bottom):
        raise Unreadable  # Nobody writes such a mixed number, and few such a product.
    return rf"({whole}+\frac{{{top}}}{{{bottom}}})"


class _Shape:
    """Respells an expression with every argument in brackets, every product explicit and every leaf a placeholder."""

    def __init__(self, text: str) -> None:
        if _WORD.search(re.sub(rf"\\frac|{'|'.join(_FUNCTIONS)}|_\s*\{{[^{{}}]*\}}", " ", text)):
            raise Unreadable
        self.leaves: list[str] = []
        self._tokens: list[tuple[str, str]] = []
        self._depth = self._in_function = position = 0
        text = text.strip()
        while position < len(text):
            token = _TOKEN.match(text, position)
            if token is None or token.lastgroup is None:
                raise Unreadable
            self._tokens.insert(0, (token.lastgroup, token[token.lastgroup]))
            position = token.end()
        if len(self._tokens) > _MAX_TOKENS:
            raise Void
        self.latex = self._sequence("")

    def _peek(self) -> tuple[str, str]:
        return self._tokens[-1] if self._tokens else ("end", "")

    def _take(self, sign: str) -> bool:
        found = self._peek()[1] == sign
        if found and sign:
            self._tokens.pop()
        return found

    def _sequence(self, closer: str) -> str:
        pieces: list[str] = []
        after_operand = False
        while not (after_operand and self._take(closer)):
            kind, text = self._peek()
            if text in ("+", "-", "*", "/"):
                pieces.append(self._tokens.pop()[1])
                after_operand = False
                continue
            if after_operand:
                # `5 6` is no product, and `1/2π` is read both ways.
                if (kind == "number" and "^{" not in pieces[-1]) or (pieces[-2:-1] == ["/"] and text != "°"):
                    raise Unreadable
                pieces.append("*")
            pieces.append(self._power())
            after_operand = True
        return "".join(pieces)

    def _power(self) -> str:
        base = self._operand()
        if self._take("!"):
            base = f"({base}!)"
        if not self._take("^"):
            return base
        power = f"{base}^{{{'-' if self._take('-') else ''}{self._argument()}}}"
        if self._peek()[1] == "^":
            raise Void
        return power

    def _argument(self) -> str:
        operand = self._operand()
        return operand[1:-1] if operand[0] == "(" else operand

    def _operand(self) -> str:
        kind, text = self._peek()
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise Void
        del self._tokens[-1:]
        if kind in ("number", "name") or text in ("π", "°"):
            latex = self._placeholder("π/180" if text == "°" and self._in_function else canonical(text))
        elif text in _CLOSERS:
            latex = self._sequence(_CLOSERS[text])
            latex = rf"\sqrt{{({latex})^{{{self._placeholder('2')}}}}}" if text == "|" else f"({latex})"
        elif text == "\\frac":
            latex = rf"\frac{{{self._argument()}}}{{{self._argument()}}}"
        elif text == "√":
            index = f"[{self._argument()}]" if self._peek()[1] == "[" else ""
            latex = rf"\sqrt{index}{{{self._argument()}}}"
        elif kind == "function":
            latex = self._function(text)
        else:
            raise Unreadable
        self._depth -= 1
        return latex

    def _placeholder(self, leaf: str) -> str:
        self.leaves.append(leaf)
        return rf"\variable{{v{len(self.leaves) - 1}}}"

    def _function(self, name: str) -> str:
        power = ""
        if self._tokens[-5:] == [("sign", "}"), ("number", "1"), ("sign", "-"), ("sign", "{"), ("sign", "^")]:
            del self._tokens[-5:]
            name = "arc" + name
        elif self._take("^"):
            power = f"^{{{self._argument()}}}"
        self._in_function += 1
        first, bracketed = len(self.leaves), self._peek()[1] in _CLOSERS
        factors = [self._argument()]
        while not bracketed and (self._peek()[0] == "name" or self._peek()[1] in ("π", "°")):
            factors.append(self._operand())
        self._in_function -= 1
        if "arc" not in name + factors[0] and all(re.fullmatch(NUMBER, leaf) for leaf in self.leaves[first:]):
            raise Unreadable  # `sin 40` may be in degrees or in radians.
        return rf"((\{name}({'*'.join(factors)})){power})"


def canonical(name: str) -> str:
    """Returns a name's canonical spelling: one for `AB` and `BA`, `m∠ABC` and `∠CBA`, `x_1` and `x_{1}`."""
    name = re.sub(r"[\s{}]|^m\s*(?=[∠⌒])", "", name)
    if match := re.fullmatch("(∠(?=...$)|⌒|(?=..$))([A-Z]+)", name):
        return match[1] + min(match[2], match[2][::-1])
    return name


@functools.lru_cache(maxsize=4096)
def _parse(latex: str) -> Any:
    # `latex2sympy` starts at a rule that also tries sets, tuples and intervals at every bracket, which can take most of
    # a second. Starting at `expr` needs a private name; the version is pinned, and a property test guards it.
    converter = _Latex2Sympy()
    parser = converter.create_parser(latex)
    parser._interp.predictionMode = PredictionMode.SLL
    try:
        tree = converter.convert_expr(parser.expr())
    except Exception as error:  # The parser raises bare Exceptions.
        raise Unreadable from error
    if parser.getCurrentToken().type != Token.EOF:
        raise Unreadable
    return tree


@functools.lru_cache(maxsize=4096)
def _leaf(text: str, sample: int) -> Any:
    if re.fullmatch(NUMBER, text):
        return MATH.mpf("0" + text)
    constants = {"π": +MATH.pi, "°": MATH.one, "π/180": MATH.pi / 180}
    # Lengths and angles are positive. The scales differ so that `|x - 5|` and `5 - x` do.
    return constants.get(text) or MATH.mpf(random.Random(f"{text} {sample}").uniform(0.5, 1) * (0.4, 3, 24)[sample % 3])


def _compute(node: Any, leaves: list[Any]) -> Any:
    arguments = [_compute(argument, leaves) for argument in node.args]
    if node.is_Symbol:
        value = leaves[int(node.name[1:])]
    elif node.is_Rational:
        value = MATH.mpf(node.p) / node.q
    elif node.is_Add:
        value = MATH.fsum(arguments)
    elif node.is_Mul:
        value = MATH.fprod(arguments)
    elif node.is_Pow:
        if abs(arguments[1]) > 1000:
            raise Void
        value = MATH.power(*arguments)
    elif type(node).__name__ in ("asin", "acos", "atan", *_FUNCTIONS):
        if abs(MATH.im(arguments[0])) > 1000:
            raise Void
        value = getattr(MATH, type(node).__name__)(arguments[0])
    elif type(node).__name__ == "factorial" and MATH.isint(arguments[0]):
        if not 0 <= MATH.re(arguments[0]) <= 1000:
            raise Void
        value = MATH.factorial(arguments[0])
    else:
        raise Unreadable
    if (node.is_Add or node.is_Function) and abs(value) < EPSILON:
        return MATH.zero
    # Inside this range, 300 digits tell a small term from none.
    if value and not 1 / _LARGEST < abs(value) < _LARGEST:
        raise Void
    return value
