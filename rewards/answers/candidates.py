"""Reduces an answer to the values that it really offers: none that it rejects, and each of the others once."""

import re
from collections.abc import Sequence

from rewards.answers.choices import label
from rewards.answers.comparison import Match, alternatives, compare
from rewards.answers.expressions import Void
from rewards.answers.notation import LIST, OR, REJECTED, split
from rewards.answers.precision import EPSILON, MATH
from rewards.answers.question_hints import Rounding
from rewards.answers.values import Quantity, read, rounds_to

_REMARK = re.compile(rf"\s*\((?=[^()]*(?:{REJECTED}))([^()]*)\)")


def offered(answer: str) -> str:
    """Returns an answer without the values that it rejects or repeats."""
    answer = _without_rejected(answer)
    pieces = split(answer, OR)
    return " or ".join(kept) if 1 < len(pieces) < 9 and len(kept := distinct(pieces)) < len(pieces) else answer


def _without_rejected(answer: str) -> str:
    """Returns an answer without the values that it rejects.

    A remark such as `(rejected)` strikes out the value before it, unless it names another.
    """
    if not re.search(REJECTED, answer):
        return answer
    kept = []
    for piece in split(re.sub(rf",([^,\d()]*(?:{REJECTED})[^,\d()]*)", r" (\1)", answer), f"{OR}|{LIST}"):
        remark, value = _REMARK.search(piece), _REMARK.sub("", piece).strip()
        said = re.split(r"(?<=\w)\W+(?:since|because|as)\b|.因为|[<>]", remark[1])[0] if remark else ""
        spared = re.search(r"\d", said) or (re.search("negative|负", said) and "-" not in value)
        if spared or not re.search(REJECTED, piece):
            kept.append(value)
    return " or ".join(kept) if any(re.search(r"\d", value) for value in kept) else answer


def distinct(pieces: Sequence[str]) -> list[str]:
    """Joins each piece to an earlier one that it only restates."""
    kept: list[str] = []
    for piece in filter(None, pieces):
        for index, earlier in enumerate(kept):
            if both := _as_one(earlier, piece):
                kept[index] = both
                break
        else:
            kept.append(piece)
    return kept


def _as_one(first: str, second: str) -> str | None:
    if first.split() == second.split():
        return first
    (letter, value), (other_letter, other) = (
        label(text) if text[:1] in "ABCDE(" else (None, text) for text in (first, second)
    )
    if letter is None and other_letter is None:
        return _as_chain(first, second)
    letters = {letter, other_letter} - {None}
    both = _as_chain(value, other) if value and other else value or other
    return (
        f"({chr(ord('A') + (letters.pop() or 0))}) {both}".strip() if len(letters) == 1 and both is not None else None
    )


def _as_chain(first: str, second: str) -> str | None:
    try:
        ours, theirs = read(first), read(second)
        if ours.name and theirs.name and sorted(ours.name) != sorted(theirs.name):
            return None
        if compare(first, second) is Match.EXACT and not (isinstance(ours.value, Quantity) and ours.value.unit is None):
            return first
        value = second.partition("=")[2].strip() if theirs.name and "=" in second else second
        chain = f"{first} {value}" if value[:1] in "≈=" else f"{first} = {value}"
        if all(isinstance(one.value, Quantity) and not one.value.expression.variables for one in (ours, theirs)):
            return chain if isinstance(read(chain).value, Quantity) else None
        return first if compare(first, second) is Match.EXACT else None
    except Void:
        return None


def unrounded(answer: str, references: Sequence[str], asked: Sequence[Rounding]) -> str:
    """Returns the answer, with each value that is a rightly rounded reference replaced by that reference."""
    targets = [text for reference in references for text in alternatives(reference)]

    def replaced(piece: str) -> str:
        found = [target for target in targets if _is_rounded(piece, target, asked)]
        return found[0] if len(found) == 1 and not any(compare(piece, text).right for text in targets) else piece

    pieces = split(answer, f"{OR}|{LIST}" if len(targets) > len(references) else OR)
    return " or ".join(new) if asked and (new := list(map(replaced, pieces))) != pieces else answer


def _is_rounded(answer: str, reference: str, asked: Sequence[Rounding]) -> bool:
    try:
        reading, exact = read(answer), read(reference).value
    except Void:
        return False
    if not isinstance(exact, Quantity) or exact.expression.variables or not exact.value or MATH.im(exact.value):
        return False
    # Where a question asks for two roundings, that to whole degrees is for its angles.
    angle = bool(exact.unit and exact.unit.dimension == "angle")
    fitting = [one for one in asked if one.unit and one.unit == exact.unit] if angle else []
    fitting = fitting or [one for one in asked if not (one.unit and exact.unit) or one.unit.size == exact.unit.size]
    places = max((one.places(exact.value) for one in fitting), default=None)
    return places is not None and any(
        isinstance(ours, Quantity)
        and ours.places is not None
        and (ours.unit == exact.unit or not (ours.unit and exact.unit))
        and ours.value
        and rounds_to(exact.value, ours.value, places)
        and abs(MATH.nint(scaled := ours.value * MATH.mpf(10) ** places) - scaled) < EPSILON
        for ours in (reading.value, *reading.roundings)
    )
