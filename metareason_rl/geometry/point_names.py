"""Finds the points that a question names, and the names that it leaves free."""

import itertools
import re
import string
import unicodedata
from collections.abc import Collection, Iterator
from typing import NamedTuple

_NAME = r"[A-Z](?![a-z])(?:_?\d{1,2}(?![\d.°]))?'{0,2}"
_RUN = re.compile(rf"(?<![A-Za-z\\]){_NAME}(?: ?{_NAME})*")
_NO_POINT = re.compile(
    r"\b(?:area|perimeter|volume|circumference) [A-Z]\b(?! [A-Z]\b)"  # a quantity
    r"|(?<![A-Z] )(?<![A-Z∠])(?<!angle )(?<!sin )(?<!cos )(?<!tan )[AS] ?="
    r"|(?<![A-Z])S(?:_\w+|_?\d|(?=[_△▱]|.{0,4}形|阴影))"
    r"|(?:^|(?<=[.?!:] )|(?<=\n))[AI] (?!and\b|is\b|are\b|lies\b|to\b)(?=[a-z\d]{2})"  # an English word
    r"|(?:^|(?<=\s))\(?A[.．:)] ?.{1,80}?\s\(?B[.．:)].*"  # the choices
    r"|(?<=[A-Z])'s\b"  # a possessive, and no prime
    r"|(?<=\d)O(?=°)"  # a mistyped zero
    r"|\b(?:SAS|SSS|ASA|AAS|HL|II+)\b|Rt|RT(?=△)|\([IVX]+\)|(?:SIN|COS|TAN)(?= ?∠)"
    r"|(?<=[\u4e00-\u9fff,])Y(?=[A-Z]{4}(?![A-Z]))",  # the sign of a parallelogram, from a symbol font
    re.DOTALL,
)
_CIRCLE = re.compile(rf"(?:⊙|☉|odot|[Cc]ircle|圆|cent(?:er|re)(?: at| is)?) ?({_NAME})(?! ?[A-Z](?![a-z]))")
_ALONE = rf"{_NAME}(?! ?[A-Z](?![a-z])|[\d_'])"
_AREAS = re.compile(
    r"(?:\b(?:[Ss]quares?|[Rr]egions?|[Aa]reas?(?: of| is| are| be| as)?) |正方形|区域|面积(?:分别|依次)?记?[为是作])"
    rf" ?({_ALONE}(?: ?(?:,? and|[,、和与]) ?{_ALONE})*)"
)


class Mentions(NamedTuple):
    points: list[str]
    pairs: set[frozenset[str]]
    """Names that stand side by side, as in AB or ∠ABC. Most of them are joined in the picture."""
    centres: list[str]
    areas: set[str]
    """Capitals that stand for a region or its area, and so name no point, even if the picture shows them."""


def mentions(question: str) -> Mentions:
    """Finds the points, segments and circles' centres that a question names."""
    text = (
        unicodedata.normalize("NFKC", re.sub("[²³]", " ; ", question.replace("″", "''")))
        .replace("′", "'")
        .replace("’", "'")
    )
    text = re.sub(r" ?\^ ?\{? ?\\prime ?\}?|\\prime", "'", text)
    text = re.sub(r"_ ?\{ ?(\d+) ?\}", r"_\1", re.sub(r"(\\[a-z]+)(?=[A-Z])", r"\1 ", text))
    text = re.sub(r"(?<=[A-Z]) (?=['_])", "", re.sub(r" *[{}$][{}$ ]*", " ", text))
    areas = {_plain(name) for listed in _AREAS.findall(text) for name in re.findall(_NAME, listed)}
    areas |= set(map(_plain, re.findall(r"(?<![A-Z])S_?\d", text)))
    text = _NO_POINT.sub(" ; ", text)
    text = re.sub(r"(?<=[A-Z])(?=(?:sin|cos|tan)\b)|(?<=sin|cos|tan)(?=[A-Z])", " ", text)
    runs = [list(map(_plain, re.findall(_NAME, run))) for run in _RUN.findall(text)]
    pairs = {frozenset(pair) for run in runs for pair in itertools.pairwise(run) if pair[0] != pair[1]}
    centres = dict.fromkeys(map(_plain, _CIRCLE.findall(text)))
    areas -= {*itertools.chain(*pairs), *centres}
    points = [name for name in dict.fromkeys(itertools.chain(*runs)) if name not in areas]
    return Mentions(points, pairs, list(centres), areas)


def free_names(taken: Collection[str], text: str) -> Iterator[str]:
    """Yields unused names for new points, in the order in which a pupil gives them.

    None is in `text`, and I and O would pass for digits.
    """
    letters = string.ascii_uppercase.replace("I", "").replace("O", "")
    used = {*taken, *re.findall("[A-Z](?![a-z])", text), *mentions(text).points}
    numbered = (f"{letter}_{number}" for number in itertools.count(1) for letter in letters)
    return (name for name in itertools.chain(letters, numbered) if name not in used)


def _plain(name: str) -> str:
    return re.sub(r"_?(\d+)", r"_\1", name)
