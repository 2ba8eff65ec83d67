"""Calls are read and written in each model's own syntax, and the rest of the product sees only ours."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from metareason_rl.data.traces import Trace
from metareason_rl.figures import toolbox
from metareason_rl.geometry.tool_calls import format_call
from rollouts.call_syntax import calls_in
from rollouts.messages import Message
from tests.support import scribble

pytestmark = pytest.mark.slow
TOOLS = toolbox.schemas()
SEGMENT = {"name": "draw_segment", "arguments": {"start": "A", "end": "B"}}
WRITTEN = {
    "qwen3.5": "<tool_call>\n<function=draw_segment>\n<parameter=start>\nA\n</parameter>\n"
    "<parameter=end>\nB\n</parameter>\n</function>\n</tool_call>",
    "gemma4": '<|tool_call>call:draw_segment{end:<|"|>B<|"|>,start:<|"|>A<|"|>}<tool_call|>',
}


@pytest.fixture(scope="module", params=list(WRITTEN))
def native(request, small_models):
    from rollouts.transcript import ChatFormat

    return ChatFormat.load(small_models[request.param], thinking=False), WRITTEN[request.param]


def read(chat, text, **options):
    return chat.decode(chat.tokenizer.encode(text, add_special_tokens=False), TOOLS, **options)


def test_a_call_is_written_and_read_as_the_model_writes_it(native):
    chat, written = native
    assert chat.tokenizer.decode(chat.reply(format_call(**SEGMENT))[:-1]) == written
    assert calls_in(read(chat, f"Join them. {written}{written}")) == [SEGMENT, SEGMENT]
    assert read(chat, f"Join them. {written}").startswith("Join them.")


@given(name=st.from_regex(r"[A-Z][0-9']?", fullmatch=True), count=st.integers(), ratio=st.floats(-1e6, 1e6))
def test_a_call_keeps_its_values_and_their_types(native, name, count, ratio):
    chat, _ = native
    arguments = {"name": name, "digits": "12", "count": count, "ratio": round(ratio, 3), "points": [name, "B"]}
    types = {"name": "string", "digits": "string", "count": "integer", "ratio": "number", "points": "array"}
    schema = {"type": "object", "properties": {key: {"type": kind} for key, kind in types.items()}}
    tools = [{"type": "function", "function": {"name": "tool", "parameters": schema}}]
    text = chat.decode(chat.reply(format_call("tool", arguments)), tools)
    assert calls_in(text) == [{"name": "tool", "arguments": arguments}]


def test_a_call_that_is_cut_short_anywhere_is_never_read_as_a_call(native):
    chat, written = native
    for end in range(len(written)):
        assert not any(calls_in(read(chat, written[:end])))


def test_what_is_streamed_is_never_taken_back(native):
    chat, written = native
    ids = chat.tokenizer.encode(f"Since 1 < 2, join them.\n{written}", add_special_tokens=False)
    whole = chat.decode(ids, TOOLS)
    assert all(whole.startswith(chat.decode(ids[:end], TOOLS, finished=False)) for end in range(len(ids)))


async def test_the_toolbox_refuses_a_malformed_call_with_a_reason(native, geometry_sandbox):
    from metareason_rl.launch.settings import load_config
    from metareason_rl.launch.tasks import load_task

    chat, written = native
    task = load_task(load_config("tiny"))
    [problem] = task.problems(1, 0, "train")
    environment = task.environment(problem, geometry_sandbox)
    await environment.open()
    step = await environment.step(read(chat, re.sub("function=|call:", "", written)))
    [call], [message] = step.calls, step.observation
    assert not call.ok
    assert "cannot be read" in message.text


def test_a_trace_becomes_the_text_that_the_template_itself_writes(native):
    chat, _ = native
    picture = scribble(0)
    messages = (
        Message("user", (picture, "Find x.")),
        Message("assistant", (format_call(**SEGMENT),)),
        Message("tool", ("Drawn.", picture)),
        Message("assistant", ("<answer>5</answer>",)),
    )
    ours = chat.tokenizer.decode(Trace("t", "interleaved", messages).tokens(chat).ids)
    theirs = chat.processor.apply_chat_template(
        [
            {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "Find x."}]},
            {"role": "assistant", "content": [], "tool_calls": [{"id": "0", "type": "function", "function": SEGMENT}]},
            {"role": "tool", "tool_call_id": "0", "content": [{"type": "text", "text": "Drawn."}, {"type": "image"}]},
        ],
        add_generation_prompt=True,
        tokenize=False,
        enable_thinking=False,
    )
    one_placeholder = re.sub(r"(<\|image_pad\|>)+|<\|image>(<\|image\|>)+<image\|>", r"\1\2", ours)
    # Gemma's prompt ends in an empty thought, which an episode keeps and the template drops from earlier turns.
    assert one_placeholder.replace("<|channel>thought\n<channel|>", "").startswith(theirs + "<answer>5</answer>")
