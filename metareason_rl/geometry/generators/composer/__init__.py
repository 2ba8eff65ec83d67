"""Composes problems without end: it builds figures at random, deduces with school theorems, and picks a question.

Batches are made in parallel and kept in the cache.
"""

import json
import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path

from metareason_rl.config.home import home
from metareason_rl.figures.toolbox import DEFAULT_TOOLS
from metareason_rl.files.writing import write_file
from metareason_rl.geometry.generators.composer.batch import SIZE, Recipe, as_json
from metareason_rl.runs import fingerprint
from rollouts.sandbox import Sandbox
from rollouts.trajectory import Problem

_MOST_WORKERS, _SECONDS = 64, 3600


def generate(
    n: int, seed: int = 0, split: str = "train", tools: Sequence[str] = DEFAULT_TOOLS, levels: Sequence[str] = ()
) -> Iterator[Problem]:
    """Yields n problems whose solutions draw with `tools` only. The first k are the same for any n."""
    kind = Recipe(seed, split, tuple(sorted(tools)), tuple(sorted(levels)), 0)
    recipes = [kind._replace(number=start // SIZE, size=min(SIZE, n - start)) for start in range(0, n, SIZE)]
    for index, problem in enumerate(chain.from_iterable(_batches(recipes))):
        yield replace(problem, id=f"composed-{split}-seed{seed}-{index:06d}")


def _batches(recipes: Sequence[Recipe]) -> Iterator[list[Problem]]:
    """Yields the batches of problems in order, made by workers or read from the cache.

    Workers keep only a little ahead of the reader, so that memory stays level.
    """
    missing = deque(recipe for recipe in recipes if not _is_cached(recipe))
    workers = min(len(os.sched_getaffinity(0)), len(missing), _MOST_WORKERS)
    with Sandbox(workers, preload=[as_json.__module__]) if missing else nullcontext() as sandbox:
        running: dict[Recipe, Future[str]] = {}
        for recipe in recipes:
            while sandbox and missing and len(running) < 2 * workers:
                ahead = missing.popleft()
                running[ahead] = sandbox.submit(as_json, ahead, timeout=_SECONDS)
            if recipe in running:
                write_file(_path(recipe), running.pop(recipe).result(), durable=False)
            yield [Problem(**row) for row in json.loads(_path(recipe).read_text())]


def _is_cached(recipe: Recipe) -> bool:
    return _path(recipe).exists() and _path(recipe).stat().st_size > 0  # a power cut may leave it empty


def _path(recipe: Recipe) -> Path:
    return home() / "cache" / "composed" / f"{fingerprint.digest([_version(), json.dumps(recipe)])[1:]}.json"


@cache
def _version() -> str:
    generators = Path(__file__).parents[1]
    folders = generators, generators.parents[1] / "figures"
    return fingerprint.of_files(file for folder in folders for file in sorted(folder.rglob("*.py")))
