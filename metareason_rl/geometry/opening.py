"""What the policy sees first: the prompt, the pictures and the question."""

import asyncio
import string
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from PIL import Image, ImageOps

from metareason_rl.files import read_text
from rollouts.errors import BadProblem
from rollouts.messages import Picture
from rollouts.trajectory import Problem

CACHED_PICTURES = 128
_pictures: OrderedDict[Hashable, asyncio.Future[Any]] = OrderedDict()

T = TypeVar("T")


async def shared(key: Hashable, make: Callable[[], Awaitable[T]]) -> T:
    """Makes a picture once for all the samples of a group, which may ask at the same time. No failure is kept."""
    future = _pictures.get(key)
    if future is None or not _usable(future):
        future = _pictures[key] = asyncio.ensure_future(make())
    _pictures.move_to_end(key)
    if len(_pictures) > CACHED_PICTURES:
        _pictures.popitem(last=False)
    # One episode being cancelled must not cancel the picture of the others.
    return future.result() if future.done() else await asyncio.shield(future)


def _usable(future: asyncio.Future[Any]) -> bool:
    if future.done():
        return not future.cancelled() and future.exception() is None
    return future.get_loop() is asyncio.get_running_loop()


def load_original(problem: Problem, longest: int) -> Picture:
    """The problem's own picture, upright and no larger than `longest`."""
    path = Path(problem.image or "")
    if not path.is_file():
        raise BadProblem(f"problem {problem.id}: the picture {path} is not a file")
    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
        if image.mode.startswith("I;16"):
            # Converting 16-bit grey clips it, which turns all but pure black to white.
            image = image.point(lambda value: value / 257).convert("L")
        # Palette and one-bit pictures would be shrunk by dropping pixels, and thin lines with them.
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
        image.thumbnail((longest, longest), Image.Resampling.LANCZOS)
        return Picture.of(image)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise BadProblem(f"problem {problem.id}: cannot read the picture {path}: {error}") from error


@lru_cache(maxsize=16)
def system_prompt(path: Path | None) -> str:
    return read_text(path).strip() if path else ""


def question(problem: Problem) -> str:
    lines = [problem.question.strip()]
    lines += [
        f"{letter}. {choice}" for letter, choice in zip(string.ascii_uppercase, problem.choices or (), strict=False)
    ]
    if isinstance(problem.answer, tuple) and len(problem.answer) > 1:
        lines.append(f"This problem has {len(problem.answer)} parts. Give one \\boxed{{}} for each part, in order.")
    return "\n".join(lines)
