"""The terminal: progress and logs, which go to standard error, and its signals."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any


def say(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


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
