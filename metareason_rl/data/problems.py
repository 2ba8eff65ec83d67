"""Loads problems from any source, and writes them as JSON Lines."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from metareason_rl.config.home import home, is_transient
from metareason_rl.console import counted, say
from metareason_rl.data.importers import read_rows
from metareason_rl.data.importers.columns import check_columns
from metareason_rl.data.importers.pictures import store_picture
from metareason_rl.data.importers.row_to_problem import NO_FIGURE, PICTURE_EXTRAS, to_problem
from metareason_rl.files.writing import write_rows
from rollouts.errors import UserError
from rollouts.trajectory import Problem


def load_problems(source: str, columns: Mapping[str, str] | None = None, encoding: str | None = None) -> list[Problem]:
    """Reads a file, a folder or a Hugging Face name. `columns` maps our field names to the source's."""
    return list(stream_problems(source, columns, home() / "cache" / "pictures", encoding))


def stream_problems(
    source: str, columns: Mapping[str, str] | None, pictures: Path, encoding: str | None = None
) -> Iterator[Problem]:
    """Yields checked problems, unpacking embedded pictures into `pictures`, then reports counts on standard error."""
    check_columns(columns or {})
    ids: set[str] = set()
    kinds: Counter[str] = Counter()
    notes: dict[str, tuple[int, str]] = {}
    for row in counted(read_rows(str(source), encoding), "reading"):
        try:
            problem = to_problem(row, f"row-{len(ids) + 1}", columns or {}, pictures)
        except UserError as error:
            raise UserError(f"{row.where}: {error}") from error
        if problem.id in ids:
            raise UserError(f"{row.where}: the id {problem.id!r} is already used by an earlier row")
        ids.add(problem.id)
        kinds["with a figure" if "figure" in problem.extra else "picture-only" if problem.image else "text-only"] += 1
        if problem.answer is None:
            row.notes.append("no answer, so graded as a proof")
        for note in row.notes:
            count, first = notes.get(note, (0, problem.id))
            notes[note] = count + 1, first
        yield problem
    if not ids:
        raise UserError(f"{source}: holds no problems")
    counts = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
    say(f"{source}: {len(ids)} problem{'s' if len(ids) > 1 else ''} ({counts})")
    for note, (count, first) in sorted(notes.items()):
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
