"""Imports Geometry3K: a folder for each problem, with data.json and img_diagram.png. Its annotations are not read."""

import os
from collections.abc import Iterator
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from metareason_rl.data.importers.row import Row
from metareason_rl.files.reading import NotUnicode, read_json
from rollouts.errors import UserError

_KEPT = ("unit", "problem_type_graph", "problem_type_goal", "source")


def read(path: Path, encoding: str | None) -> Iterator[Row] | None:
    """Reads Geometry3K from one problem's folder, a split, or a folder that holds a single split.

    Returns None for any other path.
    """
    if not path.is_dir():
        return None
    if _is_problem(path):
        return iter([_problem(path, encoding)])
    names = _folders(path)
    if any(_is_problem(path / name) for name in names):
        return (_problem(path / name, encoding) for name in names)
    splits = [name for name in names if any(_is_problem(path / name / inner) for inner in _folders(path / name)[:20])]
    splits.sort()
    if len(splits) > 1:
        raise UserError(f"{path}: holds the splits {', '.join(splits)}; name one, as in {path / splits[0]}")
    return read(path / splits[0], encoding) if splits else None


def _folders(path: Path) -> list[str]:
    with os.scandir(path) as entries:
        names = [entry.name for entry in entries if entry.is_dir() and not entry.name.startswith((".", "__"))]
    return sorted(names, key=lambda name: name.zfill(12))


def _is_problem(folder: Path) -> bool:
    return (folder / "data.json").is_file() and any(
        (folder / name).is_file() for name in ("logic_form.json", "img_diagram.png")
    )


def _problem(folder: Path, encoding: str | None) -> Row:
    path = folder / "data.json"
    try:
        return Row(str(path), _fields(path, encoding), folder)
    except NotUnicode:
        raise
    except UserError as error:
        return Row(str(path), {}, folder, fault=str(error))


def _fields(path: Path, encoding: str | None) -> dict[str, Any]:
    folder = path.parent
    data = read_json(path, encoding)
    if not isinstance(data, dict) or not isinstance(choices := data.get("choices"), list):
        raise UserError(f"{path}: expected an object with problem_text, choices and answer")
    letters = list(ascii_uppercase[: len(choices)])
    if data.get("answer") not in letters:
        raise UserError(f"{path}: the answer must be one of {', '.join(letters)}, not {data.get('answer')!r}")
    return {
        "id": folder.resolve().name if folder.name in ("", "..") else folder.name,
        "question": data.get("problem_text"),
        "answer": data["answer"],
        "choices": choices,
        "image": "img_diagram.png",
        "solution": data.get("detailed_solution"),
        "category": data.get("problem_type_graph"),
        **{name: data[name] for name in _KEPT if data.get(name)},
    }
