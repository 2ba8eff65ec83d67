"""Confirms an answer with no theorem, by solving a problem's conditions numerically from random starts.

It reads only what a row holds, and shares no code with the deduction.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

Condition = Mapping[str, Any]
UNDETERMINED = "the givens leave the answer open"
AMBIGUOUS = "another figure with the same arrangement has another answer"
UNUSED = "a given can change without changing the answer"
UNSOLVED = "too few starts reach the figure"
_DIMENSIONS = {"length": 1, "radius": 1, "arc": 1, "area": 2}
_NUDGE, _STEP, _CLOSE = 0.01, 1e-7, 1e-7
_NEAR = 3
"""This many starts are near the true figure. The others are as far from it as it is wide, where other figures lie."""


def fault(
    points: Mapping[str, Sequence[float]],
    givens: Sequence[Condition],
    asked: Condition,
    answer: float,
    starts: int = 128,
    seed: int = 0,
) -> str | None:
    """Returns why the numerical check rejects `answer`, or None.

    It must be the one value that the givens allow, with each of them needed.
    """
    figure = _Figure(points, givens)
    true = figure.places / figure.size
    targets = np.array([given.get("value", 0) * figure.unit(given) for given in givens])
    with np.errstate(all="ignore"):
        values, _ = figure.answers(asked, np.tile(true, (len(givens), 1)), targets + _NUDGE * np.eye(len(givens)))
        if not (abs(values / answer - 1) > _CLOSE).all():
            return UNUSED
        spreads = np.concatenate([np.full(_NEAR, 0.02), np.linspace(0.4, 1.0, starts - _NEAR)])
        noise = np.random.default_rng(seed).normal(size=(starts, len(true), 2)) @ [1, 1j]
        values, solved = figure.answers(asked, true + spreads[:, None] * noise, np.tile(targets, (starts, 1)))
        counted = np.isfinite(values) & figure.is_arranged(solved)
    if (wrong := counted & (abs(values / answer - 1) > _CLOSE)).any():
        return UNDETERMINED if wrong[:_NEAR].sum() > 1 and np.ptp(values[:_NEAR][wrong[:_NEAR]]) > _CLOSE else AMBIGUOUS
    return UNSOLVED if counted.sum() < _NEAR else None


def measured(points: Mapping[str, Sequence[float]], givens: Sequence[Condition], asked: Condition) -> float:
    """Returns the asked quantity, measured on the figure as it is drawn."""
    figure = _Figure(points, givens)
    return float(figure.measure(asked, figure.places / figure.size) / figure.unit(asked))


class _Figure:
    """A problem's conditions, as equations in the places of its points.

    Places are complex, in units of the figure's size. A radius is the distance to one more unknown point.
    """

    def __init__(self, points: Mapping[str, Sequence[float]], givens: Sequence[Condition]) -> None:
        self.givens, self.count = givens, len(points)
        places = {name: complex(*place) for name, place in points.items()}
        for given in givens:
            if given["kind"] == "on_circle":
                point, centre = given["points"]
                places[f"rim {centre}"] = places[point]
        self.index = {name: index for index, name in enumerate(places)}
        self.places = np.array(list(places.values()))
        self.size = np.abs(self.places[:, None] - self.places).max()

    def unit(self, condition: Condition) -> float:
        """Returns the factor from a condition's unit to the one used in solving."""
        return np.pi / 180 if condition["kind"] == "angle" else self.size ** -_DIMENSIONS.get(condition["kind"], 0)

    def measure(self, condition: Condition, places: np.ndarray) -> np.ndarray:
        """Returns a quantity's value, or how far a relation is from holding."""
        if condition["kind"] == "ratio":
            first, second = (self.measure(part, places) for part in condition["of"])
            return first / second
        names = condition["points"]
        p = [places[..., self.index[name]] for name in names]
        match condition["kind"]:
            case "length":
                return abs(p[0] - p[1])
            case "angle":
                return abs(np.angle((p[0] - p[1]) / (p[2] - p[1])))
            case "arc":
                return abs(np.angle((p[0] - p[1]) / (p[2] - p[1])) * (p[0] - p[1]))
            case "area":
                return abs((np.conj(p) * np.roll(p, -1, axis=0)).imag.sum(axis=0)) / 2
            case "radius":
                return abs(p[0] - places[..., self.index[f"rim {names[0]}"]])
            case "on_circle":
                return abs(p[0] - p[1]) - abs(p[1] - places[..., self.index[f"rim {names[1]}"]])
            case "collinear":
                return ((p[2] - p[0]) * (p[1] - p[0]).conj()).imag / abs(p[1] - p[0])
            case "parallel" | "perpendicular":
                turn = (p[1] - p[0]) / (p[3] - p[2])
                return (turn.imag if condition["kind"] == "parallel" else turn.real) / abs(turn)
        raise ValueError(f"there is no condition {condition['kind']!r}")

    def answers(self, asked: Condition, starts: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Solves from each start, and returns the asked value (or NaN) in each resulting figure, and those figures."""
        places, errors = self._solve(starts, wanted)
        return np.where(errors < 1e-10, self.measure(asked, places) / self.unit(asked), np.nan), places

    def _solve(self, places: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Solves the conditions from all starts at once, by damped Gauss-Newton steps.

        Returns the places, and each start's largest error.
        """
        n = places.shape[1]
        probes = _STEP * np.vstack([np.zeros(n), np.eye(n), 1j * np.eye(n)])
        places, errors, live = places.copy(), np.full(len(places), np.inf), np.arange(len(places))
        for _ in range(20):
            values = np.stack([self.measure(given, places[live, None] + probes) for given in self.givens], axis=-1)
            residuals = values[:, 0] - wanted[live]
            errors[live] = abs(residuals).max(axis=1)
            going = (errors[live] > 1e-13) & np.isfinite(values).all(axis=(1, 2))
            if not len(live := live[going]):
                break
            slopes, residuals = (values[going, 1:] - values[going, :1]) / _STEP, residuals[going]
            least = 1e-10 + 1e-14 * (slopes**2).sum(axis=(1, 2))  # or steep slopes would round it away
            damping = (least + (residuals**2).sum(axis=1))[:, None, None] * np.eye(len(self.givens))
            step = (slopes @ np.linalg.solve(slopes.mT @ slopes + damping, residuals[..., None]))[..., 0]
            places[live] -= step[:, :n] + 1j * step[:, n:]
        return places, errors

    def is_arranged(self, places: np.ndarray) -> np.ndarray:
        """Returns whether every three points turn, or lie in line, as in the figure or its mirror image."""
        a, b, c = np.array(list(combinations(range(self.count), 3))).T
        true, found = ((z[..., c] - z[..., a]) / (z[..., b] - z[..., a]) for z in (self.places, places))
        flat = abs(true.imag) < 1e-6
        turns = (np.sign(true.imag) * found.imag)[:, ~flat]
        ordered = ((found.real > 0) == (true.real > 0)) & ((found.real > 1) == (true.real > 1))
        apart = (np.minimum(abs(found), abs(found - 1)) > 1e-3) & (abs(found) < 1e3)  # Two points have not become one.
        turning = (turns > 1e-5).all(axis=1) | (turns < -1e-5).all(axis=1)
        return turning & ordered[:, flat].all(axis=1) & apart.all(axis=1)
