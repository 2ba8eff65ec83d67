"""Finds the diagram in a photo or a screenshot, and sets aside the desk, the ruling, frames and lines of text."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes
from scipy.sparse.csgraph import connected_components

from metareason_rl.geometry.digitiser.ink import Unreadable, distance_to
from metareason_rl.geometry.digitiser.paper import Paper, dark_on_light, grown

_SIDE = 1100
"""The longest side of the copy in which the diagram is looked for."""
_MOST_PIECES = 2500


class Diagram(NamedTuple):
    picture: np.ndarray
    """The diagram alone, on even paper."""
    corner: complex
    """Where its top left corner lies in the whole picture."""
    whole: tuple[int, int]
    """The width and height of the whole picture."""
    cleaned: bool
    """Whether anything was evened out or set aside."""
    text: list[np.ndarray]
    """The darkness of each line of text that was set aside, from the top."""


class _Pieces:
    """The connected pieces of a page's marks. Each array has an entry for each piece."""

    def __init__(self, paper: Paper) -> None:
        self.paper = paper
        # A shaded shape may have no outline.
        marks = paper.marks | (paper.edges & ~grown(paper.marks, 4)) if paper.plain else paper.marks
        _, labels, stats, _ = cv2.connectedComponentsWithStats(marks.astype(np.uint8))
        largest = 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA], kind="stable")[:_MOST_PIECES]
        largest = largest[stats[largest, cv2.CC_STAT_AREA] > 3]
        numbers = np.full(len(stats), -1, np.int32)
        numbers[largest] = np.arange(len(largest))
        self.labels = numbers[labels]
        self.left, self.top, self.width, self.height, self.area = stats[largest].T
        self.right, self.bottom = self.left + self.width, self.top + self.height
        self.size = np.maximum(self.width, self.height)

    def mask(self, chosen: np.ndarray) -> np.ndarray:
        """Returns the pixels of the chosen pieces."""
        return np.append(chosen, False)[self.labels]

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Returns the mean of an image over each piece."""
        marked = self.labels >= 0
        return np.bincount(self.labels[marked], values[marked], len(self.area)) / self.area

    def hull(self, chosen: np.ndarray) -> np.ndarray:
        """Returns the pixels in the convex hull of the chosen pieces."""
        outline = cv2.convexHull(cv2.findNonZero(self.mask(chosen).astype(np.uint8)))
        return cv2.fillConvexPoly(np.zeros(self.labels.shape, np.uint8), outline, (1,)) > 0

    def words(self, small: np.ndarray) -> np.ndarray:
        """Returns a number for each piece, which the small ones that stand side by side share."""
        across = np.maximum.outer(self.left, self.left) - np.minimum.outer(self.right, self.right)
        level = np.minimum.outer(self.bottom, self.bottom) - np.maximum.outer(self.top, self.top)
        taller = np.maximum.outer(self.height, self.height)
        beside = (across < 1.1 * taller) & (level > 0.5 * np.minimum.outer(self.height, self.height))
        return connected_components(beside & np.outer(small, small), directed=False)[1]


def find_diagram(whole: np.ndarray) -> Diagram:
    """Returns the diagram in an RGB picture. A picture that holds nothing else comes back as it is."""
    cv2.setNumThreads(1)  # pictures are digitised side by side
    size = whole.shape[1], whole.shape[0]
    if min(size) < 24 or max(size) > 12 * min(size):
        raise Unreadable("the picture is too small or too narrow")
    whole = dark_on_light(whole)
    scale = min(1, _SIDE / max(size))
    paper = Paper(cv2.resize(whole, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
    pieces = _Pieces(paper)
    if not len(pieces.area):
        return Diagram(whole, 0j, size, False, [])
    small = _small(pieces)
    words = pieces.words(small)
    lines = _lines_of_text(pieces, words)
    if paper.plain and not (lines or paper.ruling.any() or _has_distant_text(pieces, small, words)):
        return Diagram(whole, 0j, size, False, [])
    text = np.isin(words, lines)
    drawing = _drawing(pieces, ~small, text, small & (np.bincount(words)[words] < 5) & (pieces.height > 7))
    kept = _with_labels(pieces, drawing, small & ~text, words)
    # Where the rest is dashed, a stroke within the diagram may touch no other.
    darkness = pieces.mean(paper.dark)
    kept |= ~small & (pieces.mean(pieces.hull(kept)) > 0.95) & (darkness > 0.6 * darkness[drawing].max())
    if not paper.plain and (paper.marks | paper.edges)[pieces.hull(kept)].mean() > 0.45:
        raise Unreadable("the picture is not a line drawing")
    picture, corner = _cut_out(whole, pieces, kept)
    return Diagram(picture, corner, size, True, [_darkness(pieces, words == line) for line in lines])


def _small(pieces: _Pieces) -> np.ndarray:
    """Returns the pieces that may be characters or dashes. A little shape is as dense, but far taller than text."""
    fill, side = pieces.area / (pieces.width * pieces.height), pieces.paper.side
    small = (pieces.size < side / 25) | ((fill > 0.17) & (pieces.height < side / 9))
    small &= pieces.width < 14 * np.maximum(pieces.height, 3)
    heights = pieces.height[small & (pieces.height > 7)]
    if len(heights) > 3:
        small &= (pieces.height < 2.2 * np.percentile(heights, 75)) | (fill > 0.4)
    return small


def _lines_of_text(pieces: _Pieces, words: np.ndarray) -> list[int]:
    """Returns the words that are too long for labels or that end a paragraph, from the top. Dashes are neither."""
    lines, starts = list[int](), list[complex]()
    candidates = np.flatnonzero(np.bincount(words) >= 4).tolist()
    for word in sorted(candidates, key=lambda word: pieces.top[words == word].min()):
        in_word = words == word
        height = np.percentile(pieces.height[in_word], 80)
        width = pieces.right[in_word].max() - pieces.left[in_word].min()
        start = complex(pieces.left[in_word].min(), pieces.top[in_word].min())
        long = in_word.sum() >= 6 and width > 11 * height
        goes_on = any(abs((start - one).real) < 0.5 * height and (start - one).imag < 2.6 * height for one in starts)
        varied = np.ptp(np.percentile(pieces.area[in_word], [15, 85])) > 0.25 * np.median(pieces.area[in_word])
        if height >= 6 and (long or goes_on) and varied:
            lines.append(word)
            starts.append(start)
    return lines


def _has_distant_text(pieces: _Pieces, small: np.ndarray, words: np.ndarray) -> bool:
    """Returns whether several characters lie further from the strokes than labels do, as a short question does."""
    if small.all():
        return False
    across = np.maximum(pieces.left[~small].min() - pieces.left, pieces.right - pieces.right[~small].max())
    down = np.maximum(pieces.top[~small].min() - pieces.bottom, pieces.top - pieces.bottom[~small].max())
    characters = small & (pieces.height > 6) & (pieces.width > 0.3 * pieces.height) & (pieces.width < 2 * pieces.height)
    characters &= np.bincount(words)[words] > 2
    return bool((characters & ((down > 2.2 * pieces.height) | (across > 7 * pieces.height))).sum() > 4)


def _drawing(pieces: _Pieces, large: np.ndarray, text: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Returns the large pieces that belong to the diagram: the boldest, and those on the same paper."""
    paper = pieces.paper
    rows, columns = paper.marks.shape
    spans = np.maximum(pieces.width / columns, pieces.height / rows)
    at_border = (np.minimum(pieces.left, pieces.top) < 2) | (pieces.right > columns - 2) | (pieces.bottom > rows - 2)
    at_border &= not paper.plain  # A file from a book is often cropped to its ink.
    on_edge = pieces.mean(grown(paper.edges, 3)) > 0.5
    thin = np.minimum(pieces.width, pieces.height) < paper.side / 60
    depth = pieces.mean(distance_to(~paper.marks))
    solid = depth > max(3.5, paper.side / 200)
    solid &= pieces.area > 0.35 * pieces.width * pieces.height
    large = large & ~solid & ~(at_border & on_edge) & ~(thin & (spans > 0.8))
    darkness, brightness = pieces.mean(paper.dark), pieces.mean(paper.brightness)
    boldness = np.sqrt(pieces.width * pieces.height) * darkness * brightness * np.where(at_border, 0.2, 1) * large
    for piece in np.argsort(-boldness)[: min(12, large.sum())]:
        if _is_frame(pieces, piece, large, text, labels, on_edge[piece]):
            large[piece] = False
    if not large.any():
        raise Unreadable("the picture is not a line drawing")
    main = np.arange(len(large)) == (boldness * large).argmax()
    _, regions = cv2.connectedComponents((~paper.edges).astype(np.uint8), connectivity=4)
    page = np.isin(regions, np.unique(regions[grown(pieces.hull(main), 8) & ~paper.edges]))
    on_page = pieces.mean(grown(binary_fill_holes(page), 5)) > 0.9  # A shaded shape is a hole in the page.
    near = pieces.mean(distance_to(pieces.hull(main))) < pieces.size[main] * np.where(thin, 0.4, 1.5)
    bold = darkness > np.where(at_border, 0.85, 0.45) * darkness[main]
    # A sliver of the desk is as thin as a stroke at one end, but lies along the border or thickens.
    inner = np.zeros_like(paper.marks)
    inner[4:-4, 4:-4] = True
    sliver = (depth > 1.5 * depth[main]) | (at_border & (pieces.mean(inner) < 0.9))
    return main | (large & on_page & near & bold & ~sliver)


def _is_frame(
    pieces: _Pieces, piece: int, large: np.ndarray, text: np.ndarray, labels: np.ndarray, on_edge: bool
) -> bool:
    """Returns whether a piece is a window, a button or the outline of the page: a box around text or a drawing."""
    this_piece = np.arange(len(large)) == piece
    hull = pieces.hull(this_piece)
    inside = (pieces.mean(hull) > 0.9) & ~this_piece
    if (inside & text).any() and (inside & large).any():
        return True
    _, sides, _ = cv2.minAreaRect(cv2.findNonZero(pieces.mask(this_piece).astype(np.uint8)))
    if hull.sum() < 0.88 * sides[0] * sides[1]:
        return False
    if (inside & text).any():
        return True
    sizeable = (pieces.size > 0.2 * pieces.size[piece]) & (pieces.area > 0.15 * pieces.area[piece])
    # A window with a short question holds no line of text, but many characters.
    busy = (inside & ~large & (pieces.height > 7)).sum() > 20
    if (inside & large & (sizeable | busy)).any():
        labelled = (labels & ~inside & (pieces.mean(distance_to(hull)) < 1.2 * pieces.height)).sum() > 1
        return bool(
            (on_edge and not pieces.paper.plain) or (pieces.size[piece] > 0.55 * pieces.paper.side and not labelled)
        )
    return bool(inside.sum() > 2 and pieces.height[piece] < 3.5 * pieces.height[inside].max() < pieces.paper.side / 5)


def _with_labels(pieces: _Pieces, drawing: np.ndarray, small: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Adds the small pieces that lie in or beside the drawing, and the dashes that lead away from it."""
    paper = pieces.paper
    extent = max(np.ptp([*pieces.left[drawing], *pieces.right[drawing]]), pieces.height[drawing].max())
    brightness, darkness = pieces.mean(paper.brightness), pieces.mean(paper.dark)
    small = small & (brightness > 0.55 * np.percentile(paper.brightness[pieces.mask(drawing)], 2))
    small &= (darkness > 0.6 * darkness[drawing].max()) | (pieces.area > 25)
    counts = np.bincount(words)[words]
    dashes = small & (pieces.area < 1.6 * pieces.size * (pieces.area / (pieces.width + pieces.height))[drawing].min())
    kept = drawing
    for _ in range(20):
        gaps = pieces.mean(distance_to(pieces.hull(kept)))
        more = dashes & ~kept & (gaps < np.minimum(2 * pieces.size, 0.08 * extent))
        if not more.any():
            break
        kept = kept | more
    tall = (
        np.percentile(pieces.height[small & (gaps < 0.15 * extent)], 80) if (gaps[small] < 0.15 * extent).any() else 0
    )
    near = np.isin(words, words[small & (gaps < max(1.8 * tall, 0.07 * extent))]) & small
    # One of a row of choices may lie as near as a label does, but the rest of its row does not.
    far = small & ~near & (counts > 1)
    for word in np.unique(words[near & (counts > 1)]):
        in_word = words == word
        piece = np.flatnonzero(in_word)[pieces.height[in_word].argmax()]
        slack = 1 + 0.12 * pieces.height[piece]
        in_row = (abs(pieces.top - pieces.top[piece]) < slack) & (abs(pieces.bottom - pieces.bottom[piece]) < slack)
        if (in_row & far).sum() > 1 and gaps[in_word].min() > 0.8 * pieces.height[piece]:
            near &= ~in_word
    return kept | near | _lone_points(pieces, small & (counts < 3) & (darkness > 0.7 * darkness[drawing].max()))


def _lone_points(pieces: _Pieces, alone: np.ndarray) -> np.ndarray:
    """Returns the dots that have a letter beside them, and those letters. Such a point may lie far from any stroke."""
    round_ = (abs(pieces.width - pieces.height) < 0.3 * pieces.size) & (pieces.area > 0.6 * pieces.size**2)
    dots = alone & round_ & (pieces.size > 3)
    centres = pieces.left + pieces.width / 2 + 1j * (pieces.top + pieces.height / 2)
    beside = (abs(centres[:, None] - centres) < 1.8 * pieces.height) & (1.4 * pieces.size[:, None] < pieces.height)
    pairs = beside & np.outer(dots, alone & ~round_)
    return pairs.any(0) | pairs.any(1)


def _cut_out(whole: np.ndarray, pieces: _Pieces, kept: np.ndarray) -> tuple[np.ndarray, complex]:
    """Returns the kept pieces on white paper, at the size that they have in the whole picture, and their corner."""
    paper, marks = pieces.paper, pieces.mask(kept)
    shown = grown(marks, 3) & ~paper.ruling & ~(grown(pieces.mask(~kept), 1) & ~marks)
    x, y, width, height = cv2.boundingRect(grown(marks, 3 + pieces.size[kept].max() // 40).astype(np.uint8))
    scale = max(whole.shape[:2]) / paper.side
    left, top, right, bottom = (round(scale * side) for side in (x, y, x + width, y + height))
    picture = whole[top:bottom, left:right]

    def cropped(image: np.ndarray) -> np.ndarray:
        return cv2.resize(image[y : y + height, x : x + width], picture.shape[1::-1])

    picture = np.where(cropped(shown.astype(np.uint8))[..., None] > 0, picture, cropped(paper.ground))
    return cv2.divide(picture, cropped(paper.light(pieces.hull(kept))), scale=255), complex(left, top)


def _darkness(pieces: _Pieces, chosen: np.ndarray) -> np.ndarray:
    box = np.s_[
        pieces.top[chosen].min() : pieces.bottom[chosen].max(), pieces.left[chosen].min() : pieces.right[chosen].max()
    ]
    return pieces.paper.dark[box]
