"""Loads problems from any source, and writes them as JSON Lines."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from metareason_rl.config.home import home, is_transient
from metareason_rl.console import counted, say
from metareason_rl.data.bad_rows import BadRows, skipped_rows, with_skipped_rows
from metareason_rl.data.importers import read_rows
from metareason_rl.data.importers.columns import check_columns
from metareason_rl.data.importers.pictures import store_picture
from metareason_rl.data.importers.row_to_problem import NO_FIGURE, PICTURE_EXTRAS, to_problem
from metareason_rl.files.writing import write_rows
from rollouts.errors import UserError
from rollouts.trajectory import Problem


def load_problems(
    source: str,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    *,
    skip_bad_rows: bool = False,
    image_root: str | None = None,
) -> list[Problem]:
    """Reads a file, a folder or a Hugging Face name. `columns` maps our field names to the source's."""
    pictures = home() / "cache" / "pictures"
    return list(
        stream_problems(source, columns, pictures, encoding, skip_bad_rows=skip_bad_rows, image_root=image_root)
    )


def stream_problems(
    source: str,
    columns: Mapping[str, str] | None,
    pictures: Path,
    encoding: str | None = None,
    *,
    skip_bad_rows: bool = False,
    image_root: str | None = None,
) -> Iterator[Problem]:
    """Yields checked problems, unpacking embedded pictures into `pictures`, then reports counts on standard error.

    Bad rows are listed together at the end, in an error unless they are to be skipped.
    """
    check_columns(columns or {})
    root = Path(image_root).expanduser() if image_root else None
    if root and not root.is_dir():
        raise UserError(f"the image root {root}: no such folder")
    bad, tally = BadRows(), _Tally()

    def sound_problems() -> Iterator[Problem]:
        for number, row in enumerate(counted(read_rows(str(source), encoding), "reading"), 1):
            row.image_root = root
            if row.fault:
                bad.add(row.where, row.fault)
                continue
            try:
                problem = to_problem(row, f"row-{number}", columns or {}, pictures)
            except UserError as error:
                bad.add(row.where, f"{row.where}: {error}")
            else:
                yield tally.add(problem, row.notes)

    if skip_bad_rows:
        problems = list(sound_problems())  # Each records the count, which is known only at the end.
        yield from (with_skipped_rows(problem, len(bad)) for problem in problems)
    else:
        yield from sound_problems()
    total = len(tally.ids) + len(bad)
    if not total:
        raise UserError(f"{source}: holds no problems")
    if bad and not (skip_bad_rows and tally.ids):
        remedy = "\nMend them, or leave them out with --skip-bad-rows or data.skip_bad_rows=true." if tally.ids else ""
        raise UserError(f"{source}: {len(bad)} of {total} rows cannot be read\n{bad.listing(total)}{remedy}")
    tally.report(source)
    if bad:
        say(f"warning: {len(bad)} of the {total} rows of {source} cannot be read, and are skipped")
        say(bad.listing(total))


class _Tally:
    """Keeps a source's ids apart, and counts its problems and the notes on them."""

    def __init__(self) -> None:
        self.ids: Counter[str] = Counter()
        self._kinds: Counter[str] = Counter()
        self._notes: dict[str, tuple[int, str]] = {}

    def add(self, problem: Problem, notes: list[str]) -> Problem:
        """Counts a problem, and returns it with an id that no earlier one has."""
        original = name = problem.id
        while name in self.ids:
            self.ids[original] += 1
            name = f"{original}~{self.ids[original]}"
        self.ids[name] = 1
        if name != original:
            problem = replace(problem, id=name, extra={"original_id": original, **problem.extra})
            notes.append("the id repeats, so it gets a number and is kept as original_id")
        if problem.answer is None:
            notes.append("no answer, so graded as a proof")
        if earlier := skipped_rows([problem]):
            notes.append(f"from a source of which {earlier} bad rows were skipped")
        kind = "with a figure" if "figure" in problem.extra else "picture-only" if problem.image else "text-only"
        self._kinds[kind] += 1
        for note in dict.fromkeys(notes):
            count, first = self._notes.get(note, (0, name))
            self._notes[note] = count + 1, first
        return problem

    def report(self, source: str) -> None:
        counts = ", ".join(f"{count} {kind}" for kind, count in self._kinds.most_common())
        say(f"{source}: {len(self.ids)} problem{'s' if len(self.ids) > 1 else ''} ({counts})")
        for note, (count, first) in sorted(self._notes.items()):
            say(f"  {count:>5}  {note} (first: {first})")


def pictures_of(path: Path) -> Path:
    """Returns the folder for the pictures of a file of problems that have no lasting place of their own."""
    return path.absolute().parent / f"{path.stem}.pictures"


def write_problems(problems: Iterable[Problem], path: Path) -> int:
    """Writes one problem at a time and returns their number. The file appears whole or not at all."""
    folder = Path(os.path.realpath(path)).parent
    return write_rows(path, (_row(problem, folder, pictures_of(path)) for problem in problems))


def _row(problem: Problem, folder: Path, pictures: Path) -> dict[str, Any]:
    row: dict[str, Any] = {"id": problem.id, "question": problem.question, "answer": problem.answer}
    for name in ("image", "choices", "solution", "level", "category"):
        if (value := getattr(problem, name)) is not None:
            row[name] = value
    row |= {name: value for name, value in problem.extra.items() if name not in row}
    if row.get(NO_FIGURE) is True and "figure" not in row:
        del row[NO_FIGURE]
        row["figure"] = False
    for name, value in row.items():
        if isinstance(value, str) and value.startswith("/") and os.path.isfile(value) and is_transient(value):
            row[name] = store_picture(Path(value).read_bytes(), Path(value).suffix[1:], pictures)
    for name in ("image", *PICTURE_EXTRAS):
        if row.get(name):
            picture = Path(row[name])
            row[name] = Path(os.path.relpath(picture.parent.resolve() / picture.name, folder)).as_posix()
    return row
