"""Formats and parses tool calls as a policy writes them: JSON between <tool_call> tags."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from rollouts.messages import CALL_CLOSE, CALL_OPEN, UNREADABLE

MAX_LENGTH = 2000
MAX_DEPTH = 8
_SURROGATE = re.compile("[\ud800-\udfff]")


class WrittenCall(NamedTuple):
    """A tool call as it was parsed from a turn. Every field is safe to write as strict JSON in UTF-8."""

    name: str = ""
    arguments: Mapping[str, Any] = {}
    fault: str = ""
    """Why the call cannot be read, if it cannot."""


def format_call(name: str, arguments: Mapping[str, Any]) -> str:
    """Returns the call as Qwen's chat template writes it."""
    return f"{CALL_OPEN}\n{json.dumps({'name': name, 'arguments': arguments}, ensure_ascii=False)}\n{CALL_CLOSE}"


def parse_calls(text: str, limit: int) -> list[WrittenCall]:
    """Parses the first `limit` tool calls in `text`. Every opening tag starts one, however malformed."""
    return [_read(block.partition(CALL_OPEN)[0]) for block in text.split(CALL_OPEN, limit)[1:]]


def _read(block: str) -> WrittenCall:
    body, closed, _ = block.partition(CALL_CLOSE)
    if not closed:
        return WrittenCall(fault=f"The call has no closing {CALL_CLOSE} tag.")
    if len(body) > MAX_LENGTH:
        return WrittenCall(fault="The call is too long.")
    try:
        call = json.loads(body)
    except (ValueError, RecursionError):
        return WrittenCall(fault='The call is not valid JSON. Write {"name": "tool name", "arguments": {...}}.')
    if not _is_plain(call, MAX_DEPTH):
        return WrittenCall(fault="The call is nested too deeply, or holds an invalid number or character.")
    if isinstance(call, dict) and call.keys() == {UNREADABLE}:
        return WrittenCall(fault="The call cannot be read. Write it in the format that is shown with the tools.")
    match call:
        case {"name": str(name), "arguments": dict(arguments)}:
            return WrittenCall(name, arguments)
        case {"name": str(name)}:
            return WrittenCall(name, fault='"arguments" must be an object.')
    return WrittenCall(fault='A call is {"name": "tool name", "arguments": {...}}.')


def _is_plain(value: object, depth: int) -> bool:
    match value:
        case str():
            return not _SURROGATE.search(value)
        case float():
            return math.isfinite(value)
        case int():
            return abs(value) < 2**63
        case dict():
            return _is_plain([*value, *value.values()], depth)
        case list():
            return depth > 0 and all(_is_plain(item, depth - 1) for item in value)
    return True
