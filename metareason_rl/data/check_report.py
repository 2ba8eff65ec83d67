"""Writes the report of `data check` on problems and traces, as lines of text."""

from __future__ import annotations

import asyncio
import math
import string
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from metareason_rl.console import counted, printable
from metareason_rl.data.bad_rows import skipped_rows
from metareason_rl.data.duplicates import Identity
from metareason_rl.data.traces import TraceFiles, holds_traces
from metareason_rl.files.reading import read_json_lines
from rewards import answers
from rollouts.environment import EnvironmentFactory
from rollouts.errors import BadProblem, UserError
from rollouts.sandbox import Sandbox, SandboxError
from rollouts.trajectory import Problem

if TYPE_CHECKING:
    from rollouts.transcript import ChatFormat

SHOWN_IDS = 5
SHOWN_GROUPS = 12


def plain(text: object, longest: int = 60) -> str:
    """Returns text as one short line that cannot steer a terminal: control characters are written as escapes."""
    whole = str(text)
    shown = printable(whole[:longest]).replace("\n", "\\n").replace("\t", "\\t")
    return f"{shown}…" if len(whole) > longest else shown


def counts(problems: Sequence[Problem]) -> Iterator[str]:
    """Yields report lines that count the problems by kind, level and category."""
    yield _row("with a figure", sum("figure" in p.extra for p in problems))
    yield _row("picture-only", sum(bool(p.image) and "figure" not in p.extra for p in problems))
    yield _row("text-only", sum(not p.image and "figure" not in p.extra for p in problems))
    yield _row("proofs", sum(p.answer is None for p in problems))
    yield _row("in parts", sum(len(_values(p)) > 1 for p in problems))
    yield _row("with choices", sum(bool(p.choices) for p in problems))
    if skipped := skipped_rows(problems):
        yield _row("bad rows that were skipped", skipped)
    for field in ("level", "category"):
        if any(groups := [getattr(problem, field) for problem in problems]):
            yield _groups(f"by {field}", (group or "(none)" for group in groups))


def without_figures(problems: Sequence[Problem]) -> Iterator[str]:
    """Yields report lines on why pictures were given no figure."""
    reasons: dict[str, list[str]] = {}
    for problem in problems:
        if problem.image and "figure" not in problem.extra and (reason := problem.path_reason):
            reasons.setdefault(":".join(reason.split(":")[:2]), []).append(problem.id)
    for reason, ids in reasons.items():
        yield _finding("with no figure", ids) + f" ({plain(reason, 120)})"


def prompts(
    problems: Sequence[Problem], environment: EnvironmentFactory, sandbox: Sandbox, chat: ChatFormat, limit: int
) -> Iterator[str]:
    """Opens each problem as a rollout does, which also renders its figure."""
    lengths: dict[str, int] = {}
    unrendered, refused = [], []

    async def measure() -> None:
        for problem in counted(problems, "prompts", len(problems)):
            try:
                opening = await environment(problem, sandbox).open()
            except BadProblem as error:
                if not isinstance(error.__cause__, SandboxError):
                    raise
                unrendered.append(problem.id)
                continue
            try:
                lengths[problem.id] = len(chat.opening(opening).ids)
            except ValueError as error:  # such as a picture 200 times as wide as it is high
                refused.append((problem.id, error))

    asyncio.run(measure())
    yield _spread("prompt tokens", lengths.values())
    yield _finding(f"over rollout.max_prompt_tokens={limit}", [id for id, n in lengths.items() if n > limit])
    yield _finding("figures that fail to render", unrendered)
    yield from _refusals(refused)


def unreadable(problems: Sequence[Problem], sandbox: Sandbox) -> Iterator[str]:
    """Yields the report line on reference answers that the checker cannot read."""

    def readable(problem: Problem) -> bool:
        parts = _values(problem)
        if problem.choices:
            # A choice in words is settled by its letter. A letter that is left names no choice.
            parts = tuple(part for part in parts if part not in problem.choices)
            if any(len(part) == 1 and part in string.ascii_uppercase for part in parts):
                return False
        try:
            return not parts or sandbox.call(answers.readable, parts)
        except SandboxError:
            return False

    unread = [problem.id for problem in counted(problems, "answers", len(problems)) if not readable(problem)]
    yield _finding("answers the checker cannot read", unread)


def duplicates(problems: Sequence[Problem], known: Sequence[Identity], sandbox: Sandbox) -> Iterator[str]:
    """Yields report lines on repeated problems, and on those whose answers disagree."""
    first: dict[tuple[str, str], Problem] = {}
    repeats, conflicts = [], []
    for problem, identity in zip(problems, known, strict=True):
        earlier = [seen for key in identity.marks() if (seen := first.setdefault(key, problem)) is not problem]
        if earlier:
            repeats.append((problem.id, earlier[0].id))
        if disagreeing := [other for other in earlier if not _agree(problem, other, sandbox)]:
            conflicts.append((problem.id, disagreeing[0].id))
    yield _finding("duplicates of an earlier problem", repeats)
    yield _finding("  that disagree on the answer", conflicts)


def shared(
    train: Sequence[Problem], known: Sequence[Identity], held_out: Sequence[Problem], held_known: Sequence[Identity]
) -> Iterator[str]:
    """Counts evaluation problems, and pairs each with the first training problem that it matches."""
    for title, keys in (
        ("are also training problems", Identity.marks),
        ("have a training picture", lambda identity: filter(None, [identity.picture])),
        ("have a training figure", lambda identity: filter(None, [identity.figure])),
    ):
        first: dict[object, str] = {}
        for problem, identity in zip(train, known, strict=True):
            for key in keys(identity):
                first.setdefault(key, problem.id)
        matches = ([first[key] for key in keys(identity) if key in first] for identity in held_known)
        yield _finding(title, [(p.id, ids[0]) for p, ids in zip(held_out, matches, strict=True) if ids])


def trace_files(source: str) -> list[TraceFiles]:
    """Returns the traces of each role in `source`; none if it is not a file of traces."""
    path = Path(source).expanduser()
    if not holds_traces(path):
        return []
    roles = {"converter" if row.get("kind") == "converter" else "reasoner" for _, row in read_json_lines(path)}
    return [TraceFiles([str(path)], role) for role in sorted(roles)]


def traces(files: Sequence[TraceFiles], chat: ChatFormat) -> Iterator[str]:
    """Yields report lines on the traces' kinds and lengths, and on those that the model cannot take."""
    yield _groups("by kind", (row["kind"] for file in files for _, row in file.rows))
    lengths, refused = [], []
    for trace in (trace for file in files for trace in counted(file, "traces", len(file))):
        try:
            tokens = trace.tokens(chat)
            lengths.append((tokens.prompt_length, tokens.sampled, len(tokens.ids)))
        except (OSError, ValueError, UserError) as error:
            refused.append((trace.id, error))
    for column, title in enumerate(("prompt tokens", "tokens in the loss", "tokens in all")):
        yield _spread(title, (row[column] for row in lengths))
    yield from _refusals(refused)


def _values(problem: Problem) -> tuple[str, ...]:
    """Returns the parts of the answer, with a choice's value in place of its letter."""
    parts = (problem.answer,) if isinstance(problem.answer, str) else problem.answer or ()
    choices = dict(zip(string.ascii_uppercase, problem.choices or (), strict=False))
    return tuple(choices.get(part, part) for part in parts)


def _agree(one: Problem, other: Problem, sandbox: Sandbox) -> bool:
    given, wanted = _values(one), _values(other)
    if given == wanted or not (given and wanted):
        return given == wanted
    return asyncio.run(answers.check(given, wanted, None, sandbox)).verdict == "right"


def _row(title: str, count: int, rest: str = "") -> str:
    return f"  {title:<38}{count:>7,}  {rest}".rstrip()


def _finding(title: str, found: Sequence[str | tuple[str, str]]) -> str:
    ids = [" = ".join(map(plain, item)) if isinstance(item, tuple) else plain(item) for item in found[:SHOWN_IDS]]
    return _row(title, len(found), ", ".join([*ids, "…"] if len(found) > SHOWN_IDS else ids))


def _refusals(refused: Sequence[tuple[str, Exception]]) -> Iterator[str]:
    if refused:
        yield _finding("cannot be shown to the model", [id for id, _ in refused])
        yield f"    the first: {plain(refused[0][1], 200)}"


def _groups(title: str, names: Iterable[object]) -> str:
    sizes = Counter(map(str, names))
    shown = [f"{plain(name)}: {size:,}" for name, size in sorted(sizes.most_common(SHOWN_GROUPS))]
    rest = f", and {len(sizes) - len(shown):,} smaller" if len(sizes) > len(shown) else ""
    return f"  {title:<20}{', '.join(shown)}{rest}"


def _spread(title: str, lengths: Iterable[int]) -> str:
    if not (ordered := sorted(lengths)):
        return f"  {title:<20}none could be measured"
    median, high = (ordered[math.ceil(len(ordered) * percent / 100) - 1] for percent in (50, 95))
    return f"  {title:<20}median {median:,}, 95th percentile {high:,}, longest {ordered[-1]:,}"
