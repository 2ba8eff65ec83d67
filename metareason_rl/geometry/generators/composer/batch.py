"""Composes one batch of problems, as a worker does. A batch depends on nothing but its recipe."""

import gc
import hashlib
import json
from collections import Counter
from dataclasses import asdict
from itertools import islice
from random import Random
from typing import NamedTuple

from metareason_rl.geometry.generators import EVAL_ONE_IN
from metareason_rl.geometry.generators.composer.finish import problem
from metareason_rl.geometry.generators.composer.levels import HARD, HARD_LEVELS, USUAL, Search
from metareason_rl.geometry.generators.composer.search import rounds
from metareason_rl.geometry.generators.composer.solved_question import Solved
from metareason_rl.geometry.generators.rng import Unsuitable
from rollouts.trajectory import Problem

SIZE, _MOST_ALIKE = 200, 3
"""A batch has each skeleton at most three times, so none is more than 1.5% of all problems."""
_MOST_OF_A_HARD_SCENE = 5
_PATIENCE = 500
"""After this many scenes that give nothing, as when only one level is asked for, the count begins again."""


class Recipe(NamedTuple):
    seed: int
    split: str
    tools: tuple[str, ...]
    levels: tuple[str, ...]
    number: int
    size: int = SIZE


def split_of(solved: Solved) -> str:
    """Returns `train` or `eval`, from a hash of the solution's theorems and constructions.

    The order plays no part, so that two solutions which differ only in that are on one side.
    """
    digest = hashlib.sha256(" ".join(sorted(solved.skeleton)).encode()).digest()
    return "train" if int.from_bytes(digest) % EVAL_ONE_IN else "eval"


def compose(recipe: Recipe) -> tuple[list[Problem], Counter[str]]:
    """Returns a batch's problems, and how many others were dropped for each cause."""
    random = Random(f"{recipe.split} {recipe.seed} {recipe.number}")
    problems: list[Problem] = []
    dropped: Counter[str] = Counter()
    seen: Counter[str] = Counter()

    def wanted(solved: Solved) -> bool:
        fits = split_of(solved) == recipe.split and solved.level in (recipe.levels or [solved.level])
        return fits and seen[">".join(solved.skeleton)] < _MOST_ALIKE

    barren = 0
    while len(problems) < recipe.size:
        if (barren := barren + 1) > _PATIENCE:
            seen.clear()
        search, before = _search(recipe.levels, problems), len(problems)
        for questions in rounds(random, recipe.tools, wanted, search):
            if search.is_hard and len(problems) >= before + _MOST_OF_A_HARD_SCENE:
                break
            for solved in islice(questions, 3):
                try:
                    problems.append(problem(solved))
                except Unsuitable as cause:
                    dropped[str(cause) or "the figure is cramped"] += 1
                    continue
                seen[problems[-1].extra["family"]] += 1
                barren = 0
                break
    return problems[: recipe.size], dropped


def _search(levels: tuple[str, ...], problems: list[Problem]) -> Search:
    """Returns the search for the next scene. Hard problems take long to find, so their levels are given their share."""
    share = sum(level in HARD_LEVELS for level in levels) / max(1, len(levels))
    hard = sum(problem.level in HARD_LEVELS for problem in problems)
    return HARD if hard < share * (len(problems) + 1) else USUAL


def as_json(recipe: Recipe) -> str:
    """Composes a batch in a worker, and returns its problems as JSON."""
    gc.set_threshold(100_000)  # A scene makes many small objects and no cycles.
    return json.dumps(list(map(asdict, compose(recipe)[0])))
