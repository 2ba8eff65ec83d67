import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from metareason_rl.geometry.tool_calls import WrittenCall, format_call, parse_calls

GOOD = format_call("draw_segment", {"start": "A", "end": "B′"})
READ = WrittenCall("draw_segment", {"start": "A", "end": "B′"})


def test_a_call_is_written_as_the_template_writes_it():
    assert GOOD == '<tool_call>\n{"name": "draw_segment", "arguments": {"start": "A", "end": "B′"}}\n</tool_call>'


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("", "not valid JSON"),
        ("{'name': 'x'}", "not valid JSON"),
        ("[" * 1999, "not valid JSON"),
        ("[" * 10**6, "too long"),
        ("[]", "A call is"),
        ('{"name": 5, "arguments": {}}', "A call is"),
        ('{"name": "x", "arguments": "{}"}', "must be an object"),
        ('{"name": "\\ud800", "arguments": {}}', "invalid"),
        *(
            ('{"name": "x", "arguments": {"a": ' + value + "}}", "invalid")
            for value in ("NaN", "-Infinity", "1e999", "9" * 30, '"\ud800"', '{"\\udc00": 1}', "[" * 50 + "]" * 50)
        ),
    ],
    ids=lambda value: ascii(value[:40]),
)
def test_a_malformed_call_has_a_reason_and_spoils_no_other(body, fault):
    first, second = parse_calls(f"<tool_call>{body}</tool_call> and {GOOD}", 9)
    assert fault in first.fault
    assert json.loads(json.dumps(first, allow_nan=False, ensure_ascii=False).encode()) == list(first)
    assert second == READ


def test_an_unclosed_call_ends_where_the_next_begins():
    first, second, third = parse_calls("<tool_call>{" + GOOD + GOOD.removesuffix("</tool_call>"), 9)
    assert "no closing" in first.fault
    assert (second, third) == (READ, first)


def test_only_the_first_calls_are_read():
    assert parse_calls(GOOD * 2 + "<tool_call>" * 10**5, 2) == [READ, READ]


@given(st.lists(st.sampled_from([GOOD, "<tool_call>", "</tool_call>", "{", '"', "text", "\n"])))
def test_every_opening_tag_is_one_request(parts):
    requests = parse_calls("".join(parts), 1000)
    assert len(requests) == parts.count(GOOD) + parts.count("<tool_call>")
    assert [request for request in requests if not request.fault] == [READ] * parts.count(GOOD)
