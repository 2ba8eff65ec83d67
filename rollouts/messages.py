"""What a policy is shown: messages made of text and compressed pictures."""

import base64
import hashlib
import io
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Self

from PIL import Image

CALL_OPEN, CALL_CLOSE = "<tool_call>", "</tool_call>"
UNREADABLE = "unreadable"
"""The only key of a call that a model wrote wrongly in its own syntax. Its value is what the model wrote."""


def spoken(text: str) -> str:
    """Returns a turn without its thoughts.

    A chat template may have opened the first, so that only its end is in the text.
    """
    return re.sub(r"(?s)<think>.*?(?:</think>|\Z)", "\n", text).rpartition("</think>")[2]


def on_white(image: Image.Image) -> Image.Image:
    """Returns the image as RGB. Transparent areas become white, as on paper; a bare `convert` would make them black."""
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


@dataclass(frozen=True)
class Picture:
    """An RGB picture as PNG bytes. It travels like this and becomes a tensor only where it is used."""

    png: bytes = field(repr=False)

    @classmethod
    def of(cls, image: Image.Image) -> Self:
        buffer = io.BytesIO()
        on_white(image).save(buffer, "PNG", compress_level=1)
        return cls(buffer.getvalue())

    @cached_property
    def digest(self) -> str:
        return hashlib.blake2b(self.png, digest_size=16).hexdigest()

    @property
    def data_url(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()

    def open(self) -> Image.Image:
        return Image.open(io.BytesIO(self.png))


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    content: tuple[str | Picture, ...]

    @property
    def text(self) -> str:
        return "".join(part for part in self.content if isinstance(part, str))

    @property
    def pictures(self) -> tuple[Picture, ...]:
        return tuple(part for part in self.content if isinstance(part, Picture))
