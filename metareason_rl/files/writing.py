"""Writes files and folders so that each appears whole or not at all."""

import errno
import itertools
import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rollouts.errors import UserError

DRAFT = ".draft-"
"""How the name of a folder begins that holds unfinished work. Only a killed process leaves one behind."""
DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
# JSON allows these in a string, but many readers of JSON Lines break a row at them.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yields where to make a file or a folder, which takes the place of `path` if the block ends well.

    A `durable` one is on the disk before it has its name, so it survives a power cut too.
    """
    target = Path(os.path.realpath(path))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=DRAFT, dir=target.parent, ignore_cleanup_errors=True) as scratch:
            draft = Path(scratch, target.name)
            yield draft
            for written in filter(Path.is_file, [draft, *draft.rglob("*")] if durable else []):
                with written.open("rb") as file:
                    os.fsync(file.fileno())
            if draft.is_dir() and target.is_dir():
                target.rename(f"{draft}.old")
            draft.replace(target)
    except OSError as error:
        if error.errno in DISK_FULL:
            raise
        raise UserError(f"{path}: cannot be written: {error.strerror or error}") from error


def write_file(path: Path, content: str | bytes, *, durable: bool = True) -> None:
    """Writes a file so that it appears whole or not at all."""
    data = content.encode() if isinstance(content, str) else content
    if path.is_char_device() or path.is_fifo():  # such as /dev/stdout, which cannot be replaced
        path.write_bytes(data)
        return
    with replacing(path, durable=durable) as draft:
        draft.write_bytes(data)


def write_once(path: Path, data: bytes) -> None:
    """Writes a file that is named after its content, unless it is already there. There may be thousands."""
    if not os.path.isfile(path) or path.stat().st_size != len(data):
        write_file(path, data, durable=False)


def write_rows(path: Path, rows: Iterable[Any]) -> int:
    """Writes JSON Lines, one row at a time, and returns their number."""
    count = 0
    if os.path.exists(path) and not path.is_file():
        raise UserError(f"{path}: is a folder or a device; name a file to write")
    # Half a character, which a model can write, becomes its JSON escape.
    with replacing(path) as draft, draft.open("w", encoding="utf-8", errors="backslashreplace") as file:
        for row in rows:
            file.write(json.dumps(row, ensure_ascii=False).translate(_LINE_BREAKS) + "\n")
            count += 1
    return count


def unused_path(path: Path) -> Path:
    """Returns `path`, or the same with a number at the end of its name if something already lies there."""
    names = (path.with_name(f"{path.name}-{number}") if number > 1 else path for number in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))
