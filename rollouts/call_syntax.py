"""Translates calls and thoughts between a model's own syntax and the one that all our other code uses.

Ours is `<tool_call>` around a JSON object, and `<think>` around a thought. Environments, rewards and traces know no
other, so a trace serves any model. A model's own calls are written by its chat template, and read by transformers'
response parser. Only the transcript's token ids are in the model's syntax.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from transformers.utils.chat_parsing import parse_response
from transformers.utils.chat_parsing.response_templates import load_response_template

from rollouts.errors import UserError
from rollouts.messages import CALL_CLOSE, CALL_OPEN, UNREADABLE

Call = Mapping[str, Any]
"""A call's `name` and its `arguments`."""
Tools = Sequence[Mapping[str, Any]]

PROBE: Call = {"name": "probe_tool", "arguments": {"count": 2, "shape": {"points": ["A", "B"]}, "word": "7"}}
_PROBE_TYPES = {"count": {"type": "integer"}, "shape": {"type": "object"}, "word": {"type": "string"}}
PROBE_TOOL = {
    "type": "function",
    "function": {"name": "probe_tool", "description": "", "parameters": {"type": "object", "properties": _PROBE_TYPES}},
}
_OUR_CALL = rf"{CALL_OPEN}((?:(?!{CALL_OPEN}).)*?){CALL_CLOSE}"
_RUN_OF_CALLS = re.compile(rf"(?s)\s*{_OUR_CALL}(?:\s*{_OUR_CALL})*")
_LONGEST_CALL = 4000


def calls_in(text: str) -> list[Call | None]:
    """Returns each call that is written in our syntax, with None for one that is malformed."""
    calls: list[Call | None] = []
    for body in re.findall(_OUR_CALL, text, re.DOTALL):
        try:
            call = json.loads(body)
        except (ValueError, RecursionError):
            call = None
        sound = isinstance(call, dict) and isinstance(call.get("name"), str) and isinstance(call.get("arguments"), dict)
        calls.append(call if sound else None)
    return calls


class NativeSyntax:
    """The syntax of a model whose calls are not written as ours are."""

    def __init__(self, write: Callable[[Sequence[Call]], str], gap: str, own_template: Any = None) -> None:
        """`write` returns calls as the chat template writes them, and `gap` is what it puts between text and a call."""
        self._write, self._gap = write, gap
        example = write([PROBE])
        self._template = _template_that_reads(example, own_template)
        opening, closing = re.match(r"<[^<>]+>", example), re.search(r"<[^<>]+>\Z", example)
        self._opening, self._closing = (tag.group() if tag else "" for tag in (opening, closing))
        self._thought = next(
            (field for name, field in self._template.fields.items() if name in ("reasoning_content", "thinking")), None
        )

    def thoughts_as_ours(self, text: str) -> str:
        """Returns the text with the model's own tags around a thought replaced by ours."""
        thought = self._thought
        if not (thought and thought.open_literals) or "<think>" in thought.open_literals:
            return text
        return thought.close_re.sub("</think>\n\n", thought.open_re.sub("<think>\n", text))

    def as_ours(self, text: str, tools: Tools, finished: bool = True) -> str:
        """Returns a turn in our syntax. Of a turn that is not `finished`, a call that is being written is left out."""
        text = self.thoughts_as_ours(text)
        if not self._opening:  # Only the parser can tell where a call starts.
            return self._parsed(text, tools) or text if finished else ""
        said, *blocks = re.split(f"(?={re.escape(self._opening)}|{CALL_OPEN})", text)
        pieces = [said]
        for number, block in enumerate(blocks, 1):
            call, closed, after = block.partition(self._closing) if self._closing else (block, "", "")
            is_whole = bool(closed) or (finished and not self._closing)
            if not (finished or is_whole or number < len(blocks)):
                break
            read = self._parsed(call + closed, tools) if is_whole and len(call) <= _LONGEST_CALL else None
            pieces += [read or _in_our_tags({UNREADABLE: call + closed}), after]
        return "".join(pieces)

    def as_native(self, text: str, plain: Callable[[str], str]) -> str:
        """Returns a turn in the model's syntax. `plain` is applied to all text but the syntax's own tags."""
        pieces, end = [], 0
        for run in _RUN_OF_CALLS.finditer(text):
            calls = calls_in(run.group())
            if all(calls):  # A malformed call stays as it was written.
                before = text[end : run.start()]
                safe = [json.loads(plain(json.dumps(call, ensure_ascii=False))) for call in calls]
                follows_thought = before.endswith("</think>")
                gap = re.match(r"\s*", run.group()).group() if follows_thought else self._gap  # type: ignore[union-attr]
                pieces += [self._thoughts_as_native(plain(before)), gap if before else "", self._write(safe)]
                end = run.end()
        return "".join([*pieces, self._thoughts_as_native(plain(text[end:]))])

    def _thoughts_as_native(self, text: str) -> str:
        thought = self._thought
        if not (thought and thought.open_literals) or "<think>" in thought.open_literals:
            return text
        closing = thought.close_re.pattern.removesuffix(r"\s*").replace("\\", "")
        text = re.sub(r"<think>\n?", lambda _: thought.open_literals[0], text)
        return re.sub(r"</think>\s*", lambda _: closing, text)

    def _parsed(self, text: str, tools: Tools) -> str | None:
        calls = _read(text, self._template, tools)
        return "\n".join(map(_in_our_tags, calls)) if calls else None


def _in_our_tags(call: Call) -> str:
    body = json.dumps(call, ensure_ascii=False).replace("<", r"\u003c")  # so that no value can close the tag
    return f"{CALL_OPEN}\n{body}\n{CALL_CLOSE}"


def _read(text: str, template: Any, tools: Tools) -> list[Call]:
    """Returns the calls that the parser finds, and none if it fails."""
    try:
        calls = parse_response(text, template, prefix="", tools=list(tools)).get("tool_calls", [])
        return [
            {"name": call["function"]["name"], "arguments": call["function"].get("arguments", {})} for call in calls
        ]
    except (ValueError, TypeError, LookupError, SyntaxError, AttributeError, RecursionError):
        return []


def _template_that_reads(example: str, own_template: Any) -> Any:
    """Returns the first response template that reads back the probe call: the tokenizer's own, or one of TRL's."""

    def candidates() -> Iterator[Any]:
        if own_template:
            yield own_template
        from trl import chat_template_utils

        for name, value in vars(chat_template_utils).items():
            if name.endswith("_template") and isinstance(value, dict) and "fields" in value:
                yield value

    for template in map(load_response_template, candidates()):
        if _read(example, template, [PROBE_TOOL]) == [PROBE]:
            return template
    raise UserError(f"no known parser reads its calls, which look like {example[:120]!r}")
