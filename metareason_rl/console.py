"""The terminal: progress and logs, which go to standard error, and its signals."""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")
PROGRESS_SECONDS = 10
_TELLING = 12  # characters of a secret that are no longer only its maker's prefix
SECRETS: set[str] = set()
"""The keys and passwords that this process knows of."""


def say(line: str) -> None:
    try:
        print(printable(scrubbed(line)), file=sys.stderr, flush=True)
    except OSError:  # Its reader, such as `head`, has left, or its disk is full. The work must go on.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def scrubbed(text: str) -> str:
    """Returns the text without any known secret, nor the start of one, which is what a shortened message leaves."""
    for secret in sorted(SECRETS, key=len, reverse=True):
        text = text.replace(secret, "***")
        if secret[:_TELLING] in text:
            for length in range(len(secret) - 1, _TELLING - 1, -1):
                text = text.replace(secret[:length], "***")
    return text


class Progress:
    """Tells how far some work is, in whole lines, which read the same in a terminal and in `ray job logs`."""

    def __init__(self, label: str, total: int | None = None) -> None:
        self._label, self._total = label, total
        self._first: tuple[int, float] | None = None
        self._said = time.monotonic()

    def reach(self, done: int, figures: str = "", *, always: bool = False, pace: float = 0) -> bool:
        """Writes a line if one is due, and returns whether it did. `pace` is the seconds for each item, if known."""
        now = time.monotonic()
        # The first result may have waited for models to load, so the pace is measured from there.
        first, since = self._first = self._first or (done, now)
        if not always and now - self._said < PROGRESS_SECONDS:
            return False
        parts = [f"{self._label:<9} {done:,}" + (f"/{self._total:,}" if self._total else ""), figures]
        pace = pace or (now - since) / max(1, done - first)
        if self._total and pace and done < self._total:
            parts.append(f"{duration(pace * (self._total - done))} left")
        say("  ".join(filter(None, parts)))
        self._said = now
        return True


def counted(items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """Yields the items, with progress while they are used."""
    progress = Progress(label, total)
    for done, item in enumerate(items, 1):
        yield item
        progress.reach(done)


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}h{minutes % 60:02d}m" if minutes >= 60 else f"{minutes}m{rest:02d}s"


@contextlib.contextmanager
def on_signals(handler: Any, *numbers: int) -> Iterator[None]:
    main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in numbers if main}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def printable(text: str) -> str:
    """Writes control characters as escapes, so that text from data or a model cannot steer the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else c.encode("unicode_escape").decode() for c in text)
