"""Finds the boxes that count in a response, in linear time and without SymPy."""

import re

_TOKEN = re.compile(r"\\(?:boxed|fbox)\s{0,8}\{|\\.|[{}]", re.DOTALL)


def extract(text: str) -> tuple[str, ...]:
    """Every box inside answer tags or, without tags, the last box. Empty if the answer is missing or cut off.

    Answer tags that follow each other with nothing but punctuation between them count as one; otherwise the last pair
    replaces the earlier ones. Text in the tags that offers another answer beside a box, as in `\\boxed{5} or 6`, comes
    back as a box of its own, which makes the answer a hedge.
    """
    _, *pieces = text.split("<answer>")
    if not pieces:
        return _boxes(text)[0][-1:]
    inside, closed, _ = pieces.pop().partition("</answer>")
    if not closed:
        return ()
    blocks = [inside]
    for piece in reversed(pieces):
        inside, closed, between = piece.partition("</answer>")
        if not closed or not re.fullmatch(r"\W*(?:(?:or|and|或者?|和)\W*)?", between):
            break
        blocks.append(inside)
    boxes, outside = _boxes(" ".join(reversed(blocks)))
    return boxes + _offers(outside) if boxes else ()


def _boxes(text: str) -> tuple[tuple[str, ...], list[str]]:
    """The outermost boxes and the stretches of text around them. A box that never closes voids them all."""
    boxes, outside = [], []
    depth = start = 0
    for token in _TOKEN.finditer(text):
        if token[0] == "}" and depth:
            depth -= 1
            if not depth:
                boxes.append(text[start : token.start()].strip())
                start = token.end()
        elif token[0] == "{" and depth:
            depth += 1
        elif len(token[0]) > 2:
            if not depth:
                outside.append(text[start : token.start()])
                start = token.end()
            depth += 1
    return () if depth else tuple(boxes), [*outside, text[start:]]


_OR = r"(?:(?<![A-Za-z])(?:or|maybe|perhaps|possibly)(?![A-Za-z])|或者?)"
_VALUE = r"(?:[\d√π]|\\(?:sqrt|[dt]?frac|pi)|\b[A-E]\b)"
_OFFER_AFTER = re.compile(rf"[^\d]{{0,20}}?{_OR}([^\d]{{0,20}}?{_VALUE}.{{0,40}})", re.DOTALL)
_OFFER_BEFORE = re.compile(rf"({_VALUE}[^\d]{{0,20}}?){_OR}\W{{0,8}}$")


def _offers(outside: list[str]) -> tuple[str, ...]:
    matches = (_OFFER_BEFORE.search(outside[0][-60:]), _OFFER_AFTER.match(outside[-1]))
    return tuple(match[1].strip() for match in matches if match)
