"""Rewrites a sentence that states a value, such as "The measure of angle A is 60°", as `∠A = 60°`."""

import re

from rewards.answers.comparison import alternatives
from rewards.answers.expressions import Void
from rewards.answers.notation import AND, LIST, VAGUE, split
from rewards.answers.things import thing
from rewards.answers.values import Words, read, words_key
from rewards.answers.word_patterns import DENIAL, HEDGE, OPERATION, RETRACTION, THEN

_SENTENCE = re.compile(
    rf"(?:{THEN}[\s,]*)?(?P<subject>[^,;=≈]+?)\s*"
    r"(?:\b(?:is equal to|is|are|equals|measures|will be|has)\b|[为是]|等于|共?有"
    r"|(?<=[a-z]{4}):|(?<=[长高宽积径])(?=\d)|(?=≈))"
    r"\s*(?P<value>.+?)(?:\s+(?:long|high|tall|wide|deep|away))?"
)
_UNSURE = re.compile(
    rf"{DENIAL}|{HEDGE}|{OPERATION}|{RETRACTION}|{VAGUE.pattern.removeprefix('(?i)')}|\b(?:or|if)\b|或"
)


def as_equations(text: str, reference: str) -> str:
    """Returns a normalized text with its sentences as equations, or as it is if they are not all plain.

    A subject that is no known thing, such as "the ladder", is dropped, but only if the reference has it too.
    """
    if len(text) > 300 or not re.search(r"[a-z]{2}|[\u4e00-\u9fff]", text):
        return text
    if (verdict := re.match(r"(?i)(yes|no)\s*,\s*\w", text)) and words_key(text) in words_key(reference):
        return text if re.search(rf"\d|{LIST}", text[verdict.end() :]) or len(text.split()) < 4 else verdict[1]
    if whole := _equation(text, reference):
        return whole
    equations = [_equation(piece, reference) for piece in split(text, rf"{AND}|[,;]\s*(?=\D)")]
    return ", ".join(equations) if all(equations) else text


def _equation(text: str, reference: str) -> str:
    match = _SENTENCE.fullmatch(text)
    if not match or _UNSURE.search(match["subject"]):
        return ""
    subject, value = match["subject"], match["value"].strip()
    in_words = re.search(r"[A-Za-z][a-z]{2}|[\u4e00-\u9fff]", subject) and not re.search(r"\d|\\", subject)
    shared = in_words and words_key(subject) in words_key(reference)
    if not re.search(r"[\dπ]", value):  # "The lines are parallel."
        return (
            value if shared and re.fullmatch("(?:an? )?[a-z]{4,}", value) and not re.search("[A-Z]{2}", subject) else ""
        )
    try:
        if "=" in value or any(isinstance(read(piece).value, Words) for piece in alternatives(value)):
            return ""
    except Void:
        return ""
    if named := thing(subject):
        return f"{named.name} {value}" if value[0] == "≈" else f"{named.name} = {value}"
    return value if shared else ""
