"""Recognises a source and reads its rows.

An importer takes a path and the encoding of text that is not Unicode. It returns its rows, or None for another format.
"""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from metareason_rl.data.importers import (
    benchmarks,
    chats,
    geolaux,
    geometry3k,
    geoqa,
    huggingface,
    problem_files,
    sheets,
    tables,
    vlmevalkit,
)
from metareason_rl.data.importers.row import Row, each_row
from metareason_rl.files.reading import NotUnicode
from rollouts.errors import UserError

# The first to recognise a path reads it.
IMPORTERS: list[Callable[[Path, str | None], Iterator[Row] | None]] = [
    geometry3k.read,
    geolaux.read,
    geoqa.read,
    huggingface.read,
    vlmevalkit.read,
    problem_files.read,
    tables.read,
]


def read_rows(source: str, encoding: str | None = None) -> Iterator[Row]:
    """Yields the rows of a file, a folder or a Hugging Face data set, through the importer that recognises it."""
    if "://" in source:
        raise UserError(f"{source}: a URL is not read; download it, or name a Hugging Face data set as OWNER/NAME")
    if not source.strip():
        raise UserError("the path of the data is empty")
    try:
        # Chats and benchmarks come in every container, so they are recognised row by row.
        rows = _recognise(os.path.expanduser(source), encoding)
        yield from each_row(benchmarks.adapt, each_row(chats.unpack, rows))
    except NotUnicode as error:
        raise UserError(f"{error}, or name its encoding, as in --encoding cp1252 or data.encoding=gbk") from error
    except OSError as error:
        raise UserError(f"{error.filename or source}: {error.strerror or error}") from error


def _recognise(source: str, encoding: str | None) -> Iterator[Row]:
    path = Path(source)
    if not path.exists():
        folder, _, split = source.rpartition("@")
        if Path(folder).suffix.lower() in sheets.SUFFIXES and os.path.isfile(folder):
            return sheets.read(Path(folder), split)
        named = [Path(folder, split + suffix) for suffix in ("", *tables.SUFFIXES)] if folder and split else []
        if len(found := [child for child in named if child.exists()]) == 1:
            return _recognise(str(found[0]), encoding)
        return huggingface.read_named(source)
    for importer in IMPORTERS:
        if (rows := importer(path, encoding)) is not None:
            return rows
    inside = sorted(child.name for child in path.iterdir() if child.is_dir() or child.suffix in tables.SUFFIXES)
    hint = f"; name the file or split to read, from: {', '.join(inside[:12])}" if inside else ""
    raise UserError(f"{path}: this folder is not one data set in a known format{hint}")
