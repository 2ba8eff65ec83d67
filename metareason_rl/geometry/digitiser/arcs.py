"""Finds the circles, and long arcs of circles, along a ridge."""

from dataclasses import dataclass, field

import numpy as np

from metareason_rl.geometry.digitiser.ink import SIDE, Ink, Ridge, at

_TURNS = np.exp(1j * np.radians(np.arange(360)))
_ALIGNED = np.sin(np.radians(11))
_TRIALS = 12_000


@dataclass(eq=False)
class Arc:
    center: complex
    radius: float
    squash: complex = 0
    """A picture that was stretched has ellipses for circles. This is how much, and which way."""
    drawn: np.ndarray = field(default_factory=lambda: np.ones(360, bool))
    """For each degree, whether the arc is there."""

    def _rim(self, turns: np.ndarray | complex) -> np.ndarray:
        return self.center + turns * (self.radius + np.real(turns**2 * np.conj(self.squash)))

    def offset(self, places: np.ndarray | complex) -> np.ndarray:
        """Returns each place's distance from the whole circle, positive outside it."""
        rays = places - self.center
        return np.abs(rays) - np.abs(self._rim(np.exp(1j * np.angle(rays))) - self.center)

    def gap(self, places: np.ndarray | complex) -> np.ndarray:
        """Returns each place's distance from the drawn part of the circle."""
        degrees = np.rint(np.angle(places - self.center, deg=True)).astype(int) % 360
        return np.where(self.drawn[degrees], np.abs(self.offset(places)), SIDE)

    def nearest(self, place: complex) -> complex:
        """Returns the place on the arc that is nearest to `place`."""
        return complex(self.path[np.abs(self.path - place).argmin()])

    @property
    def whole(self) -> bool:
        return bool(self.drawn.all())

    @property
    def length(self) -> float:
        return float(np.radians(self.drawn.sum()) * self.radius)

    @property
    def path(self) -> np.ndarray:
        return self._rim(_TURNS[self.drawn])

    @property
    def ends(self) -> list[complex]:
        return self._rim(_TURNS[self.drawn & ~(np.roll(self.drawn, 1) & np.roll(self.drawn, -1))]).tolist()


def find_arcs(ink: Ink, ridge: Ridge, smallest: float) -> list[Arc]:
    """Tries circles through three places at a time. `smallest` is a radius."""
    random, found, misses = np.random.default_rng(0), list[Arc](), 0
    searched = ridge
    while len(searched.places) > 80 and misses < 3 and len(found) < 12:
        if not (guess := _guess(ink, searched, smallest, random)):
            break
        arc = _fitted(ink, ridge, guess)
        if _trace(ink, ridge, arc) and arc.radius >= smallest:
            found.append(arc)
            ridge = ridge.where(arc.gap(ridge.places) > ink.width / 2 + ink.wobble)
        else:
            misses += 1
        searched = searched.where(~_on(searched, arc, 2 * ink.wobble + 1) & ~_on(searched, guess, 2 * ink.wobble))
    return found


def _on(ridge: Ridge, arc: Arc, slack: float) -> np.ndarray:
    rays = ridge.places - arc.center
    return (abs(arc.offset(ridge.places)) < slack) & (abs((ridge.directions / rays).real) * abs(rays) < _ALIGNED)


def _guess(ink: Ink, ridge: Ridge, smallest: float, random: np.random.Generator) -> Arc | None:
    chosen = random.integers(len(ridge.places), size=(3, _TRIALS))
    three = ridge.places[chosen]
    u, v = three[1] - three[0], three[2] - three[0]
    centers = three[0] + 1j * (v * abs(u) ** 2 - u * abs(v) ** 2) / (-2 * (u.conj() * v).imag + 1e-9)
    radii = abs(three[0] - centers)
    square = (abs((ridge.directions[chosen].conj() * (three - centers)).real) < 0.09 * radii).all(0)
    apart = np.minimum(np.minimum(abs(u), abs(v)), abs(u - v)) > 0.3 * radii
    fit = np.flatnonzero(square & apart & (radii > smallest) & (radii < 1.1 * SIDE))[:120]
    if not len(fit):
        return None
    some = ridge.where(np.arange(0, len(ridge.places), 3))
    rays, radius = some.places - centers[fit, None], radii[fit, None]
    support = (abs(abs(rays) - radius) < 1.5 * ink.wobble) & (abs((some.directions.conj() * rays).real) < 0.14 * radius)
    best = fit[(support.sum(1) / np.sqrt(radius[:, 0])).argmax()]
    return Arc(complex(centers[best]), float(radii[best]))


def _fitted(ink: Ink, ridge: Ridge, arc: Arc) -> Arc:
    wide = 0.035 * arc.radius + ink.wobble
    for slack in (2 * ink.wobble, wide, wide, wide, wide / 2 + ink.wobble, 2 * ink.wobble, 1.5 * ink.wobble):
        rays = ridge.places[_on(ridge, arc, slack)] - arc.center
        if len(rays) < 30:
            break
        turns = rays / abs(rays)
        terms = [np.ones(len(rays)), turns.real, turns.imag]
        if len(np.unique(np.angle(rays, deg=True) // 10)) >= 22:  # a shorter arc cannot tell its squash from its size
            terms += [(turns**2).real, (turns**2).imag]
        radius, x, y, *squash = np.linalg.lstsq(np.transpose(terms), abs(rays))[0]
        arc = Arc(arc.center + complex(x, y), float(radius), complex(*squash))
    return arc


def _trace(ink: Ink, ridge: Ridge, arc: Arc) -> bool:
    """Sets where the arc is drawn, and returns whether enough of it is. A polygon touches a circle only in pieces."""
    inked = at(ink.away, arc.path) <= ink.wobble
    places, directions = ridge.where(_on(ridge, arc, 1.5 * ink.wobble))
    degrees = np.rint(np.angle(places - arc.center, deg=True)).astype(int) % 360
    ridge_counts, askew = (
        np.bincount(degrees, minlength=360),
        abs((directions / (places - arc.center)).real) * arc.radius,
    )
    if abs(arc.squash) > 0.06 * arc.radius:
        return False
    pieces = np.count_nonzero(inked & ~np.roll(inked, 1))
    if (inked.mean() > 0.93 or (pieces > 14 and inked.mean() > 0.5)) and ridge_counts.sum() > 2 * arc.radius:
        return True
    start, arc.drawn = int(inked.argmin()), np.zeros(360, bool)
    order = np.roll(np.arange(360), -start)
    for run in np.split(order, np.flatnonzero(~inked[order])):
        length = np.radians(len(run)) * arc.radius
        if len(run) >= 50 and length > 130 and ridge_counts[run].sum() > 0.55 * length:
            if np.median(askew[np.isin(degrees, run)]) > 0.06:  # as two sides of a blunt corner are
                continue
            clear = np.flatnonzero(ridge_counts[run])
            arc.drawn[run[max(1, clear[0] - 6) : clear[-1] + 7]] = True
    return bool(arc.drawn.any())
