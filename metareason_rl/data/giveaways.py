"""Finds out whether a piece of a solution gives its problem's answer away. In doubt, it does."""

import asyncio
import re
import string

from rewards.answers import check
from rollouts.sandbox import Sandbox
from rollouts.trajectory import Problem

_ANNOUNCEMENT = re.compile(r"(?i)\\boxed|\\fbox|answer|\boptions?\b|\bcho(?:ice|ose)|答|选")
_NUMBER = re.compile(r"(?<![A-Za-z_\d.])\d+(?:\.\d+)?")
_FORMULA = re.compile(r"(?:\\(?:[dt]?frac|sqrt|pi|cdot|times|left|right)|sqrt|pi\b|\d\.\d|[\d√π{}()^*/:+\-−×· ])+")
_POINT_NAME = re.compile(r"[A-Z]_?\d+")
_MARKUP = re.compile(r"\\(?:text|mathrm|circ|degree)|[${}°^]")


async def gives_answer_away(text: str, problem: Problem, sandbox: Sandbox) -> bool:
    if _ANNOUNCEMENT.search(text):
        return True
    references = _references(problem)
    if any(_is_written_in(text, reference) for reference in references):
        return True
    values = {*_NUMBER.findall(text), *_formulas(text)}
    verdicts = await asyncio.gather(*(check([value], one, None, sandbox) for value in values for one in references))
    return any(verdict.score == 1 or verdict.failure for verdict in verdicts)


def _references(problem: Problem) -> list[str]:
    """Returns each part of the answer. The letter of a choice stands for its value, and for itself in brackets."""
    parts = [problem.answer] if isinstance(problem.answer, str) else list(problem.answer or ())
    choices = dict(zip(string.ascii_uppercase, problem.choices or (), strict=False))
    references = []
    for part in parts:
        if part.strip() in choices:
            references += [choices[part.strip()], f"({part.strip()})"]
        else:
            references += [part, *re.split("[,，、;；]", part)]
    return [reference for reference in dict.fromkeys(references) if reference.strip()]


def _is_written_in(text: str, reference: str) -> bool:
    """Whether the text has the reference's own characters, whatever the spaces, and not inside a longer word."""
    characters = "".join(_MARKUP.sub("", reference).split())
    if not characters:
        return False
    spaced = r"\s*".join(map(re.escape, characters))
    flags = re.IGNORECASE if re.search("[a-z]{2}", characters) else re.NOFLAG
    return bool(re.search(rf"(?<![A-Za-z\d])(?<!\d\.){spaced}(?![A-Za-z\d]|\.\d)", _MARKUP.sub("", text), flags))


def _formulas(text: str) -> set[str]:
    """Returns the stretches of the text that are made only of numbers and operators."""
    found = (formula.strip(" +*/:^×·") for formula in _FORMULA.findall(_POINT_NAME.sub("P", text)))
    return {formula for formula in found if re.search(r"\d|π|pi", formula)}
