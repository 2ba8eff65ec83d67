"""Keeps a command from writing over a file that it reads, whichever importer or library does the reading."""

import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

from rollouts.errors import UserError

_outputs: dict[tuple[int, int], Path] = {}


def guard(output: Path) -> None:
    """Makes it an error to open `output` from now on.

    Outputs are written elsewhere and renamed, so writing it is not.
    """
    if output.is_file():
        _outputs[output.stat().st_dev, output.stat().st_ino] = output
        _watch()


def release() -> None:
    """Lets the guarded files be opened again."""
    _outputs.clear()


@cache
def _watch() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and _outputs and not isinstance(arguments[0], int) and os.path.isfile(arguments[0]):
        opened = os.stat(arguments[0])
        output = _outputs.get((opened.st_dev, opened.st_ino))
        if output and os.path.samestat(opened, output.stat()):  # once it is replaced, another file may get its number
            raise UserError(f"{output}: is an input of this command; choose another name for the output")
