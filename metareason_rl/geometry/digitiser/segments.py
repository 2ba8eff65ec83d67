"""Finds the straight strokes along a ridge, the longest first."""

from dataclasses import dataclass

import numpy as np

from metareason_rl.geometry.digitiser.ink import Ink, Ridge, at

_MOST = 150
_SPREAD = np.arange(-5, 6)  # the degrees, around its own direction, that each place votes for
_ALIGNED = np.sin(np.radians(13))
_REACH = 1000  # more than the diagonal of the working copy


@dataclass(eq=False)
class Segment:
    origin: complex
    direction: complex
    core: tuple[float, float]
    """How far along it the stroke is clearly its own. Where it meets others, it goes somewhat further."""
    reach: tuple[float, float]
    """How far along it there is ink, which may be that of other strokes."""
    broken: bool = False

    def __call__(self, along: float) -> complex:
        return self.origin + along * self.direction

    def along(self, place: complex) -> float:
        """Returns how far along the segment's line a place lies."""
        return ((place - self.origin) / self.direction).real

    def gap(self, places: np.ndarray | complex) -> np.ndarray:
        """Returns each place's distance from the segment."""
        relative = (places - self.origin) / self.direction
        return np.abs(relative - np.clip(np.real(relative), *self.reach))

    def nearest(self, place: complex) -> complex:
        """Returns the place on the segment that is nearest to `place`."""
        return self(min(max(self.along(place), self.reach[0]), self.reach[1]))

    @property
    def length(self) -> float:
        return min(self.reach[1] - self.reach[0], self.core[1] - self.core[0] + 24)

    @property
    def path(self) -> np.ndarray:
        return self.origin + np.arange(self.reach[0], self.reach[1] + 1) * self.direction


def find_segments(ink: Ink, ridge: Ridge, shortest: float, broken: bool = False) -> list[Segment]:
    """Finds the straight strokes along a ridge. With `broken`, it finds dashed ones instead of whole ones."""
    places, directions = ridge
    degrees = (np.rint(np.angle(directions, deg=True)).astype(int)[:, None] + _SPREAD) % 180
    offsets = (places[:, None] * np.exp(-1j * np.radians(degrees))).imag
    cells = degrees * _REACH + ((offsets + _REACH) / (2 * ink.wobble)).astype(int)
    free, found = np.ones(len(places), bool), []
    for _ in range(_MOST):
        votes = np.bincount(cells[free].ravel(), minlength=1)
        if votes.max() < 0.3 * shortest:
            break
        voters = free & (cells == votes.argmax()).any(1)
        segment, on_segment = _followed(ink, ridge, free, voters, 2.5 * ink.width + 12 if broken else 2)
        free &= ~on_segment if (on_segment & voters).any() else ~voters
        length = segment.core[1] - segment.core[0]
        if length < shortest or on_segment.sum() < 0.3 * length or _is_bent(ink, segment, places[on_segment]):
            continue
        if broken and not _is_dashed(ink, segment):
            continue
        segment.broken = broken
        found.append(segment)
        free &= ~(
            (segment.gap(places) < ink.width / 2 + ink.wobble) & (abs((directions / segment.direction).imag) < 0.3)
        )
    return found


def _followed(ink: Ink, ridge: Ridge, free: np.ndarray, seed: np.ndarray, gap: float) -> tuple[Segment, np.ndarray]:
    """Fits a line to the seed, keeps its best run of ink, and fits again. Returns it with its places."""
    on_segment, steps = seed, np.arange(-_REACH, _REACH)
    origin, direction = (
        complex(ridge.places[on_segment].mean()),
        complex(np.sqrt((ridge.directions[on_segment] ** 2).sum())),
    )
    direction /= abs(direction)
    for slack in (2.5, 1.6, 1.3, 1.3):
        local = (ridge.places - origin) / direction
        near = free & (abs(local.imag) < slack * ink.wobble) & (abs((ridge.directions / direction).imag) < _ALIGNED)
        inked = steps[at(ink.away, origin + steps * direction) <= 0.7 * ink.wobble]
        if not (near.any() and len(inked)):
            return Segment(origin, direction, (0, 0), (0, 0)), seed
        starts = np.flatnonzero(np.diff(inked, prepend=-2 * _REACH) > gap + 1)
        runs = np.maximum(np.searchsorted(inked[starts], local.real, "right") - 1, 0)
        best = np.bincount(runs[near]).argmax()
        on_segment = near & (runs == best)
        ends = origin + direction * np.array([inked[starts[best]], inked[np.append(starts[1:], len(inked))[best] - 1]])
        origin = complex(ridge.places[on_segment].mean())
        if on_segment.sum() > 8:
            direction = complex(np.exp(0.5j * np.angle(((ridge.places[on_segment] - origin) ** 2).sum())))
    along, reach = ((ridge.places[on_segment] - origin) / direction).real, ((ends - origin) / direction).real
    return Segment(
        origin, direction, (float(along.min()), float(along.max())), (float(reach.min()), float(reach.max()))
    ), on_segment


def _is_bent(ink: Ink, segment: Segment, places: np.ndarray) -> bool:
    """Returns whether a fitted segment is really a piece of a curve.

    A piece of a curve fits a line too, but only a short one, and it bows to one side.
    """
    local, half = (places - segment.origin) / segment.direction, (segment.core[1] - segment.core[0]) / 2
    return bool(half < 65 and abs(np.polyfit(local.real / half, local.imag, 2)[0]) > 1.1 * ink.wobble)


def _is_dashed(ink: Ink, segment: Segment) -> bool:
    inked = at(ink.away, segment.path) <= 0.5
    return bool(np.count_nonzero(inked[1:] & ~inked[:-1]) >= 2 and inked.mean() > 0.35)
