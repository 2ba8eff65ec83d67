"""Pairs the boxes with the reference's parts and rules on each. This runs in the sandbox."""

import re
from collections.abc import Sequence

from rewards.answers.choices import compare_choice, compare_without_choices, label, picks_several
from rewards.answers.comparison import VAGUE, Match, alternatives, compare, items
from rewards.answers.expressions import Void
from rewards.answers.notation import normalize, split
from rewards.answers.values import Words, read
from rewards.answers.verdict import Verdict

_LOOSE = re.compile(rf"{VAGUE.pattern}|[<>≤≥≠]|[\d°]\s*(?:\\?to|∽|至|到)\s*\d")


def grade(boxes: Sequence[str], reference: str | Sequence[str], choices: Sequence[str] = ()) -> Verdict:
    verdict = _grade(boxes, reference, choices)
    if False not in verdict.parts:
        return verdict
    wanted = [reference] if isinstance(reference, str) else list(reference)
    if len(wanted) < len(verdict.parts):
        wanted = _implied_parts(normalize(wanted[0]))
    surplus = len(boxes) > len(wanted)
    # Blanking a hedged or too costly answer keeps it from a judge that would rule on everything.
    answers = [
        "" if part is False and (surplus or _is_void(answer, text, choices)) else answer
        for part, answer, text in zip(verdict.parts, verdict.answers, wanted, strict=True)
    ]
    return Verdict.of(verdict.parts, answers)


def _is_void(answer: str, reference: str, choices: Sequence[str]) -> bool:
    """Whether the answer offers more candidates than the reference has, or has no value that can be worked out."""
    answer, reference = normalize(answer), normalize(reference)
    if _LOOSE.search(answer) and not any(_LOOSE.search(text) for text in (reference, *map(normalize, choices))):
        return True
    if choices and picks_several(answer, len(choices)) and not picks_several(reference, len(choices)):
        return True
    offered, wanted = ([item for text in alternatives(side) for item in items(text)] for side in (answer, reference))
    try:
        return len([read(text) for text in offered]) > len(wanted)
    except Void:
        return True


def _grade(boxes: Sequence[str], reference: str | Sequence[str], choices: Sequence[str]) -> Verdict:
    answers = [normalize(box) for box in boxes]
    options = [normalize(choice) for choice in choices]
    references = [normalize(part) for part in ([reference] if isinstance(reference, str) else reference)]
    if len(references) > 1:
        return _in_parts(boxes, answers, references, options)
    whole, given = references[0], ", ".join(boxes)
    if isinstance(reference, str) and not options and len(parts := _implied_parts(whole)) > 1:
        verdict = _in_parts(boxes, answers, parts, options)
        # A judge is shown the reference as it was written, so it has to rule on all of it.
        if verdict.score is None or (verdict.score < 1 and compare(", ".join(answers), whole) is not Match.NO):
            return Verdict.of([None], [given])
        return verdict
    if len(answers) > 1:
        # Several boxes are a hedge, unless the reference has just as many alternatives.
        fits = len(alternatives(whole)) == len(answers) and all(answers)
        return Verdict.of([_part(" or ".join(answers), whole, options) if fits else False], [given])
    return Verdict.of([_part("".join(answers), whole, options)], [given])


def readable(reference: str | Sequence[str]) -> bool:
    parts = [normalize(part) for part in ([reference] if isinstance(reference, str) else reference)]
    pieces = [piece for part in parts for text in _implied_parts(part) for piece in alternatives(text)]
    return bool(pieces) and all(_is_value(piece) or label(piece)[0] is not None for piece in pieces)


def _part(answer: str, reference: str, choices: Sequence[str]) -> bool | None:
    return (compare_choice(answer, reference, choices) if choices else compare_without_choices(answer, reference)).right


def _is_value(text: str) -> bool:
    try:
        return not isinstance(read(text).value, Words)
    except Void:
        return False


def _implied_parts(reference: str) -> list[str]:
    """`5、8` is an answer in two parts, and `①、③` and `A, C` are not."""
    if _is_value(reference) or len(alternatives(reference)) > 1:
        return [reference]
    parts = _numbered(reference) or items(reference)
    letters = all(re.fullmatch("[A-E]", part) for part in parts)
    return parts if not letters and all(map(_is_value, parts)) else [reference]


def _numbered(text: str) -> list[str]:
    """The entries of `(1) 5; (2) 8`."""
    first, *rest = re.split(r"(?:^|(?<=[\s,;]))\(([1-9a-e])\)\s*(?=[^\s,;)*/+^])", text)
    marks = "".join(rest[::2])
    if first or len(marks) < 2 or not ("123456789".startswith(marks) or "abcde".startswith(marks)):
        return []
    return [entry.strip(" \t,;") for entry in rest[1::2]]


def _in_parts(boxes: Sequence[str], answers: list[str], references: list[str], choices: Sequence[str]) -> Verdict:
    count = len(references)
    if len(answers) == 1 and len(pieces := _pieces(answers[0], count)) > 1:
        prose = len(pieces) != count and not all(_is_value(text) for piece in pieces for text in alternatives(piece))
        if prose:
            return Verdict.of([None] * count, [boxes[0]] * count)
        boxes, answers = [" ".join(piece.split()) for piece in pieces], pieces
    if len(answers) > count:
        return Verdict.of([False] * count, [""] * count)
    answers = [re.sub(rf"^\({index}\)\s+(?=[^*/+^])", "", answer) for index, answer in enumerate(answers, 1)]
    given = [*zip(answers, boxes, strict=True), *[("", "")] * (count - len(answers))]
    names, wanted = ([text.partition("=")[0].strip() for text in side] for side in (answers, references))
    if all("=" in text for text in references) and len(set(wanted)) == count and sorted(names) == sorted(wanted):
        given = [given[names.index(name)] for name in wanted]
    parts = [_part(answer, reference, choices) for (answer, _), reference in zip(given, references, strict=True)]
    return Verdict.of(parts, [box for _, box in given])


def _pieces(answer: str, count: int) -> list[str]:
    """The parts in a single box."""
    if numbered := _numbered(answer):
        return numbered
    return pieces if len(pieces := split(answer, ";")) > 1 else items(answer, count)


# The parser learns its prediction tables as it goes. Teaching it here, before workers are forked, spares each of them.
for _text in (r"\frac{1+2√3}{4}π-5(x-1)^2/3", r"-√{2-√3}+\frac{√[3]2}{(1+a)(b)}", "2 sin^2 30°+|x|", "(1)/(2)"):
    read(_text)
