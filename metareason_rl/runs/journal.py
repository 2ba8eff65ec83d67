"""Runs an async function over many problems, keeping each result in a file so that the same command resumes.

The file's first line holds the fingerprint of the work; each later line is `{"key": …, "result": …}`, or a new
fingerprint where a change was accepted.
"""

import asyncio
import fcntl
import json
import shutil
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from metareason_rl.console import Progress, say
from metareason_rl.files.writing import unused_path
from metareason_rl.runs import fingerprint, migrations
from metareason_rl.runs.fingerprint import Fingerprint
from rollouts.errors import RunError, UserError
from rollouts.policy import Unavailable
from rollouts.together import together
from rollouts.trajectory import Problem

VERSION = 3
_HEADING = b'{"journal"'
PAUSES: tuple[float, ...] = (2, 10, 30)
"""Seconds between tries in an outage. When they have passed with no result, the run stops."""


class Results(Sequence[Any]):
    """Results in the order of their items. Each is read from the journal when it is asked for."""

    def __init__(self, path: Path, offsets: Sequence[int]) -> None:
        self._path, self._offsets = path, offsets

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, index: Any) -> Any:
        with self._path.open("rb") as file:
            file.seek(self._offsets[index])
            return json.loads(file.readline())["result"]


async def run_journal(
    path: Path,
    depends_on: Fingerprint,
    problems: Sequence[Problem],
    work: Callable[[Problem], Awaitable[Any]],
    *,
    label: str,
    concurrency: int = 64,
    among: Sequence[Problem] = (),
    keys: Sequence[str] = (),
    accept: bool = False,
) -> Results:
    """Awaits `work`, which returns a JSON value, for each problem whose id the journal at `path` lacks.

    A problem whose work raises `Unavailable` is tried again later. Any other error stops the run, and what is done is
    kept. `among` is the whole data set, if `problems` are only a part of it. With `accept`, a journal of other work is
    not refused: it goes on if it is unfinished and its problems are the same, and otherwise starts again. `keys` name
    the problems in the journal, if their ids do not tell them apart.
    """
    items = dict(zip(keys or [problem.id for problem in problems], problems, strict=True))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        migrations.journal(path, among or problems, depends_on)
        file = path.open("a+b")
    except OSError as error:
        raise UserError(f"{path}: cannot be written: {error.strerror or error}") from error
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"{path}: another command is writing it") from None
        offsets = _resume(file, path, depends_on, items if accept else None)
        waiting = deque(key for key in items if key not in offsets)
        before = done = len(items) - len(waiting)
        if before:
            say(f"{label}: resuming from {path}, with {before:,} of {len(items):,} done")
        progress = Progress(label, len(items))
        outages: list[str] = []  # since the last result

        async def worker(later: list[str]) -> None:
            nonlocal done
            while waiting and len(outages) < concurrency:
                key = waiting.popleft()
                try:
                    result = await work(items[key])
                except Unavailable as error:
                    later.append(key)
                    outages.append(f"{key}: {error}")
                    continue
                offsets[key] = _append(file, {"key": key, "result": result})
                outages.clear()
                done += 1
                progress.reach(done, always=done == len(items))

        fruitless = 0
        while waiting:
            later: list[str] = []
            so_far = done
            outages.clear()
            await together(worker(later) for _ in range(min(concurrency, len(waiting))))
            waiting += later
            fruitless = fruitless + 1 if done == so_far else 0
            if fruitless > len(PAUSES):
                raise RunError(
                    f"a model stays unavailable ({outages[-1]}). {done:,} of {len(items):,} are kept in {path}; "
                    "run the same command again to go on."
                )
            if fruitless:
                say(f"{label}: a model is unavailable ({outages[-1]}); trying again in {PAUSES[fruitless - 1]:g} s")
                await asyncio.sleep(PAUSES[fruitless - 1])
    return Results(path, [offsets[key] for key in items])


def read_results(path: Path) -> Iterator[tuple[str, Any]]:
    """Yields the keys and results in a journal of any version, and leaves the file as it is."""
    version = VERSION
    with path.open("rb") as file:
        for line in file:
            if not line.endswith(b"\n"):
                break  # it is being written, or a crash tore it
            row = json.loads(line)
            if "journal" in row:
                if (version := row["journal"]) > VERSION:
                    raise UserError(f"{path} was written by a newer release of metareason-rl; upgrade to read it")
            elif current := row if version == VERSION else migrations.journal_result(row):
                yield current["key"], current["result"]


def _append(file: IO[bytes], row: Mapping[str, Any]) -> int:
    offset = file.seek(0, 2)
    file.write(json.dumps(row).encode() + b"\n")
    file.flush()
    return offset


def _resume(file: IO[bytes], path: Path, work: Fingerprint, wanted: Collection[str] | None) -> dict[str, int]:
    """Returns where each recorded result starts. `wanted` is all the keys, if a change of the work is accepted."""
    offsets: dict[str, int] = {}
    saved: Fingerprint = {}
    end = file.seek(0)
    for number, line in enumerate(file, 1):
        if not line.endswith(b"\n") and (number > 1 or _HEADING.startswith(line[: len(_HEADING)])):
            break  # a crash tore it, and it is cut away
        try:
            row = json.loads(line)
            if number == 1 or "journal" in row:
                if row["journal"] > VERSION:
                    raise UserError(f"{path} was written by a newer release of metareason-rl; upgrade to resume it")
                saved = row["work"]
            else:
                offsets[row["key"]] = end
        except (ValueError, LookupError, TypeError):
            raise UserError(f"{path}, line {number}: not a journal's line; delete the file to start again") from None
        end += len(line)
    if changes := fingerprint.changes(saved, work) if offsets else {}:
        if wanted is None:
            raise UserError(
                f"{path}: holds the results of other work: {'; '.join(changes.values())}. "
                "Choose another output, delete this file to start again, or give accept_changes=true."
            )
        other_problems = fingerprint.entries_of_problems("data") | fingerprint.entries_of_problems("data.eval")
        if changes.keys() & other_problems or offsets.keys() >= set(wanted):
            old = shutil.copyfile(path, unused_path(path.with_name(f"{path.name}.superseded")))
            say(f"{path}: starting again, since {'; '.join(changes.values())}. The earlier results are in {old.name}")
            offsets = {}
    file.truncate(end if offsets else 0)
    if changes or not offsets:
        _append(file, {"journal": VERSION, "work": work})
    return offsets
