"""Progress and logs, which go to standard error."""

import sys


def say(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}h{minutes % 60:02d}m" if minutes >= 60 else f"{minutes}m{rest:02d}s"


def printable(text: str) -> str:
    """Writes control characters as escapes, so that text from data or a model cannot steer the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else c.encode("unicode_escape").decode() for c in text)
