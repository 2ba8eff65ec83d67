"""Checks a checkpoint's files against their checksums, and finds the checkpoints that a job needs."""

import json
import os
import zlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from metareason_rl.files.writing import unused_path
from metareason_rl.runs.directory import RunDirectory, named_folder, numbered
from metareason_rl.runs.model_folders import MANIFEST
from rollouts.errors import UserError

VERSION = 2
_READERS = 8


def crc(path: Path) -> int:
    """Returns the checksum of a file."""
    value = 0
    with path.open("rb") as file:
        while block := file.read(1 << 24):
            value = zlib.crc32(block, value)
    return value


def damage(folder: Path, on_file: Callable[[Path], None] = lambda path: None) -> str | None:
    """Returns what is wrong with a checkpoint's content, or None if it is sound. `on_file` hears of each file read.

    A file that is there and cannot be read is no damage, since a network disk may be back in a moment.
    """

    def matches(name: str) -> bool:
        on_file(folder / name)
        return crc(folder / name) == files[name]

    try:
        manifest = json.loads((folder / MANIFEST).read_text())
        if manifest["version"] > VERSION:
            raise UserError(f"{folder} was written by a newer release of metareason-rl; upgrade to use it")
        files: Mapping[str, Any] = manifest["files"]
        with ThreadPoolExecutor(_READERS) as readers:
            return None if all(readers.map(matches, files)) else "a file does not match its checksum"
    except FileNotFoundError as error:
        return f"{Path(error.filename).name} is missing"
    except OSError as error:
        raise UserError(
            f"{folder} cannot be read: {error.strerror or error}. Nothing was changed; try again."
        ) from error
    except (ValueError, KeyError, TypeError) as error:
        return f"{MANIFEST} cannot be understood: {error}"


def newest_sound(
    run: RunDirectory, on_file: Callable[[Path], None] = lambda path: None
) -> tuple[Path | None, dict[Path, str]]:
    """Returns the newest sound checkpoint, if the run has any checkpoint, and what is wrong with each newer one.

    It changes nothing. If all are damaged it raises, so that the run never starts again over its own results.
    """
    damaged: dict[Path, str] = {}
    for folder in reversed(numbered(run.checkpoints).values()):
        if not (cause := damage(folder, on_file)):
            return folder, damaged
        damaged[folder] = cause
    if damaged:
        folder, cause = next(iter(damaged.items()))
        raise UserError(
            f"output_dir: every checkpoint of {run.path} is damaged ({folder.name}: {cause}). "
            f"Nothing was changed. {run.how_to_start_anew()}"
        )
    return None, {}


def choose_for_resuming(run: RunDirectory, on_file: Callable[[Path], None]) -> Path | None:
    """Returns the newest sound checkpoint, and renames newer ones so that nothing counts or replaces them."""
    sound, damaged = newest_sound(run, on_file)
    for folder, cause in damaged.items():
        folder.rename(unused_path(folder.with_name(f"damaged-{folder.name}")))
        run.note(f"warning: skipping the damaged checkpoint {folder.name}: {cause}")
    return sound


def named_checkpoints(names: Sequence[str]) -> dict[str, Path]:
    """Returns the checkpoints that are named, and all those of the runs that are named.

    Each is under a short name of its own, such as `step-000050`, or `my-run/step-000050` if there are several runs.
    """
    found: list[Path] = []
    for name in names:
        folder = named_folder(name).resolve()
        inside = [folder] if (folder / MANIFEST).is_file() else list(numbered(folder / "checkpoints").values())
        if not inside:
            raise UserError(f"{name} is neither a checkpoint nor a run that has checkpoints")
        found += inside
    if not found:
        raise UserError("name at least one checkpoint, or a run")
    common = os.path.commonpath([folder.parent for folder in found])
    return {
        "/".join(part for part in folder.relative_to(common).parts if part != "checkpoints"): folder for folder in found
    }
