"""Reads users' text, JSON and JSON Lines files, however they were saved."""

import io
import json
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, Self

import chardet

from rollouts.errors import UserError

MAX_ROW = 16_000_000
"""Characters in one line or one item of a list."""
MAX_DOCUMENT = 256_000_000
"""Characters in a file that has to be read whole."""
MAX_DEPTH = 64

_CHUNK = 1 << 16
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
_SURROGATE = re.compile("[\ud800-\udfff]")
_NOT_BLANK = re.compile("[^\\s\ufeff]")


class NotUnicode(UserError):
    """Raised for a file that is not Unicode text.

    No other encoding is guessed: every guess garbles signs such as ∠, × or ° in some ordinary file.
    """


class Written(float):
    """A JSON number whose `str` is its spelling in the file, so that 8.70 stays 8.70."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = str(text)
        return number

    def __str__(self) -> str:
        return self.text


def read_text(path: Path, encoding: str | None = None) -> str:
    """Returns a file's whole text, and refuses one that is too long."""
    with open_text(path, encoding) as file:
        text = file.read(MAX_DOCUMENT + 1)
    if len(text) > MAX_DOCUMENT:
        raise UserError(f"{path}: longer than the limit of {MAX_DOCUMENT:,} characters")
    return text


@lru_cache(maxsize=32)
def read_prompt(custom: str | None, packaged: Path) -> str:
    """Returns the text of the user's prompt file or, if none is named, of the packaged one.

    An empty name means no text.
    """
    return "" if custom == "" else read_text(Path(custom).expanduser() if custom else packaged).strip()


def read_json(path: Path, encoding: str | None = None) -> Any:
    text = read_text(path, encoding)
    if not text.strip():
        raise UserError(f"{path}: the file is empty")
    return parse_json(text, str(path))


def read_json_lines(path: Path, encoding: str | None = None, *, written: bool = False) -> Iterator[tuple[int, Any]]:
    """Yields each row with its line number. With `written`, decimals are `Written`."""
    for number, line in enumerate(read_lines(path, encoding), 1):
        # Files that were joined end to end have a byte order mark at each seam.
        if line := line.lstrip("\ufeff").strip():
            row = parse_json(line, f"{path}, line {number}", written=written)
            if not isinstance(row, dict):
                raise UserError(f"{path}, line {number}: expected one JSON object on each line, found {line[:40]}")
            yield number, row


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """Yields a file's lines, and refuses one that is too long."""
    with open_text(path, encoding) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_ROW + 1), ""), 1):
            if len(line) > MAX_ROW:
                raise UserError(f"{path}, line {number}: longer than the limit of {MAX_ROW:,} characters")
            yield line


def read_json_items(path: Path, encoding: str | None = None) -> Iterator[tuple[int, Any]]:
    """Streams the items of a top-level list, or else the top-level values, each with the line where it starts.

    ijson is not used because it gives no line numbers, and refuses the NaN that Python writes for a missing value.
    """
    decoder = json.JSONDecoder(object_pairs_hook=_object, parse_float=Written)
    with open_text(path, encoding) as file:
        text, at, line = "", 0, 1

        def peek() -> str:
            nonlocal text, at, line
            while not (found := _NOT_BLANK.search(text, at)):
                line += text.count("\n", at)
                text, at = file.read(_CHUNK), 0
                if not text:
                    return ""
            line += text.count("\n", at, found.start())
            at = found.start()
            return found[0]

        def value(limit: int) -> tuple[int, Any]:
            nonlocal text, at, line
            while True:
                try:
                    item, end = decoder.raw_decode(text, at)
                    break
                except (ValueError, RecursionError) as error:
                    where = f"{path}, line {line + text.count(chr(10), at, getattr(error, 'pos', at))}"
                    cut = isinstance(error, json.JSONDecodeError) and (
                        error.pos > len(text) - 16 or error.msg.startswith("Unterminated")
                    )
                    if not cut or not (more := file.read(max(_CHUNK, len(text) - at))):
                        raise UserError(f"{where}: {_explain(error)}") from error
                    if len(text) - at > limit:
                        raise UserError(f"{where}: longer than the limit of {limit:,} characters") from error
                    text, at = text[at:] + more, 0
            _check(item, f"{path}, line {line}")
            start, line, at = line, line + text.count("\n", at, end), end
            return start, item

        while mark := peek():
            if mark != "[":
                yield value(MAX_DOCUMENT)
                continue
            at += 1
            while peek() != "]":
                yield value(MAX_ROW)
                if (mark := peek()) not in (",", "]"):
                    raise UserError(f"{path}, line {line}: not valid JSON: expected , or ]; is the file cut short?")
                if mark == ",":
                    at += 1
            at += 1


def parse_json(text: str, where: str, *, written: bool = False) -> Any:
    """Parses JSON, with errors that name `where` and say what to mend."""
    try:
        value = json.loads(text, object_pairs_hook=_object, parse_float=Written if written else None)
    except json.JSONDecodeError as error:
        line = f", line {error.lineno}" if "\n" in text else ""
        raise UserError(f"{where}{line}, column {error.colno}: {_explain(error)}") from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"{where}: {_explain(error)}") from error
    _check(value, where)
    return value


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[IO[str]]:
    """Opens a file or a pipe. Unicode of any kind is read as it is, and anything else in `encoding`."""
    try:
        "a".encode(encoding or "utf-8")
    except (LookupError, ValueError):
        raise UserError(f"there is no encoding {encoding!r}; give a name such as cp1252 or gbk") from None
    try:
        with seekable(path) as file, file.open("rb") as raw:
            # Its start tells the kinds of Unicode apart. Only the whole tells UTF-8 from the encoding that was named.
            sample = raw.read(-1 if encoding else _CHUNK)
            found = chardet.detect(
                sample, max_bytes=len(sample) or 1, include_encodings=_UNICODE, no_match_encoding=None
            )
            if not (codec := found["encoding"] or encoding):
                raise UnicodeError
            raw.seek(0)
            yield io.TextIOWrapper(raw, "utf-8" if codec == "ascii" else codec)
    except FileNotFoundError as error:
        raise UserError(f"{path}: no such file") from error
    except OSError as error:
        raise UserError(f"{path}: {(error.strerror or str(error)).lower()}") from error
    except UnicodeError as error:
        wanted = f"neither Unicode nor {encoding} text" if encoding else "not Unicode text"
        raise NotUnicode(f"{path}: is {wanted}; save it as UTF-8") from error


@contextmanager
def seekable(path: Path) -> Iterator[Path]:
    """Yields a path that can be read more than once: the file itself, or a copy of what comes through a pipe."""
    if path.is_file():
        yield path
        return
    with path.open("rb") as pipe, tempfile.NamedTemporaryFile(suffix=path.suffix) as copy:
        while chunk := pipe.read(_CHUNK):
            if copy.write(chunk) and copy.tell() > MAX_DOCUMENT:
                raise UserError(f"{path}: a pipe may carry {MAX_DOCUMENT:,} bytes; save it as a file")
        copy.flush()
        yield Path(copy.name)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(result := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0][:60]!r} appears twice")
    return result


def _explain(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return f"nested more than {MAX_DEPTH} deep"
    if not isinstance(error, json.JSONDecodeError):
        return "a number has too many digits" if str(error).startswith("Exceeds the limit") else str(error)
    if "escape" in error.msg:
        return "not valid JSON: a backslash must be written twice, as in \\\\sqrt"
    near = error.doc[error.pos : error.pos + 20].partition("\n")[0]
    reason = error.msg.removesuffix(" at").removesuffix(" starting")
    return f"not valid JSON: {reason[0].lower()}{reason[1:]} at {repr(near) if near else 'the end'}"


def _check(value: Any, where: str, depth: int = 1) -> None:
    """Refuses what Python parses but could not later copy or write."""
    if isinstance(value, str):
        if not value.isascii() and _SURROGATE.search(value):
            raise UserError(f"{where}: a \\u escape gives half a character")
    elif isinstance(value, dict | list):
        if depth > MAX_DEPTH:
            raise UserError(f"{where}: nested more than {MAX_DEPTH} deep")
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            _check(item, where, depth + 1)
