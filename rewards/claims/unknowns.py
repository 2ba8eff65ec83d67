"""Follows a solution's unknowns: what `x` stands for in the figure, and whether `x = 5` solves the lines before it."""

import itertools
import math
import re
from collections.abc import Sequence

from rewards.claims.comparison import Term
from rewards.claims.phrases import QUANTITY, SEGMENT
from rewards.claims.values import Meanings, Value, number_for, values_of

_LETTER = r"[a-zα-ορ-ω]"
_LET = re.compile(r"(?i)\b(?:let|set|call|denote|write|put|say)\b(?!'s| me\b)|[设令记]")
_INTRODUCED = re.compile(
    rf"(?:\b(?:[Ll]et|[Ss]et|be|by|as|it|and) |[设令为是=≐] ?)\d*({_LETTER})(?![A-Za-z]| ?[-+*/^]| [a-z]{{4}})"
)
_LEADS_ON = re.compile(
    r"(?i)(?:[\s.,;:]|\b(?:so|thus|hence|therefore|then|which|this|that|and so|and|we|us|i\.e|gives?|giving|get"
    r"|have|find"
    r"|obtain|yields?|means|implies|solv(?:e|es|ing)(?: for \w+)?|simplif\w+|to|it|the|equation|is|expanding"
    r"|rearranging)\b"
    r"|\b(?:divid|subtract|add|multiply|tak)(?:e|ing)?\b[^=\n.,:;]{0,40}|解之?得|所以|因此|化简|整理|可?得到?"
    r"|[即故则])*+"
)
_MOST_EQUATIONS = 6


class Unknowns:
    def __init__(self, text: str, measured: Meanings, reserved: str) -> None:
        """`reserved` are letters that never stand for a quantity, such as those of coordinates."""
        self._text, self._measured, self._reserved = text, measured, reserved
        self._defined: dict[str, list[str]] = {}
        self._introduced: set[str] = set()
        self._equations: list[tuple[Term, Term]] = []
        self._unknown, self._last_end = "", 0

    def meanings(self, name: str) -> Sequence[str]:
        """Returns what may be put in for a name."""
        return self._defined[name] if name in self._defined else self._measured(name)

    def begin_sentence(self, sentence: str) -> None:
        """Forgets the letters to which a sentence gives a new meaning."""
        self._introduced = set(_INTRODUCED.findall(sentence)) if _LET.search(sentence) else set()
        for letter in self._introduced:
            self._defined.pop(letter, None)
            if letter == "r" and not re.search("radius|半径|®", sentence):
                self._defined[letter] = []

    def define(self, terms: Sequence[Term]) -> Term | None:
        """Gives a letter its value from an equation such as `BD = 2x`, and returns the side that did so."""
        measured = next((term for term in terms if len(term.values) == 1 and re.search(QUANTITY, term.text)), None)
        if not measured:
            return None
        for index, term in enumerate(terms):
            letter = "".join(term.names)
            if term.values or not re.fullmatch(_LETTER, letter) or letter in self._reserved or self.meanings(letter):
                continue
            if not (letter in self._introduced or (index and re.fullmatch(rf"\d*{letter}°?", term.text))):
                continue
            samples = [self._at(term, letter, number) for number in (1, 2, 4)]
            if all(len(sample) == 1 for sample in samples):
                one, two, four = (sample[0].number for sample in samples)
                if one != two and math.isclose(four - two, 2 * (two - one)):
                    value = 1 + (measured.values[0].number - one) / (two - one)
                    self._defined[letter] = [number_for(value, measured.is_angle)]
                    return term
        return None

    def _at(self, term: Term, unknown: str, number: float) -> list[Value]:
        return values_of(term.text, lambda name: [number_for(number)] if name == unknown else ())

    def follow(self, terms: Sequence[Term], roughly: bool) -> tuple[bool | None, int | None]:
        """Returns whether `x = 5` solves the equations that lead straight to it, and where the last that it fails is.

        The verdict is None for any other line.
        """
        names = {name for term in terms for name in term.names}
        unknown = "".join(names) if len(names) == 1 and all(term.text for term in terms) else ""
        between = self._text[self._last_end : terms[0].side.start]
        if unknown != self._unknown or len(between) > 160 or not _LEADS_ON.fullmatch(between):
            self._equations = []
        self._unknown, self._last_end = unknown, terms[-1].side.end
        around = between[-12:] + self._text[self._last_end : self._last_end + 6]
        is_choice = terms[0].name != unknown and re.search(r"\bor\b|或", around)
        is_plain = not any(re.search(r"sin|cos|tan|cot|%|:|[a-zA-Z] ?\(", term.text) for term in terms)
        if (
            not (re.fullmatch(rf"{_LETTER}|{SEGMENT}|∠\w+", unknown) and is_plain)
            or self.meanings(unknown)
            or is_choice
        ):
            self._equations = []
            return None, None
        if terms[0].name != unknown or any(term.names for term in terms[1:]):
            self._equations = [*self._equations, *itertools.pairwise(terms)][-_MOST_EQUATIONS:]
            return None, None
        equations, self._equations = self._equations, []
        if len(terms[-1].values) != 1:
            return None, None
        [(number, slack)] = terms[-1].values
        slack += abs(number) * (0.03 if roughly else 1e-9) + 1e-9
        verdicts = {self._solves(left, right, unknown, number, slack): left.side.start for left, right in equations}
        if False in verdicts:
            return False, verdicts[False]
        return (True if True in verdicts else None), None

    def _solves(self, left: Term, right: Term, unknown: str, number: float, slack: float) -> bool | None:
        gaps = []
        for near in number - slack, number, number + slack:
            pairs = list(itertools.product(self._at(left, unknown, near), self._at(right, unknown, near)))
            if not pairs:
                return None
            for a, b in pairs:
                room = a.slack + b.slack + (0.002 if "π" in left.text + right.text else 1e-9) * (1 + abs(a.number))
                gaps += [a.number - b.number - room, a.number - b.number + room]
        return min(gaps) <= 0 <= max(gaps)
