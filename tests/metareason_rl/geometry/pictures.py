"""Textbook pictures drawn with Pillow, which shares no code with our renderer, from points that are known."""

import cmath
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

_FONTS = Path(matplotlib.get_data_path(), "fonts", "ttf")


class Page:
    """Coordinates have y up. It is drawn four times as large, and then shrunk."""

    def __init__(self, width=400, height=300, font="DejaVuSerif-Italic", letters=20, colour="black"):
        self.size, self.letters, self.colour = (width, height), letters, colour
        self._image, self._font = Image.new("RGB", (4 * width, 4 * height), "white"), _FONTS / f"{font}.ttf"
        self._pen = ImageDraw.Draw(self._image)

    def _at(self, place):
        return 4 * place.real, 4 * (self.size[1] - place.imag)

    def line(self, *places, colour=None, width=2):
        self._pen.line(list(map(self._at, places)), colour or self.colour, int(4 * width), "curve")

    def dashes(self, start, end):
        steps = np.linspace(start, end, 2 * int(abs(end - start) / 13))
        for pair in zip(steps[::2], steps[1::2], strict=True):
            self.line(*pair)

    def fill(self, *places, colour):
        self._pen.polygon(list(map(self._at, places)), colour)

    def arc(self, centre, radius, start=0, end=360):
        self.line(*(centre + cmath.rect(radius, turn) for turn in np.radians(np.linspace(start, end, 200))))

    def dot(self, place):
        self._pen.circle(self._at(place), 15, self.colour)

    def text(self, place, text, scale=1):
        font = ImageFont.truetype(self._font, 4 * self.letters * scale)
        self._pen.text(self._at(place), text, "black", font, "mm")

    def names(self, points, middle):
        """Each lies away from `middle`. A subscript follows an underscore."""
        for name, place in points.items():
            letter, _, subscript = name.partition("_")
            away = (place - middle) / abs(place - middle) if place != middle else -1j
            place += away * self.letters * (0.8 + 0.3 * (len(name) > 1))
            self.text(place, letter)
            self.text(place + self.letters * (0.62 - 0.3j), subscript, 0.65)

    @property
    def image(self):
        return self._image.resize(self.size, Image.Resampling.LANCZOS)

    def save(self, path):
        self.image.save(path)
        return path


TRIANGLE = {"A": 50 + 50j, "B": 350 + 50j, "C": 150 + 250j}


def triangle(names="ABC", **options):
    page = Page(**options)
    page.line(*TRIANGLE.values(), TRIANGLE["A"])
    page.names(dict(zip(names, TRIANGLE.values(), strict=False)), 180 + 120j)
    return page
