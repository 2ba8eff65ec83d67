"""Reads a chat request as a question. Nothing in it is taken for a path, and no address in it is fetched."""

import base64
import io
import itertools
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from PIL import Image
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from metareason_rl.data.importers.row_to_problem import IN_THE_PICTURE
from metareason_rl.data.pictures import DAMAGE, load_original
from metareason_rl.figures.figure import Figure, FigureError
from metareason_rl.jobs.serving.question import Question
from rollouts.messages import Message, Picture
from rollouts.policy import Sampling
from rollouts.trajectory import Problem

MOST_BYTES, MOST_PIXELS, MOST_CHARACTERS = 20 << 20, 25_000_000, 20_000
MOST_MESSAGES, MOST_PICTURES, MOST_CHOICES, MOST_STOPS = 200, 16, 64, 32
_GREEDY_BELOW = 0.01
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP")
_UNSUPPORTED = ("tools", "functions", "logprobs", "logit_bias", "audio")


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
    image_url: _Address | str = ""


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[_Part] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return "\n".join(part.text for part in self.content or () if part.type == "text")

    @property
    def urls(self) -> list[str]:
        parts = self.content if isinstance(self.content, list) else []
        addresses = [part.image_url for part in parts if part.type == "image_url"]
        return [address if isinstance(address, str) else address.url for address in addresses]


class Chat(BaseModel):
    model_config = ConfigDict(extra="allow", allow_inf_nan=False)

    messages: list[_Message] = Field(min_length=1, max_length=MOST_MESSAGES)
    stream: bool | None = False
    stream_options: dict[str, bool] | None = None
    n: int | None = Field(1, ge=1, le=MOST_CHOICES)
    stop: str | list[str] | None = None
    tool_choice: Literal["auto", "none"] | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, gt=0, le=1)
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    seed: int | None = None
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    response_format: dict[Literal["type"], Literal["text"]] | None = None
    figure: dict[str, Any] | None = None
    pictures: bool | None = None

    @property
    def wants_pictures(self) -> bool:
        """Whether the reply is to hold pictures. Unasked, a stream has none: many clients limit a line's length."""
        return not self.stream if self.pictures is None else self.pictures

    @property
    def has_pictures(self) -> bool:
        return any(message.urls for message in self.messages)

    def sampling(self, usual: Sampling) -> Sampling:
        """Returns the server's sampling settings with the request's over them.

        A request's limit counts only sampled tokens. The server's own counts the tools' pictures too, and holds.
        """
        given = self.model_dump(include={"top_p", "presence_penalty", "frequency_penalty"})
        filters = {**usual.filters, **{key: value for key, value in given.items() if value is not None}}
        temperature = usual.temperature
        if self.temperature is not None:
            temperature = 0.0 if self.temperature < _GREEDY_BELOW else self.temperature
        return replace(
            usual,
            temperature=temperature,
            max_sampled=self.max_completion_tokens or self.max_tokens or usual.max_sampled,
            filters={key: value for key, value in filters.items() if value},
            seed=self.seed,
        )


def parse(body: bytes) -> Chat:
    try:
        chat = Chat.model_validate_json(body)
    except ValidationError as error:
        fault = max(error.errors(include_input=False)[:4], key=lambda one: len(one["loc"]))
        param = ".".join(
            str(name) for name in fault["loc"] if not re.fullmatch(r"str|list\[.*|constrained.*|_Address", str(name))
        )[:100]
        raise Refused(400, f"{param or 'The request'}: {fault['msg']}", param or None) from None
    for key in _UNSUPPORTED:
        if (chat.model_extra or {}).get(key) and (key, chat.tool_choice) != ("tools", "none"):
            reason = "the server runs the model's own tools, and returns its solution"
            raise Refused(400, f"{key} is not supported: {reason}", key)
    return chat


def question_of(chat: Chat, folder: Path, longest: int) -> Question:
    """Returns what the last user message asks. Pictures are written in `folder`, and other ones shrunk to `longest`."""
    instructions = [message for message in chat.messages if message.role in ("system", "developer")]
    turns = [message for message in chat.messages if message.role in ("user", "assistant")]
    if not turns or turns[-1].role != "user":
        raise Refused(400, "The last message must be the user's", "messages")
    *earlier, last = turns
    urls = [url for message in turns for url in message.urls]
    if len(urls) > MOST_PICTURES or any(message.urls for message in chat.messages if message.role != "user"):
        raise Refused(400, f"A request may have {MOST_PICTURES} pictures, all in the user's messages", "messages")
    if sum(len(message.text) for message in chat.messages) > MOST_CHARACTERS * (10 if earlier else 1):
        raise Refused(400, f"The question must have 1 to {MOST_CHARACTERS:,} characters", "messages")
    stop = [chat.stop] if isinstance(chat.stop, str) else chat.stop or []
    if len(stop) > MOST_STOPS:
        raise Refused(400, f"stop: at most {MOST_STOPS} texts", "stop")
    try:
        extra = {} if chat.figure is None else {"figure": Figure.from_json(chat.figure).to_json()}
    except FigureError as error:
        raise Refused(400, f"figure: {error}", "figure") from None

    # In a chat with one picture, a later question is about that picture too.
    candidates = urls if len(urls) == 1 else last.urls
    if not (asked := last.text.strip() or (IN_THE_PICTURE if last.urls else "")):
        raise Refused(400, "The question must have some text, or a picture", "messages")
    text = "\n".join([*(message.text for message in instructions), asked]).strip()
    image = _saved(candidates[-1], folder / "picture") if candidates else None
    problem = Problem("request", text, None, image, extra=extra)
    numbers = itertools.count()

    def loaded(some: Sequence[str]) -> tuple[Picture, ...]:
        files = [_saved(url, folder / f"other-{next(numbers)}") for url in some if len(urls) > 1]
        return tuple(load_original(replace(problem, image=file), longest) for file in files)

    history = [Message("user" if one.role == "user" else "assistant", (*loaded(one.urls), one.text)) for one in earlier]
    return Question(
        problem, tuple(history), loaded(last.urls[:-1]), tuple(filter(None, stop)), chat.tool_choice != "none"
    )


def _saved(url: str, path: Path) -> str:
    if not (start := re.match(r"(?i)data:[^,]{0,200};base64,", url)):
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
    path.write_bytes(data)
    return str(path)
