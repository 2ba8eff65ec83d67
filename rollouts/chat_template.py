"""Renders messages through a model's chat template, and finds out by trial how that template writes a turn."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from rollouts.call_syntax import PROBE, PROBE_TOOL, Call, NativeSyntax, Tools, calls_in
from rollouts.errors import UserError
from rollouts.messages import Message

_MARK = "[[reply]]"
_QUESTION = Message("user", ("question",))
_SURROGATE = re.compile("[\ud800-\udfff]")


class ChatTemplate:
    def __init__(self, processor: Any, thinking: bool | None) -> None:
        """`thinking` is the template's `enable_thinking`, and None leaves that to the template."""
        self._tokenizer, self._source = processor.tokenizer, processor.chat_template
        self._options = {} if thinking is None else {"enable_thinking": thinking}
        if self._options and "enable_thinking" not in self._source:
            raise UserError("it has no switch for thinking, so unset model.thinking")
        special = {token.content for token in self._tokenizer.added_tokens_decoder.values() if token.special}
        special.add(processor.image_token)
        self._special = re.compile("|".join(map(re.escape, sorted(special, key=len, reverse=True))))

        self._before_reply, _, after = self._exchange(_MARK).partition(_MARK)
        if not (ending := self._special.match(after)):
            raise UserError("it does not end a reply with a special token")
        self.end_of_turn = self.end_of_calls = ending.group()
        """The tokens that end a turn, and one that makes calls. Most templates have one for both."""
        asked = self.prompt([_QUESTION])
        # SmolVLM's generation prompt stops before the space that its template puts in front of a reply.
        self.reply_prefix = ""
        if self._before_reply.startswith(asked) and not asked.rstrip().endswith("<think>"):
            self.reply_prefix = self._before_reply.removeprefix(asked)
        self.knows_tools = PROBE["name"] in self.prompt([_QUESTION], [PROBE_TOOL])
        self.syntax = self._native_syntax() if self.knows_tools else None
        """None if the model writes calls as we do."""

    def prompt(self, messages: Sequence[Message], tools: Tools = ()) -> str:
        """Returns the messages, followed by the start of a reply."""
        return self._render(list(map(self._as_dict, messages)), tools, prompt=True)

    def observation(self, messages: Sequence[Message], turn: str) -> str:
        """Returns all that comes between the last token of a `turn`, in our syntax, and the start of the next reply."""
        if not (self.syntax and messages and all(message.role == "tool" for message in messages)):
            exchange = [_QUESTION, Message("assistant", (_MARK,)), *messages]
            return self.prompt(exchange).split(_MARK + self.end_of_turn, 1)[1]
        # Some templates show a tool's message only as the answer to a call, whose name they repeat.
        names = [call["name"] if call else "unknown" for call in calls_in(turn)] + ["unknown"] * len(messages)
        calls = [{"name": self.plain(name[:100]), "arguments": {}} for name in names[: len(messages)]]
        answers = [self._as_dict(message) | {"tool_call_id": str(number)} for number, message in enumerate(messages)]
        text = self._render([self._as_dict(_QUESTION), _calling("", calls), *answers], prompt=True)
        return text.split(self._written(calls) + self.end_of_calls, 1)[1]

    def opens_thought(self, prompt: str) -> bool:
        """Whether a prompt ends inside a thought, which the model then goes on with."""
        ending = prompt[-100:]
        return (self.syntax.thoughts_as_ours(ending) if self.syntax else ending).rstrip().endswith("<think>")

    def plain(self, text: str) -> str:
        """Keeps text as text: a zero-width space stops `<|im_end|>` in a question from becoming that token."""
        return self._special.sub(lambda match: f"{match[0][0]}\u200b{match[0][1:]}", _SURROGATE.sub("\ufffd", text))

    def _native_syntax(self) -> NativeSyntax | None:
        written = self._exchange("", [PROBE])
        if PROBE["name"] not in written or calls_in(written) == [PROBE]:
            return None
        self.end_of_calls = self._special.findall(written)[-1]
        gap = self._exchange(_MARK, [PROBE]).partition(_MARK)[2].partition(self._written([PROBE]))
        return NativeSyntax(
            self._written, gap[0] if gap[1] else "", getattr(self._tokenizer, "response_template", None)
        )

    def _written(self, calls: Sequence[Call]) -> str:
        """Returns calls as the template writes them."""
        return self._exchange("", calls).removeprefix(self._before_reply).rpartition(self.end_of_calls)[0].strip()

    def _exchange(self, reply: str, calls: Sequence[Call] = ()) -> str:
        return self._render([self._as_dict(_QUESTION), _calling(reply, calls)], prompt=False)

    def _as_dict(self, message: Message) -> dict[str, Any]:
        def parts() -> Iterator[dict[str, str]]:
            # Neighbouring texts are joined first, or they could spell a special token between them.
            for is_text, values in groupby(message.content, lambda value: isinstance(value, str)):
                if is_text:
                    yield {"type": "text", "text": self.plain("".join(map(str, values)))}
                else:
                    yield from ({"type": "image"} for _ in values)

        return {"role": message.role, "content": list(parts())}

    def _render(self, messages: Sequence[Mapping[str, Any]], tools: Tools = (), *, prompt: bool) -> str:
        return self._tokenizer.apply_chat_template(
            messages,
            tools=list(tools) or None,
            chat_template=self._source,
            add_generation_prompt=prompt,
            tokenize=False,
            **self._options,
        )


def _calling(text: str, calls: Sequence[Call]) -> dict[str, Any]:
    """Returns an assistant's message in the form that templates take."""
    message: dict[str, Any] = {"role": "assistant", "content": [{"type": "text", "text": text}] if text else []}
    if calls:
        message["tool_calls"] = [{"id": str(n), "type": "function", "function": call} for n, call in enumerate(calls)]
    return message
