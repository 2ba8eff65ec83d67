"""Reads a chat request as a problem. Nothing in it is taken for a path, and no address in it is fetched."""

import base64
import io
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from PIL import Image
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from metareason_rl.data.pictures import DAMAGE
from metareason_rl.figures.figure import Figure, FigureError
from rollouts.policy import Sampling
from rollouts.trajectory import Problem

MOST_BYTES, MOST_PIXELS, MOST_CHARACTERS = 20 << 20, 25_000_000, 20_000
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP")
_UNSUPPORTED = ("tools", "functions", "stop", "logprobs", "logit_bias", "audio")


class Refused(Exception):
    def __init__(self, status: int, message: str, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        kind = "rate_limit_error" if status == 429 else "invalid_request_error" if status < 500 else "server_error"
        self.status, self.body = status, {"error": {"message": message, "type": kind, "param": param, "code": code}}


class _Address(BaseModel):
    url: str


class _Part(BaseModel):
    type: Literal["text", "image_url"]
    text: str = ""
    image_url: _Address | None = None


class _Message(BaseModel):
    role: Literal["system", "developer", "user"]
    content: str | list[_Part] = Field(max_length=MOST_BYTES)


class Chat(BaseModel):
    model_config = ConfigDict(extra="allow", allow_inf_nan=False)

    messages: list[_Message] = Field(min_length=1, max_length=8)
    stream: bool | None = False
    stream_options: dict[str, bool] | None = None
    n: Literal[1] | None = 1
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, gt=0, le=1)
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    seed: int | None = None
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    response_format: dict[Literal["type"], Literal["text"]] | None = None
    figure: dict[str, Any] | None = None

    def sampling(self, usual: Sampling) -> Sampling:
        """Returns the server's sampling settings with the request's over them.

        A request may lower the server's limit on tokens, and not raise it.
        """
        given = self.model_dump(include={"top_p", "presence_penalty", "frequency_penalty"})
        filters = {**usual.filters, **{key: value for key, value in given.items() if value is not None}}
        return replace(
            usual,
            temperature=usual.temperature
            if self.temperature is None
            else self.temperature * (self.temperature >= 0.01),
            max_tokens=min(usual.max_tokens, self.max_completion_tokens or self.max_tokens or usual.max_tokens),
            filters={key: value for key, value in filters.items() if value},
            seed=self.seed,
        )


def read(body: bytes, folder: Path) -> tuple[Chat, Problem]:
    """Returns the problem that the request asks. The picture is written in `folder`."""
    try:
        chat = Chat.model_validate_json(body)
    except ValidationError as error:
        fault = max(error.errors(include_input=False)[:4], key=lambda one: len(one["loc"]))
        param = ".".join(
            str(name) for name in fault["loc"] if not re.fullmatch(r"str|list\[.*|constrained.*", str(name))
        )[:100]
        raise Refused(400, f"{param or 'The request'}: {fault['msg']}", param or None) from None
    if unsupported := [key for key in _UNSUPPORTED if (chat.model_extra or {}).get(key)]:
        key = unsupported[0]
        raise Refused(
            400, f"{key} is not supported: the server runs the model's own tools, and returns its solution", key
        )
    if [message.role for message in chat.messages].count("user") != 1:
        raise Refused(400, "A request holds one problem, in one user message", "messages")
    parts = [part for message in chat.messages for part in _parts(message)]
    question = "\n".join(part.text for part in parts if part.type == "text").strip()
    if not 0 < len(question) <= MOST_CHARACTERS:
        raise Refused(400, f"The question must have 1 to {MOST_CHARACTERS:,} characters", "messages")
    pictures = [part.image_url.url if part.image_url else "" for part in parts if part.type == "image_url"]
    if len(pictures) > 1:
        raise Refused(400, "A problem has at most one picture", "messages")
    try:
        extra = {} if chat.figure is None else {"figure": Figure.from_json(chat.figure).to_json()}
    except FigureError as error:
        raise Refused(400, f"figure: {error}", "figure") from None
    return chat, Problem("request", question, None, _saved(pictures[0], folder) if pictures else None, extra=extra)


def _parts(message: _Message) -> list[_Part]:
    return [_Part(type="text", text=message.content)] if isinstance(message.content, str) else message.content


def _saved(url: str, folder: Path) -> str:
    if not (start := re.match(r"data:[\w/.+-]{0,80};base64,", url)):
        raise Refused(
            400, "Send the picture itself, as a data: URL in base64. No address or path is opened", "messages"
        )
    try:
        data = base64.b64decode(url[start.end() :])
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            if image.width * image.height > MOST_PIXELS or max(image.size) > 100 * min(image.size):
                raise Refused(
                    400, f"The picture must have at most {MOST_PIXELS:,} pixels, and not be a thin strip", "messages"
                )
            image.load()
    except DAMAGE:
        raise Refused(400, f"The picture is damaged, or is not one of {', '.join(_FORMATS)}", "messages") from None
    (folder / "picture").write_bytes(data)
    return str(folder / "picture")
