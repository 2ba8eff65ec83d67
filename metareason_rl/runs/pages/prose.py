"""Turns a user's or a model's Markdown and LaTeX into HTML. Tags, links and pictures in it stay text."""

import html
import re
from collections.abc import Iterable

from markdown_it import MarkdownIt

from metareason_rl.runs.pages.mathematics import mathml

# Characters for private use stand in for what Markdown must not touch.
_MARK, _END_OF_MARK, _FORMULA, _STAR, _UNDERSCORE = "\ue000", "\ue001", "\ue002", "\ue003", "\ue004"
_MARKDOWN = MarkdownIt("zero", {"breaks": True}).enable(
    ["newline", "emphasis", "backticks", "fence", "heading", "hr", "list", "table"]
)


def _braces(depth: int) -> str:
    return rf"\{{(?:[^{{}}\n]{f'|{_braces(depth - 1)}' if depth else ''}){{0,500}}+\}}"


_FORMULAS = re.compile(
    r"(?P<code>```.{0,4000}?```|`[^`\n]{1,500}`)"
    r"|\$\$(?P<block>.{1,2000}?)\$\$"
    r"|\\\[(?P<bracketed>.{1,2000}?)\\\]"
    r"|(?P<environment>\\begin\{(?P<name>[a-z]+\*?)\}.{1,2000}?\\end\{(?P=name)\})"
    r"|\\\((?P<inline>.{1,1000}?)\\\)"
    r"|(?<!\\)\$(?P<dollars>[^$\n]{1,1000}+)\$(?!\d)"
    rf"|(?P<bare>\^\{{?\\circ\}}?|\\[a-zA-Z]{{2,20}}(?:\[\w\])?(?:{_braces(4)}){{0,2}})",
    re.DOTALL,
)
_MULTIPLYING = re.compile(r"(?<=[\w)])\*\*(?=[\d(])|(?<!\*)\*(?!\*)")
_BULLET = re.compile(r"(?m)^( *)\* ")


def with_marks(text: str, spans: Iterable[tuple[int, int]] = ()) -> str:
    """Returns the text as `prose` takes it, with these spans to be highlighted."""
    characters = list(re.sub(f"[{_MARK}-{_UNDERSCORE}]", "\ufffd", text))
    for start, end in spans:
        if start < end <= len(characters):
            characters[start] = _MARK + characters[start]
            characters[end - 1] += _END_OF_MARK
    return "".join(characters)


def prose(marked: str) -> str:
    """Returns a text that `with_marks` has seen as paragraphs of HTML."""
    formulas = []

    def set_aside(match: re.Match[str]) -> str:
        if match["code"]:
            return match[0]
        kind = next(name for name, found in match.groupdict().items() if found)
        latex = re.sub(f"[{_MARK}{_END_OF_MARK}]", "", match[kind])
        if not (formula := mathml(latex, kind in ("block", "bracketed", "environment"))):
            formula = f"<code>{html.escape(latex)}</code>"
        # A mark that begins or ends inside a formula takes in all of it.
        marks = re.findall(f"[{_MARK}{_END_OF_MARK}]", match[0])
        before = _MARK if marks[:1] == [_MARK] else ""
        after = _END_OF_MARK if marks[-1:] == [_END_OF_MARK] else ""
        formulas.append(formula)
        return f"{before}{_FORMULA}{len(formulas) - 1}{_FORMULA}{after}"

    text = _BULLET.sub(r"\1- ", _FORMULAS.sub(set_aside, marked))
    text = _MULTIPLYING.sub(lambda stars: _STAR * len(stars[0]), text).replace("_", _UNDERSCORE)
    page = _MARKDOWN.render(text)
    page = re.sub(r' class="language-[^"]*"', "", page)
    page = re.sub(rf"{_FORMULA}(\d+){_FORMULA}", lambda number: formulas[int(number[1])], page)
    return page.translate(str.maketrans({_MARK: "<mark>", _END_OF_MARK: "</mark>", _STAR: "*", _UNDERSCORE: "_"}))


def paragraphs(text: str) -> str:
    return prose(with_marks(text))


def in_a_line(text: str) -> str:
    """Returns a short text, such as a question in a list, with no paragraph around it."""
    page = paragraphs(" ".join(text.split())).strip()
    return page[3:-4] if page.startswith("<p>") and page.endswith("</p>") else html.escape(text)


def answer(boxes: Iterable[str]) -> str:
    """Returns the contents of boxes, as mathematics unless they are words."""
    shown = []
    for box in boxes:
        is_words = "$" in box or len(box) > 1000 or re.search(r"(?<![\\A-Za-z{])[A-Za-z][a-z]+\b", box)
        formula = None if is_words and "\\text" not in box else mathml(box[:1000], False)
        shown.append(formula or in_a_line(box))
    return "; ".join(shown)
