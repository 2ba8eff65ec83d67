"""Reads the places where a row's text names or marks a picture."""

import re
from string import ascii_uppercase
from typing import Any
from urllib.parse import unquote

from metareason_rl.data.importers.pictures import SUFFIXES, find_file, is_picture_name
from metareason_rl.data.importers.row import Row
from rollouts.errors import UserError

MARKER = re.compile(r"<image(?:[ _]?(\d+))?>\n?")
_LINK = re.compile(
    r"""!\[[^\]\n]{0,300}\]\(\s*<?((?:[^()<>"\n]|\([^()\n]*\))+?)>?(?:\s+"[^"\n]*")?\s*\)"""  # Markdown
    r"""|<img\s[^<>]{0,300}?src=["']?([^"'<>]+?)["']?(?:\s+\w+=[^<>]*)?\s*/?>"""
    r"|\\includegraphics(?:\[[^\]\n]{0,300}\])?\{([^{}\n]+)\}"
    r"|<(img_\d+)>",  # OlympiadBench
    re.IGNORECASE,
)


def with_linked(texts: list[str], pictures: list[Any], row: Row) -> tuple[list[str], list[Any]]:
    """Turns the links to pictures in the question and the choices into markers, and adds their files to `pictures`."""
    targets = list(dict.fromkeys(_target(link) for text in texts for link in _LINK.finditer(text)))
    if not targets:
        return texts, pictures
    linked = [_file(target, row) for target in targets]
    carried = [_file(picture, row) if is_picture_name(picture) else None for picture in pictures]
    if len(pictures) >= len(targets) and not all([*linked, *carried]):
        # The row carries copies of the pictures that it links to.
        numbers = {target: number for number, target in enumerate(targets, 1)}
    else:
        pictures, numbers = [file or picture for file, picture in zip(carried, pictures, strict=True)], {}
        for target, file in zip(targets, linked, strict=True):
            if (file or target) not in pictures:
                pictures.append(file or target)
            numbers[target] = pictures.index(file or target) + 1
    return [_LINK.sub(lambda link: f"<image {numbers[_target(link)]}>", text) for text in texts], pictures


def _target(link: re.Match[str]) -> str:
    return next(filter(None, link.groups())).strip()


def _file(target: str, row: Row) -> str | None:
    """Returns the file that a link names. The link may leave out the suffix."""
    if len(target) > 1000:
        return None
    names = (target, unquote(target)) if is_picture_name(target) else (target + suffix for suffix in ("", *SUFFIXES))
    return next((str(file) for name in names if (file := find_file(name, row))), None)


def without_solutions(pictures: list[Any], texts: list[str], solution: str, row: Row) -> list[Any]:
    """Returns the pictures less the last ones, if only the solution marks those."""
    asked = [marker[1] for text in texts for marker in MARKER.finditer(text)]
    if None in asked or "0" in asked:
        return pictures
    revealing = {marker[1] for marker in MARKER.finditer(solution)} - set(asked)
    count = len(pictures)
    while count and str(count) in revealing and (asked or count > 1):
        count -= 1
        row.notes.append("a picture that only the solution marks is not shown to the policy")
    return pictures[:count]


def with_captions(texts: list[str], pictures: int, has_figure: bool) -> tuple[list[str], bool]:
    """Takes the `<image>` markers out of the question and the choices, or makes captions of them if it matters which
    picture stands where."""
    markers = [marker for one in texts for marker in MARKER.finditer(one)]
    if markers and not (pictures or has_figure):
        raise UserError("the text has an <image> marker, but the row has no picture; try --columns image=COLUMN")
    if pictures < 2 or not markers or re.search(rf"(?:<image>\s*){{{pictures}}}", texts[0]):
        question, *choices = (MARKER.sub("", one).strip() for one in texts)
        # A choice that is only a part of the one picture goes by its letter.
        return [question, *(choice or letter for choice, letter in zip(choices, ascii_uppercase, strict=False))], False
    offset = 1 if any(marker[1] == "0" for marker in markers) else 0
    numbers = [int(marker[1]) + offset if marker[1] else place for place, marker in enumerate(markers, 1)]
    if max(numbers) > pictures:
        raise UserError(f"the text marks {max(numbers)} pictures, but the row has {pictures}")

    def caption(marker: re.Match[str]) -> str:
        return f"[Picture {numbers.pop(0)}]" + marker[0].partition(">")[2]

    return [MARKER.sub(caption, one).strip() for one in texts], True
