"""Finds, checks and unpacks a row's pictures. They come from files or from the row itself, never from a URL."""

import base64
import hashlib
import io
import os
import re
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from metareason_rl.data.importers import cells
from metareason_rl.data.importers.row import Row
from metareason_rl.data.pictures import DAMAGE, as_seen
from metareason_rl.files.writing import write_once
from rollouts.errors import UserError

MAX_BYTES = 64_000_000
MAX_PIXELS = 64_000_000
MAX_PICTURES = 16
FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF")
SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".gif", ".bmp", ".tif", ".tiff")
_GAP = 16
_LEVELS_ABOVE = 2
_SUFFIX = re.compile(r"\.(?:png|jpe?g|webp|gif|bmp|tiff?|svg)$", re.IGNORECASE)
_BASE64 = re.compile(r"data:image/\w+;base64,|(?:iVBORw0K|/9j/|R0lGOD|UklGR|SUkqA|TU0AK|Qk)[A-Za-z0-9+/]{40}")
REVEALING = re.compile("(?i)solution|answer|auxiliary|explanation|rationale")
"""The names of columns whose pictures may give the answer away."""


def is_picture_name(value: Any) -> bool:
    return isinstance(value, str) and len(value) < 1000 and bool(_SUFFIX.search(value.strip()))


def pictures_of(value: Any, extra: dict[str, Any], row: Row) -> list[Any]:
    """Returns the pictures in the `image` field or, if it has none, in the columns of `extra` that hold pictures."""
    in_field = [*row.pasted, *_items(value)]
    others = sorted((name for name in extra if _holds_pictures(name, extra[name], row)), key=lambda n: (len(n), n))
    usable = [name for name in others if not REVEALING.search(name)]
    stems = {re.sub(r"[\W_]*\d+$", "", name).lower() for name in usable}
    if in_field:  # `image` may go on as `image_2`.
        usable = [name for name in usable if re.fullmatch(r"(?i)(?:image|img|picture)[\W_]*[2-9]", name)]
    elif len(stems) > 1:
        raise UserError(f"both {usable[0]!r} and {usable[-1]!r} could be the image; choose with --columns image=COLUMN")
    for name in others:
        if (
            name not in usable
            and name not in ("auxiliary_image", "original_image")
            and not isinstance(extra[name], dict)
        ):
            row.notes.append(f"the column {name!r} names a picture that the policy does not see")
    return in_field + [item for name in usable for item in _items(extra.pop(name))]


def _items(value: Any) -> list[Any]:
    value = cells.listed(value)
    items = [item for item in (value if isinstance(value, list | tuple) else [value]) if item and item == item]
    items = [item for item in items if not isinstance(item, Mapping) or any(item.values())]
    return [item for item in items if not (isinstance(item, str) and cells.NO_VALUE.fullmatch(item.strip()))]


def _holds_pictures(name: str, value: Any, row: Row) -> bool:
    if isinstance(value, str) and value.startswith("["):
        value = value.strip("[]").rpartition(",")[2].strip("'\" ")
    item = value[0] if isinstance(value, list | tuple) and value else value
    if isinstance(item, Mapping):
        return isinstance(item.get("bytes"), bytes) or is_picture_name(item.get("path"))
    if is_picture_name(item):
        return bool(re.search(r"(?i)ima?ge?|pic|fig|diagram|photo|图", name) or find_file(item, row))
    return isinstance(item, str) and bool(_BASE64.match(item))


def picture_file(items: list[Any], row: Row, store: Path, captioned: bool = False) -> str | None:
    """Returns the absolute path of the one picture that shows all the items. New files go in `store`."""
    if len(items) > MAX_PICTURES:
        raise UserError(f"{len(items)} pictures are more than the limit of {MAX_PICTURES} for a row")
    sources = [_locate(item, row) for item in items]
    if len(sources) > 1:
        row.notes.append("several pictures, joined from left to right into one")
        return store_picture(_join((_load(source, row)[0] for source in sources), captioned), "png", store)
    if not sources:
        return None
    [source] = sources
    kind = _load(source, row)[1]
    return str(source) if isinstance(source, Path) else store_picture(source, kind, store)


def _locate(item: Any, row: Row) -> Path | bytes:
    if isinstance(item, Mapping):
        item = next((item[key] for key in ("bytes", "path", "image", "url") if item.get(key)), item)
    if isinstance(item, bytes):
        return item
    if not isinstance(item, str):
        raise UserError(f"the image must be a file's path, not {str(item)[:60]}")
    if _BASE64.match(item):
        try:
            return base64.b64decode(item.rpartition(",")[2])
        except ValueError as error:
            raise UserError(f"the embedded image is not whole base64: {error}") from error
    if re.match(r"\s*(?!file:)[a-z][a-z0-9+.-]+://|data:", item, re.IGNORECASE):
        raise UserError(
            f"the image {item[:80]!r} is a URL; pictures load from files only, so save it and give its path"
        )
    if not (path := find_file(item, row)):
        start = (row.image_root or row.folder).absolute()
        raise UserError(
            f"the image {item[:200]!r}: no such file (a relative path starts at {start}); "
            "if the pictures lie elsewhere, give --image-root"
        )
    return path


def find_file(name: str, row: Row) -> Path | None:
    """Returns the file that a row names, from the image root, the row's folder, or a folder above that."""
    name = name.strip().removeprefix("file://")
    spellings = [os.path.expanduser(spelling) for spelling in dict.fromkeys((name, name.replace("\\", "/")))]
    absolute = Path(os.path.abspath(row.folder))
    for start in filter(None, (row.image_root, row.folder, *absolute.parents[:_LEVELS_ABOVE])):
        for folder in (start, start / "images"):
            if path := next((folder / one for one in spellings if os.path.isfile(folder / one)), None):
                if folder not in (row.folder, row.image_root):
                    row.notes.append(f"the picture's path starts at {os.path.abspath(folder)}")
                return path.parent.resolve() / path.name
        # Where the picture's own folder is found, a file of the same name further up is another picture.
        inner = os.path.dirname(spellings[-1])
        if inner and start != row.image_root and os.path.isdir(start / inner):
            break
    return None


def _load(source: Path | bytes, row: Row) -> tuple[Image.Image, str]:
    """Loads a picture as the policy will be shown it, so that one which loads here loads then.

    Also returns its format.
    """
    name = f"the image {source}" if isinstance(source, Path) else "the embedded image"
    too_large = UserError(f"{name} is past the limit of {MAX_BYTES:,} bytes or {MAX_PIXELS:,} pixels")
    if (source.stat().st_size if isinstance(source, Path) else len(source)) > MAX_BYTES:
        raise too_large
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(source if isinstance(source, Path) else io.BytesIO(source), formats=FORMATS) as file,
        ):
            if file.width * file.height > MAX_PIXELS:
                raise too_large
            picture, kind = as_seen(file, max(file.size)), str(file.format).lower()
    except Image.DecompressionBombError as error:
        raise too_large from error
    except Image.UnidentifiedImageError as error:
        raise UserError(f"{name} is not a picture in one of {', '.join(FORMATS)}") from error
    except DAMAGE as error:
        raise UserError(f"{name} cannot be read: {error}") from error
    if np.ptp(np.asarray(picture.convert("L"))) < 8:
        row.notes.append("warning: the picture is blank")
    return picture, kind


def _join(loaded: Iterable[Image.Image], captioned: bool) -> bytes:
    pictures, size = [], (-_GAP, 0)
    for picture in loaded:
        pictures.append(picture)
        size = (size[0] + _GAP + picture.width, max(size[1], picture.height))
        if size[0] * size[1] > MAX_PIXELS:
            raise UserError(f"side by side, the pictures are past the limit of {MAX_PIXELS:,} pixels")
    letters = max(14, size[0] // 45) if captioned else 0  # They stay legible once the strip is shrunk.
    widths = [max(picture.width, 5 * letters) + _GAP for picture in pictures]
    sheet, left = Image.new("RGB", (sum(widths) - _GAP, size[1] + 2 * letters), "white"), 0
    for number, (picture, width) in enumerate(zip(pictures, widths, strict=True), 1):
        sheet.paste(picture, (left, 2 * letters))
        if captioned:
            ImageDraw.Draw(sheet).text((left, letters // 3), f"Picture {number}", "black", font_size=letters)
        left += width
    sheet.save(encoded := io.BytesIO(), "PNG")
    return encoded.getvalue()


def store_picture(data: bytes, kind: str, store: Path) -> str:
    """Saves a picture in `store` under a hash of its content, and returns its path."""
    path = store / f"{hashlib.sha256(data).hexdigest()[:32]}.{kind}"
    write_once(path, data)
    return str(path.resolve())
