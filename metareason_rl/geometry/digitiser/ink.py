"""Separates a picture's ink from its paper and shading, and finds the middle of each stroke."""

from functools import cached_property
from typing import NamedTuple, Self

import cv2
import numpy as np

SIDE = 640
"""The usual longer side of the working copy."""
_BORDER = 16
_FAINTEST = 48  # of 255; a watermark is fainter


class Unreadable(Exception):
    """Raised when a picture gives no figure that can be trusted.

    The message is the reason, and then any detail after a colon.
    """


class View(NamedTuple):
    """How a picture is looked at. What is really there is found in every view."""

    side: int = SIDE
    """The longer side of the working copy."""
    cut: float = 0.45
    """The share of a stroke's darkness at which its ink ends."""


VIEWS = View(), View(576, 0.52), View(668, 0.39)


class Ridge(NamedTuple):
    """Places along the middle of strokes, about a pixel apart, with the direction of the stroke at each."""

    places: np.ndarray
    directions: np.ndarray

    def where(self, chosen: np.ndarray) -> Self:
        """Returns the chosen part of the ridge."""
        return type(self)(self.places[chosen], self.directions[chosen])

    def joined(self, other: Self) -> Self:
        """Returns this ridge and another as one."""
        return type(self)(np.append(self.places, other.places), np.append(self.directions, other.directions))


def disc(diameter: float) -> np.ndarray:
    """Returns a round kernel for OpenCV's morphology."""
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (int(diameter) | 1,) * 2)


def at(values: np.ndarray, places: np.ndarray | complex) -> np.ndarray:
    """Returns the pixel at each place, or the nearest one inside the picture."""
    rows, columns = np.rint(np.imag(places)).astype(int), np.rint(np.real(places)).astype(int)
    return values[
        np.minimum(np.maximum(rows, 0), values.shape[0] - 1), np.minimum(np.maximum(columns, 0), values.shape[1] - 1)
    ]


def pixels_of(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows and columns of a mask's pixels, several times faster than `np.nonzero` does."""
    return np.divmod(np.flatnonzero(mask), mask.shape[1])


def darkest_channel(picture: np.ndarray) -> np.ndarray:
    """Returns the least of red, green and blue at each pixel."""
    red, green, blue = cv2.split(picture)
    return np.minimum(np.minimum(red, green), blue)


def distance_to(mask: np.ndarray) -> np.ndarray:
    """Returns each pixel's distance from the nearest pixel of `mask`."""
    return cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 5)


class Ink:
    def __init__(self, picture: np.ndarray, corner: complex, whole: tuple[int, int], view: View) -> None:
        """Separates the ink of an RGB diagram from its paper. It lies at `corner` in a picture of the size `whole`."""
        picture, margin = _without_margins(picture)
        self.size, self._corner = whole, corner + margin
        self.scale = view.side / max(picture.shape[:2])
        size = [max(1, round(side * self.scale)) for side in picture.shape[1::-1]]
        picture = cv2.resize(picture, size, interpolation=cv2.INTER_CUBIC if self.scale > 1 else cv2.INTER_AREA)
        paper = np.percentile(picture[::4, ::4].reshape(-1, 3), 90, axis=0).tolist()
        self.colours = cv2.copyMakeBorder(picture, *[_BORDER] * 4, cv2.BORDER_CONSTANT, value=paper)

        # Closing wipes out whatever is thin, and leaves the paper and the shading.
        ground = cv2.morphologyEx(self.colours, cv2.MORPH_CLOSE, np.ones((27, 27), np.uint8))
        red, green, blue = cv2.split(cv2.subtract(ground, self.colours))
        self.dark = cv2.GaussianBlur(np.maximum(np.maximum(red, green), blue), (0, 0), 0.6)
        darkest = cv2.dilate(self.dark, np.ones((7, 7), np.uint8))
        self.mask = (self.dark > _FAINTEST) & (self.dark > view.cut * darkest)
        # A shaded shape may have no outline, and then its edge is the stroke.
        edge = cv2.morphologyEx(darkest_channel(ground), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 30
        bare = edge & (distance_to(self.mask) > 5) if edge.any() else edge
        self.dark[bare], self.mask = 160, self.mask | bare
        if self.mask.sum() < SIDE / 2:
            raise Unreadable("the picture is blank")
        if self.mask.mean() > 0.27:
            raise Unreadable("the picture is not a line drawing")

        self.away, self.depth = distance_to(self.mask), distance_to(~self.mask)
        _, self.labels, self.blots, _ = cv2.connectedComponentsWithStats(self.mask.astype(np.uint8))
        if len(self.blots) > 500:
            raise Unreadable("the picture is not a line drawing")
        largest = self.labels == 1 + np.argmax(self.blots[1:, 2:4].sum(1))
        crest = largest & (self.depth >= cv2.dilate(self.depth, np.ones((3, 3), np.uint8)))
        self.width = max(2.0, 2 * float(np.median(self.depth[crest])) - 0.5)
        """Of a usual stroke."""
        self.wobble = max(1.5, 0.5 * self.scale, 0.25 * self.width)
        """How far the middle of a stroke may stray from the true line, as it does in an enlarged picture."""

    @cached_property
    def ridge(self) -> Ridge:
        smooth = cv2.GaussianBlur(self.dark.astype(np.float32), (0, 0), max(1.0, self.width / 3))
        dx, dy = cv2.Scharr(smooth, -1, 1, 0), cv2.Scharr(smooth, -1, 0, 1)
        window = 1.5 + 0.5 * self.width
        xx, yy, xy = (cv2.GaussianBlur(a * b, (0, 0), window)[self.mask] for a, b in ((dx, dx), (dy, dy), (dx, dy)))
        doubled = xx - yy + 2j * xy  # points across the stroke, at twice the angle
        across, clear = np.exp(0.5j * np.angle(doubled)), abs(doubled) > 0.55 * (xx + yy)
        rows, columns = pixels_of(self.mask)
        places = columns + 1j * rows
        left, here, right = (_between_pixels(smooth, places + step * across) for step in (-1, 0, 1))
        shift = (left - right) / np.minimum(2 * (left - 2 * here + right), -1e-6)
        return Ridge(places + shift * across, across * 1j).where(clear & (here >= left) & (here > right))

    def in_picture(self, place: complex) -> complex:
        """Converts a place to the pixels of the picture as it was given, with y up from its bottom edge."""
        pixel = (place + (0.5 - _BORDER) * (1 + 1j)) / self.scale + self._corner
        return complex(pixel.real, self.size[1] - pixel.imag)


def _without_margins(picture: np.ndarray) -> tuple[np.ndarray, complex]:
    grey = darkest_channel(picture)
    x, y, width, height = cv2.boundingRect((grey < np.percentile(grey[::4, ::4], 90) - _FAINTEST / 2).astype(np.uint8))
    if min(width, height) < 8:
        raise Unreadable("the picture is blank")
    room = max(width, height) // 40
    left, top = max(0, x - room), max(0, y - room)
    return picture[top : y + height + room, left : x + width + room], complex(left, top)


def _between_pixels(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    x, y = np.clip(places.real, 0, values.shape[1] - 2), np.clip(places.imag, 0, values.shape[0] - 2)
    left, top = x.astype(int), y.astype(int)
    upper, lower = (values[row, left] * (1 + left - x) + values[row, left + 1] * (x - left) for row in (top, top + 1))
    return upper * (1 + top - y) + lower * (y - top)
