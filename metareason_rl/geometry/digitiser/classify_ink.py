"""Sorts a picture's ink into strokes, dots and letters."""

from dataclasses import dataclass

import cv2
import numpy as np

from metareason_rl.geometry.digitiser.arcs import Arc, find_arcs
from metareason_rl.geometry.digitiser.glyphs import (
    Blot,
    Glyph,
    blots_of,
    clumps_of,
    glyphs_of,
    mended,
    rejoined,
    text_height,
)
from metareason_rl.geometry.digitiser.hatching import find_hatching
from metareason_rl.geometry.digitiser.ink import SIDE, Ink, Ridge, Unreadable, at, disc, distance_to
from metareason_rl.geometry.digitiser.paper import grown
from metareason_rl.geometry.digitiser.segments import Segment, find_segments

_MOST_GLYPHS = 120


@dataclass
class Survey:
    ink: Ink
    height: float
    """Of the picture's letters."""
    segments: list[Segment]
    arcs: list[Arc]
    glyphs: list[Glyph]
    clumps: list[Glyph]
    """The same ink, with all that lies close together taken for one letter, as a badly broken one must be."""
    dots: list[complex]
    """Those that lie on a stroke."""
    lone_dots: list[complex]
    strays: list[Blot]
    """The ink of the drawing that is none of these."""
    walls: list[Segment]
    """The segments that are hatched on one side."""


def survey(ink: Ink) -> Survey:
    """Sorts a picture's ink into segments, arcs, dots and letters."""
    blots = blots_of(ink, ink.mask)
    small = [blot for blot in blots if max(blot.width, blot.height) < SIDE / 5]
    height = text_height(small)
    small = [blot for blot in small if blot.height < 1.7 * height]
    small += [blot for blot in blots if blot not in small and _is_run_together(blot, height)]
    if len(small) == len(blots) and sum(blot.is_solid for blot in small) < 12:
        raise Unreadable("the picture has no long stroke")
    drawing = ink.mask & ~_mask(ink, small)
    small = rejoined(ink, small, drawing, height)
    height = text_height(small)
    walls, hatching = find_hatching(ink)
    solid = [blot for blot in small if blot.is_solid and not at(hatching, blot.center)]
    dashes = _along_dashes(ink, solid)
    ridge = _off(ink, ink.ridge.where(at(drawing & ~hatching, ink.ridge.places)), walls)
    arcs = find_arcs(ink, ridge.joined(dashes), max(0.8 * height, 30))
    ridge = _off(ink, ridge, arcs)
    segments = walls + find_segments(ink, ridge, max(1.25 * height, 40))

    # A letter that touches a stroke shows only once the stroke is taken away.
    cut = _cut_free(ink, drawing, [*arcs, *segments], height)
    ridge = _off(ink, ridge.where(~at(_mask(ink, cut), ridge.places)), segments)
    loose = ridge.joined(_off(ink, dashes, arcs))
    broken = find_segments(ink, loose, max(1.1 * height, 45), broken=True)
    # The arcs of two angles may line up as dashes do, but a short dashed stroke has a dash that touches nothing.
    broken = [one for one in broken if one.length > SIDE / 4 or any(one.gap(b.center) < ink.width for b in solid)]
    segments += broken
    segments += find_segments(ink, _off(ink, ridge, broken), 16)

    strokes: list[Arc | Segment] = [*arcs, *broken]
    on_dashes = [b for b in small if b.is_solid and any(one.gap(b.center) < ink.width + 2 for one in strokes)]
    lone = [b for b in small if b.is_dot and (b not in on_dashes or min(b.width, b.height) > 1.8 * ink.width + 2)]
    small = [blot for blot in small if blot not in on_dashes]
    glyphs = glyphs_of(mended([blot for blot in small if blot not in lone] + cut, height), height)
    if len(glyphs) > _MOST_GLYPHS:
        raise Unreadable("the picture is mostly text")
    for glyph in glyphs:
        glyph.touching = bool(drawing[glyph.blot.rows, glyph.blot.columns].any())
    clumps = clumps_of(ink, _mask(ink, small + cut), height)
    drawing &= ~_mask(ink, cut)
    dots = _dots(ink, drawing & ~grown(hatching, 2 * ink.width) if walls else drawing)
    long = [segment for segment in segments if segment.length > 1.25 * height]
    strays = blots_of(ink, drawing & (distance_from(ink, [*arcs, *long]) > ink.width + ink.wobble))
    lone_dots = [blot.center for blot in lone]
    return Survey(ink, height, _joined(ink, segments), arcs, glyphs, clumps, dots, lone_dots, strays, walls)


def _is_run_together(blot: Blot, height: float) -> bool:
    """Returns whether a blot is several characters that touch one another, or lie under a root sign."""
    return (
        blot.height < 1.5 * height
        and blot.width < 5 * height
        and len(blot.rows) > 0.2 * blot.width * blot.height
        and not blot.is_dash
    )


def _along_dashes(ink: Ink, blots: list[Blot]) -> Ridge:
    """Returns the ridge through the dashes of dashed strokes.

    A stubby dash has no direction of its own, so it takes that of its neighbours.
    """
    ridge = ink.ridge.where(at(_mask(ink, [blot for blot in blots if blot.is_dash]), ink.ridge.places))
    centers = np.array([blot.center for blot in blots]) - 0.5 - 0.5j
    for blot, center in zip(blots, centers, strict=True):
        steps = centers[np.argsort(abs(centers - center))[1:3]] - center
        size = max(blot.width, blot.height)
        if len(steps) == 2 and 0 < abs(steps).max() < size + 2.5 * ink.width + 12 and abs(steps.sum()) < size:
            direction = (steps[0] - steps[1]) / abs(steps[0] - steps[1])
            along = np.arange(-size / 2, size / 2)
            ridge = ridge.joined(Ridge(center + along * direction, np.full(len(along), direction)))
    return ridge


def _mask(ink: Ink, blots: list[Blot]) -> np.ndarray:
    mask = np.zeros_like(ink.mask)
    for blot in blots:
        mask[blot.rows, blot.columns] = True
    return mask


def _off(ink: Ink, ridge: Ridge, strokes: list[Arc] | list[Segment]) -> Ridge:
    for stroke in strokes:
        ridge = ridge.where(stroke.gap(ridge.places) > 1.3 * ink.wobble + 0.15 * ink.width)
    return ridge


def distance_from(ink: Ink, strokes: list[Arc | Segment], trim: bool = False) -> np.ndarray:
    """Returns each pixel's distance from the strokes.

    With `trim`, a segment ends where it stops being clearly itself.
    """
    canvas = np.zeros(ink.mask.shape, np.uint8)
    for stroke in strokes:
        if isinstance(stroke, Segment):
            low, high = stroke.reach
            if trim:
                low, high = max(low, stroke.core[0] - 2 * ink.width), min(high, stroke.core[1] + 2 * ink.width)
            paths = [np.array([stroke(low), stroke(high)])]
        else:
            paths = np.split(stroke.path, np.flatnonzero(abs(np.diff(stroke.path)) > 0.03 * stroke.radius) + 1)
        corners = [np.rint(16 * np.column_stack([path.real, path.imag])).astype(np.int32) for path in paths]
        cv2.polylines(canvas, corners, isinstance(stroke, Arc) and stroke.whole, (1,), shift=4)
    return distance_to(canvas > 0)


def _cut_free(ink: Ink, drawing: np.ndarray, strokes: list[Arc | Segment], height: float) -> list[Blot]:
    rest = drawing & (distance_from(ink, strokes, trim=True) > ink.width / 2 + 0.6 * ink.wobble)
    rest = cv2.morphologyEx(rest.astype(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8)) > 0
    pieces = mended([blot for blot in blots_of(ink, rest) if max(blot.width, blot.height) < 1.6 * height], height)
    sized = [blot for blot in pieces if 0.68 * height < blot.height < 1.45 * height and blot.width > 0.35 * height]
    filled = [blot for blot in sized if len(blot.rows) > 0.14 * blot.width * blot.height and not blot.is_dash][:20]
    return [b for b in filled if max(v for key, v in b.reading.chances.items() if key.isalpha()) > 0.05]


def _dots(ink: Ink, drawing: np.ndarray) -> list[complex]:
    """Returns the places where the ink is thick and round."""
    thick = cv2.morphologyEx(drawing.astype(np.uint8), cv2.MORPH_OPEN, disc(1.55 * ink.width + 2))
    dots = []
    for blot in blots_of(ink, thick > 0):
        _, radius = cv2.minEnclosingCircle(np.column_stack([blot.columns, blot.rows]))
        if len(blot.rows) > 0.72 * np.pi * (radius + 0.5) ** 2:
            dots.append(blot.center - 0.5 - 0.5j)
    return dots


def _joined(ink: Ink, segments: list[Segment]) -> list[Segment]:
    """Merges the segments of a stroke that goes on as dashes, or on the other side of a dot or a gap."""
    kept: list[Segment] = []
    for segment in sorted(segments, key=lambda one: -one.length):
        ends = np.array([segment(along) for along in segment.core])
        for other in kept:
            local = (ends - other.origin) / other.direction
            apart = max(local.real.min() - other.reach[1], other.reach[0] - local.real.max())
            if (
                abs(local.imag).max() < ink.wobble + 0.5 * ink.width
                and apart < 2.5 * ink.width + 10
                and (segment.length > 40 or apart < 0)
            ):
                reach = [other.along(segment(along)) for along in segment.reach]
                other.core = min(other.core[0], *local.real), max(other.core[1], *local.real)
                other.reach = min(other.reach[0], *reach), max(other.reach[1], *reach)
                other.broken |= segment.broken or apart > 0
                break
        else:
            kept.append(segment)
    return kept
