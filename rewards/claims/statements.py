"""Finds the chains of relations in a text, such as `AB = √(3^2 + 4^2) = 5`, and decides where their ends are.

A chain's first and last side touch the prose. Where the words may belong to a side, as in "half of 10 = 5", that side
is left unread. Where a side can be cut in two ways, it has both spellings.
"""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from rewards.claims.phrases import QUANTITY, UNIT

_MOST_CHARACTERS = 240
"""For one side."""
_ARTICLE = r"(?<![=+*/(\d-])(?<![=+*/-] )(?:[aAI] (?=[a-z]{2})|a (?=\d))"
_RUN = re.compile(
    r"(?:\d++(?:[.,]\d++)*+|(?<![\w.])\.\d++|\.{3}|\\[A-Za-z]++|(?<![a-z])(?:arc)?(?:sin|cos|tan|cot|sec|csc)(?![a-z])"
    r"|_\{[^{}\n]{0,30}\}|_[A-Za-z\d]++|(?<![A-Za-z])[A-Z]++(?![a-z])|(?<![A-Za-z'])(?!"
    + _ARTICLE
    + r")[a-z](?![A-Za-z])"
    rf"|(?<=[A-Z\d°])'|(?<=')'|(?<=[\d)])!|(?<=\S):(?=\S)|(?<= ):(?= )|[-+*/^√°%±"
    rf"|()\[\]{{}}α-ω∠△▦▢↧⌒®⅀ =≐≈≠<>≤≥∥⊥≅∽]|{UNIT})++"
)
_RELATION = re.compile("([=≐≈≠<>≤≥∥⊥≅∽])")
_BRACKET = re.compile(r"[(\[{]|[)\]}]|[=≐≈≠<>≤≥∥⊥≅∽]")
_TAKES_ANY_SIDE = re.compile(
    r"(?i)(?:\b(?:times|plus|minus|twice|double|half|than|over|mod|modulo|log|ln|root|negative|choose|base|gcd|lcm|per"
    r"|(?:multiplied|divided|increased|decreased) by|(?:half|third|quarter|fifth|root|square|cube|percent|average|mean"
    r"|reciprocal|complement|supplement|factorial|power|digits?|sine|cosine|tangent)s? of)|[%\d}] ?of"
    r"|[倍的加减乘除之比]|[乘除]以) ?$"
)
_TAKES_A_NAME = re.compile(
    r"(?i)(?:\b(?:of|on|onto|at|along|opposite|through|slope|vector|reflex|exterior|external|sector|above|below|around"
    r"|subtend\w*|intercept\w*|facing|containing|upon"
    r"|under|across|area|perimeter|projection|power|(?<!leads )(?<!lead )(?<!fies )(?<!duces )to|angles?|arcs?)"
    r"|\b(?:between|sum|ratio|product|difference|total|average|distance|height)\b[^.,;:=\n]{0,40}\b(?:and|from)"
    r"|[到与和上、]|向量|斜率|[扇弓]形|圆|⊙) ?$"
)
_ROLE = (
    "radius|diameter|height|altitude|median|midline|midsegment|tangent|bisector|length|distance|inscribed|central|base"
    "|vertex|apex|whole|full|entire|remaining|third|other|piece|part|given|required|total|long|short|right"
)
_DETERMINER = re.compile(rf"(?i)\b(?:(?:the|this|its) )?(?:(?:{_ROLE}) ){{0,2}}$")
_BEFORE_A_SUBJECT = re.compile(
    r"(?i)(?:^|[^a-z ]|\b(?:so|and|then|thus|hence|therefore|that|since|because|as|but|while|where|whereas"
    r"|now|also|here|means|gives|makes|know|see|get|find|have|similarly|likewise|finally|next|again|symmetry|pythagoras"
    r"|theorem|figure|picture|diagram|wait|actually|indeed|clearly|if|suppose|assume|maybe)) ?$"
)
_NUMBERED = re.compile(r"(?i)\b(?:square|triangle|rectangle|circle|shape|region|figure|angle|side|step|part|row) $")
_LEADS_IN = re.compile(r"(?i)\b(?:so|and|then|thus|hence|therefore|that|have|get|gives|is|since|because) $")
_OTHER_CIRCLE = re.compile(r"(?i)(?:\b(?:its|whose|inner|outer|new|small|large|other|'s)\w*|[的圆]) ?$")
_CONTINUES = re.compile(
    r"(?i)(?:times|plus|minus|more|less|fewer|longer|shorter|greater|larger|smaller|over|of|out|squared|cubed|root|mod"
    r"|r|rem|remainder|with (?:a )?remainder|with \d|to \d|and (?:a|one|\d+/)|hundred|thousand|[mb]illion|dozen|percent"
    r"|rad\w*"
    r"|multiplied|divided|half|halves|thirds?|quarters?|\w+ths|factorial|choose|log|ln|in (?:base|binary)|parts?|away"
    r"|[a-z]+ ?[*/^+]|[a-z]+ - )(?![a-z])|,? ?(?:with a )?remainder|[倍的余万亿千百份…⋯∞_]|\([a-z ]{1,24}(?:[*/^+]"
    r"| - |\) ?[=(*])|\(mod"
)
_CONNECTIVE = re.compile(
    r"(?i)[^a-z]|$|(?:and|so|as|because|since|by|which|from|in|with|for|is|are|we|then|but|where|thus|therefore|hence"
    r"|while|to|on|at|long|too|also|again|using|giv\w+|meaning|means|or|it|the|this|that|here|now|exactly|holds|works"
    r"|implies|yields|due|after|each|respectively|if|when|into|would|was)\b"
)


class Side(NamedTuple):
    spellings: tuple[str, ...]
    """Each way in which it may be meant. There is none if it cannot be read with certainty."""
    start: int
    end: int
    counts_things: bool = False
    """An unknown word follows it, which may be a unit."""


class Chain(NamedTuple):
    sides: list[Side]
    relations: list[str]


def chains(text: str) -> Iterator[Chain]:
    """Yields the chains of a text that is in symbols, in order."""
    for run in _RUN.finditer(text):
        if _RELATION.search(run[0]):
            for start, end in _formulas(text, *run.span()):
                yield from _chains(text, start, end)


def _formulas(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Cuts a run of symbols at each bracket that holds a relation, as in `AB = 5 (BC = 3)`."""
    cuts, opened = [start - 1, end], list[int]()
    for token in _BRACKET.finditer(text, start, end):
        if token[0] in "([{":
            opened.append(token.start())
        elif token[0] not in ")]}":
            cuts += opened
            opened.clear()
        elif opened:
            opened.pop()
        elif _RELATION.search(text, max(start, token.start() - _MOST_CHARACTERS), token.start()):
            cuts.append(token.start())
    cuts = sorted(cuts + opened[:1])
    for before, after in itertools.pairwise(cuts):
        yield before + 1, after


def _chains(text: str, start: int, end: int) -> Iterator[Chain]:
    pieces = _RELATION.split(text[start:end])
    if len(pieces) < 3:
        return
    sides, relations = [], pieces[1::2]
    for piece in pieces[::2]:
        first, bare = start + len(piece) - len(piece.lstrip()), piece.strip()
        sides.append(Side((bare,) if 0 < len(bare) <= _MOST_CHARACTERS else (), first, first + len(bare)))
        start += len(piece) + 1
    sides[0], sides[-1] = _first(text, sides[0], relations[0]), _last(text, sides[-1], relations[-1])
    # In "AB = 5 is 2 more" and "AB is BC = 5", the word joins nothing that is certain.
    begin = 0
    for index, relation in enumerate(relations):
        if relation == "≐" and (index or not _may_follow_is(sides)):
            yield Chain(sides[begin : index + 1], relations[begin:index])
            begin = index + 1
    yield Chain(sides[begin:], relations[begin:])


def _may_follow_is(sides: list[Side]) -> bool:
    """Returns whether "is" equates the first two sides: a quantity or a calculation, and a value."""
    subject, value = ("".join(side.spellings[:1]) for side in sides[:2])
    is_calculation = re.search(r"[\d)°] ?[+*/^]|[\d°] - ", subject) and not re.fullmatch(r"\d+/\d+", subject)
    return bool((re.search(QUANTITY, subject) or is_calculation) and value and not re.search("[△%]", value))


def _first(text: str, side: Side, relation: str) -> Side:
    if not side.spellings:
        return side
    [bare], before = side.spellings, text[max(0, side.start - 80) : side.start]
    is_name = not re.match(r"[\d(\\√-]", bare) or re.fullmatch(r"[\d.]+", bare)
    attached = re.search(r"[A-Za-z\\⊙?]$|[A-Za-z][(\[]$|\d\.$", before)
    if is_name and bare != "®":
        before = _DETERMINER.sub("", before, count=1)
    if (
        attached
        or bare[0] in "+*/^_!:°%'"
        or (bare[0] == "-" and (bare[1:2] == " " or re.search(r"[\w)] ?$", before)))
        or _TAKES_ANY_SIDE.search(before[-30:])
        or (is_name and relation not in "∥⊥≅∽" and _TAKES_A_NAME.search(before))
        or (relation in "≐∥⊥" and re.search(r"(?i)\b(?:of|to|through|on)\b ?$", before[-12:]))
        or (relation == "≐" and is_name and not _BEFORE_A_SUBJECT.search(before[-20:]))
        or (bare[0].isdigit() and _NUMBERED.search(before[-12:]))
        or (bare.isdigit() and re.search("[a-z] $", before) and not _LEADS_IN.search(before[-12:]))
        or (bare == "®" and _OTHER_CIRCLE.search(before[-20:]))
    ):
        return side._replace(spellings=())
    if bare.count(":") == 1:  # The colon may end a heading.
        return side._replace(spellings=(bare, bare.partition(":")[2].strip()))
    return side


def _last(text: str, side: Side, relation: str) -> Side:
    if not side.spellings:
        return side
    [bare], after = side.spellings, text[side.end : side.end + 60]
    rest = after.lstrip(" ")
    is_loose = not _CONNECTIVE.match(rest)
    if (
        re.match(r"[A-Za-z]|\(\d", after)
        or _CONTINUES.match(rest)
        or (is_loose and (relation == "≐" or re.match(r"[a-z]+,? (?:and )?\d", rest)))
        or (relation == "≐" and re.match(r"(?:from|to|on|at|in|by|for|[一-鿿])", rest))
    ):
        return side._replace(spellings=())
    spellings = [bare.removesuffix("...").removesuffix(":").strip()]
    if remark := re.fullmatch(r"(.*[^-+*/^√ ]) \(.*\)", bare):  # The bracket may be a remark or an equation's number.
        spellings.append(remark[1])
    if bare.endswith("!"):
        spellings.append(bare[:-1])
    return side._replace(spellings=tuple(spellings), counts_things=is_loose or bool(re.match("[一-鿿]", rest)))
