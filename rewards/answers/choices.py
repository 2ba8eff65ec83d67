"""Settles multiple choice, where either side may give a letter, a value or both."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from rewards.answers.comparison import Match, compare
from rewards.answers.notation import LIST, OR, inside

_LEAD = re.compile(r"(?i)^(?:(?:option|choice)\s*:?|故?选项?:?)\s*")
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
    """The index of the letter, if any, and the value: `(C) 60°` gives 2 and `60°`."""
    for pattern in _LABELS:
        if match := pattern.fullmatch(_LEAD.sub("", text)):
            value = (match["value"] or "").strip()
            content = inside(value)
            return ascii_uppercase.index(match["letter"].upper()), content if content and "," not in content else value
    return None, text


def compare_choice(answer: str, reference: str, choices: Sequence[str]) -> Match:
    choices = _without_labels(choices)
    if len(wanted := _letters(reference, len(choices))) > 1 and not _holders(reference, choices):
        return Match.EXACT if _letters(answer, len(choices)) == wanted else Match.NO
    index, _ = _pick(reference, choices)
    if index is None:
        matches = [compare(choice, reference) for choice in choices]
        right = {i for i, match in enumerate(matches) if match.right and match == max(matches)}
    else:
        # Some data sets list the same number twice.
        right = {index} | (_holders(choices[index], choices) if re.match(r"[-\d√π]|\\frac", choices[index]) else set())
        reference = choices[index]
    letter, value = _pick(answer, choices)
    if letter is None:
        if len(_letters(answer, len(choices))) > 1 and not _holders(answer, choices):
            return Match.NO
        return _by_value(answer, reference, right, choices)
    if letter not in right:
        if not right:
            return min(compare(choices[letter], reference), Match.UNKNOWN)
        # With choices such as the points B, C, A, a bare letter may be either.
        return Match.UNKNOWN if not value and _holders(answer, choices) & right else Match.NO
    if not value:
        return Match.EXACT
    if _letters(value, len(choices)) - right and not _holders(value, choices) & right:
        return Match.NO
    if _letters(choices[letter], len(choices)) == {letter} and not _letters(value, len(choices)):
        return Match.UNKNOWN  # The choices are in the picture, so the value cannot be checked.
    return _by_value(value, choices[letter], right, choices)


def compare_without_choices(answer: str, reference: str) -> Match:
    """The choices may still be in the question or the picture."""
    match = compare(answer, reference)
    letter, value = label(answer)
    if match.right or letter is None or letter > 4:
        return match
    wanted, wanted_value = label(reference)
    if wanted is not None and wanted < 5 and re.match(r"\W*[A-E]", reference):
        if letter != wanted or _letters(value, 5) - {letter}:
            return Match.NO
        return Match.EXACT if not value else compare(value, wanted_value) if wanted_value else Match.UNKNOWN
    if not value:
        return Match.UNKNOWN if re.search("[A-E]", answer) else match
    return compare(value, reference) if re.match(r"\(\s*[A-E]\s*\)|[A-E]\s*[.)]", answer) else match


def _without_labels(choices: Sequence[str]) -> Sequence[str]:
    """Drops the letters from `A.2√2`, `B.3` and so on."""
    labelled = [label(choice) for choice in choices]
    if all(letter == index and value for index, (letter, value) in enumerate(labelled)):
        return [value for _, value in labelled]
    return choices


def _pick(text: str, choices: Sequence[str]) -> tuple[int | None, str]:
    """Like `label`, but a choice's own text is a value, and so is a small letter that the choices use."""
    letter, value = label(text)
    if letter is None or letter >= len(choices):
        return None, text
    if value and any(text.split() == choice.split() for choice in choices):
        return None, text
    if re.fullmatch("[a-z]", text) and any(re.search(rf"(?<![a-z\\]){text}(?![a-z])", choice) for choice in choices):
        return None, text
    return letter, value


def _letters(text: str, count: int) -> set[int]:
    """The choices in a text that holds nothing but letters, such as `B, C` or `(B) or (C)`."""
    letters = re.sub(rf"{OR}|{LIST}|[\s()./&]", "", text)
    known = ascii_uppercase[:count]
    return {known.index(letter) for letter in letters} if all(letter in known for letter in letters) else set()


def _holders(text: str, choices: Sequence[str]) -> set[int]:
    return {index for index, choice in enumerate(choices) if compare(text, choice) is Match.EXACT}


def _by_value(value: str, reference: str, right: set[int], choices: Sequence[str]) -> Match:
    """A value counts for the choice that it matches best."""
    ours = max(compare(value, text) for text in (reference, *(choices[index] for index in right)))
    if ours in (Match.NO, Match.EXACT):
        return ours
    rival = max(
        (compare(value, choice) for index, choice in enumerate(choices) if index not in right), default=Match.NO
    )
    if not rival.right or rival < ours:
        return ours
    return Match.NO if rival > ours else Match.UNKNOWN
