"""Settles multiple choice, where either side may give a letter, a value or both."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from rewards.answers.comparison import Match, compare
from rewards.answers.notation import LIST, OR, inside, split
from rewards.answers.units import split_unit

_LEAD = re.compile(r"(?i)^(?:(?:option|choice)s?\s*:?|故?选项?:?)\s*")
_LABELLED = re.compile(r"[(\[]\s*[A-E]\s*[)\]]|[A-E]\s*(?:[.)]|:(?!\s*[A-Z]\b)|$)")
_LABELS = [
    re.compile(pattern)
    for pattern in (
        r"[(\[]\s*(?P<letter>[A-Za-z])\s*[)\]](?:[\s.:,]*(?P<value>(?![-+*/^]\s).+))?",
        r"(?P<letter>[A-Za-z])(?:\s*(?:[.)]|选项)\s*(?P<value>.+)?)?",
        r"(?P<letter>[A-Z])(?:\s*[:,、]\s*|\s+-\s+(?=\d)|\s+(?=[\d√π(]|\\frac|-\d)|\t|(?=\([^,]*$))(?P<value>(?!=).+)",
        r"(?P<value>.*[^\sA-Za-z√]|.*\w\w)\s*\(\s*(?:(?i:option|choice)\s*)?(?P<letter>[A-Z])\s*\)",
    )
]


def label(text: str) -> tuple[int | None, str]:
    """Splits a choice into the index of its letter, if any, and its value: `(C) 60°` gives 2 and `60°`."""
    for pattern in _LABELS:
        if match := pattern.fullmatch(_LEAD.sub("", text)):
            value = (match["value"] or "").strip()
            content = inside(value)
            return ascii_uppercase.index(match["letter"].upper()), content if content and "," not in content else value
    return None, text


def compare_choice(answer: str, reference: str, choices: Sequence[str]) -> Match:
    """Compares an answer to a multiple-choice problem with its reference, by letter and by value."""
    choices = _without_labels(choices)
    if len(wanted := _letters(reference, len(choices))) > 1 and not _holders(reference, choices):
        return Match.EXACT if _all_picked(answer, choices) == wanted and not re.search(OR, answer) else Match.NO
    letter, value = _pick(answer, choices)
    with_own_value = _LABELLED.match(answer) and letter in _holders(value, choices)
    if picks_several(answer, len(choices)) and not with_own_value and not _holders(answer, choices):
        return Match.NO
    index, _ = _pick(reference, choices)
    right = _best(reference, choices) if index is None else _twins(index, choices)
    reference = reference if index is None else choices[index]
    # Where the choices are in the picture, their values here are only their letters.
    pictured = all(label(choice) == (position, "") for position, choice in enumerate(choices))
    if letter is None:
        if label(answer)[0] == len(choices) and re.match(r"\(\s*[A-Z]\s*\)", answer):
            return Match.NO  # A choice that it made up.
        return Match.UNKNOWN if pictured and re.search(r"\d", answer) else _by_value(answer, reference, right, choices)
    if letter not in right:
        if not right:
            return min(compare(choices[letter], reference), Match.UNKNOWN)
        # With choices such as the points B, C, A, a bare letter may be either. And two choices may be one value.
        unsure = any(answer == choices[index] for index in right) or _equals_one(letter, right, choices)
        return Match.UNKNOWN if unsure and not value else Match.NO
    if not right <= _twins(letter, choices):
        return Match.UNKNOWN  # The reference is a value that fits several choices.
    if not value:
        return Match.EXACT
    with_picked, best = compare(value, choices[letter]), _best(value, choices)
    if best and not best & right:
        return Match.NO
    return Match.UNKNOWN if pictured and not best else with_picked


def compare_without_choices(answer: str, reference: str) -> Match:
    """Compares an answer with the reference of a problem that lists no choices.

    The choices may still be in the question or the picture.
    """
    match = compare(answer, reference)
    if match.right:
        return match
    if re.search(LIST, reference) and (wanted_all := _letters(reference, 5)) and (given := _letters(answer, 5)):
        return match if given == wanted_all else Match.NO
    (letter, value), (wanted, wanted_value) = label(answer), label(reference)
    if _LABELLED.match(reference) and not picks_several(reference, 5):
        if picks_several(answer, 5) or letter not in (None, wanted):
            return Match.NO
        if letter is not None and not value:
            return Match.EXACT
        return compare(value, wanted_value) if wanted_value else Match.UNKNOWN
    if _LABELLED.match(answer) and not picks_several(answer, 5):
        return compare(value, reference) if value else Match.UNKNOWN
    return match


def _without_labels(choices: Sequence[str]) -> Sequence[str]:
    """Drops the letters from `A.2√2`, `B.3` and so on."""
    labelled = [label(choice) for choice in choices]
    if all(letter == index and value for index, (letter, value) in enumerate(labelled)):
        return [value for _, value in labelled]
    return choices


def _pick(text: str, choices: Sequence[str]) -> tuple[int | None, str]:
    """Splits an answer as `label` does, but takes a choice's text, or a small letter that choices use, as a value."""
    letter, value = label(text)
    if letter is None or letter >= len(choices):
        return None, text
    if value and any(text.split() == choice.split() for choice in choices):
        return None, text
    if re.fullmatch("[a-z]", text) and any(re.search(rf"(?<![a-z\\]){text}(?![a-z])", choice) for choice in choices):
        return None, text
    return letter, value


def _letters(text: str, count: int) -> set[int]:
    """Returns the choices in a text that holds nothing but letters, such as `B, C` or `(B) or (C)`."""
    letters = re.sub(rf"{OR}|{LIST}|[\s()./&]", "", text)
    known = ascii_uppercase[:count]
    return {known.index(letter) for letter in letters} if all(letter in known for letter in letters) else set()


def _all_picked(text: str, choices: Sequence[str]) -> set[int]:
    """Returns the choices in a list of letters, values or both. It is empty if an entry is not one choice."""
    if letters := _letters(_LEAD.sub("", text), len(choices)):
        return letters
    picked = set()
    for piece in filter(None, split(text, LIST)):
        letter, value = _pick(piece, choices)
        holders = _holders(value, choices) if value else set(range(len(choices)))
        if letter is not None:
            holders &= {letter}
        if len(holders) != 1:
            return set()
        picked |= holders
    return picked


def _holders(text: str, choices: Sequence[str]) -> set[int]:
    return {index for index, choice in enumerate(choices) if compare(text, choice) is Match.EXACT}


def picks_several(text: str, count: int) -> bool:
    """Returns whether an answer picks several choices, as in `B, C` or `C. 60°, D. 120°`."""
    labelled = {label(piece)[0] for piece in split(text, f"{OR}|{LIST}") if _LABELLED.match(piece)}
    return len(_letters(text, count)) > 1 or len(labelled) > 1


def _twins(index: int, choices: Sequence[str]) -> set[int]:
    """Returns a choice, and those that are written just like it: some data sets list one twice."""
    return {other for other, choice in enumerate(choices) if choice.split() == choices[index].split()}


def _equals_one(index: int, others: set[int], choices: Sequence[str]) -> bool:
    """Returns whether a choice is the same number in the same unit as one of the others, as `1/2` and `0.5` are."""
    chosen, *rest = ((text, split_unit(text)[1], "°" in text) for text in (choices[i] for i in (index, *others)))
    return any(other[1:] == chosen[1:] and compare(chosen[0], other[0]) is Match.EXACT for other in rest)


def _best(value: str, choices: Sequence[str]) -> set[int]:
    """Returns the choices that a value matches best, if it matches any."""
    matches = [(compare(value, choice), value.split() == choice.split()) for choice in choices]
    best = max(matches)
    return set().union(*(_twins(i, choices) for i, match in enumerate(matches) if match == best and match[0].right))


def _by_value(value: str, reference: str, right: set[int], choices: Sequence[str]) -> Match:
    match = max(compare(value, text) for text in (reference, *(choices[index] for index in right)))
    if match is Match.NO or (best := _best(value, choices)) <= right:
        return match
    return Match.UNKNOWN if not right or any(_equals_one(index, right, choices) for index in best) else Match.NO
