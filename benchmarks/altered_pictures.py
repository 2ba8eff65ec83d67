"""Measures whether a photo, squared paper or a screenshot gets the figure that the clean picture gets.

Each picture that has a figure is altered in each way, with settings drawn from the seed. The figure is the same if it
has the same points within 4% of its size, the same printed names and the same strokes. `ratio` is the least such share.
"""

import argparse
import json
import random
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from metareason_rl.data.pictures import upright
from metareason_rl.data.problems import load_problems
from metareason_rl.figures.figure import UNNAMED, Figure
from metareason_rl.geometry.digitiser.ink import Unreadable
from metareason_rl.geometry.digitiser.pipeline import digitise
from metareason_rl.geometry.point_names import mentions
from rollouts.trajectory import Problem

FONTS = Path(matplotlib.get_data_path(), "fonts", "ttf")
TOLERANCE = 0.04

Altered = tuple[np.ndarray, np.ndarray]
"""A picture, and the matrix that takes the clean picture's pixels to its own."""


def on_page(clean: np.ndarray, rng: random.Random, margin: float) -> Altered:
    """Enlarges a picture, and gives it white margins of up to `margin` of its size."""
    side = rng.randint(380, 700)
    scale = side / max(clean.shape)
    picture = cv2.resize(
        clean, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA
    )
    top, bottom, left, right = (int(side * rng.uniform(0.1, margin)) for _ in range(4))
    page = cv2.copyMakeBorder(picture, top, bottom, left, right, cv2.BORDER_CONSTANT, value=(255, 255, 255))
    return page, np.array([[scale, 0, left], [0, scale, top], [0, 0, 1]])


def photographed(page: Altered, rng: random.Random, desk: bool) -> Altered:
    """Tilts a page, lights it unevenly, and adds a camera's blur, noise and compression."""
    picture, matrix = page
    height, width = picture.shape[:2]
    noise, room = np.random.default_rng(rng.getrandbits(32)), rng.uniform(0.08, 0.25) if desk else 0
    size = int(width * (1 + 2 * room)), int(height * (1 + 2 * room))
    corners = np.array([0, width, width + 1j * height, 1j * height])
    moved = (corners - corners.mean()) * np.exp(1j * np.radians(rng.uniform(-7, 7))) + complex(*size) / 2
    moved += noise.uniform(-0.02, 0.02, 8).view(complex) * min(width, height)
    tilt = cv2.getPerspectiveTransform(*(one.view(float).reshape(4, 2).astype(np.float32) for one in (corners, moved)))
    scene = np.full((*size[::-1], 3), 255, np.uint8)
    if desk:
        colour = rng.choice([(120, 80, 45), (60, 55, 50), (190, 160, 120), (90, 100, 120), (170, 170, 170)])
        grain = cv2.resize(noise.normal(1, rng.uniform(0, 0.14), (rng.randint(20, 200), rng.randint(4, 40))), size)
        scene = np.clip(grain[..., None] * colour, 0, 255).astype(np.uint8)
    cv2.warpPerspective(picture, tilt, size, scene, borderMode=cv2.BORDER_TRANSPARENT)
    light = cv2.resize(
        noise.uniform(rng.uniform(0.4, 0.7), 1, (3, 3)).astype(np.float32), size, None, 0, 0, cv2.INTER_CUBIC
    )
    if rng.random() < 0.4:  # the shadow of a hand
        shadow = cv2.circle(np.ones((60, 60), np.float32), (rng.randint(0, 60), 60), rng.randint(15, 35), (0.7,), -1)
        light *= cv2.resize(cv2.GaussianBlur(shadow, (0, 0), rng.uniform(0.8, 3)), size)
    tint = np.array([1, rng.uniform(0.93, 1), rng.uniform(0.8, 1)], np.float32)
    lit = cv2.GaussianBlur((scene * np.float32(0.86) + 25) * light[..., None] * tint, (0, 0), rng.uniform(0.5, 1.2))
    lit += noise.standard_normal(light.shape, np.float32)[..., None] * rng.uniform(1, 6)
    _, data = cv2.imencode(
        ".jpg", np.clip(lit, 0, 255).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, rng.randint(60, 92)]
    )
    return np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR)), tilt @ matrix


def photo(clean: np.ndarray, question: str, rng: random.Random) -> Altered:
    return photographed(on_page(clean, rng, 0.4), rng, desk=False)


def desk(clean: np.ndarray, question: str, rng: random.Random) -> Altered:
    return photographed(on_page(clean, rng, 0.3), rng, desk=True)


def grid(clean: np.ndarray, question: str, rng: random.Random) -> Altered:
    page, matrix = on_page(clean, rng, 0.25)
    paper, step, width = np.full_like(page, 255), rng.randint(14, 44), rng.choice([1, 1, 2])
    colour = rng.choice([(160, 195, 235), (130, 170, 220), (190, 215, 240), (200, 200, 200), (170, 215, 180)])
    start = rng.randrange(step)
    for offset in range(start, start + width):
        paper[offset::step] = paper[:, offset::step] = colour
    ruled = cv2.multiply(page, paper, scale=1 / 255) if rng.random() < 0.5 else np.minimum(page, paper)
    return photographed((ruled, matrix), rng, desk=False) if rng.random() < 0.25 else (ruled, matrix)


def screenshot(clean: np.ndarray, question: str, rng: random.Random) -> Altered:
    if not question.isascii():  # The fonts have no Chinese, so the text keeps only the question's names.
        question = f"In the figure below, find what is asked. The points are {', '.join(mentions(question).points)}."
    letters, width, window = rng.randint(14, 24), rng.randint(760, 1200), rng.random() < 0.5
    font = ImageFont.truetype(FONTS / rng.choice(["DejaVuSans.ttf", "DejaVuSerif.ttf", "STIXGeneral.ttf"]), letters)
    lines = textwrap.wrap(f"{rng.randint(1, 30)}. {question}", int(1.6 * (width - 80) / letters))[:5]
    scale = rng.randint(300, 520) / max(clean.shape)
    figure = Image.fromarray(clean).resize(
        [round(side * scale) for side in clean.shape[1::-1]], Image.Resampling.LANCZOS
    )
    start = 90 if window else 20
    left, top = rng.randint(40, width - figure.width - 40), start + int(1.5 * letters * len(lines)) + rng.randint(8, 40)
    below = top + figure.height + rng.randint(12, 40)
    page = Image.new("RGB", (width, below + (130 if window else 50)), "white")
    page.paste(figure, (left, top))
    pen = ImageDraw.Draw(page)
    for row, line in enumerate(lines):
        pen.text((36, start + 1.5 * letters * row), line, "black", font)
    step = rng.randint(110, 170)
    for column, letter in enumerate("ABCD"):
        pen.text((40 + step * column, below), f"{letter}. {rng.randint(2, 120)}", "black", font)
    if window:
        colour = rng.choice(["#2b5797", "#333333", "#e8e8e8", "#1e8e5a"])
        pen.rectangle((0, 0, width, 52), colour)
        pen.text((20, 14), "Homework - Geometry", "black" if colour == "#e8e8e8" else "white", font)
        pen.rounded_rectangle((12, 66, width - 13, page.height - 12), rng.choice([0, 10]), None, "#888888", 2)
        pen.rounded_rectangle((width - 190, below + 55, width - 50, below + 100), 6, rng.choice([colour, None]), "grey")
        pen.text((width - 120, below + 78), "Submit", "#999999", font, "mm")
    return np.asarray(page), np.array([[scale, 0, left], [0, scale, top], [0, 0, 1]])


KINDS: list[Callable[[np.ndarray, str, random.Random], Altered]] = [photo, desk, grid, screenshot]


def is_same(clean: Figure, found: Figure, matrix: np.ndarray) -> bool:
    assert clean.picture
    assert found.picture
    if len(clean.points) != len(found.points) or len(clean.circles) != len(found.circles):
        return False
    names = {}
    for name, point in clean.points.items():
        x, y, weight = matrix @ [point.real, clean.picture[1] - point.imag, 1]
        gaps = {one: abs(at - complex(x / weight, found.picture[1] - y / weight)) for one, at in found.points.items()}
        names[name] = nearest = min(gaps, key=gaps.__getitem__)
        both_written = name in clean.written and nearest in found.written
        both_unnamed = UNNAMED.fullmatch(name) and UNNAMED.fullmatch(nearest)  # Their numbers are never shown.
        if gaps[nearest] > TOLERANCE * found.bounds.size or not (both_written or both_unnamed or name == nearest):
            return False
    strokes = {frozenset(names[end] for end in linear.points) for linear in clean.linears}
    return strokes == {frozenset(linear.points) for linear in found.linears}


def trials(problems: Sequence[Problem], seed: int) -> Iterator[tuple[str, str]]:
    """Yields the kind and the outcome of each altered picture."""
    for problem in problems:
        clean = np.asarray(upright(problem, 2048))
        try:
            expected, _ = digitise(clean, problem.question)
        except Unreadable:
            continue
        for kind in KINDS:
            picture, matrix = kind(clean, problem.question, random.Random(f"{seed} {problem.id} {kind.__name__}"))
            try:
                found, _ = digitise(picture, "Solve the problem." if kind is screenshot else problem.question)
            except Unreadable:
                yield kind.__name__, "rejected"
            else:
                yield kind.__name__, "same" if is_same(expected, found, matrix) else "another"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+")
    parser.add_argument("-n", type=int, default=20, help="pictures from each source")
    parser.add_argument("--skip", type=int, default=35, help="pictures to pass over first in each source")
    parser.add_argument("--seed", type=int, default=2)
    args = parser.parse_args()
    counts = {kind.__name__: Counter[str]() for kind in KINDS}
    for source in args.sources:
        # The rules were tuned on the problems at even places and the first 35 at odd ones, with the seeds 0 and 1.
        for kind, outcome in trials(load_problems(source)[1::2][args.skip : args.skip + args.n], args.seed):
            counts[kind][outcome] += 1
    print(json.dumps({"ratio": min(count["same"] / count.total() for count in counts.values()), **counts}))


if __name__ == "__main__":
    main()
