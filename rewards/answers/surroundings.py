"""Reads each box together with what is written beside it.

Mathematics that touches a box is part of its value. Another value beside it is another candidate. Words are harmless
only where they are known to be: they lead up to the box, or explain it. Any others put the answer in doubt, and it is
then quoted with them, between `QUOTES`, for a judge to read.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rewards.answers.clauses import BOX, WORD, Clause, clauses, plain
from rewards.answers.notation import REJECTED
from rewards.answers.word_patterns import (
    DENIAL,
    FILLER,
    GOES_ON,
    HEDGE,
    LEADS,
    MEASURE,
    NUMBER,
    OPERATION,
    REASON,
    RETRACTION,
    THEN,
    TURN,
)

QUOTES = "«»"


_VALUE = re.compile(
    rf"(?P<filler>(?:{FILLER}|{THEN}|[\s:])*+)(?P<value>(?:(?!{WORD}).)+?)\s*(?P<unit>{MEASURE})?"
    r"(?:\s+(?:as a|in) (?:decimal|fraction|radians?)(?: form)?)?"
)
_BOUND = r"[<>≤≥≠]|\\[lgn]eq?\b"
_BOUNDARY = re.compile(rf"{WORD}|(?<![<>!])=|≈|(?<![\d°}}])(?<!{BOX}):|:(?= )(?<! :)")
_SYMBOL = r"(?:m ?)?(?:∠|\\angle|angle) ?(?:[A-Z]{3}|[A-Z\d])|\\overline ?\{ ?[A-Z]{2} ?\}|[A-Z]{2}|[a-z]"
_STATEMENT = re.compile(
    rf"(?:^|{THEN}|\b(?:have|gets?|gives|find|obtain|that|answer is)\b|[:得])\s*"
    r"(?:(?i:the) )?(?:(?i:length|measure|value) of )?(?:segment |side |线段)?"
    rf"(?P<chain>(?:{_SYMBOL})\s*(?:=(?:(?!{WORD})[^=])+)*?)\s*(?:[=≈]|is|equals|的?(?:长度?|度数|值)?[为是])$"
)
"""The words that give a box as the value of a named thing. In `the distance to AB is`, the name is only mentioned."""


@dataclass
class _Entry:
    text: str
    name: str = ""
    label: str = ""
    doubted: bool = False


def with_surroundings(text: str, contents: Sequence[str], with_name: bool, parts: int | None = None) -> tuple[str, ...]:
    """Returns the boxes that count, each with the text beside it that bears on its value.

    `contents` are the boxes that stand in `text`. All of them count, or with `parts`, only the last few.
    Several boxes always keep their names, and a lone one does `with_name`.
    """
    boxes = dict(zip(re.findall(BOX, text), contents, strict=True))
    found = [piece for clause in clauses(_absorb_units(plain(text), boxes)) for piece in _one_box_each(clause)]
    boxed = [index for index, clause in enumerate(found) if re.search(BOX, clause.text)]
    if parts is not None:
        listed = re.search("[,;、]| and ", contents[-1])
        boxed = _last_few(found, boxed, 1 if listed else parts)
    names_in = _name if len(boxed) > 1 else _subjects if with_name else None
    entries = _before(found[: boxed[0] + 1], boxes)
    for index, end in zip(boxed, [*boxed[1:], len(found)], strict=True):
        entry, trail = _boxed(found[index], boxes, names_in)
        if index and not found[index].opens and re.match(BOX, found[index].text):  # The clause before leads up to it.
            entry.doubted |= bool(re.search(f"{HEDGE}|{RETRACTION}", found[index - 1].text))
        _add(entries, entry, found[index].alternative)
        rest = [found[index].going_on(trail)] if trail else []
        _after([*rest, *found[index + 1 : end]], entries, touching=not trail)
    if all(labels := [entry.label for entry in entries]) and len(set(labels)) == len(labels):
        entries.sort(key=lambda entry: entry.label)
    return tuple(entry.text.join(QUOTES) if entry.doubted else entry.text for entry in entries)


def _absorb_units(text: str, boxes: dict[str, str]) -> str:
    def absorb(match: re.Match[str]) -> str:
        unit = match["unit"]
        touching_letter = len(match[0]) == 2 and unit.isascii()  # which may be a variable
        boxes[match[1]] += unit if touching_letter or unit[0] in "^°" else rf"\text{{ {unit}}}"
        return match[1]

    return re.sub(rf"({BOX}) *(?P<bracket>\( *)?(?P<unit>{MEASURE})(?(bracket) *\))", absorb, text)


def _one_box_each(clause: Clause) -> list[Clause]:
    """Splits a clause so that each piece has one box.

    Boxes that an operator joins are one expression, and stay together.
    """
    apart = rf"(?<={BOX})(?=\s*{BOX}|\s*+[A-Za-z∠].*{BOX}|(?:(?!{BOX}).)*(?:{WORD}).*{BOX})"
    first, *rest = re.split(apart, clause.text)
    return [clause._replace(text=first), *map(clause.going_on, rest)]


def _last_few(found: Sequence[Clause], boxed: list[int], parts: int) -> list[int]:
    """Returns which of the last boxes make up the answer.

    An earlier box is a step on the way, unless it is listed with the last one or is needed for a part.
    """
    first = max(0, len(boxed) - parts)
    while first and boxed[first] == boxed[first - 1] + 1:
        clause = found[boxed[first]]
        if re.search(WORD, re.split(BOX, clause.text)[0]) and not (clause.alternative or clause.label):
            break
        first -= 1
    return boxed[first:]


def _add(entries: list[_Entry], entry: _Entry, alternative: bool) -> None:
    if entries and alternative:
        entries[-1].text += f" or {entry.text}"
        entries[-1].doubted |= entry.doubted
    else:
        entries.append(entry)


def _boxed(clause: Clause, boxes: dict[str, str], names_in: Callable[[str], str] | None) -> tuple[_Entry, str]:
    """Returns a box with the mathematics that touches it and the names found before it, and the words after that."""
    text, places = clause.text, [match.start() for match in re.finditer(BOX, clause.text)]
    start = max(
        (match.end() for match in _BOUNDARY.finditer(text, 0, places[0] + 1) if match.end() <= places[0]), default=0
    )
    goes_on = re.compile(f"{GOES_ON}|{REASON}|{THEN}|:(?! *\\d)").search(text, places[-1])
    end = goes_on.start() if goes_on else len(text)
    lead, value = text[:start].strip(), _filled(text[start:end].strip(" *_"), boxes)
    if _is_doubtful(lead):
        return _Entry(f"{lead} {value}", label=clause.label, doubted=True), text[end:]
    name = _name(lead) or value.rpartition("=")[0]
    names = names_in(lead) if names_in else ""
    if names and re.search(NUMBER, value) and not re.search(rf"=|{_BOUND}|^(?:\\[a-z]+\s*\{{)?\s*\(?[A-E]\b", value):
        value = f"{names} = {value}"
    return _Entry(value, name, clause.label), text[end:].lstrip(":")


def _filled(text: str, boxes: dict[str, str]) -> str:
    """Puts the contents back, in brackets where a neighbour would take only a part of them."""

    def content(match: re.Match[str]) -> str:
        left, right = text[: match.start()].strip()[-1:], text[match.end() :].strip()[:1]
        free = (left in "([{,=<>≤≥∈" and right in ")]},=≈") or re.fullmatch(
            r"[\d.]+°?|.*(?:=|\([A-E]\)).*", boxes[match[0]]
        )
        return f" {boxes[match[0]]} " if free else f" ({boxes[match[0]]}) "

    return re.sub(BOX, content, text).strip()


def _is_doubtful(lead: str) -> bool:
    """Returns whether the words before a box may do more than lead up to it."""
    lead = re.split(THEN, lead)[-1].strip()
    denied = rf"{DENIAL}(?:(?!{WORD}).|{LEADS}|{FILLER}|think|believe|sure|true|[会能])*+$"
    if re.search(rf"{HEDGE}|{RETRACTION}|{denied}|{OPERATION}(?: of)?(?: the)?(?: [a-z]+)?(?<! is)$", lead):
        return True
    return bool(lead) and not re.search(rf"(?:{LEADS}|[=≈:])$", lead)


def _name(lead: str) -> str:
    """Returns what a box is said to be, as in `AD =`, `∠B is` or `the area is`."""
    match = re.search(
        r"(?:^|(?<=[\s\u4e00-\u9fff]))((?:∠|\\angle )?\w[A-Z_{}\d']*|[A-Za-z]{3,})\s*(?:[=≈:]|is|的?长?度?[为是])$",
        lead,
    )
    return match[1] if match and not re.match(rf"\d|[\u4e00-\u9fff]|{FILLER}", match[1]) else ""


def _subjects(lead: str) -> str:
    """Returns the names that a lone box is said to equal, such as `CD = AB` from `so CD = 2r = AB =`."""
    statement = _STATEMENT.search(lead)
    terms = map(str.strip, statement["chain"].split("=")) if statement else ()
    return " = ".join(term for term in terms if re.fullmatch(_SYMBOL, term))


def _candidate(text: str) -> str:
    """Returns the value that a clause offers, if it says nothing else."""
    match = _VALUE.fullmatch(text)
    if not match or not re.search(rf"{NUMBER}|^\(?[A-Ha-z]\)?$", match["value"]) or re.search(_BOUND, text):
        return ""
    about, unit = "≈" if re.search("about|approx|roughly|约", match["filler"]) else "", match["unit"] or ""
    return about + match["value"] + (unit if unit[:1] in "^°" else rf"\text{{ {unit}}}")


def _rivals(value: str, name: str, alternative: bool) -> bool:
    """Returns whether a value beside a box offers another answer.

    An equation offers another answer only if it is about the same thing, as `x = 9` is beside `x = 4`.
    """
    subject, other = (re.sub(r"\s|_\{?\d\}?", "", text) for text in (value.partition("=")[0], name))
    return "=" not in value or subject in ("", other) or (alternative and not other and subject.isalpha())


def _before(found: Sequence[Clause], boxes: dict[str, str]) -> list[_Entry]:
    """Returns the values that are listed before the first box, which is in the last of these clauses."""
    *earlier, clause = found
    name, lead = _boxed(clause, boxes, None)[0].name, re.split(BOX, clause.text)[0]
    if re.search(WORD, re.sub(FILLER, "", lead)) or (lead and not clause.alternative and not name):
        return []
    entries: list[_Entry] = []
    for previous in reversed(earlier):
        if (clause.opens and not clause.alternative) or re.search(REJECTED, previous.text):
            break
        tail = re.split(rf"{LEADS}\s*(?=[^a-z\s])", previous.text)[-1] if clause.alternative else previous.text
        if (value := _candidate(tail)) and _rivals(value, name, clause.alternative):
            entries.insert(0, _Entry(value))
        elif clause.alternative and not entries and _is_phrase(tail):
            entries.append(_Entry(tail))
        else:
            break
        clause = previous
    return entries


def _is_phrase(text: str) -> bool:
    """Returns whether text is a few words that are not known to be harmless, such as `a kite` or `doubled`."""
    known = re.match(f"{GOES_ON}|{REASON}|{THEN}|{DENIAL} |{FILLER}", text) or re.search("[=<>]", text)
    return not known and 0 < len(re.findall(WORD, text)) < 4


def _after(found: Sequence[Clause], entries: list[_Entry], touching: bool) -> None:
    """Reads the clauses that follow a box. Past its sentence and the tags, only a change of mind counts."""
    entry, near, turning = entries[-1], True, False
    # What follows a yes or a no in its sentence says it again in words.
    explaining = bool(found and found[0].text.count(" ") > 1 and re.search(r"(?i)\b(?:yes|no)\W*$", entry.text))
    for clause in found:
        text, value = clause.text, _candidate(clause.text)
        near &= clause.in_tags or not clause.opens
        explaining = (explaining and not clause.opens) or bool(re.match(REASON, text))
        turning = (turning and not clause.opens) or bool(re.search(f"{HEDGE}|{TURN}", text))
        close = near and (turning or not explaining)
        offers = (
            touching or close or turning or (clause.opens and clause.alternative) or re.search("(?i)answer|答案", text)
        )
        loose = touching and _is_phrase(text)
        if re.search(REJECTED, text):
            entries[-1].text += f" ({text})" if touching and not clause.opens else ""
        elif value and offers:
            said = [re.sub(r"[\s{}]", "", one).rpartition("=")[2] for one in (value, *(e.text for e in entries))]
            if said[0] not in said[1:] and _rivals(value, entry.name, clause.alternative):
                listed = not (clause.alternative or clause.aside) and value[0] == text[0] and value[0] not in "≈="
                _add(entries, _Entry(value), alternative=not listed)
            continue
        elif loose and clause.alternative:
            _add(entries, _Entry(text), alternative=True)
        elif (loose and close and not (clause.opens or clause.aside)) or _casts_doubt(text, entry, close, turning):
            entry.text, entry.doubted = f"{entry.text}, {text}", True
        touching = False


def _casts_doubt(text: str, entry: _Entry, near: bool, turning: bool) -> bool:
    if (other := re.fullmatch(r"(?i)(?:not|rather than|而?不是)\s*(.+)", text)) and _candidate(other[1]):
        return other[1] == entry.text
    number = re.search(NUMBER, re.sub(rf"(?:{_BOUND})\s*0(?!\.)", "", text))  # `x > 0` offers no value.
    if near:
        return bool(number or turning or re.search(f"{RETRACTION}|{DENIAL}|{OPERATION}", text))
    return bool(re.search(RETRACTION, text) or (turning and re.search(rf"(?:^|{LEADS})\s*(?:{NUMBER})", text)))
