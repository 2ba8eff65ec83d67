"""Reads a solution from its start to its end, and settles each statement that it can."""

import itertools
import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass

from rewards.claims.comparison import Term, agree, is_ordered
from rewards.claims.diagram import Diagram, close
from rewards.claims.new_points import place_new_points
from rewards.claims.phrases import POINT, QUANTITY, SEGMENT, TRIANGLE, in_symbols
from rewards.claims.properties import properties
from rewards.claims.statements import Chain, Side, chains
from rewards.claims.unknowns import Unknowns
from rewards.claims.values import Value, number_for

MOST_SIDES = 3000
_SENTENCE_END = re.compile(r"(?:(?<!\.)\.(?=[\s;])|\?|(?<![\d)])!|\n)[\s;]*")
_ROUNDING = re.compile(r"(?i)\b(?:round|nearest|approx|estimat|roughly|about)|约|精确到|保留")
_COORDINATES = re.compile(rf"{POINT} ?(?:=|at|≐ at)? ?\( ?-?[\d.]+ ?, ?-?[\d.]+ ?\)|[Cc]oordinate|坐标")
_NO_ARITHMETIC = re.compile(r"(?i)\bmod(?:ulo)?\b|\\[pb]mod|\bbinary\b|\bbase[ -](?:two|\d+ (?:num|sys|rep))|进制")

Givens = Mapping[Hashable, Sequence[float]]
"""The values that a problem gives, by the identities of their quantities."""


@dataclass(frozen=True)
class Claim:
    start: int
    end: int
    holds: bool | None
    """None if it gives a quantity a value that cannot be checked."""
    cause: str = "figure"
    """The kind of fault that it is, if it is false."""
    subjects: tuple[Hashable, ...] = ()
    """What it speaks of. A later claim about the same may correct it."""
    quantities: tuple[Hashable, ...] = ()
    """The identities of the quantities to which it gives `value`."""
    value: float | None = None
    operands: tuple[float, ...] = ()
    """The numbers that it calculates with."""
    is_calculation: bool = False
    """Whether it is true or false of its numbers alone."""
    needs_scale: bool = False
    """Whether it would change if the figure were enlarged."""


class Reading:
    """The claims of a text, whether the text stands by them or not."""

    def __init__(
        self, original: str, diagram: Diagram, givens: Givens, stated: Collection[str], has_lengths: bool = True
    ) -> None:
        """`stated` are the problem's own points, and `has_lengths` says whether it fixes the size of its figure."""
        self.text = in_symbols(original)
        self.claims: list[Claim] = []
        self.is_whole = True
        """False if the text held too much to be read to its end."""
        text = self.text.text
        self.sentence_starts = [0, *(match.end() for match in _SENTENCE_END.finditer(text))]
        self._has_coordinates = bool(_COORDINATES.search(text))
        self.has_own_scale = self._has_coordinates and not has_lengths
        self._diagram, self._givens, self._triangles = diagram, givens, list[str]()
        self._has_vectors = bool(re.search(r"(?i)vector|(?:dot|cross) product|向量", text))
        self._is_modular = bool(_NO_ARITHMETIC.search(text))
        self._has_other_circles = bool(
            re.search(r"(?i)in(?:radius|circle)|circum(?:rad|cir|scr)|semicircle|内切|外接", text)
        )
        self._unknowns = Unknowns(text, self._measured, reserved="xy" if self._has_coordinates else "")
        self._read(text, stated)
        self.claims.sort(key=lambda claim: claim.start)

    def _read(self, text: str, stated: Collection[str]) -> None:
        drawn, waiting, sides = self._diagram.points.keys() - stated, chains(text), 0
        chain, previous = next(waiting, None), ""
        for start, end in itertools.pairwise([*self.sentence_starts, len(text)]):
            sentence = text[start:end]
            place_new_points(sentence, previous, self._diagram, stated, drawn)
            previous = sentence
            self._triangles = [*self._triangles, *re.findall(f"△({TRIANGLE})", sentence)][-8:]
            self._unknowns.begin_sentence(sentence)
            rounds = bool(_ROUNDING.search(sentence))
            while chain and chain.sides[0].start < end:
                if (sides := sides + len(chain.sides)) > MOST_SIDES:
                    self.is_whole = False
                    return
                self._read_chain(chain, rounds)
                chain = next(waiting, None)
            if self._diagram.points and re.search("≐|bisects|平分", sentence):
                for match, holds in properties(text, start, end, self._diagram):
                    self.claims.append(Claim(*match.span(), holds))

    def _measured(self, name: str) -> list[str]:
        """Returns what may be put in for a name that is a quantity of the figure."""
        if name[0] == "⅀":
            return [number_for(180 * (int(name[1]) - 2), degrees=True)]
        if name in ("r", "R", "®"):
            name = "" if self._has_other_circles or name in self._diagram.points else "®"
        if not re.fullmatch(QUANTITY, name):
            return []
        return [number_for(value, name[0] == "∠") for value in self._diagram.measure(name, self._triangles)]

    def _read_chain(self, chain: Chain, rounds: bool) -> None:
        """Settles each relation between shapes, each inequality, and each run of equal sides."""
        equal, roughly = [chain.sides[0]], [False]
        for left, relation, right in zip(chain.sides, chain.relations, chain.sides[1:], strict=False):
            are_measures = relation == "≅" and all(re.fullmatch(QUANTITY, "".join(s.spellings)) for s in (left, right))
            if relation in "=≐≈" or are_measures:
                equal.append(right)
                roughly.append(rounds or relation == "≈")
                continue
            self._read_equation(equal, roughly)
            equal, roughly = [right], [False]
            if relation in "∥⊥≅∽":
                self._read_relation(left, relation, right)
            else:
                a, b = self._term(left), self._term(right)
                if a.values and b.values and re.search(QUANTITY, f"{a.text} {b.text}"):
                    self.claims.append(Claim(left.start, right.end, is_ordered(a, relation, b), needs_scale=True))
        self._read_equation(equal, roughly)

    def _term(self, side: Side) -> Term:
        term = Term.of(side, self._unknowns.meanings)
        if self._has_vectors and len(re.findall(SEGMENT, term.text)) > 1:
            return term._replace(values=[])
        return term

    def _read_relation(self, left: Side, relation: str, right: Side) -> None:
        names = [side.spellings[-1] if side.spellings else "" for side in (left, right)]
        are_shapes = all(re.fullmatch(rf"△?(?:{POINT}){{2,3}}", name) for name in names)
        if are_shapes and (holds := self._diagram.holds(names[0], relation, names[1])) is not None:
            subject = relation, self._diagram.identity(names[0])
            self.claims.append(Claim(left.start, right.end, holds, subjects=(subject,)))

    def _read_equation(self, sides: list[Side], roughly: list[bool]) -> None:
        if len(sides) < 2:
            return
        terms = list(map(self._term, sides))
        if self._has_coordinates and any({"x", "y"} & set(term.names) for term in terms):  # as in "AB is y = 0"
            terms = [term for term in terms if not re.fullmatch(SEGMENT, term.text)] or terms
        if any(term.text.count(":") > 1 for term in terms):
            return self._read_proportion(terms)
        defined = self._unknowns.define(terms)
        if defined is not None:
            terms = [term if term is defined else self._term(term.side) for term in terms]
        known = [(index, term) for index, term in enumerate(terms) if term.values]
        numeric = [(index, term) for index, term in known if not term.names]

        def verdicts(found: list[tuple[int, Term]]) -> set[bool | None]:
            return {agree(a, b, any(roughly[i + 1 : j + 1])) for (i, a), (j, b) in itertools.pairwise(found)}

        # Two bare numbers are a contradiction that was reached on purpose, a numbering or a conversion.
        is_bare = len(terms) == len(numeric) and all(term.is_number for term in terms)
        sums = set() if is_bare or self._is_modular else verdicts(numeric)
        measures = verdicts(known) if len(known) > len(numeric) else set()
        solved, unsolved_start = self._unknowns.follow(terms, any(roughly))
        named = [term.name for term in terms if re.fullmatch(QUANTITY, term.name) or term.name == "r"]
        quantities = tuple(self._diagram.identity("®" if name == "r" else name) for name in named)
        last = numeric[-1][1] if numeric else None
        misread = self._misread(quantities, last, any(roughly)) if last else None
        checks = (sums | measures | {solved, None if misread is None else not misread}) - {None}
        if not checks and not (quantities and last):
            return
        is_calculation = False in sums or solved is False or (len(known) == len(numeric) and not quantities)
        if is_calculation:
            cause = "arithmetic"
        elif misread and len(known) < 4 and len(numeric) == 1:
            cause = "misread"
        else:
            cause = "figure"
        worked = [term.text for _, term in numeric if not term.is_number]
        self.claims.append(
            Claim(
                next(side.start for side in sides if side.spellings) if unsolved_start is None else unsolved_start,
                next(side.end for side in reversed(sides) if side.spellings),
                all(checks) if checks else None,
                cause,
                (*quantities, *(term.text.replace(" ", "") for term in terms if term.text and not term.is_number)),
                quantities,
                last.values[0].number if last else None,
                tuple(map(float, re.findall(r"\d+(?:\.\d+)?", " ".join(worked)))) if len(numeric) > 1 else (),
                is_calculation,
                needs_scale=any(name[0] not in "∠⅀" for term in terms for name in term.names),
            )
        )

    def _misread(self, quantities: Sequence[Hashable], value: Term, roughly: bool) -> bool | None:
        """Returns whether a quantity that the problem gives has another value here, or None if none is given."""
        for quantity in quantities:
            if given := self._givens.get(quantity):
                is_angle = isinstance(quantity, tuple) and quantity[0] == "∠"
                name = Side(("∠A" if is_angle else "AB",), 0, 0)
                same = agree(Term(name, list(map(Value, given)), list(name.spellings)), value, roughly)
                return None if same is None else not same
        return None

    def _read_proportion(self, terms: list[Term]) -> None:
        """Settles a ratio of three or more parts, as in `AB : BC : CA = 3 : 4 : 5`."""
        shares = []
        for term in terms:
            parts = [self._term(Side((part.strip(),), 0, 0)).values for part in term.text.split(":")]
            if len(parts) < 3 or any(len(part) != 1 or part[0].slack or part[0].number <= 0 for part in parts):
                return
            shares.append(sorted(part[0].number / sum(one[0].number for one in parts) for part in parts))
        if len(set(map(len, shares))) == 1 and any(term.names for term in terms):
            holds = all(close(a, b) for other in shares[1:] for a, b in zip(shares[0], other, strict=True))
            self.claims.append(Claim(terms[0].side.start, terms[-1].side.end, holds))
