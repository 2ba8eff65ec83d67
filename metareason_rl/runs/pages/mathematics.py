"""Turns LaTeX into MathML. Nothing in a formula can become a link, a style or a script."""

import html
import re
from functools import lru_cache
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element

_DEFINITION = re.compile(r"\\(?:[egx]?def|let|(?:re)?new[a-z]+|providecommand|Declare[A-Za-z]+)(?![A-Za-z])")
"""Macros that call each other could take without end to expand."""
_SPELLINGS = {r"\\begin\{(?:aligned|align|gathered|gather|eqnarray)\*?\}": r"\\begin{align*}"}
_SPELLINGS |= {r"\\end\{(?:aligned|align|gathered|gather|eqnarray)\*?\}": r"\\end{align*}"}
_SPELLINGS |= {r"\^\s*(?:\{\s*\\circ\s*\}|\\circ)|\\degree": "°"}
_KEPT = {
    "display": "block|inline",
    "notation": "[a-z]+",
    "width": r"0?\.\d+em|[0-2]em",
    "linethickness": "0",
    "scriptlevel": "[0-2]",
    **dict.fromkeys(("mathvariant", "columnalign", "form"), "[a-z -]+"),
    **dict.fromkeys(("stretchy", "fence", "accent", "displaystyle", "largeop", "movablelimits"), "true|false"),
}
"""The attributes that are kept, each with the values that it may have."""


@lru_cache(maxsize=4096)
def mathml(latex: str, as_block: bool) -> str | None:
    """Returns a formula as MathML, or None if it cannot be read."""
    if _DEFINITION.search(latex):
        return None
    for pattern, spelling in _SPELLINGS.items():
        latex = re.sub(pattern, spelling, latex)
    try:
        return _markup(convert_to_element(latex, display="block" if as_block else "inline"))
    except Exception:  # noqa: BLE001 (the library's errors have no common class, and the caller shows the source)
        return None


def _markup(element: Element) -> str:
    """Writes an element. The library's own writer would let `\\text{<b>}` through as a tag."""
    kept = {key: value for key, value in element.attrib.items() if key in _KEPT and re.fullmatch(_KEPT[key], value)}
    attributes = "".join(f' {key}="{value}"' for key, value in kept.items())
    text = re.sub(r"&#x[0-9A-Fa-f]{1,6};", lambda code: html.unescape(code[0]), element.text or "")
    tag = "mrow" if element.tag == "mphantom" else element.tag  # It would hide what the model wrote.
    return f"<{tag}{attributes}>{html.escape(text)}{''.join(map(_markup, element))}</{tag}>"
