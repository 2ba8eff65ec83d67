"""Follows a file that another process is writing."""

from pathlib import Path


class Tail:
    """The whole lines that were added to a file since the last look. Starts again if the file is replaced."""

    def __init__(self, path: Path) -> None:
        self._path, self._offset, self._last = path, 0, b""
        self.replaced = False

    def lines(self) -> list[str]:
        try:
            with self._path.open("rb") as file:
                file.seek(self._offset - len(self._last))
                if file.read(len(self._last)) != self._last:
                    self._offset, self._last, self.replaced = file.seek(0), b"", True
                whole = [line for line in file.readlines() if line.endswith(b"\n")]
        except FileNotFoundError:
            return []
        self._offset += sum(map(len, whole))
        self._last = whole[-1] if whole else self._last
        return [line.decode().rstrip("\n") for line in whole]
