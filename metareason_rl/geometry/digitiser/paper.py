"""Estimates the paper behind a picture's marks: how it is lit, where its edges are, and how it is ruled."""

import cv2
import numpy as np

from metareason_rl.geometry.digitiser.ink import darkest_channel, disc, distance_to

_FEWEST_CELLS = 12


def dark_on_light(picture: np.ndarray) -> np.ndarray:
    """Inverts a picture of chalk on a board. A bright page on a dark desk stays as it is."""
    if np.median(picture[::4, ::4]) >= 70:
        return picture
    small = cv2.resize(darkest_channel(picture), (96, 96), interpolation=cv2.INTER_AREA)
    page = cv2.erode(small, np.ones((5, 5), np.uint8)) > 110
    return picture if page.mean() > 0.04 else 255 - picture


def grown(mask: np.ndarray, pixels: float) -> np.ndarray:
    """Returns a mask with all that lies within some pixels of it."""
    return cv2.dilate(mask.astype(np.uint8), disc(2 * pixels + 1)) > 0


class Paper:
    def __init__(self, picture: np.ndarray) -> None:
        """Separates an RGB picture into its ground and the marks on it."""
        self.side = max(picture.shape[:2])
        steps = cv2.absdiff(picture[::4, 2:, 1], picture[::4, :-2, 1])
        noisy = np.median(steps) >= 1
        smooth = cv2.GaussianBlur(picture, (0, 0), 1.0) if noisy else picture
        # Closing wipes out whatever is thin, and leaves the paper, the shading and the desk.
        kernel = np.ones((max(15, self.side // 30) | 1,) * 2, np.uint8)
        self.ground = cv2.morphologyEx(smooth, cv2.MORPH_CLOSE, kernel)
        self.brightness = darkest_channel(self.ground)
        self.plain = not noisy and _is_plain(self.brightness)
        """Whether the picture is of evenly lit paper and nothing else, as a file from a book is."""
        step = cv2.morphologyEx(cv2.blur(self.brightness, (3, 3)), cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))
        self.edges = step > 8 + self.brightness // 20
        """Where the ground changes at once."""
        even = cv2.divide(smooth, self.ground, scale=255)
        if noisy:  # Closing follows the peaks of the noise, so the paper comes out a little grey.
            white = max(128.0, float(np.percentile(even[::4, ::4], 60)))
            even, self.ground = (
                cv2.convertScaleAbs(even, alpha=255 / white),
                cv2.convertScaleAbs(self.ground, alpha=white / 255),
            )
        self.dark = 255 - darkest_channel(even)
        self.marks = self.dark > 45
        self.ruling = self._ruling(even)
        """Where the lines of squared or lined paper are, apart from where a mark is darker than they."""
        self.marks &= ~self.ruling

    def _ruling(self, even: np.ndarray) -> np.ndarray:
        """Finds ruled lines by the many cells of one size between them."""
        lines, nothing = self.dark > 16, np.zeros_like(self.marks)
        count, cells, stats, _ = cv2.connectedComponentsWithStats((~lines).astype(np.uint8), connectivity=4)
        if count <= _FEWEST_CELLS:
            return nothing
        radii, areas = np.zeros(count, np.float32), stats[:, cv2.CC_STAT_AREA]
        np.maximum.at(radii, cells.ravel(), distance_to(lines).ravel())
        sized = radii[(radii > 2.5) & (radii < self.side / 14)]
        if not len(sized):
            return nothing
        usual = max(np.unique(sized.round()), key=lambda radius: areas[abs(radii - radius) < 1 + radius / 8].sum())
        regular = abs(radii - usual) < 1 + usual / 8
        if regular.sum() < _FEWEST_CELLS or areas[regular].sum() < 0.15 * lines.size:
            return nothing
        samples = cv2.erode(even, np.ones((3, 3), np.uint8))[lines & grown(regular[cells], 2)]
        middle = np.median(samples, axis=0)
        # Some lines are bolder than the rest, but a stroke that runs along one is far darker.
        colour = np.maximum(np.percentile(samples, 12, axis=0), 255 - 2 * (255 - middle))
        if colour.max() < 110:  # It is as dark as ink, so it is a part of the drawing.
            return nothing
        darker = (even < colour - 14 - 0.2 * (255 - colour)).any(2)
        _, pieces, stats, _ = cv2.connectedComponentsWithStats(darker.astype(np.uint8))
        darker &= (stats[:, 2:4].max(1) > 4)[pieces]  # Two lines are darker where they cross.
        darker = cv2.morphologyEx(darker.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8)) > 0
        return lines & ~grown(darker, 1)

    def light(self, drawing: np.ndarray) -> np.ndarray:
        """Returns the colour of the bare paper at each pixel. Within `drawing`, shading may hide it."""
        height, width = drawing.shape
        size = max(2, width // 10), max(2, height // 10)
        hidden = grown(cv2.resize(drawing.astype(np.uint8) * 255, size, interpolation=cv2.INTER_AREA) > 0, 1)
        small = cv2.resize(self.ground, size, interpolation=cv2.INTER_AREA)
        if hidden.mean() < 0.97:
            small = cv2.inpaint(small, hidden.astype(np.uint8), 3, cv2.INPAINT_NS)
        guess = cv2.resize(cv2.blur(small, (3, 3)), (width, height), interpolation=cv2.INTER_LINEAR)
        shaded = drawing & (darkest_channel(guess) * 0.9 > self.brightness)
        if not (self.edges & drawing).any():
            return self.ground
        return np.where(grown(shaded, 2)[..., None], guess, self.ground)


def _is_plain(brightness: np.ndarray) -> bool:
    """Returns whether a ground is of one brightness all around, with at most flat shading inside."""
    rim, sample = np.concatenate([*brightness[[0, -1]], *brightness[:, [0, -1]].T]), brightness[::4, ::4]
    white = np.percentile(sample, 95) - 8
    darker = sample[sample <= white]
    graded = darker.size > 0.4 * sample.size and np.ptp(np.percentile(darker, [25, 75])) > 8
    return bool(np.percentile(rim, 12) > white and not graded)
