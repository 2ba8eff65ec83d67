import itertools

import numpy as np
from PIL import Image

from metareason_rl.figures.backdrop import Backdrop


def test_ink_is_what_is_dark_or_differs_from_its_neighbours():
    pixels = np.random.default_rng(0).integers(100, 122, (9, 13, 3), dtype=np.uint8)
    upright, expected = pixels[::-1].astype(int), np.zeros((9, 13), bool)
    for y, x in itertools.product(range(9), range(13)):
        here, above, right = upright[y, x], upright[min(y + 1, 8), x], upright[y, min(x + 1, 12)]
        expected[y, x] = max(abs(above - here) + abs(right - here)) > 24 or max(here) < 110
    assert 0.2 < expected.mean() < 0.8
    assert (Backdrop(Image.fromarray(pixels), None, None).ink == expected).all()
