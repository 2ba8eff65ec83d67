"""Gathers blots of ink into words, and reads those that may be the names of points."""

import re
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from metareason_rl.geometry.digitiser import ocr
from metareason_rl.geometry.digitiser.ink import Ink, disc, pixels_of


@dataclass(eq=False)
class Blot:
    """Some of a picture's ink, by the rows and columns of its pixels."""

    ink: Ink
    rows: np.ndarray
    columns: np.ndarray

    def __post_init__(self) -> None:
        self.left, self.right = int(self.columns.min()), int(self.columns.max()) + 1
        self.top, self.bottom = int(self.rows.min()), int(self.rows.max()) + 1
        self.width, self.height = self.right - self.left, self.bottom - self.top
        self.center = complex(self.left + self.right, self.top + self.bottom) / 2

    def __add__(self, other: "Blot") -> "Blot":
        return Blot(self.ink, np.append(self.rows, other.rows), np.append(self.columns, other.columns))

    @cached_property
    def pixels(self) -> np.ndarray:
        pixels = np.zeros((self.height, self.width), np.uint8)
        pixels[self.rows - self.top, self.columns - self.left] = 1
        return pixels

    @cached_property
    def reading(self) -> ocr.Reading:
        near = cv2.dilate(self.pixels, np.ones((5, 5), np.uint8))
        return ocr.read(self.ink.dark[self.top : self.bottom, self.left : self.right] * near)

    @property
    def was_read(self) -> bool:
        return "reading" in vars(self)

    @cached_property
    def _sides(self) -> list[float]:
        return sorted(side + 1 for side in cv2.minAreaRect(np.column_stack([self.columns, self.rows]))[1])

    @property
    def is_solid(self) -> bool:
        """Whether the blot is filled, as a dash or a dot is, and no letter but I."""
        short, long = self._sides
        return len(self.rows) > 0.62 * short * long and short < 2 * self.ink.width + 5

    @property
    def is_dash(self) -> bool:
        return self.is_solid and self._sides[1] > 1.7 * self._sides[0]

    @property
    def is_ring(self) -> bool:
        round_ = max(self.width, self.height) < 1.3 * min(self.width, self.height)
        return round_ and not self.pixels[self.height // 2, self.width // 2]

    @property
    def is_dot(self) -> bool:
        short, long = self._sides
        solid = self.ink.depth[self.rows, self.columns].max() > 0.38 * short
        return bool(solid and long < 1.45 * short and short > 1.15 * self.ink.width)

    @cached_property
    def darkness(self) -> float:
        return float(np.percentile(self.ink.dark[self.rows, self.columns], 90))

    @cached_property
    def is_coloured(self) -> bool:
        return bool(np.median(np.ptp(self.ink.colours[self.rows, self.columns], axis=1)) > 45)

    def gaps(self, other: "Blot") -> tuple[int, int]:
        """Returns the gaps between two blots' boxes, across and down. An overlap is negative."""
        across = max(self.left, other.left) - min(self.right, other.right)
        return across, max(self.top, other.top) - min(self.bottom, other.bottom)

    def distance(self, places: np.ndarray | complex) -> np.ndarray:
        """Returns each place's distance from the oval in the blot's box, which a reader takes for the letter."""
        rays = places - self.center
        inside = 1 / np.maximum(np.hypot(np.real(rays) / self.width, np.imag(rays) / self.height) * 2, 1e-6)
        return np.abs(rays) * np.maximum(0, 1 - inside)


@dataclass(eq=False)
class Glyph:
    """A character of full size, with what is written small at its right."""

    blot: Blot
    above: list[Blot] = field(default_factory=list)
    below: list[Blot] = field(default_factory=list)
    crowded: bool = False
    """Whether it is a part of a longer word."""
    touching: bool = False
    """Whether it was cut free from a stroke."""

    @cached_property
    def suffix(self) -> str | None:
        """Its primes or its subscript. None if it has a mark that no name has, such as a degree sign."""
        if self.below:
            digits = sum(self.below[1:], self.below[0]).reading.text.replace("l", "1").replace("I", "1")
            return f"_{digits}" if digits.isdecimal() and digits.isascii() and len(digits) < 3 else ""
        if joined := re.fullmatch(r"[A-Z](?:(['′’])|(\d))", self.blot.reading.text):
            return "'" if joined[1] else f"_{joined[2]}"
        solid = [
            len(mark.rows) > 0.5 * np.prod(mark._sides) and mark._sides[1] > 1.3 * mark._sides[0] for mark in self.above
        ]
        return "'" * len(solid) if all(solid) and len(solid) < 3 else None


def blots_of(ink: Ink, mask: np.ndarray) -> list[Blot]:
    """Returns the connected pieces of ink in `mask`, without the specks."""
    count, labels = cv2.connectedComponents(mask.astype(np.uint8))
    rows, columns = pixels_of(mask)
    order = np.argsort(labels[rows, columns], kind="stable")
    parts = np.split(order, np.cumsum(np.bincount(labels[rows, columns], minlength=count))[1:-1])
    return [Blot(ink, rows[part], columns[part]) for part in parts if len(part) > 5]


def text_height(blots: list[Blot]) -> float:
    """Estimates the height of a capital or a digit, in pixels."""
    heights = [b.height for b in blots if b.height > 10 and b.width < 1.7 * b.height and not (b.is_solid or b.is_dot)]
    tall = [height for height in heights if height > 0.6 * np.percentile(heights, 80)]
    return float(np.percentile(tall, 60)) if tall else 40.0


def rejoined(ink: Ink, blots: list[Blot], drawing: np.ndarray, height: float) -> list[Blot]:
    """Joins the blots that faint ink connects, as it does the two sides of a thin O."""
    faint = (ink.dark > 0.22 * cv2.dilate(ink.dark, disc(0.3 * height))) & (ink.dark > 20)
    faint &= cv2.dilate(drawing.astype(np.uint8), disc(ink.width + 3)) == 0
    owners = np.full(faint.shape, -1)
    for number, blot in enumerate(blots):
        owners[blot.rows, blot.columns] = number
    joined, used = [], set[int]()
    for blot in blots_of(ink, faint | (owners >= 0)):
        parts = set(np.unique(owners[blot.rows, blot.columns]).tolist()) - {-1}
        if len(parts) > 1 and blot.height < 1.45 * height + 4 and blot.width < 1.3 * blot.height:
            joined.append(blot)
            used |= parts
    return joined + [blot for number, blot in enumerate(blots) if number not in used]


def mended(blots: list[Blot], height: float) -> list[Blot]:
    """Joins the pieces of a letter whose thin strokes were too faint."""
    whole: list[Blot] = []
    for blot in sorted(blots, key=lambda blot: -len(blot.rows)):
        for index, other in enumerate(whole):
            across, down = blot.gaps(other)
            if (
                max(across, down) < 0.1 * height
                and min(across, down) < 0
                and across < -0.25 * min(blot.width, other.width)
            ):
                both = other + blot
                if both.height < 1.2 * height and both.width < 1.35 * height:
                    whole[index] = both
                    break
        else:
            whole.append(blot)
    return whole


def glyphs_of(blots: list[Blot], height: float) -> list[Glyph]:
    """Groups blots into characters, each with its primes or subscript."""
    glyphs, small = list[Glyph](), []
    for blot in sorted(blots, key=lambda blot: blot.left):
        for glyph in reversed(glyphs):
            main, last = glyph.blot, [glyph.blot, *glyph.above, *glyph.below][-1]
            beside = blot.center.real > main.right - 0.1 * main.height and blot.gaps(last)[0] < 0.3 * main.height
            # A degree sign stands clear above a small letter.
            level = blot.gaps(main)[1] < (0.25 * main.height if beside and blot.is_ring else 0)
            if beside and 0.15 * main.height < blot.height < 0.8 * main.height and level:
                if blot.bottom < main.top + 0.6 * main.height:
                    glyph.above.append(blot)
                    break
                if blot.bottom > main.bottom + 0.06 * main.height and blot.height > 0.4 * main.height:
                    glyph.below.append(blot)
                    break
        else:
            if blot.height > 0.55 * height:
                glyphs.append(Glyph(blot))
            elif max(blot.width, blot.height) > 0.3 * height:
                small.append(blot)
    for glyph in glyphs:
        for other in [other.blot for other in glyphs if other is not glyph] + small:
            across, down = glyph.blot.gaps(other)
            sign = other.width > 1.8 * other.height and abs((other.center - glyph.blot.center).imag) < 0.3 * height
            level = down < -0.6 * min(glyph.blot.height, other.height)
            glyph.crowded |= bool(level and across < (0.65 if sign else 0.3) * height)
    return glyphs


def words_of(blots: list[Blot], height: float) -> list[Blot]:
    """Merges blots that stand side by side into words."""
    words: list[Blot] = []
    for blot in sorted(blots, key=lambda blot: blot.left):
        gaps = [blot.gaps(word) for word in words]
        beside = [index for index, (across, down) in enumerate(gaps) if across < 0.6 * height and down < -0.4 * height]
        if beside:
            words[beside[0]] += blot
        else:
            words.append(blot)
    return words


def clumps_of(ink: Ink, text: np.ndarray, height: float) -> list[Glyph]:
    """Returns the clumps of nearby ink that are the size of one letter."""
    clumps = blots_of(ink, cv2.morphologyEx(text.astype(np.uint8), cv2.MORPH_CLOSE, disc(0.4 * height)) > 0)
    sized = [blot for blot in clumps if 0.7 * height < blot.height < 1.5 * height and blot.width < 1.4 * blot.height]
    return list(map(Glyph, sized))
