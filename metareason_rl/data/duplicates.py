"""Finds duplicate problems, and makes a held-out split that keeps together those that share a picture."""

import hashlib
import json
import sys
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple, Self

from metareason_rl.console import counted
from metareason_rl.data.pictures import load_original
from metareason_rl.figures.figure import Figure
from rollouts.trajectory import Problem


class Identity(NamedTuple):
    """What makes a problem the same as another. A missing picture or figure is empty."""

    question: str
    picture: str
    figure: str

    @classmethod
    def of(cls, problem: Problem) -> Self:
        picture = figure = ""
        if problem.image:
            image = load_original(problem, sys.maxsize).open()
            picture = f"{image.size}{hashlib.blake2b(image.tobytes(), digest_size=16).hexdigest()}"
        if "figure" in problem.extra and not (picture and problem.extra["figure"].get("picture")):  # or they are one
            parts = Figure.from_json(problem.extra["figure"]).to_json()
            listed = sorted(json.dumps(part) for part in (*parts["shapes"], *parts.get("labels", ())))
            figure = hashlib.blake2b(json.dumps([parts["points"], listed], sort_keys=True).encode()).hexdigest()
        return cls(_question(problem), picture, figure)

    def marks(self) -> list[tuple[str, str]]:
        """Returns the keys by which duplicates are found. Two problems are the same if they have one in common."""
        return [(self.question, shown) for shown in (self.picture, self.figure) if shown] or [(self.question, "")]


def identities(problems: Sequence[Problem]) -> list[Identity]:
    """Returns each problem's identity, showing progress while it reads their pictures."""
    return [Identity.of(problem) for problem in counted(problems, "pictures", len(problems))]


def repeats(problems: Sequence[Problem], others: Sequence[Problem], whole_rows: bool) -> set[str]:
    """Returns the ids of the `problems` that are also among `others`.

    With `whole_rows`, their other fields must agree too.
    """

    def marks(chosen: Sequence[Problem]) -> list[set[tuple[str, ...]]]:
        pairs = zip(chosen, identities(chosen), strict=True)
        return [{(*mark, _rest(problem, whole_rows)) for mark in identity.marks()} for problem, identity in pairs]

    # Reading pictures is the slow part, and only a problem with the same question can be the same.
    shared = set(map(_question, problems)) & set(map(_question, others))
    ours, theirs = ([problem for problem in side if _question(problem) in shared] for side in (problems, others))
    known = set[tuple[str, ...]]().union(*marks(theirs))
    return {problem.id for problem, keys in zip(ours, marks(ours), strict=True) if keys & known}


def held_out_part(problems: Sequence[Problem], count: int, whole_rows: bool) -> set[str]:
    """Returns the ids of about `count` problems to hold out, which share no picture or figure with the rest.

    No seed changes them.
    """
    from networkx.utils import UnionFind

    known = identities(problems)
    pairs = zip(problems, known, strict=True)
    alone = [f"{one.question}{one.picture}{one.figure}{_rest(problem, whole_rows)}" for problem, one in pairs]
    groups = UnionFind()
    for name, identity in zip(alone, known, strict=True):
        groups.union(name, *filter(None, [identity.picture, identity.figure]))
    # One picture for all the problems is a stand-in, and says nothing of them.
    roots = alone if len({groups[name] for name in alone}) == 1 else [groups[name] for name in alone]
    members: dict[str, list[int]] = {}
    for index, root in enumerate(roots):
        members.setdefault(root, []).append(index)
    ordered = sorted(members.values(), key=lambda group: hashlib.sha256(alone[group[0]].encode()).digest())
    chosen: list[int] = []
    for group in ordered:
        if len(chosen) + len(group) <= count:
            chosen += group
    chosen = chosen or min(ordered, key=len)
    return {problems[index].id for index in chosen}


def _question(problem: Problem) -> str:
    return " ".join(unicodedata.normalize("NFC", problem.question).split())


def _rest(problem: Problem, whole_rows: bool) -> str:
    return json.dumps(dict(problem.extra), sort_keys=True, default=str) if whole_rows else ""
