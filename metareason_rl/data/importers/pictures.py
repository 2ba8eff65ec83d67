"""Finds, checks and unpacks a row's pictures. They come from files or from the row itself, never from a URL."""

import hashlib
import io
import os
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

from metareason_rl.data.importers.row import Row
from metareason_rl.files.writing import write_once
from rollouts.errors import UserError

MAX_BYTES = 64_000_000
MAX_PIXELS = 64_000_000
MAX_PICTURES = 16
FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF")
_GAP = 16


def picture_file(value: Any, row: Row, store: Path) -> str | None:
    """The absolute path of the one picture that shows all of `value`. New files go in `store`."""
    items = [item for item in (value if isinstance(value, list | tuple) else [value]) if item and item == item]
    if len(items) > MAX_PICTURES:
        raise UserError(f"{len(items)} pictures are more than the limit of {MAX_PICTURES} for a row")
    sources = [_locate(item, row.folder) for item in items]
    if not sources:
        return None
    kinds = [_check(source) for source in sources]
    if len(sources) > 1:
        row.notes.append("several pictures, joined from left to right into one")
        return store_picture(_join(sources), "png", store)
    return str(sources[0]) if isinstance(sources[0], Path) else store_picture(sources[0], kinds[0], store)


def _locate(item: Any, folder: Path) -> Path | bytes:
    if isinstance(item, Mapping):
        item = next((item[key] for key in ("bytes", "path", "image", "url") if item.get(key)), item)
    if isinstance(item, bytes):
        return item
    if not isinstance(item, str):
        raise UserError(f"the image must be a file's path, not {str(item)[:60]}")
    name = item.strip().removeprefix("file://")
    if re.match(r"[a-z][a-z0-9+.-]+://|data:", name, re.IGNORECASE):
        raise UserError(f"the image {name[:80]} is a URL; pictures load from files only, so save it and give its path")
    for spelling in (name, name.replace("\\", "/")):
        if os.path.isfile(path := folder / os.path.expanduser(spelling)):
            return path.parent.resolve() / path.name
    raise UserError(f"the image {name[:200]!r}: no such file (a relative path starts at {folder.absolute()})")


def _open(source: Path | bytes) -> Image.Image:
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        return Image.open(source if isinstance(source, Path) else io.BytesIO(source), formats=FORMATS)


def _check(source: Path | bytes) -> str:
    """Finds damage without decoding more than it must, and returns the format."""
    name = f"the image {source}" if isinstance(source, Path) else "the embedded image"
    too_large = UserError(f"{name} is past the limit of {MAX_BYTES:,} bytes or {MAX_PIXELS:,} pixels")
    if (source.stat().st_size if isinstance(source, Path) else len(source)) > MAX_BYTES:
        raise too_large
    try:
        with _open(source) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise too_large
            if picture.format == "PNG":
                picture.verify()
            else:
                picture.draft(None, (1, 1))
                picture.load()
            return str(picture.format).lower()
    except Image.DecompressionBombError as error:
        raise too_large from error
    except Image.UnidentifiedImageError as error:
        raise UserError(f"{name} is not a picture in one of {', '.join(FORMATS)}") from error
    except (OSError, SyntaxError, ValueError, EOFError, IndexError) as error:
        raise UserError(f"{name} cannot be read: {error}") from error


def _join(sources: list[Path | bytes]) -> bytes:
    pictures = []
    size = (-_GAP, 0)
    for source in sources:
        with _open(source) as opened:
            try:
                pictures.append(ImageOps.exif_transpose(opened).convert("RGBA"))
            except OSError as error:
                raise UserError(f"picture {len(pictures) + 1} cannot be read: {error}") from error
        size = (size[0] + _GAP + pictures[-1].width, max(size[1], pictures[-1].height))
        if size[0] * size[1] > MAX_PIXELS:
            raise UserError(f"side by side, the pictures are past the limit of {MAX_PIXELS:,} pixels")
    sheet, left = Image.new("RGB", size, "white"), 0
    for picture in pictures:
        sheet.paste(picture, (left, 0), picture)
        left += picture.width + _GAP
    sheet.save(encoded := io.BytesIO(), "PNG")
    return encoded.getvalue()


def store_picture(data: bytes, kind: str, store: Path) -> str:
    path = store / f"{hashlib.sha256(data).hexdigest()[:32]}.{kind}"
    write_once(path, data)
    return str(path.resolve())
