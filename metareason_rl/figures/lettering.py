"""Turns names and labels into outlines in the fonts that ship with Matplotlib.

Text is never evaluated and never fails: the little LaTeX that figures use is set as mathematics, and the rest is shown
as it is written. Matplotlib's mathtext takes milliseconds a label, obeys a user's matplotlibrc and raises on a typo.
"""

import io
import pathlib
import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.ft2font import FT2Font, LoadFlags
from matplotlib.path import Path

from metareason_rl.figures.view import DEFAULT_FONT, FONTS

_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho varsigma sigma tau"
SYMBOLS = dict(zip(f"{_GREEK} upsilon phi chi psi omega".split(), map(chr, range(0x3B1, 0x3CA)), strict=True))
SYMBOLS |= {name.title(): letter.upper() for name, letter in SYMBOLS.items()}
SYMBOLS |= {"circ": "°", "degree": "°", "prime": "′", "angle": "∠", "triangle": "△", "odot": "⊙", "varphi": "φ"}
SYMBOLS |= {"times": "×", "cdot": "·", "div": "÷", "pm": "±", "approx": "≈", "perp": "⊥", "parallel": "∥", "ell": "ℓ"}
SYMBOLS |= {"le": "≤", "leq": "≤", "ge": "≥", "geq": "≥", "ne": "≠", "neq": "≠", "cong": "≅", "sim": "∼"}
SYMBOLS |= {"left": "", "right": "", "!": "", ",": " ", ";": " ", "quad": " ", "(": "", ")": ""}
SYMBOLS |= {"widehat": "⌒", "overarc": "⌒", "wideparen": "⌒", "frown": "⌒"}
WRAPPERS = {"text", "textrm", "mathrm", "mathit", "mathbf", "operatorname", "mbox"}
UNITS = {"mm", "cm", "dm", "km", "in", "ft", "yd", "mi"}
_TOKEN = re.compile(r"\\[A-Za-z]+|\\.|[A-Za-z]+|(?<=√)[\d.]+|(?<=\d) m\b|.", re.DOTALL)
_TYPOGRAPHY = str.maketrans({"-": "−", "'": "′", "’": "′", "*": "·", "~": " ", "∘": "°", "º": "°"})
_SCRIPT = 0.7


class Outline(NamedTuple):
    """Filled shapes on a baseline, in ems."""

    vertices: np.ndarray
    """Complex numbers."""
    codes: np.ndarray
    advance: float

    def moved(self, offset: complex, scale: float = 1) -> "Outline":
        """Returns the outline, scaled and shifted."""
        return Outline(self.vertices * scale + offset, self.codes, self.advance * scale)

    @property
    def top(self) -> float:
        return float(self.vertices.imag.max(initial=0))

    @property
    def bottom(self) -> float:
        return float(self.vertices.imag.min(initial=0))


class Text(NamedTuple):
    """An outline centered on its ink, and half the ink's width and height."""

    outline: Outline
    half: complex


def _load(name: str) -> FT2Font:
    # From memory: forked workers would share an open file's position, and may not be allowed to open one.
    font = FT2Font(io.BytesIO(pathlib.Path(matplotlib.get_data_path(), "fonts", "ttf", name).read_bytes()))
    font.set_size(100, 72)
    return font


_FACES = {file: _load(file) for files in FONTS.values() for file in files}
_NOTHING = Outline(np.zeros(0, complex), np.zeros(0, np.uint8), 0)


@lru_cache(maxsize=4096)
def set_name(name: str, font: str = DEFAULT_FONT) -> Text:
    """Typesets a point's name in italics, with whatever follows an underscore, or trailing digits, as a subscript."""
    match = re.fullmatch(r"([^\W\d_]+)(['′’]*)(?:_\{?([^\W_]+)\}?|(\d+))?(['′’]*)", name)
    if not match:
        return _center(_row([_glyph(character, False, font) for character in name]))
    letters, early, subscript, digits, late = match.groups("")
    parts = [_glyph(letter, True, font) for letter in letters]
    primes = _row([_glyph("′", False, font)] * len(early + late)).moved(0.08)
    below = _row([_glyph(character, character.isalpha(), font) for character in subscript + digits]).moved(
        -0.18j, _SCRIPT
    )
    return _center(_row([*parts, _overlay([primes, below], 0)]))


@lru_cache(maxsize=4096)
def set_label(text: str, font: str = DEFAULT_FONT) -> Text:
    text = " ".join(text.split())
    if text.count("$") % 2 == 0:
        text = re.sub(r"(?<!\\)\$", "", text)
    text = re.sub(r"\^ ?(\{ ?(\\circ|°) ?\}|\\circ|°)", "°", text)
    tokens = _TOKEN.findall(text)[::-1]
    parts = []
    while tokens:
        parts.append(_atom(tokens, True, font))
    return _center(_row(parts))


def _atom(tokens: list[str], italic: bool, font: str) -> Outline:
    """Takes one character, word, group or command off the end of `tokens`."""
    token = tokens.pop()
    command = token[1:] if token.startswith("\\") else ""
    if token == "{" and "}" in tokens:
        parts = []
        while tokens and tokens[-1] != "}":
            parts.append(_atom(tokens, italic, font))
        del tokens[-1:]
        return _row(parts)
    if tokens and token in ("^", "_"):
        return _argument(tokens, italic, font).moved(0.4j if token == "^" else -0.18j, _SCRIPT)
    if tokens and command in WRAPPERS:
        return _argument(tokens, command == "mathit", font)
    if tokens and command in ("frac", "dfrac", "tfrac"):
        return _fraction(_argument(tokens, italic, font), _argument(tokens, italic, font))
    if tokens and command == "overline":
        inside = _argument(tokens, italic, font)
        return _overlay([inside, _bar(inside.advance, inside.top + 0.1)], inside.advance)
    if tokens and (command == "sqrt" or token == "√"):
        index = _NOTHING
        if tokens[-3:-2] == ["]"] and tokens[-1] == "[":
            index = _atom([tokens[-2]], italic, font).moved(0.1 + 0.5j, 0.55)
            del tokens[-3:]
        root = _root(_argument(tokens, italic, font))
        return _overlay([index, root], root.advance)
    if command in SYMBOLS:
        token = SYMBOLS[command]
    elif len(command) == 1 and not command.isalpha():
        token = command
    elif command in ("sin", "cos", "tan"):
        return _row([_glyph(character, False, font) for character in command])
    # Variables are italic; units and words are not.
    italic = italic and token.isalpha() and token not in UNITS and (len(token) < 3 or token.isupper())
    return _row([_glyph(character, italic, font) for character in token.translate(_TYPOGRAPHY)])


def _argument(tokens: list[str], italic: bool, font: str) -> Outline:
    if tokens[-1:] == [" "]:
        tokens.pop()
    return _atom(tokens, italic, font) if tokens else _NOTHING


def _fraction(above: Outline, below: Outline) -> Outline:
    above, below = above.moved(0, 0.8), below.moved(0, 0.8)
    width = max(above.advance, below.advance) + 0.2
    bar = _bar(width, 0.23)
    above = above.moved(complex((width - above.advance) / 2, 0.38 - above.bottom))
    return _overlay([above, bar, below.moved(complex((width - below.advance) / 2, 0.13 - below.top))], width)


def _root(inside: Outline) -> Outline:
    top, bottom, end = (max(inside.top, 0.66) + 0.12) * 1j, (inside.bottom - 0.06) * 1j, inside.advance + 0.68
    upper = [0.04 + 0.33j, 0.2 + 0.43j, 0.35 + bottom + 0.14j, 0.56 + top + 0.05j, end + top + 0.05j]
    sign = _polygon(*upper, end + top, 0.6 + top, 0.35 + bottom, 0.32 + bottom, 0.13 + 0.34j, 0.06 + 0.3j)
    return _overlay([sign, inside.moved(0.63)], end + 0.04)


def _bar(width: float, height: float) -> Outline:
    return _polygon(0.05, 0.05 + 0.05j, width - 0.05 + 0.05j, width - 0.05).moved(height * 1j)


def _polygon(*corners: complex) -> Outline:
    return Outline(
        np.array(corners, complex), np.array([Path.MOVETO] + [Path.LINETO] * (len(corners) - 1), np.uint8), 0
    )


@lru_cache(maxsize=4096)
def _glyph(character: str, italic: bool, font: str) -> Outline:
    # Only letters and digits are in the chosen font. Others lack symbols, or keep them in the wrong places.
    upright, slanted = (
        _FACES[file] for file in FONTS[font if character.isascii() and character.isalnum() else DEFAULT_FONT]
    )
    face = slanted if italic and slanted.get_char_index(ord(character)) else upright
    if not face.get_char_index(ord(character)):
        # A full-width or subscript character has a plain form. Any other that the font lacks is shown as a box.
        plain = unicodedata.normalize("NFKC", character)
        return (
            _glyph("□", False, font) if plain == character else _row([_glyph(other, italic, font) for other in plain])
        )
    glyph = face.load_char(ord(character), LoadFlags.NO_HINTING)
    vertices, codes = face.get_path()
    # Filling closes a contour by itself, and the vertex of a closing code is not a real one.
    kept = codes != Path.CLOSEPOLY
    return Outline((vertices[kept] @ [1, 1j]) / 100, codes[kept], glyph.linearHoriAdvance / 65536 / 100)


def _overlay(parts: list[Outline], advance: float) -> Outline:
    vertices, codes, _ = zip(_NOTHING, *parts, strict=True)
    return Outline(np.concatenate(vertices), np.concatenate(codes), advance)


def _row(parts: list[Outline]) -> Outline:
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0.0, *(part.advance for part in parts)]).tolist()
    return _overlay([part.moved(start) for part, start in zip(parts, starts, strict=False)], starts[-1])


def _center(outline: Outline) -> Text:
    if not len(outline.vertices):
        return Text(outline, 0j)
    x, y = outline.vertices.real, outline.vertices.imag
    low, high = complex(x.min(), y.min()), complex(x.max(), y.max())
    return Text(outline.moved(-(low + high) / 2), (high - low) / 2)
