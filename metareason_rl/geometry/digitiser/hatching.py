"""Finds the hatched grounds and walls of a picture. Hatching blurs the line that it hangs from, and hides its ridge."""

import cv2
import numpy as np

from metareason_rl.geometry.digitiser.ink import SIDE, Ink
from metareason_rl.geometry.digitiser.segments import Segment

_SHORTEST = SIDE // 4 + 1
_DEEPEST = SIDE // 12
_WIDEST_STEP = 36
"""From one stroke of the hatching to the next."""


def find_hatching(ink: Ink) -> tuple[list[Segment], np.ndarray]:
    """Returns the level and upright lines that are hatched on one side, and the pixels of the bands of hatching."""
    lines, bands = [], np.zeros_like(ink.mask)
    for mask, band, along, across in ((ink.mask, bands, 1, 1j), (ink.mask.T, bands.T, 1j, 1)):
        runs = cv2.morphologyEx(mask.astype(np.uint8, order="C"), cv2.MORPH_OPEN, np.ones((1, _SHORTEST), np.uint8))
        for outline in cv2.findContours(runs, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            left, top, length, width = cv2.boundingRect(outline)
            columns, bottom = slice(left, left + length), top + width
            above, below = _depth(mask[:top, columns][::-1]), _depth(mask[bottom:, columns])
            if bool(above) != bool(below):
                band[slice(top - above, top) if above else slice(bottom, bottom + below), columns] = True
                reach = 0.0, length - 1.0
                lines.append(Segment(left * along + (top + (width - 1) / 2) * across, complex(along), reach, reach))
    return lines, bands


def _depth(rows: np.ndarray) -> int:
    """Returns how many of the rows beside a line are hatched. Uneven marks, such as text, give 0."""
    starts = rows[:_DEEPEST, 1:] & ~rows[:_DEEPEST, :-1]
    hatched = np.flatnonzero(starts.sum(1) > max(9, rows.shape[1] / _WIDEST_STEP))
    if len(hatched) < 6 or hatched[0] > 4:
        return 0
    steps = np.diff(np.flatnonzero(starts[hatched[len(hatched) // 3]]))
    even = abs(steps - np.median(steps)) < 0.25 * np.median(steps) + 1
    return int(hatched[-1]) + 4 if even.mean() > 0.7 else 0
