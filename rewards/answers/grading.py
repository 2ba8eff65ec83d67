"""Pairs the boxes with the reference's parts and rules on each. This runs in the sandbox."""

import re
from collections.abc import Sequence

from rewards.answers.asked import in_another_dimension, in_asked_unit, names_another_thing
from rewards.answers.candidates import distinct, offered, unrounded
from rewards.answers.choices import compare_choice, compare_without_choices, label, picks_several
from rewards.answers.comparison import Match, alternatives, compare, items
from rewards.answers.expressions import Void
from rewards.answers.facts import Fact
from rewards.answers.notation import LIST, VAGUE, normalize, split
from rewards.answers.question_hints import (
    asked_names,
    has_parts,
    listed_choices,
    name_key,
    roundings,
    sets_an_order,
    wants_every_choice,
    wants_every_value,
)
from rewards.answers.sentences import as_equations
from rewards.answers.surroundings import QUOTES
from rewards.answers.values import Sequence as Terms
from rewards.answers.values import Words, read
from rewards.answers.verdict import Verdict

_LOOSE = re.compile(rf"{VAGUE.pattern}|[<>≤≥≠]|[\d°]\s*(?:\\?to|∽|至|到)\s*\d")


def grade(
    boxes: Sequence[str], reference: str | Sequence[str], choices: Sequence[str] = (), question: str = ""
) -> Verdict:
    """Returns the verdict on a response's boxes, for each part of the reference."""
    if not choices and isinstance(reference, str) and re.fullmatch("[A-H]", reference):
        listed = listed_choices(question)
        choices = listed if ord(reference) - ord("A") < len(listed) else ()
    verdict = _grade(boxes, reference, [normalize(choice) for choice in choices], question)
    if False not in verdict.parts:
        return verdict
    wanted = [reference] if isinstance(reference, str) else list(reference)
    if len(wanted) < len(verdict.parts):
        wanted = _implied_parts(_reference(wanted[0]))
    surplus = len(boxes) > len(wanted)
    # Blanking a hedged or too costly answer keeps it from a judge that would rule on everything.
    answers = [
        "" if part is False and (surplus or _is_void(answer, text, choices)) else answer
        for part, answer, text in zip(verdict.parts, verdict.answers, wanted, strict=True)
    ]
    return Verdict.of(verdict.parts, answers)


def _is_void(answer: str, reference: str, choices: Sequence[str]) -> bool:
    """Returns whether the answer offers more candidates than the reference has, or has no computable value."""
    answer, reference = normalize(answer), normalize(reference)
    if _LOOSE.search(answer) and not any(_LOOSE.search(text) for text in (reference, *map(normalize, choices))):
        return True
    if choices and picks_several(answer, len(choices)) and not picks_several(reference, len(choices)):
        return True
    ours, theirs = (_values(side) for side in (offered(answer), reference))
    try:
        return len([read(text) for text in ours]) > len(theirs)
    except Void:
        return True


def _values(text: str) -> list[str]:
    return [item for alternative in alternatives(text) for item in items(alternative)]


def _grade(boxes: Sequence[str], reference: str | Sequence[str], choices: Sequence[str], question: str) -> Verdict:
    written = [reference] if isinstance(reference, str) else reference
    answers, given = [offered(normalize(box)) for box in boxes], ", ".join(boxes)
    references = [normalize(part) for part in written]
    if all(_reference(choice) == choice for choice in choices):  # Choices that are sentences are matched as words.
        answers = [as_equations(answer, " ".join(references)) for answer in answers]
        references = [_reference(part) for part in written]
    if letters := _right_letters(references, choices, question):
        right = _part(", ".join(answers), letters, choices or list("ABCDEFGH"), question)
        return Verdict.of([right] * len(references), [given] * len(references))
    if not choices and _in_any_order(answers, references, isinstance(reference, str), question):
        return Verdict.of([True], [given])
    if isinstance(reference, str) and not choices and len(parts := _implied_parts(references[0])) > 1:
        if _are_cases(parts, question):
            return Verdict.of([_whole(answers, _either(parts), (), question)], [given])
        verdict = _in_parts(boxes, answers, parts, choices, question)
        # A judge is shown the reference as it was written, so it has to rule on all of it.
        listed = ", ".join(value for answer in answers for value in alternatives(answer))
        unnamed = not any(map(_name, answers))
        if verdict.score is None or (verdict.score < 1 and unnamed and compare(listed, references[0]) is not Match.NO):
            return Verdict.of([None], [given])
        return verdict
    if len(references) == 1:
        return Verdict.of([_whole(answers, references[0], choices, question)], [given])
    if _are_cases(references, question) and _whole(answers, _either(references), (), question):
        return Verdict.of([True] * len(references), [given] * len(references))
    return _in_parts(boxes, answers, references, choices, question)


def _reference(text: str) -> str:
    text = normalize(text)
    return as_equations(text, text)


def _right_letters(references: Sequence[str], choices: Sequence[str], question: str) -> str:
    """Returns the reference as a list of letters, if it gives the several right choices of one question."""
    letters = re.sub(rf"{LIST}|[\s()]", "", "".join(references))
    known = "ABCDEFGH"[: len(choices) or None]
    if not (1 < len(letters) == len(set(letters)) and set(letters) <= set(known)) or references[0] in choices:
        return ""
    if len(references) not in (1, len(letters)):
        return ""
    if wants_every_choice(question):
        return ", ".join(letters)
    in_parts = len(references) > 1 and (has_parts(question) or list(letters) != sorted(letters))
    is_value = any(compare(references[0], label(text)[1]) is Match.EXACT for text in choices if "=" not in text)
    return ", ".join(letters) if choices and not in_parts and not is_value else ""


def _in_any_order(answers: Sequence[str], references: Sequence[str], is_text: bool, question: str) -> bool:
    """Returns whether the answers are the reference's entries, where their order means nothing.

    That is so of relations in a figure. Unless the question sets an order, it is also so of points, and of the values
    that a list gives as its only part.
    """
    if len(references) != 1 or len(entries := _implied_parts(references[0])) == 1 or _numbered(references[0]):
        return False
    values = [read(entry).value for entry in entries]
    if not any(isinstance(value, Fact) for value in values):
        pieces = [piece for answer in answers for piece in _values(answer)]
        if sets_an_order(question) or any(map(_name, entries)) or len(set(map(_name, pieces))) > 1:
            return False
        if is_text and not all(isinstance(value, Terms) for value in values):
            return False
    elif has_parts(question) or any(len(alternatives(answer)) > 1 for answer in answers):
        return False
    return bool(compare(", ".join(answers), " or ".join(entries)).right)


def _are_cases(references: Sequence[str], question: str) -> bool:
    """Returns whether a list holds the possible values of one thing, and not the parts of an answer."""
    names = {re.sub(r"_?\d$", "", _name(text)) for text in references}
    return len(names) == 1 and (names != {""} or (wants_every_value(question) and "(2)" not in normalize(question)))


def _either(references: Sequence[str]) -> str:
    return " or ".join(text.partition("=")[2].strip() if _name(text) else text for text in references)


def _whole(answers: Sequence[str], reference: str, choices: Sequence[str], question: str) -> bool | None:
    """Grades all the boxes against a reference that has one part.

    Several boxes offer several values, unless they restate one, or the question asks for one of them by its name.
    """
    answers, names = list(filter(None, answers)), [_name(answer) for answer in answers if answer]
    if len(set(names)) == len(names) > 1 and all(names) and len(alternatives(reference)) == 1:
        if (asked := [_name(reference)] if _name(reference) else asked_names(question, names, 1)) and asked[0] in names:
            return _part(answers[names.index(asked[0])], reference, choices, question)
        return None if _part(answers[-1], reference, choices, question) is not False else False
    return _as_asked(offered(" or ".join(answers)), reference, choices, question)


def _as_asked(answer: str, reference: str, choices: Sequence[str], question: str) -> bool | None:
    """Grades the answer to a question in one part, which must give the thing and the unit that are asked for."""
    if choices and (answer in choices or label(answer)[0] in range(len(choices))):
        return _part(answer, reference, choices, question)
    reference, *choices = (in_asked_unit(text, answer, question) for text in (reference, *choices))
    right = _part(answer, reference, choices, question)
    if right:
        index = label(reference)[0]
        value = choices[index] if index is not None and index < len(choices) else reference
        if in_another_dimension(answer, value, question):
            return False
        if names_another_thing(answer, value, question):
            return None  # The two may be equal in the figure, which a judge can see.
    return right


def readable(reference: str | Sequence[str]) -> bool:
    """Returns whether every part of a reference can be read as a value or a choice."""
    parts = [_reference(part) for part in ([reference] if isinstance(reference, str) else reference)]
    pieces = [piece for part in parts for text in _implied_parts(part) for piece in alternatives(text)]
    return bool(pieces) and all(_is_value(piece) or label(piece)[0] is not None for piece in pieces)


def _part(answer: str, reference: str, choices: Sequence[str], question: str) -> bool | None:
    if QUOTES[0] in answer:
        return False if VAGUE.search(answer) and not VAGUE.search(reference) else None
    right = compare_choice(answer, reference, choices) if choices else compare_without_choices(answer, reference)
    if not right.right and (exact := unrounded(answer, choices or [reference], roundings(question))) != answer:
        return _part(exact, reference, choices, "")
    return right.right


def _name(text: str) -> str:
    try:
        return name_key(read(text).name) if re.search("[=≈]", text) else ""
    except Void:
        return ""


def _is_value(text: str) -> bool:
    try:
        return not isinstance(read(text).value, Words)
    except Void:
        return False


def _implied_parts(reference: str) -> list[str]:
    """Splits a reference that is really several parts.

    `5、8` is an answer in two parts, and `①、③` and `A, C` are not.
    """
    if _is_value(reference) or len(alternatives(reference)) > 1:
        return [reference]
    parts = _numbered(reference) or items(reference)
    letters = all(re.fullmatch("[A-E]", part) for part in parts)
    return parts if not letters and all(map(_is_value, parts)) else [reference]


def _numbered(text: str) -> list[str]:
    """Returns the entries of `(1) 5; (2) 8`."""
    first, *rest = re.split(r"(?:^|(?<=[\s,;]))\(([1-9a-e])\)\s*(?=[^\s,;)*/+^])", text)
    marks = "".join(rest[::2])
    if first or len(marks) < 2 or not ("123456789".startswith(marks) or "abcde".startswith(marks)):
        return []
    return [entry.strip(" \t,;") for entry in rest[1::2]]


def _in_parts(
    boxes: Sequence[str], answers: list[str], references: list[str], choices: Sequence[str], question: str
) -> Verdict:
    count = len(references)
    if any(QUOTES[0] in answer for answer in answers) and len(answers) != count:
        return Verdict.of([None] * count, [", ".join(boxes)] * count)
    if len(answers) == 1 and len(pieces := _pieces(answers[0], count)) > 1:
        prose = len(pieces) != count and not all(_is_value(text) for piece in pieces for text in alternatives(piece))
        if prose:
            return Verdict.of([None] * count, [boxes[0]] * count)
        boxes, answers = [" ".join(piece.split()) for piece in pieces], pieces
    if len(answers) > count:
        boxes = answers = answers[:count] if answers[count:] == answers[:count] else distinct(answers)
        if len(answers) != count:
            return Verdict.of([False] * count, [""] * count)
    answers = [re.sub(rf"^\({index}\)\s+(?=[^*/+^])", "", answer) for index, answer in enumerate(answers, 1)]
    given = [*zip(answers, boxes, strict=True), *[("", "")] * (count - len(answers))]
    given = [given[index] for index in _order([answer for answer, _ in given], references, question)]
    parts = [_part(answer, text, choices, question) for (answer, _), text in zip(given, references, strict=True)]
    return Verdict.of(parts, [box for _, box in given])


def _order(answers: Sequence[str], references: Sequence[str], question: str) -> list[int]:
    """Returns which answer is for each part. One that has a part's name goes there, and the others keep their order."""
    names, wanted = list(map(_name, answers)), list(map(_name, references))
    if any(names) and not (all(wanted) and len(set(wanted)) == len(wanted)):
        wanted = asked_names(question, names, len(wanted)) or [""] * len(wanted)
    placed = {
        wanted.index(name): i for i, name in enumerate(names) if name and name in wanted and names.count(name) == 1
    }
    others = (index for index in range(len(names)) if index not in placed.values())
    return [placed[part] if part in placed else next(others) for part in range(len(wanted))]


def _pieces(answer: str, count: int) -> list[str]:
    """Splits a single box into the parts of an answer."""
    if numbered := _numbered(answer):
        return numbered
    return pieces if len(pieces := split(answer, ";")) > 1 else items(answer, count)


# The parser learns its prediction tables as it goes. Teaching it here, before workers are forked, spares each of them.
for _text in (r"\frac{1+2√3}{4}π-5(x-1)^2/3", r"-√{2-√3}+\frac{√[3]2}{(1+a)(b)}", "2 sin^2 30°+|x|", "(1)/(2)"):
    read(_text)
