"""A model behind an OpenAI-compatible endpoint. It gives text, not ids, so it cannot be trained."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from rollouts.environment import Opening
from rollouts.errors import RunError, UserError, describe
from rollouts.messages import Message
from rollouts.policy import Conversation, PromptTooLong, Reply, Sampling, Unavailable
from rollouts.trajectory import StopReason, Tokens

_REFUSALS = {"max_tokens": "max_completion_tokens", "temperature": "temperature", "seed": "seed"}
"""The parameters that an endpoint may refuse, each with a word that its refusal holds."""
_OUT_OF_ROOM = re.compile(r"output limit was reached|could not finish the message", re.IGNORECASE)
_MOST_ROOM = 32_768
"""The tokens that a reasoning model may spend before a short reply, such as a verdict."""
# Narrow, since a judge's case that is too long scores 0 and any other refusal must be seen.
_TOO_LONG = re.compile(
    r"context[ _](length|window|size|limit)|maximum model length|(prompt|input) is too long|input token count",
    re.IGNORECASE,
)
_SHORTEST_SECRET = 12  # a shorter key is a stand-in such as EMPTY, which a reply may well hold


@dataclass(frozen=True)
class Endpoint:
    url: str
    model: str
    key_variable: str | None = None
    """The key is read from the environment where it is used, so it is in no config, message or log."""
    timeout: float = 120
    retries: int = 3
    usage_file: Path | None = None
    """A file to which each reply adds a line, with its prompt's tokens and its own. The count then outlasts a crash."""

    @property
    def is_openai(self) -> bool:
        parts = urlsplit(self.url)
        return parts.scheme == "https" and f".{parts.hostname}".endswith(".api.openai.com")


def read_usage(path: Path) -> tuple[int, int, int]:
    """Returns the prompt tokens, the completion tokens and the number of replies in an endpoint's `usage_file`."""
    counts = re.findall(r"^(\d+) (\d+)$", path.read_text() if path.exists() else "", re.MULTILINE)
    return sum(int(prompt) for prompt, _ in counts), sum(int(completion) for _, completion in counts), len(counts)


class RemotePolicy:
    def __init__(self, endpoint: Endpoint) -> None:
        from openai import AsyncOpenAI

        self._endpoint = endpoint
        self._refused: set[str] = set()
        """Parameters that this endpoint does not take, as reasoning models do not."""
        self._room_to_think = 0
        self._variable = endpoint.key_variable or ("OPENAI_API_KEY" if endpoint.is_openai else "")
        self._key = os.environ.get(self._variable, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise UserError(f"the key in {self._variable} holds a line break or a character that is not ASCII")
        # The client retries timeouts, 429s and server errors with backoff, and obeys Retry-After.
        self._client = AsyncOpenAI(
            base_url=endpoint.url, api_key=self._key or "none", timeout=endpoint.timeout, max_retries=endpoint.retries
        )
        if not endpoint.is_openai:  # The client reads these from the environment, and would send them to any host.
            self._client.organization = self._client.project = None
            self._client._custom_headers = {}

    def converse(self, opening: Opening, sampling: Sampling) -> Conversation:
        return _RemoteConversation(self, opening, sampling)

    async def complete(self, messages: Sequence[Message], sampling: Sampling, max_tokens: int) -> tuple[Reply, int]:
        """Returns the reply, and the tokens that it took."""
        import openai

        if sampling.schema:
            max_tokens = max(max_tokens, self._room_to_think)
        body: dict[str, Any] = {"messages": list(map(chat_message, messages)), "model": self._endpoint.model}
        body["max_completion_tokens" if "max_tokens" in self._refused else "max_tokens"] = max_tokens
        # A verdict or a figure is as good at any temperature, but an evaluation must be sampled as it says.
        optional = {"max_tokens", "seed"}
        if sampling.schema and not sampling.temperature:
            optional.add("temperature")
        if "temperature" not in self._refused & optional:
            body["temperature"] = sampling.temperature
        if sampling.seed is not None and "seed" not in self._refused:
            body["seed"] = sampling.seed
        body["extra_body"] = dict(sampling.filters)
        if sampling.schema:
            shape = {"name": "reply", "strict": True, "schema": sampling.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": shape}
        try:
            response = await self._client.chat.completions.create(**body)
            choice = response.choices[0]
            text = choice.message.content or ""
            if not isinstance(text, str):
                raise TypeError("the reply is not text")
            used = int(getattr(response.usage, "completion_tokens", None) or 0)
            read = int(getattr(response.usage, "prompt_tokens", None) or 0)
        except openai.APIStatusError as error:
            cause = self._safe(error)
            if error.status_code == 413 or (error.status_code in (400, 422) and _TOO_LONG.search(str(error))):
                raise PromptTooLong(cause) from None
            if error.status_code == 400 and _OUT_OF_ROOM.search(str(error)):
                return await self._cut_short(messages, sampling, max_tokens)
            named = {key for key in optional & body.keys() if _REFUSALS[key] in str(error)}
            if error.status_code in (400, 422) and named:
                self._refused |= named
                return await self.complete(messages, sampling, max_tokens)
            if error.status_code < 500 and error.status_code not in (408, 409, 429):
                hint = self._key_hint() if error.status_code in (401, 403) else ""
                raise RunError(f"the endpoint for {self._endpoint.model} refused a request: {cause}{hint}") from None
            raise Unavailable(cause) from None
        except openai.APIError as error:
            raise Unavailable(f"the endpoint for {self._endpoint.model} gave no reply: {self._safe(error)}") from None
        except (ValueError, AttributeError, LookupError, TypeError) as error:
            cause = self._safe(error)
            raise Unavailable(f"the reply for {self._endpoint.model} is not a chat completion: {cause}") from None
        if self._endpoint.usage_file:
            with self._endpoint.usage_file.open("a") as file:
                file.write(f"{read} {used}\n")
        if "</think>" in text and "<think>" not in text:  # The server's template opened the thought.
            text = f"<think>\n{text}"
        if len(self._key) >= _SHORTEST_SECRET:
            text = text.replace(self._key, "***")  # some proxies report a wrong key as the model's reply
        return Reply(text, StopReason.TOKEN_LIMIT if choice.finish_reason == "length" else None), used

    async def _cut_short(self, messages: Sequence[Message], sampling: Sampling, spent: int) -> tuple[Reply, int]:
        """Asks again with more room, if the reply was to follow a schema. An episode's own limit stands."""
        if not sampling.schema or spent >= _MOST_ROOM:
            return Reply("", StopReason.TOKEN_LIMIT), spent
        self._room_to_think = max(self._room_to_think, min(_MOST_ROOM, max(4096, 4 * spent)))
        return await self.complete(messages, sampling, spent)

    def _key_hint(self) -> str:
        if not self._variable:
            return " No key was sent: OPENAI_API_KEY goes only to OpenAI, unless key_variable names it beside the url."
        return f" The key is read from {self._variable}{'' if self._key else ', which is not set here'}."

    def _safe(self, error: Exception) -> str:
        """Servers quote a wrong key back."""
        text = str(error).replace(self._key, "***") if self._key else str(error)
        return describe(Exception(text)).replace("Exception", type(error).__name__, 1)


class _RemoteConversation:
    """Tools go in the prompt and calls stay in the text, so no tool parser is needed on the server."""

    def __init__(self, policy: RemotePolicy, opening: Opening, sampling: Sampling) -> None:
        self._policy, self._sampling = policy, sampling
        self._messages = list(opening.with_tools_as_text())
        self._room, self._replied = min(sampling.max_tokens, sampling.max_sampled), False

    async def reply(self) -> Reply:
        try:
            reply, used = await self._policy.complete(self._messages, self._sampling, self._room)
        except PromptTooLong:
            if self._replied:  # The episode filled the context itself, which must not excuse its problem.
                return Reply("", StopReason.OBSERVATION_LIMIT)
            raise
        self._replied = True
        self._room -= used
        self._messages.append(Message("assistant", (reply.text,)))
        return reply

    def observe(self, messages: Sequence[Message]) -> bool:
        if self._room > 0:
            parts = [part for m in messages for part in ("<tool_response>\n", *m.content, "\n</tool_response>\n")]
            self._messages.append(Message("user", tuple(parts)))
        return self._room > 0

    def tokens(self) -> Tokens:
        return Tokens()


def chat_message(message: Message) -> dict[str, Any]:
    """Returns a message as an API takes it.

    OpenAI's format. It allows no picture in a tool message, so those become the user's.
    """
    parts = [
        {"type": "text", "text": p} if isinstance(p, str) else {"type": "image_url", "image_url": {"url": p.data_url}}
        for p in message.content
    ]
    role = "user" if message.role == "tool" else message.role
    return {"role": role, "content": parts if message.pictures else message.text}
