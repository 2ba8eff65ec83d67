"""Messages to exact token ids and pictures. The only code that knows chat templates.

Ids are appended and never rebuilt from text: the policy may split a word in a way that the tokenizer would not,
and the learner must see what the sampler saw.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Self

from cachetools import LRUCache
from jinja2 import TemplateError
from PIL import Image
from transformers import AutoProcessor

from rollouts import architectures
from rollouts.environment import Opening
from rollouts.errors import UserError
from rollouts.messages import Message, Picture
from rollouts.trajectory import Tokens
from rollouts.vision import Vision

_THOUGHT_ENDS = "\n</think>\n\n"
_MARK = "[[reply]]"
_EXCHANGE = (Message("user", ("question",)), Message("assistant", (_MARK,)))
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Segment:
    """Tokens that the policy reads, with their pictures."""

    compact: list[int]
    """One placeholder a picture, as vLLM wants them."""
    ids: list[int]
    pictures: tuple[Picture, ...]


class ChatFormat:
    """A model's tokenizer, chat template and picture processor."""

    def __init__(self, processor: Any) -> None:
        self.processor = processor
        self.tokenizer = processor.tokenizer
        self.vision = Vision(processor)
        special = {token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special}
        special.add(processor.image_token)
        self._special = re.compile("|".join(map(re.escape, sorted(special, key=len, reverse=True))))
        video = getattr(processor, "video_token_id", None)
        self.placeholders = frozenset({self.vision.placeholder} | ({video} if video is not None else set()))

        before, _, after = self._render(_EXCHANGE, prompt=False).partition(_MARK)
        ending = self._special.match(after)
        if not ending:
            raise UserError("it does not end a reply with a special token")
        self._ending = ending.group()
        self.end_of_turn: int = self.tokenizer.convert_tokens_to_ids(self._ending)
        # SmolVLM's generation prompt stops before the space that its template puts in front of a reply.
        asked = self._render(_EXCHANGE[:1])
        self._opens_thought = asked.rstrip().endswith("<think>")
        self._reply_prefix = before.removeprefix(asked) if before.startswith(asked) and not self._opens_thought else ""
        self._openings: LRUCache[tuple[tuple[Message, ...], str], Segment] = LRUCache(64)
        probe = {"type": "function", "function": {"name": "probe_tool", "description": "", "parameters": {}}}
        self._knows_tools = "probe_tool" in self._render(_EXCHANGE[:1], [probe])

    @classmethod
    def load(cls, model: str) -> Self:
        try:
            architectures.register(model)  # every process loads a model's format before the model
            processor = AutoProcessor.from_pretrained(model, trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise UserError(f"cannot load the model {model!r}: {str(error).splitlines()[0]}") from error
        if not hasattr(processor, "image_processor") or not processor.chat_template:
            raise UserError(f"{model!r} is not a vision-language model with a chat template")
        try:
            return cls(processor)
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
        messages, tools = (opening.messages, opening.tools) if self._knows_tools else (opening.with_tools_as_text(), ())
        key = tuple(Message(one.role, tuple(one.content)) for one in messages), repr(tools)
        if key not in self._openings:
            self._openings[key] = self._segment(self._render(messages, tools), messages)
        return self._openings[key]

    def observation(self, messages: Sequence[Message]) -> Segment:
        """Returns everything between the policy's end-of-turn token and its next token."""
        text = self._render([*_EXCHANGE, *messages]).split(_MARK + self._ending, 1)[1]
        return self._segment(text, messages)

    def reply(self, text: str) -> list[int]:
        """Returns the ids of a policy that writes `text` with the tokenizer's own splits, and ends its turn."""
        return [*self._encode(self._reply_prefix + self._plain(text)), self.end_of_turn]

    def lesson(self, text: str) -> tuple[list[int], list[int]]:
        """Returns a written reply as ids that are only given to the model, and then ids that it is taught.

        A model whose template opens a thought is taught the reply's reasoning as that thought. If there is none, the
        end of the thought is given, so that the model does not learn to stop thinking.
        """
        if not self._opens_thought or "</think>" in text:
            return [], self.reply(text.lstrip().removeprefix("<think>").lstrip() if self._opens_thought else text)
        action = re.search("<tool_call>|<answer>", text)
        if action and (thought := text[: action.start()].strip()):
            return [], self.reply(thought + _THOUGHT_ENDS + text[action.start() :])
        return self._encode(_THOUGHT_ENDS), self.reply(text)

    def text_of(self, ids: Sequence[int]) -> str:
        kept = [token for token in ids if token != self.end_of_turn]
        text = self.tokenizer.decode(kept, skip_special_tokens=False, clean_up_tokenization_spaces=False)
        return text.removeprefix(self._reply_prefix)

    def decode(self, ids: Sequence[int]) -> str:
        """Returns a turn's text. It begins with the opening of its thought, even if the template wrote that."""
        text = self.text_of(ids)
        return f"<think>\n{text}" if self._opens_thought else text

    def _plain(self, text: str) -> str:
        """Keeps text as text: a zero-width space stops `<|im_end|>` in a question from becoming that token."""
        return self._special.sub(lambda match: f"{match[0][0]}\u200b{match[0][1:]}", _SURROGATE.sub("\ufffd", text))

    def _encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def _render(self, messages: Sequence[Message], tools: Sequence[Mapping] = (), prompt: bool = True) -> str:
        def parts(message: Message) -> Iterator[dict[str, str]]:
            # Neighbouring texts are joined first, or they could spell a special token between them.
            for is_text, values in groupby(message.content, lambda value: isinstance(value, str)):
                if is_text:
                    yield {"type": "text", "text": self._plain("".join(map(str, values)))}
                else:
                    yield from ({"type": "image"} for _ in values)

        return self.tokenizer.apply_chat_template(
            [{"role": message.role, "content": list(parts(message))} for message in messages],
            tools=list(tools) or None,
            chat_template=self.processor.chat_template,
            add_generation_prompt=prompt,
            tokenize=False,
        )

    def _segment(self, text: str, messages: Sequence[Message]) -> Segment:
        compact = self._encode(text)
        pictures = tuple(picture for message in messages for picture in message.pictures)
        if (found := compact.count(self.vision.placeholder)) != len(pictures):
            raise UserError(f"the chat template made {found} placeholders for {len(pictures)} pictures")
        runs = map(self.vision.run, pictures)
        ids = [new for token in compact for new in (next(runs) if token == self.vision.placeholder else (token,))]
        return Segment(compact, ids, pictures)


class Transcript:
    """The growing token record of one conversation."""

    def __init__(self, prompt: Segment) -> None:
        self.compact: list[int] = []
        self.ids: list[int] = []
        self.pictures: list[Picture] = []
        self.prompt_length = len(prompt.ids)
        self._logprobs: list[float] = []
        self._versions: list[int] = []
        self.read(prompt)

    @property
    def response_length(self) -> int:
        """Tokens after the prompt, observations included."""
        return len(self.ids) - self.prompt_length

    def read(self, segment: Segment) -> None:
        self.compact += segment.compact
        self.ids += segment.ids
        self.pictures += segment.pictures
        self._logprobs += [0.0] * len(segment.ids)
        self._versions += [-1] * len(segment.ids)

    def write(self, ids: Sequence[int], logprobs: Sequence[float], version: int) -> None:
        self.compact += ids
        self.ids += ids
        self._logprobs += logprobs
        self._versions += [version] * len(ids)

    def tokens(self) -> Tokens:
        return Tokens(
            ids=tuple(self.ids),
            loss_mask=tuple(version >= 0 for version in self._versions),
            logprobs=tuple(self._logprobs),
            versions=tuple(self._versions),
            pictures=tuple(self.pictures),
            prompt_length=self.prompt_length,
        )
