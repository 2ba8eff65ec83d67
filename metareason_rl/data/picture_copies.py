"""Finds pictures that are copies of each other, though one was resized or saved as a JPEG.

Thumbnails find the few pictures that may be copies. Each of those is then compared in enough detail that a diagram with
another number on it is another picture.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import numpy as np
from PIL import Image, ImageFilter

_THUMBNAIL = 16
_MEAN_GAP = 6
"""The root mean square of the differences between two copies' thumbnails, of 255."""
_NEAREST = 8
_ROWS_AT_ONCE = 512
DETAIL = 320
"""Pictures are compared at no more than this many pixels a side."""
_LARGEST_GAP = 36
"""What resampling and compression may change a pixel by, once it is blurred."""
_BLUR, _BRIGHTNESS = ImageFilter.GaussianBlur(1.2), np.array([0.299, 0.587, 0.114])
Size = tuple[int, int]


def is_copy(first: Image.Image, second: Image.Image) -> bool:
    """Whether the two are the same picture."""
    size = _common_size(first.size, second.size)
    return size is not None and _are_alike(_blurred(first, size), _blurred(second, size))


def _common_size(first: Size, second: Size) -> Size | None:
    """Returns the size at which two pictures are compared, or None if their proportions differ."""
    (width, height), (large_width, large_height) = sorted((first, second), key=math.prod)
    if abs(large_width * height / large_height - width) > 0.02 * width + 1.5:
        return None
    shrink = min(1, DETAIL / max(width, height))
    return max(1, round(width * shrink)), max(1, round(height * shrink))


def _blurred(image: Image.Image, size: Size) -> np.ndarray:
    return np.asarray(image.convert("RGB").resize(size, Image.Resampling.BILINEAR).filter(_BLUR))


def _are_alike(first: np.ndarray, second: np.ndarray) -> bool:
    difference = first.astype(np.int16) - second
    # JPEG keeps the brightness of a thin stroke, but smears its colour.
    return bool(abs(difference).max() <= 3 * _LARGEST_GAP and abs(difference @ _BRIGHTNESS).max() <= _LARGEST_GAP)


def thumbnail(image: Image.Image) -> bytes:
    return image.convert("L").resize((_THUMBNAIL, _THUMBNAIL), Image.Resampling.BILINEAR).tobytes()


def pairs_of_copies(thumbnails: Sequence[bytes], load: Callable[[int], Image.Image]) -> Iterator[tuple[int, int]]:
    """Yields the places of pictures that are copies. `load` returns the picture at a place."""
    load = lru_cache(256)(load)
    blurred = lru_cache(256)(lambda place, size: _blurred(load(place), size))
    points = 255 - np.frombuffer(b"".join(thumbnails), np.uint8).reshape(-1, _THUMBNAIL**2).astype(np.float32)
    squares = (points**2).sum(1)
    for start in range(0, len(points), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        distances = squares[rows, None] + squares[: rows.stop] - 2 * points[rows] @ points[: rows.stop].T
        for place, row in enumerate(distances, start):
            near = np.flatnonzero(row[:place] <= (_MEAN_GAP * _THUMBNAIL) ** 2)
            for other in near[np.argsort(row[near], kind="stable")[:_NEAREST]].tolist():
                size = _common_size(load(place).size, load(other).size)
                if size and _are_alike(blurred(place, size), blurred(other, size)):
                    yield place, other
                    break
