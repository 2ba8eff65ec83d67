"""Finds the boxes that count in a response, in linear time and without SymPy."""

import re

from rewards.answers.clauses import END, MOST_BOXES, box
from rewards.answers.surroundings import with_surroundings
from rollouts.messages import spoken

_TOKEN = re.compile(r"\\(?:boxed|fbox)\s{0,8}\{|\\.|[{}]", re.DOTALL)
_LEAD, _NEAR = 160, 600
"""The characters that are read before the first box, and on either side of the others."""


def extract(text: str, parts: int = 1, *, with_name: bool = True) -> tuple[str, ...]:
    """Extracts a response's answer: one text for each box, with whatever beside it bears on its value.

    It is empty if the answer is missing or cut off.

    It is what the answer tags hold, boxed or not. Without tags it is the last box, with those that are listed beside
    it, or that the number of `parts` calls for. Without `with_name`, `AB = \\boxed{13}` gives only the 13.
    """
    text = re.sub("[\ue000-\ue0ff]", "", spoken(text))
    if "<answer>" not in text:
        boxes, outside = _boxes(re.sub(r"\\boxed\{\s*\}", "", text))
        if not boxes:
            return ()
        return with_surroundings(_masked(outside[-MOST_BOXES - 1 :]), boxes[-MOST_BOXES:], with_name, parts)
    before, inside, after = _tagged(text)
    boxes, outside = _boxes(re.sub(r"(?<=[a-z] )\\boxed\{\s*\}", "", inside))
    if len(boxes) > MOST_BOXES or not (outside and inside.strip()):
        return boxes
    if not boxes:
        boxes, outside = (inside.strip(),), ["", ""]
    outside[0] = f"{_unboxed(before[-_NEAR:])}\n{outside[0]}"
    outside[-1] += END + _unboxed(after[:_NEAR])
    return with_surroundings(_masked(outside), boxes, with_name)


def _tagged(text: str) -> tuple[str, str, str]:
    """Returns the text before, in and after the last answer tags.

    Pairs with only a conjunction between them count as one.
    """
    first, *pieces = text.split("<answer>")
    inside, closed, after = pieces.pop().partition("</answer>")
    blocks = [inside] if closed else []
    while blocks and pieces:
        inside, closed, between = pieces[-1].partition("</answer>")
        if not closed or not re.fullmatch(r"\W*+(?:(?:or|and|或者?|和)\W*)?", between):
            break
        blocks += [f"\n{between}\n", inside]
        pieces.pop()
    return pieces[-1] if pieces else first, "".join(reversed(blocks)), after


def _boxes(text: str) -> tuple[tuple[str, ...], list[str]]:
    """Returns the outermost boxes and the stretches of text around them. A box that never closes voids them all."""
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
    return ((), []) if depth else (tuple(boxes), [*outside, text[start:]])


def _unboxed(text: str) -> str:
    boxes, outside = _boxes(text)
    return "".join(stretch + content for stretch, content in zip(outside, (*boxes, ""), strict=False))


def _masked(outside: list[str]) -> str:
    """Returns the text with one character in place of each box."""
    near = [text if len(text) < 2 * _NEAR else f"{text[:_NEAR]} etc.\n{text[-_NEAR:]}" for text in outside]
    return near[0][-_LEAD:] + "".join(box(index) + text for index, text in enumerate(near[1:]))
