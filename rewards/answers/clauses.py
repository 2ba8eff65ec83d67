"""Cuts the text around boxes into clauses. Each box stands in it as one private character."""

import re
from typing import NamedTuple

MOST_BOXES = 64
BOX = "[\ue000-\ue03f]"
END = "\ue0ff"
"""Where the answer tags close."""
WORD = (
    r"(?<![\\A-Za-z])(?!(?:sqrt|pi|sin|cos|tan)(?![a-z]))(?:[A-Za-z][a-z']*[a-z]|(?:IS|NOT|ANSWER)\b"
    r"|(?<![^\s])a(?= [\w\ue000-\ue03f]))"
    r"|(?!根号)[\u4e00-\u9fff](?<!根号)"
)
_PART, _ASIDE, _KEPT_COMMA = "\ue0fc", "\ue0fd", "\ue0fe"
_PUNCTUATION = str.maketrans('，；：（）！？．＝～“”"`', ",;:()!?.=~    ")
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"(?:\$|\\\)|\*\*)!", "."),
        (r"\\(?:text[a-z]*|math(?:rm|bf|it)|mbox)\s*\{([^{}]*)\}", r" \1 "),
        (r"\\(?:begin|end)\{[a-z*]+\}|\\\\|\$\$\s*\$\$|\\\]\s*\\\[", "\n"),
        (r"\\(?:left|right|displaystyle|[lL]arge|checkmark|blacksquare|qed)(?![a-z])|\\?\$|[&#]", ""),
        (rf"(?<![\d)])(?<!{BOX})\*\*|\*\*(?!\d)", ""),
        (r"\\[()\[\],;:! ]|</?[a-z|_]{2,}>|[∎■□\u2600-\u27bf\ufe0f\U0001f300-\U0001faff]|~(?=\s*[a-z])", " "),
        (r"\\(?:q?quad|(?:Long)?[Rr]ightarrow|implies|therefore)(?![a-z])|[⇒→∴]|[-=]>", ","),
        (r"\\approx(?![a-z])", "≈"),
        (r"\\%", "%"),
        (r"(?i)\b(between [^.\n]{1,40}?) and ", r"\1 to "),
        (r"(?i)\b(sq|cu|approx|i\.e|d\.p|s\.f)\.", lambda match: match[1].replace(".", "") + " "),
        (r"(?i)(?<=answer) *[-–—] |—", ":"),
        (rf"(?m)^ *[-*•] +(?!{BOX})|^ *[-*•] +(?=.*\n *[-*•] )|(?<={BOX}\n) *[-*•] +", ""),
        (rf"(?m)^ *([A-E])[.)] *(?={BOX})", r"(\1) "),
        (r"(?m)^ *([1-9])[.)] +(?=\S)", r"(\1) "),
        (rf"(?<={BOX})!", "?"),  # which may be a factorial
        (r"(?<=\d),(?=\d{3}(?!\d))", _KEPT_COMMA),
        (r"(\b(?:not|of|than|twice)|[-+*/=<>]|\\times|\\cdot) *\n\s*", r"\1 "),  # The line goes on.
        (rf"{END}(?=\s*+[-+*/^\\√π°\d])(?!\s*\n)", ""),
    ]
]
_LABEL = re.compile(r"(?<![^\s,;.:。])\(([1-9a-e]|i{1,3})\)(?=\s*[^\s,;.)*/+^])")
_BREAK = re.compile(
    rf"(?P<stop>(?<!\d)\.(?!\d)|[.!](?!\d|{BOX})|(?<!{BOX})\?|[。\n{END}])|(?P<aside>{_ASIDE})"
    r"|(?P<alternative>(?i:(?<![a-z\\])or(?![a-z]))|或者?)|[,;、]|(?i:(?<![a-z\\])and(?![a-z]))|(?<![的之])和(?![为是等])"
    rf"|{_PART}(?P<label>\w+){_PART}"
)


class Clause(NamedTuple):
    text: str
    label: str
    """The number of the part that it follows, as in `(2)`."""
    in_tags: bool
    opens: bool = False
    """It is the first of a sentence."""
    alternative: bool = False
    """It follows an "or"."""
    aside: bool = False
    """It stands in brackets."""

    def going_on(self, text: str) -> "Clause":
        """Returns a clause with this text that continues the same part of the answer."""
        return Clause(text.strip(), self.label, self.in_tags)


def box(index: int) -> str:
    """Returns the private character that stands for the box with this index."""
    return chr(0xE000 + index)


def plain(text: str) -> str:
    """Returns text without its formatting: dollar signs, fonts, bullets and spacing."""
    text = text.translate(_PUNCTUATION)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)  # type: ignore[call-overload]
    return text


def clauses(text: str) -> list[Clause]:
    """Splits text, from which `plain` has removed the formatting, into clauses."""
    text = _with_asides(_LABEL.sub(rf"{_PART}\1{_PART}", text)) + "\n"
    found, start, closed, label = [], 0, text.rfind(END), ""
    breaks: set[str | None] = {"stop"}
    for mark in _BREAK.finditer(text):
        if words := text[start : mark.start()].replace(_KEPT_COMMA, ",").strip():
            found.append(
                Clause(words, label, start < closed, *(kind in breaks for kind in ("stop", "alternative", "aside")))
            )
            breaks = set()
        breaks.add(mark.lastgroup)
        label, start = mark["label"] or label, mark.end()
    return found


def _with_asides(text: str) -> str:
    """Turns into breaks the brackets that hold words, or stand apart after a box.

    Those of a formula keep their commas.
    """
    marks, opened = list(text), []
    for bracket in re.finditer(r"[(\[\])]", text):
        end = bracket.start()
        if bracket[0] in "([":
            opened.append(end)
        elif not opened:
            marks[end] = ","
        elif re.search(WORD, inside := text[(start := opened.pop()) : end]):
            marks[start], marks[end] = _ASIDE, ","
        else:
            marks[start:end] = [_KEPT_COMMA if mark == "," else mark for mark in marks[start:end]]
            if re.search(rf"{BOX} +$", text[max(0, start - 9) : start]) and not re.search(BOX, inside):
                marks[start], marks[end] = _ASIDE, ","
    for start in opened:
        marks[start] = ","
    return "".join(marks)
