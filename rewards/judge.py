"""The answer judge: a model that rules on what SymPy cannot."""

import asyncio
import hashlib
import json
import logging
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from async_lru import alru_cache

from rollouts.helper_model import Model
from rollouts.messages import Message, Picture, spoken
from rollouts.policy import PromptTooLong, Sampling, Unavailable

CACHED_VERDICTS = 50_000
_ATTEMPTS = 2  # at getting a readable verdict; the model's client retries lost requests itself
_SCHEMA = {
    "type": "object",
    "properties": {"verdict": {"type": "string", "enum": ["right", "wrong"]}},
    "required": ["verdict"],
    "additionalProperties": False,
}
_GREEDY = Sampling(temperature=0, max_tokens=32, schema=_SCHEMA)
_AFTER_THINKING = replace(_GREEDY, max_tokens=4096)
_VERDICT = re.compile(r'\s*(?:```(?:json)?\s*)?\{\s*"verdict"\s*:\s*"(right|wrong)"\s*\}\s*(?:```)?\s*')
# A tokenizer reads `<|im_end|>` or `<image>` as its own token even inside JSON's quotes.
_TAG_OPENING = re.compile(r"<(?=[^\s<>]{1,60}>)")

logger = logging.getLogger(__name__)


class Judge:
    """Asks the judge model whether answers are right.

    Equal cases are asked once, even when they arrive together. Make it on the event loop that `model` uses.
    """

    PROMPT = Path(__file__).with_name("judge.txt")

    def __init__(self, model: Model, instructions: str | None = None) -> None:
        self._model = model
        self._instructions = instructions or self.PROMPT.read_text(encoding="utf-8").strip()
        self._sampling = _GREEDY
        self._loop = asyncio.get_running_loop()
        self._cached = alru_cache(CACHED_VERDICTS, key=_digest)(self._ask)

    async def rule(
        self, case: Mapping[str, Any], picture: Picture | None = None, instructions: str | None = None
    ) -> bool:
        """Whether the judge finds `case` right. One that is too long for it to read is not."""
        return bool(await self.verdict(case, picture, instructions))

    async def verdict(
        self, case: Mapping[str, Any], picture: Picture | None = None, instructions: str | None = None
    ) -> bool | None:
        """Returns the judge's verdict, or None if the case is too long for it. Raises `Unavailable` in an outage.

        `case` is shown as one JSON object, so nothing in it can close its own quotes and speak as we do.
        """
        quoted = json.dumps(case, ensure_ascii=False, indent=1).encode(errors="replace").decode()
        quoted = _TAG_OPENING.sub(r"\\u003c", quoted)
        messages = (
            Message("system", (instructions or self._instructions,)),
            Message("user", (picture, quoted) if picture else (quoted,)),
        )
        # A user's reward function runs on a loop of its own.
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._cached(messages), self._loop))

    async def _ask(self, messages: tuple[Message, ...]) -> bool | None:
        for _ in range(_ATTEMPTS):
            try:
                reply = await self._model.ask(messages, self._sampling)
                if reply.cut:  # A reasoning model spends its first tokens on thought.
                    self._sampling = _AFTER_THINKING
            except PromptTooLong as error:
                # Too costly to read. Unscored would let a policy escape its mark by writing a lot.
                logger.warning("A case is too long for the judge and counts as wrong: %s", error)
                return None
            if verdict := _VERDICT.fullmatch(spoken(reply.text)):
                return verdict[1] == "right"
        raise Unavailable(f"the judge's reply is not a verdict: {reply.text[:80]!r}")


def _digest(messages: tuple[Message, ...]) -> bytes:
    """Returns the cache's key for a case and its picture."""
    parts = [part if isinstance(part, str) else part.digest for message in messages for part in message.content]
    return hashlib.blake2b(json.dumps(parts).encode(), digest_size=16).digest()
