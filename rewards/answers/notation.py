r"""Brings LaTeX, typed and full-width text to one spelling, and splits it.

In the result, symbols are single characters (`√`, `π`, `°`, `≈`, `∠`), the commands left are `\frac`, functions and
unknown ones, and what stood in `\text{}` or `\mathrm{}` lies between tabs, which tells metres from a variable `m`.
"""

import functools
import re
import unicodedata
from fractions import Fraction

OR = r"(?:,\s*)?(?:(?i:(?<![a-z])(?:and/)?or(?![a-z]|\s+equal))|或者?(?!等于)|∨)"
AND = r"(?:,\s*)?(?:(?i:(?<![a-z])and(?![a-z]))|和|与|及|且)"
COMMA = r",(?!\d{3}(?!\d))|(?<!\d),|、"
"""Not one that may separate thousands."""
LIST = rf"{AND}|{COMMA}|;"

REJECTED = (
    r"(?i:reject|discard|extraneous|invalid|impossible|not\s(?:possible|valid)|excluded|inadmissible)|舍|不[合符]"
)
VAGUE = re.compile(
    r"(?i)\b(?:maybe|perhaps|possibly|probably|between|at\s(?:least|most)|(?:more|less|greater)\sthan)\b|可能|至少|至多"
)

_GREEK = "alpha beta gamma delta theta lambda mu pi rho sigma tau phi psi omega"
COMMANDS = {
    **dict(zip(_GREEK.split(), "αβγδθλμπρστφψω", strict=True)),
    **{
        name: symbol
        for symbol, names in {
            "": "left right big Big bigg Bigg bigl bigr Bigl Bigr displaystyle textstyle rm bf it ! ( ) [ ] $",
            " ": "quad qquad enspace thinspace , ; : >",
            r"\frac ": "frac dfrac tfrac cfrac",
            "√": "sqrt surd",
            "*": "times cdot ast",
            "/": "div",
            "°": "circ degree textdegree",
            "'": "prime",
            "%": "%",
            ":": "colon",
            ";": "\\ newline",
            "|": "vert lvert rvert mid",
            "±": "pm",
            "...": "ldots dots cdots",
            "≈": "approx approxeq simeq doteq",
            "<": "lt",
            ">": "gt",
            "≤": "le leq leqslant",
            "≥": "ge geq geqslant",
            "≠": "ne neq",
            "∠": "angle measuredangle",
            "△": "triangle bigtriangleup Delta",
            "⌒": "frown overarc overparen wideparen widehat",
            "⊙": "odot",
            "∥": "parallel",
            "⊥": "perp bot",
            "≅": "cong",
            "∽": "sim backsim",
            "∨": "lor vee",
            "∞": "infty",
            "∈": "in",
            "L": "ell",
            "φ": "varphi",
            "⦃": "{ lbrace",
            "⦄": "} rbrace",
        }.items()
        for name in names.split()
    },
}
CHARACTERS = str.maketrans(
    dict(zip("º˚∘−–—∶×·⋅∙÷′’‘。⩽⩾≦≧≒≌Δ【】~", "°°°---:****/'''.≤≥≤≥≈≅△[] ", strict=True))
    | {"″": "''", "”": "''", '"': "''", "㎡": "\tm^2", "㎠": "cm^2", "㎢": "km^2", "∛": "√[3]", "\u200b": ""}
)
_WRAPPER = re.compile(
    r"\\(?:(?P<text>text(?:rm|bf|it|sf|tt|normal)?|mathrm|mbox|operatorname)"
    r"|math(?:bf|it|sf)|boldsymbol|bm|boxed|fbox|underline|overline)\s*\{|\\.|[{}]"
)
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"(?:\{\s*\})?\^\s*(?:\{\s*[°o]\s*\}|°|o(?![a-z]))", "°"),
        (r"\^\s*\{\s*('[\s']*)\}|\^\s*(')", r"\1\2"),
        (r"\\(?:overset|stackrel)\s*\{\s*⌒\s*\}", "⌒"),
        (r"(?<![A-Za-z])sqrt|根号", "√"),
        (r"(?<![A-Za-z])(?:pi|Pi|PI)(?![A-Za-z])", "π"),
        (r"(?<![a-z])(k?m|cm|mi|ft)\s*/\s*([hs])(?![a-z])", r"\1/\2"),
        ("<=", "≤"),
        (">=", "≥"),
        ("!=", "≠"),
        (r"\+/-", "±"),
        (r"^\s*\*\*(.*)\*\*[\s.]*$", r"\1"),
        (r"\*\*", "^"),
        (r"(?i)^\s*(?:(?:the\s+)?(?:final\s+|correct\s+)?answer\s*(?:is\s*:?|:)|答案?\s*(?:[是为]:?|:))", ""),
        (r"(?i)(?:=\s*)?(?:\b(?:approximately|approx\b\.?|about|roughly)|大?约(?:为|等于)?)(?=\s*[-\d])", "≈"),
        (r"\\(?:text)?color\s*\{\w+\}", ""),
        (r"(≈\s*[\d.]+\d)\.\.\.", r"\1"),
        (r"^\s*∽", "≈"),
        (r"^\s*\{([^{},]*)\}\s*$", r"\1"),
        (r"(?<=[\d}π])\s*\{((?:square|cubic)?\s*(?:degrees|inches|feet|units|[ck]m))\}$", r"\t\1"),
        (rf"\(\s*((?:≈|=|{OR}).*)\)[\s.]*$", r" \1"),
        (r"(?i)(?<![a-z])either(?![a-z])|,?\s*respectively", ""),
        (r"(?<!\.)[.,;]\s*$", ""),
    ]
]


@functools.lru_cache(maxsize=1024)
def normalize(text: str) -> str:
    text = re.sub(r"\s+", " ", text).translate(CHARACTERS)
    text = re.sub("[⁰¹²³⁴-⁹⁻]+", r"^{\g<0>}", text)
    text = re.sub("[₀-₉]+", r"_{\g<0>}", text)
    text = re.sub("[¼-¾⅐-⅞]", lambda m: r"\frac{" + unicodedata.normalize("NFKC", m[0]).replace("⁄", "}{") + "}", text)
    # Circled numbers name statements, and NFKC would make plain digits of them.
    text = re.sub("[^①-⑳]+", lambda m: unicodedata.normalize("NFKC", m[0]), text).translate(CHARACTERS)
    text = re.sub(r"\\(circ|angle|triangle|parallel|perp)(?=[A-Z])", r"\\\1 ", text)
    text = re.sub(r"\\textcircled\s*\{\s*([1-9])\s*\}", lambda m: chr(ord("①") + int(m[1]) - 1), text)
    text = re.sub(r"(?<=\d)(?:\{,\}|,\\!|\\,) ?(?=\d{3}(?!\d))", "", text).replace("{,}", ",")
    text = re.sub(r"(?<!\d)(\d{1,20})\.(\d{0,20})\\(?:overline|bar|dot) ?\{(\d{1,20})\}", _repeating, text)
    text = re.sub(r"\\([A-Za-z]+|.)", lambda m: COMMANDS.get(m[1], m[0]), _unwrap(text)).replace("\\ ", " ")
    text = re.sub(r"\s{2,}", lambda m: "\t" if "\t" in m[0] else " ", text.replace("$", ""))
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text.strip()


def split(text: str, separator: str) -> list[str]:
    """Splits at the separators that lie outside all brackets."""
    pieces, depth, start = [], 0, 0
    for match in re.finditer(rf"(?P<open>[(\[{{⦃])|(?P<close>[)\]}}⦄])|{separator}", text):
        if match["open"]:
            depth += 1
        elif match["close"]:
            depth -= 1
        elif depth == 0:
            pieces.append(text[start : match.start()].strip())
            start = match.end()
    return [*pieces, text[start:].strip()]


def inside(text: str) -> str | None:
    """Returns what is in the brackets, if one pair of them encloses the whole text."""
    if len(text) < 2 or text[0] not in "([{⦃" or text[-1] not in ")]}⦄":
        return None
    depth = 0
    for character in text[:-1]:
        if character in "([{⦃":
            depth += 1
        elif character in ")]}⦄":
            depth -= 1
        if depth == 0:
            return None
    return text[1:-1].strip()


def _unwrap(text: str) -> str:
    """Drops the commands that only set a font or draw a frame, and their braces."""
    closers: list[str] = []

    def replace(token: re.Match[str]) -> str:
        if token[0] == "}":
            return closers.pop() if closers else "}"
        if token[0] == "{":
            closers.append("}")
        elif len(token[0]) > 2:
            closers.append("\t" if token["text"] else " ")
            return closers[-1]
        return token[0]

    return _WRAPPER.sub(replace, text)


def _repeating(match: re.Match[str]) -> str:
    whole, fixed, period = match.groups()
    value = (int(whole + fixed) + Fraction(int(period), 10 ** len(period) - 1)) / 10 ** len(fixed)
    return rf"\frac{{{value.numerator}}}{{{value.denominator}}}"
