"""Turns messages into exact token ids and pictures, and a model's ids into text.

Ids are appended and never rebuilt from text: the policy may split a word in a way that the tokenizer would not,
and the learner must see what the sampler saw.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from cachetools import LRUCache
from jinja2 import TemplateError
from PIL import Image
from transformers import AutoProcessor

from rollouts import architectures
from rollouts.call_syntax import Tools
from rollouts.chat_template import ChatTemplate
from rollouts.environment import Opening
from rollouts.errors import UserError
from rollouts.messages import CALL_CLOSE, CALL_OPEN, Message, Picture
from rollouts.trajectory import Tokens
from rollouts.vision import Vision

_THOUGHT_ENDS = "\n</think>\n\n"
_UNFINISHED_TAG = re.compile(r"<[^<>\s]*(>\w{0,9}\s*)?\Z")


@dataclass(frozen=True)
class Segment:
    """Tokens that the policy reads, with their pictures."""

    compact: list[int]
    """One placeholder a picture, as vLLM wants them."""
    ids: list[int]
    pictures: tuple[Picture, ...]
    opens_thought: bool = False
    """Whether the reply that follows starts inside a thought."""


class ChatFormat:
    """A model's tokenizer, chat template and picture processor."""

    def __init__(self, processor: Any, thinking: bool | None = None) -> None:
        self.processor = processor
        self.tokenizer = processor.tokenizer
        self.vision = Vision(processor)
        self._template = template = ChatTemplate(processor, thinking)
        others = (getattr(processor, f"{kind}_token_id", None) for kind in ("image", "video", "audio"))
        known = [token for token in others if token is not None and token != self.tokenizer.unk_token_id]
        self.placeholders: frozenset[int] = frozenset([self.vision.placeholder, *known])
        self.end_of_turn: int = self.tokenizer.convert_tokens_to_ids(template.end_of_turn)
        self._end_of_calls: int = self.tokenizer.convert_tokens_to_ids(template.end_of_calls)
        self.endings = frozenset({self.end_of_turn, self._end_of_calls})
        """The tokens with which the model ends a turn."""
        self._opens_thought = template.opens_thought(template.prompt([Message("user", ("question",))]))
        self._openings: LRUCache[tuple[tuple[Message, ...], str], Segment] = LRUCache(64)

    @classmethod
    def load(cls, model: str, thinking: bool | None = None) -> Self:
        try:
            architectures.register(model)  # every process loads a model's format before the model
            processor = AutoProcessor.from_pretrained(model, trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise UserError(f"cannot load the model {model!r}: {str(error).splitlines()[0]}") from error
        if not hasattr(processor, "image_processor") or not processor.chat_template:
            raise UserError(f"{model!r} is not a vision-language model with a chat template")
        try:
            return cls(processor, thinking)
        except (UserError, TemplateError, TypeError) as error:
            raise UserError(f"the chat template of {model!r} cannot be used: {error}") from error

    def check_tool_pictures(self) -> None:
        """Refuses a template under which the policy would never see what it draws."""
        try:
            self.observation([Message("tool", ("done", Picture.of(Image.new("RGB", (64, 64)))))])
        except (UserError, TemplateError, TypeError) as error:
            raise UserError(
                "the model's chat template drops pictures in tool messages, so the policy would never see its drawing"
            ) from error

    def opening(self, opening: Opening) -> Segment:
        """Returns the tokens of an episode's first messages.

        The episodes of a group have one opening, which is tokenised once.
        """
        messages, tools = (
            (opening.messages, opening.tools) if self._template.knows_tools else (opening.with_tools_as_text(), ())
        )
        key = tuple(Message(one.role, tuple(one.content)) for one in messages), repr(tools)
        if key not in self._openings:
            self._openings[key] = self._segment(self._template.prompt(messages, tools), messages)
        return self._openings[key]

    def observation(self, messages: Sequence[Message], turn: str = "") -> Segment:
        """Returns everything between the last token of the policy's `turn` and its next token."""
        return self._segment(self._template.observation(messages, turn), messages)

    def reply(self, text: str) -> list[int]:
        """Returns the ids of a policy that writes `text` in its own syntax and the tokenizer's splits, and stops."""
        ending = self._end_of_calls if text.rstrip().endswith(CALL_CLOSE) else self.end_of_turn
        return [*self._encode(self._template.reply_prefix + self._as_native(text)), ending]

    def lesson(self, text: str, in_thought: bool | None = None) -> tuple[list[int], list[int]]:
        """Returns a written reply as ids that are only given to the model, and then ids that it is taught.

        A model whose template opens a thought is taught the reply's reasoning as that thought. If there is none, the
        end of the thought is given, so that the model does not learn to stop thinking. `in_thought` is by default as
        in a first turn.
        """
        if not (self._opens_thought if in_thought is None else in_thought):
            return [], self.reply(text)
        if "</think>" in text:
            return [], self.reply(text.lstrip().removeprefix("<think>").lstrip())
        action = re.search(f"{CALL_OPEN}|<answer>", text)
        if action and (thought := text[: action.start()].strip()):
            return [], self.reply(thought + _THOUGHT_ENDS + text[action.start() :])
        return self._encode(self._as_native(_THOUGHT_ENDS)), self.reply(text)

    def decode(
        self, ids: Sequence[int], tools: Tools = (), in_thought: bool | None = None, finished: bool = True
    ) -> str:
        """Returns a turn's text in our syntax, with the opening of its thought even if the template wrote that.

        If the turn is not `finished`, what later tokens could still change is left out.
        """
        kept = [token for token in ids if token not in self.endings]
        text = self.tokenizer.decode(kept, skip_special_tokens=False, clean_up_tokenization_spaces=False)
        text = text.removeprefix(self._template.reply_prefix)
        if not finished:
            text = text.rstrip("\ufffd")  # half a character
        if syntax := self._template.syntax:
            text = syntax.as_ours(text if finished else _UNFINISHED_TAG.sub("", text), tools, finished)
        opened = self._opens_thought if in_thought is None else in_thought
        return f"<think>\n{text}" if opened else text

    def _as_native(self, text: str) -> str:
        template = self._template
        return template.syntax.as_native(text, template.plain) if template.syntax else template.plain(text)

    def _encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def _segment(self, text: str, messages: Sequence[Message]) -> Segment:
        compact = self._encode(text)
        pictures = tuple(picture for message in messages for picture in message.pictures)
        if (found := compact.count(self.vision.placeholder)) != len(pictures):
            raise UserError(f"the chat template made {found} placeholders for {len(pictures)} pictures")
        runs = map(self.vision.run, pictures)
        ids = [new for token in compact for new in (next(runs) if token == self.vision.placeholder else (token,))]
        return Segment(compact, ids, pictures, self._template.opens_thought(text))


class Transcript:
    """The growing token record of one conversation."""

    def __init__(self, prompt: Segment) -> None:
        self.compact: list[int] = []
        self.ids: list[int] = []
        self.pictures: list[Picture] = []
        self.prompt_length = len(prompt.ids)
        self._logprobs: list[float] = []
        self._versions: list[int] = []
        self._hinted: list[int] = []
        self.read(prompt)

    @property
    def response_length(self) -> int:
        """Tokens after the prompt, observations included."""
        return len(self.ids) - self.prompt_length

    def read(self, segment: Segment) -> None:
        self.compact += segment.compact
        self.ids += segment.ids
        self.pictures += segment.pictures
        self.in_thought = segment.opens_thought
        self._logprobs += [0.0] * len(segment.ids)
        self._versions += [-1] * len(segment.ids)

    def write(self, ids: Sequence[int], logprobs: Sequence[float], version: int) -> None:
        self.compact += ids
        self.ids += ids
        self._logprobs += logprobs
        self._versions += [version] * len(ids)

    def write_hint(self, ids: Sequence[int]) -> None:
        self._hinted += range(len(self.ids), len(self.ids) + len(ids))
        self.write(ids, [0.0] * len(ids), version=-1)

    def tokens(self) -> Tokens:
        return Tokens(
            ids=tuple(self.ids),
            loss_mask=tuple(version >= 0 for version in self._versions),
            logprobs=tuple(self._logprobs),
            versions=tuple(self._versions),
            pictures=tuple(self.pictures),
            prompt_length=self.prompt_length,
            hinted=tuple(self._hinted),
        )
