"""Imports Hugging Face data sets, by name or folder, as NAME[:CONFIG][@SPLIT]. `datasets` runs no code from them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from metareason_rl.data.importers import tables
from metareason_rl.data.importers.row import Row
from rollouts.errors import UserError

_PARTS = re.compile(r"(?P<name>.+?)(?::(?P<config>[\w.-]+))?(?:@(?P<split>[\w.-]+))?", re.DOTALL)
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_FILE_SUFFIX = re.compile(r"\.(jsonl?|ndjson|[ct]sv|parquet|arrow|txt|xlsx?|gz|zip|ya?ml)$", re.IGNORECASE)
_SPLIT_NAMES = ("train", "val", "valid", "validation", "dev", "eval", "test")
_FOLDER_NAMES = ("data", "dataset", "datasets", "shared", "home", "tmp", "mnt")
_SAVED = ("dataset_dict.json", "state.json")
_SIGNS = (*_SAVED, "*.parquet", "data/*.parquet", "*/*-of-*.parquet")


def read(path: Path, encoding: str | None) -> Iterator[Row] | None:
    """Reads a folder written by `save_to_disk`, or a copy of a data set's repository.

    Returns None for any other path.
    """
    if path.is_dir() and any(next(path.glob(sign), None) for sign in _SIGNS):
        loose = [file for file in path.glob("*.parquet") if not re.search(r"\d\.parquet$|-of-", file.name)]
        if not loose:  # Otherwise `datasets` would run unrelated files together as one split.
            return _rows(str(path), str(path.absolute()), None, None)
    return None


def read_named(source: str) -> Iterator[Row]:
    """Reads a Hugging Face data set by its name. Whatever looks like a mistyped path stays away from the hub."""
    parts = _PARTS.fullmatch(source)
    name, config, split = parts.groups() if parts else (source, None, None)
    if os.path.isdir(name):
        return _rows(source, os.path.abspath(name), config, split)
    if os.path.exists(name):
        raise UserError(f"{source}: {name} is a single file, which has no configs or splits")
    owner, _, last = name.partition("/")
    local = os.path.lexists(owner) or owner in _FOLDER_NAMES or last in _SPLIT_NAMES or _FILE_SUFFIX.search(name)
    if not _HUB_NAME.fullmatch(name) or local:
        raise UserError(f"{source}: no such file or folder (looked from {Path.cwd()})")
    return _rows(source, name, config, split)


def _rows(source: str, name: str, config: str | None, split: str | None) -> Iterator[Row]:
    import datasets

    local = os.path.isabs(name)
    number = 0
    try:
        if local and any(Path(name, sign).is_file() for sign in _SAVED):
            data = datasets.load_from_disk(name)
        else:
            data = datasets.load_dataset(name, config)
        if isinstance(data, dict):
            data = data[_choose(source, list(data), split)]
        elif split:
            raise UserError(f"{source}: this folder holds a single split; leave out @{split}")
        labels = {key: kind for key, kind in data.features.items() if isinstance(kind, datasets.ClassLabel)}
        # As Arrow, pictures stay the bytes that were published.
        for batch in data.with_format("arrow").iter(32):
            for fields in tables.arrow_rows(batch):
                number += 1
                fields |= {key: _label(kind, fields[key]) for key, kind in labels.items()}
                yield Row(f"{source}, row {number}", fields, Path(name) if local else Path.cwd())
    except UserError:
        raise
    except Exception as error:  # The library and its HTTP client share no base class for their errors.
        what = "cannot be read" if local else "no such file, and it cannot be loaded from Hugging Face"
        raise UserError(f"{source}: {what}: {error.__cause__ or error}") from error


def _choose(source: str, splits: list[str], split: str | None) -> str:
    if split in splits or (split is None and len(splits) == 1):
        return split or splits[0]
    example = f"{source.removesuffix(f'@{split}')}@{splits[0]}"
    raise UserError(f"{source}: has the splits {', '.join(splits)}; name one, as in {example}")


def _label(kind: Any, index: int | None) -> str:
    return "" if index is None or index < 0 else kind.int2str(index)
