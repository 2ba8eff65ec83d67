r"""Brings a solution's LaTeX, Markdown and full-width text to one spelling, and remembers where each character was.

The symbols are those of `rewards.answers.notation`. A semicolon parts two formulas, and a line break two sentences.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable

from rewards.answers.notation import CHARACTERS, COMMANDS

Replacement = str | Callable[[re.Match[str]], str]
Rewrites = Iterable[tuple[re.Pattern[str], Replacement]]

_COMMANDS = COMMANDS | {
    **dict.fromkeys(("Rightarrow", "implies", "Longrightarrow", "rightarrow", "to", "therefore"), "; so "),
    **dict.fromkeys(("iff", "Leftrightarrow", "because", "quad", "qquad", "\\", "newline", "item", "checkmark"), ";"),
    **dict.fromkeys(("(", ")"), "$"),
    **dict.fromkeys(("[", "]"), "$$"),
    **dict.fromkeys((" ", "\n"), " "),
    **{name: f" {name} " for name in ("sin", "cos", "tan", "cot", "sec", "csc", "arcsin", "arccos", "arctan")},
    "frac": r"\frac",
    "cap": "∩",
}
_CHARACTERS = {
    **dict.fromkeys("⇒→⟹∴", "; so "),
    **dict.fromkeys("∵⇔⟺✓✔", ";"),
    **dict.fromkeys("。．", ". "),
    **dict.fromkeys("∼～", "∽"),
    **dict.fromkeys("∆▵", "△"),
    "–": "–",
    "—": ";",
    **dict.fromkeys("✗✘❌", "; wrong"),
    "，": ", ",
    "？": "? ",
    "！": "! ",
    "⟂": "⊥",
    "‖": "∥",
    "☉": "⊙",
    "∡": "∠",
}
_WRAPPER = re.compile(
    r"\\(?:text(?:rm|bf|it|sf|tt|normal)?|math(?:rm|bf|it|sf)|mbox|operatorname|boldsymbol|boxed|fbox|underline|emph"
    r"|(?<![\d.]\\)overline) ?\{|\\.|[{}]"
)


class Spelled:
    """A text, with the stretch of the original that each of its characters stands for."""

    def __init__(self, original: str) -> None:
        self.text = original
        self._starts, self._ends = list(range(len(original))), list(range(1, len(original) + 1))

    def rewrite(self, rewrites: Rewrites) -> None:
        """Replaces the matches of each pattern in turn. No pattern may match an empty text."""
        for pattern, replacement in rewrites:
            pieces, starts, ends, done = [], [], [], 0
            for match in pattern.finditer(self.text):
                new = match.expand(replacement) if isinstance(replacement, str) else replacement(match)
                start, end = match.span()
                pieces += [self.text[done:start], new]
                starts += self._starts[done:start] + [self._starts[start]] * len(new)
                ends += self._ends[done:start] + [self._ends[end - 1]] * len(new)
                done = end
            if done:
                self.text = "".join(pieces) + self.text[done:]
                self._starts, self._ends = starts + self._starts[done:], ends + self._ends[done:]

    def origin(self, start: int, end: int) -> tuple[int, int]:
        """Returns where a stretch of the text was in the original."""
        return self._starts[start], self._ends[end - 1]


def compiled(*rewrites: tuple[str, Replacement]) -> Rewrites:
    return [(re.compile(pattern), replacement) for pattern, replacement in rewrites]


def _character(match: re.Match[str]) -> str:
    text = match[0]
    if text in _CHARACTERS:
        return _CHARACTERS[text]
    plain = unicodedata.normalize("NFKC", text.translate(CHARACTERS)).translate(CHARACTERS)
    if "⁄" in plain:
        return r"\frac{" + plain.replace("⁄", "}{") + "}"
    return ";" if "①" <= text <= "⑳" else plain


_BEFORE_COMMANDS = compiled(
    (r"(?s)<(tool_call|tool_response)>.*?(?:</\1>|\Z)|\[asy\].*?(?:\[/asy\]|\Z)|```(?:py|asy).*?(?:```|\Z)", "\n"),
    (r"</?(?:think|answer)>", "\n"),
    (r"[^\S\n]{2,}|[^\S\n ]", " "),
    (r"(?m)^ ?(?:(?:[-*•>]|#{1,6}) |(?:\*\*)?(?:\d{1,2}[.)](?:\*\*)? |\d{1,2}、|[(（]\d[)）](?! ?[-+*/×^=(])))+", ";"),
    (r"(?m)^\| .* \| ?$", lambda row: row[0].replace("|", ";")),
    (r"(?<=[\d°A-Z])—(?=[\d∠])", "±"),  # a minus or a dash, so that neither is read
    (r"[⁰¹²³⁴-⁹⁻]+", lambda m: "^{" + unicodedata.normalize("NFKC", m[0]).replace("−", "-") + "}"),
    (r"[₀-₉]+", lambda m: "_" + unicodedata.normalize("NFKC", m[0])),
    (r"(?<=[\w)])\*\*(?=[\d(])(?![^*\n]{0,20}[\d)°]\*\*(?![\d(]))", "^"),
    (r"\*\*|`|(?<!\\)&|\\(?:text)?color\{\w{1,20}\}", ""),
    (r"(?<![^\s(])\*([A-Za-z][\w ]{0,40})(?<! )\*(?![\w(])", r"\1"),
    (r"\\(?:begin|end)\{[a-z*]{1,12}\}(?:\{[lcr|]{1,12}\})?|\\tag\{\w{1,4}\}|\\\\\[\w{1,6}\]", ";"),
    (r"(?<=\d)(?:\{,\}|,\\!|\\,)(?=\d{3}(?!\d))", ""),
    (r"\\(circ|angle|triangle|parallel|perp|cdot|times)(?=[A-Z])", r"\\\1 "),
    (r"[^\x00-\x7f\u4e00-\u9fff°√∠△⊥∥π]", _character),
)
_AFTER_COMMANDS = compiled(
    (r"(?<!\s)\s*+\$\$", ";"),
    (r"\$\$|\$ ?\$", ";"),
    (r"\$", ""),
    (r" {2,}", " "),
    (r"(?:\{ ?\})?\^ ?(?:\{ ?[°o] ?\}|°|o(?![a-z]))", "°"),
    (r"\^ ?\{ ?('+) ?\}|\^('+)", r"\1\2"),
    (r"\\(?:overset|stackrel) ?\{ ?⌒ ?\}", "⌒"),
    (r"(?<![A-Za-z])sqrt|根号", "√"),
    (r"(?<![A-Za-z])(?:pi|Pi)(?![A-Za-z])", "π"),
    (r"=>|--?>", "; so "),
    ("<=", "≤"),
    (">=", "≥"),
    (r"(?<= )!=|=/=|\\not ?=", "≠"),
    (r"~=|= ?~|≅(?= ?\d)|[~∽](?= ?\d)", "≈"),
    (r"(?<=[A-Z]) ?~ ?(?=△|[A-Z]{3}|[Tt]riangle)", " ∽ "),
    ("~", " "),
    (r"(?<=[A-Z']) ?(?:\|\||//) ?(?=[A-Z])", " ∥ "),
    (r"(?<=[\d)°]) ?– ?(?=[\d(])|(?<=[A-Z]) – (?=[A-Z∠])|(?<=[=(])–|(?<== )–", "-"),
    (r"(?<=\d)x(?=\d)|(?<=[\d)A-Z°]) [xX] (?=[\d(A-Z√π]|\\frac)", " * "),
    (r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3}){1,6}(?!,?\d)", lambda m: m[0].replace(",", "")),
    # A formula goes on over a line that starts or ends with a sign.
    (r"(?<![\s;])[\s;]++(?=[=≈+*])|(?<=[=≈+*])(?= ?[;\n])[\s;]+", " "),
    (r" {2,}", " "),
)


def spelled(original: str) -> Spelled:
    """Returns a text in the one spelling, without its tool calls and its code."""
    closers: list[str] = []

    def unwrap(token: re.Match[str]) -> str:
        if token[0] == "}":
            return closers.pop() if closers else "}"
        if token[0] == "{":
            closers.append("}")
        elif len(token[0]) > 2:
            closers.append("")
            return " "
        return token[0]

    def command(match: re.Match[str]) -> str:
        return _COMMANDS.get(match[1], match[0]).replace(r"\frac ", r"\frac")

    text = Spelled(original)
    text.rewrite(_BEFORE_COMMANDS)
    text.rewrite([(_WRAPPER, unwrap), (re.compile(r"(?s)\\([A-Za-z]+|.)"), command)])
    text.rewrite(_AFTER_COMMANDS)
    return text
