"""Generates textbook problems from hand-written families, with figures, exact answers and worked solutions."""

from collections.abc import Collection, Iterator
from itertools import count, islice
from random import Random

from metareason_rl.geometry.generators.rng import Rng, Unsuitable
from metareason_rl.geometry.generators.textbook import families as families
from metareason_rl.geometry.generators.textbook.draft import FAMILIES, Draft, Family
from metareason_rl.geometry.generators.textbook.finish import finish
from rollouts.errors import RunError, UserError
from rollouts.trajectory import Problem

MAX_ATTEMPTS = 100_000
SHARE_IN_PARTS = 0.3


def generate(n: int, seed: int = 0, split: str = "train", levels: Collection[str] = ()) -> Iterator[Problem]:
    """Yields n problems with distinct questions. The first k are the same for any n."""
    if split not in ("train", "eval"):
        raise UserError(f"the split must be train or eval, not {split!r}")
    if n < 0:
        raise UserError(f"the number of problems must not be negative, but is {n}")
    if lacking := sorted(set(levels) - {family.level for family in FAMILIES.values()}):
        raise UserError(f"data.levels: textbook problems have no level {lacking[0]}; set data.generator=composed")
    return islice(_problems(seed, split, levels), n)


def _problems(seed: int, split: str, levels: Collection[str]) -> Iterator[Problem]:
    random = Random(f"{split} {seed}")
    questions: set[str] = set()
    wanted = sorted(name for name, family in FAMILIES.items() if not levels or family.level in levels)
    rounds = (Rng(random).shuffled(wanted) for _ in count())
    for index, name in enumerate(name for names in rounds for name in names):
        problem = _problem(FAMILIES[name], split, random, f"{split}-seed{seed}-{index:06d}", questions)
        questions.add(problem.question)
        yield problem


def _problem(family: Family, split: str, random: Random, identifier: str, taken: set[str]) -> Problem:
    in_parts = random.random() < SHARE_IN_PARTS
    for _ in range(MAX_ATTEMPTS):
        draft = Draft(family.name, split, random, in_parts)
        try:
            family.write(draft)
            problem = finish(draft, family, identifier)
        except Unsuitable:
            continue
        if not draft.labels:
            raise RunError(f"family {family.name} never calls `given`, so its problems belong to no split")
        if problem.question not in taken:
            return problem
    raise RunError(f"family {family.name} made no suitable new {split} problem in {MAX_ATTEMPTS:,} attempts")
