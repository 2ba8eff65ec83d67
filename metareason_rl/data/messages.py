"""Converts messages to and from JSON. A picture is a file in a folder beside the JSON, written once."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from metareason_rl.files.writing import write_once
from rollouts.messages import Message, Picture


class PictureFolder:
    """A folder of pictures that a JSON file refers to.

    `name` is the folder's path relative to `root`, the folder of the JSON file.
    """

    def __init__(self, root: Path, name: str = "pictures") -> None:
        self.root, self._name = root, name

    def save(self, picture: Picture) -> str:
        """Writes a picture into the folder, and returns its relative path."""
        relative = f"{self._name}/{picture.digest}.png"
        write_once(self.root / relative, picture.png)
        return relative

    def named_in(self, messages: Iterable[Mapping[str, Any]]) -> list[Path]:
        """Returns the paths of the pictures that messages in JSON refer to."""
        parts = (part for message in messages if isinstance(message["content"], list) for part in message["content"])
        return [self.root / part["image"] for part in parts if part["type"] == "image"]

    def load(self, relative: str) -> Picture:
        return Picture((self.root / relative).read_bytes())


def messages_to_json(messages: Iterable[Message], pictures: PictureFolder) -> list[dict[str, Any]]:
    def part(value: str | Picture) -> dict[str, str]:
        if isinstance(value, str):
            return {"type": "text", "text": value}
        return {"type": "image", "image": pictures.save(value)}

    return [{"role": message.role, "content": list(map(part, message.content))} for message in messages]


def messages_from_json(rows: Iterable[Mapping[str, Any]], pictures: PictureFolder) -> tuple[Message, ...]:
    def parts(content: str | list[dict[str, str]]) -> tuple[str | Picture, ...]:
        if isinstance(content, str):
            return (content,)
        return tuple(part["text"] if part["type"] == "text" else pictures.load(part["image"]) for part in content)

    return tuple(Message(row["role"], parts(row["content"])) for row in rows)
