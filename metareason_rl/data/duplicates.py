"""Finds duplicate problems, and makes a held-out split that keeps together those that share a picture."""

import hashlib
import json
import sys
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from metareason_rl.console import counted
from metareason_rl.data.bad_rows import SKIPPED_ROWS
from metareason_rl.data.picture_copies import DETAIL, pairs_of_copies, thumbnail
from metareason_rl.data.pictures import upright
from metareason_rl.figures.figure import Figure
from rollouts.trajectory import Problem


class Identity(NamedTuple):
    """What makes a problem the same as another. A missing picture or figure is empty."""

    question: str
    picture: str
    figure: str

    def marks(self) -> list[tuple[str, str]]:
        """Returns what two problems must have one of in common to be the same."""
        return [(self.question, shown) for shown in (self.picture, self.figure) if shown] or [(self.question, "")]


def identities(problems: Sequence[Problem], copies: bool = True) -> list[Identity]:
    """Returns each problem's identity. With `copies`, a picture that was resized or saved again counts as the same."""
    pictures: list[str] = []
    distinct: dict[str, tuple[Problem, bytes]] = {}
    for problem in counted(problems, "pictures", len(problems)):
        pictures.append("")
        if problem.image:
            image = upright(problem, sys.maxsize)
            pictures[-1] = f"{image.size}{hashlib.blake2b(image.tobytes(), digest_size=16).hexdigest()}"
            distinct.setdefault(pictures[-1], (problem, thumbnail(image)))
    originals: dict[str, str] = {}
    if copies:
        digests = sorted(distinct)  # so that the order of the rows changes nothing
        thumbnails = [distinct[digest][1] for digest in digests]
        for copy, original in pairs_of_copies(
            thumbnails, lambda place: upright(distinct[digests[place]][0], 2 * DETAIL)
        ):
            originals[digests[copy]] = originals.get(digests[original], digests[original])
    return [
        Identity(plain_text(problem.question), originals.get(picture, picture), _figure(problem))
        for problem, picture in zip(problems, pictures, strict=True)
    ]


class Overlap(NamedTuple):
    """The ids of the training problems that have something in common with the evaluation's."""

    same: set[str]
    same_picture: set[str]
    """Those that ask another question about a picture of the evaluation."""


def repeats(problems: Sequence[Problem], others: Sequence[Problem], whole_rows: bool) -> set[str]:
    """Returns the ids of the `problems` that are exactly among `others`. With `whole_rows`, all fields must agree."""
    # Reading pictures is the slow part, and only a problem with the same question can be the same.
    shared = {plain_text(one.question) for one in problems} & {plain_text(one.question) for one in others}
    ours, theirs = ([one for one in side if plain_text(one.question) in shared] for side in (problems, others))
    return overlap(ours, theirs, whole_rows, copies=False).same


def overlap(
    training: Sequence[Problem], evaluation: Sequence[Problem], whole_rows: bool, copies: bool = True
) -> Overlap:
    """Compares two sets by their content."""
    known = identities([*training, *evaluation], copies)
    ours = list(zip(training, known[: len(training)], strict=True))
    theirs = list(zip(evaluation, known[len(training) :], strict=True))
    marks = {(mark, _rest(problem, whole_rows)) for problem, identity in theirs for mark in identity.marks()}
    same = {
        problem.id
        for problem, identity in ours
        if any((mark, _rest(problem, whole_rows)) in marks for mark in identity.marks())
    }
    # A picture that most problems have is a stand-in, and says nothing of them.
    uses = Counter(identity.picture for _, identity in ours)
    pictures = {
        identity.picture for _, identity in theirs if identity.picture and uses[identity.picture] <= len(ours) / 2
    }
    return Overlap(same, {problem.id for problem, identity in ours if identity.picture in pictures} - same)


def held_out_part(problems: Sequence[Problem], count: int, whole_rows: bool, copies: bool = True) -> set[str]:
    """Returns the ids of about `count` problems that share no picture or figure with the rest, whatever the seed."""
    from networkx.utils import UnionFind

    known = identities(problems, copies)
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
    return {problems[index].id for index in chosen or min(ordered, key=len)}


def plain_text(text: str) -> str:
    """Returns the text with its white space and its accents written in one way."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def _figure(problem: Problem) -> str:
    """Returns a digest of the problem's figure, unless it has none or the figure lies on its picture."""
    if "figure" not in problem.extra or (problem.image and problem.extra["figure"].get("picture")):
        return ""
    parts = Figure.from_json(problem.extra["figure"]).to_json()
    listed = sorted(json.dumps(part) for part in (*parts["shapes"], *parts.get("labels", ())))
    return hashlib.blake2b(json.dumps([parts["points"], listed], sort_keys=True).encode()).hexdigest()


def _rest(problem: Problem, whole_rows: bool) -> str:
    fields = {name: value for name, value in problem.extra.items() if name != SKIPPED_ROWS}
    return json.dumps(fields, sort_keys=True, default=str) if whole_rows else ""
