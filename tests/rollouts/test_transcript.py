import copy
import json
import re
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from metareason_rl.config.environments import GeometryOptions
from metareason_rl.data.traces import TraceFiles, replay, write_traces
from metareason_rl.geometry.environment import GeometryEnvironment
from metareason_rl.geometry.generators.textbook import generate
from metareason_rl.geometry.tool_calls import format_call
from rollouts.environment import Opening
from rollouts.episode import run_episode
from rollouts.errors import UserError
from rollouts.messages import Message, spoken
from rollouts.policy import Sampling, TokenPolicy
from rollouts.trajectory import Problem, StopReason
from tests.support import PROBLEM, Gallery, ScriptedEngine, scribble

pytestmark = pytest.mark.slow

FIGURE = {
    "points": {"A": [0, 0], "B": [4, 0], "C": [4, 3], "D": [0, 3]},
    "shapes": [{"type": "segment", "points": list(side)} for side in ("AB", "BC", "CD", "DA")],
}
TURNS = [
    "Both diagonals, at ∠A and ∠B.\n"
    + "\n".join(format_call("draw_segment", {"start": a, "end": b}) for a, b in ("AC", "BD")),
    format_call("draw_segment", {"start": "A", "end": "Z"}),
    "Now the height.\n"
    + format_call(
        "draw_perpendicular_to_linear", {"point": "B", "linear": {"type": "line", "points": ["A", "C"]}, "name": "H"}
    ),
    "So AC = 5.\n<answer>\\boxed{5}</answer>",
]
CALL = re.compile(r"\n?<tool_call>\n(.*?)\n</tool_call>")


@pytest.fixture(scope="module", params=["tiny", "qwen", "smolvlm"])
def form(request):
    from rollouts.transcript import ChatFormat

    if request.param == "tiny":
        return request.getfixturevalue("chat")
    if request.param == "qwen":
        return ChatFormat.load(str(request.getfixturevalue("shared_data") / "qwen3-vl"))
    from huggingface_hub import try_to_load_from_cache

    if not isinstance(path := try_to_load_from_cache("HuggingFaceTB/SmolVLM-256M-Instruct", "config.json"), str):
        pytest.skip("SmolVLM-256M-Instruct is not in the Hugging Face cache")
    return ChatFormat.load(path.removesuffix("config.json"))


def rollout(form, problem, environment, turns):
    policy = TokenPolicy(ScriptedEngine(form, turns), form, 8192)
    return run_episode(problem, environment, policy, Sampling(max_tokens=8192, max_turns=12))


def plain(message):
    parts = [{"type": "text", "text": part} if isinstance(part, str) else {"type": "image"} for part in message.content]
    return {"role": message.role, "content": parts}


async def test_an_episode_equals_the_templates_own_rendering(form, geometry_sandbox, tmp_path):
    (tmp_path / "original.png").write_bytes(scribble(0, (333, 215)).png)
    problem = Problem("p", "Find AC.", "5", str(tmp_path / "original.png"), extra={"figure": FIGURE})
    opening = await GeometryEnvironment(problem, geometry_sandbox, GeometryOptions()).open()
    trajectory = await rollout(form, problem, GeometryEnvironment(problem, geometry_sandbox, GeometryOptions()), TURNS)
    assert [call.ok for call in trajectory.calls] == [True, True, False, True]
    assert len(trajectory.tokens.pictures) == 4

    processor, template = form.processor, form.processor.chat_template
    messages = list(map(plain, opening.messages if "tools" in template else opening.with_tools_as_text()))
    for turn in trajectory.turns:
        reply = plain(Message("assistant", (turn.text,)))
        if "tool_calls" in template:
            calls = [{"type": "function", "function": json.loads(call)} for call in CALL.findall(turn.text)]
            reply = {"role": "assistant", "content": CALL.sub("", turn.text), "tool_calls": calls}
        messages += [reply, *map(plain, turn.observation)]
    text = processor.apply_chat_template(messages, tools=list(opening.tools), tokenize=False)
    images = [picture.open() for picture in trajectory.tokens.pictures]
    [expected] = processor(text=[text.removesuffix("\n")], images=[images], add_special_tokens=False)["input_ids"]

    tokens = trajectory.tokens
    assert "draw_segment" in form.decode(tokens.ids[: tokens.prompt_length])
    assert list(tokens.ids) == list(expected)
    written = form.tokenizer.decode([token for token, loss in zip(tokens.ids, tokens.loss_mask, strict=True) if loss])
    assert [turn.strip() for turn in written.split(form.tokenizer.decode(form.end_of_turn))] == [*TURNS, ""]


async def test_an_unusual_split_survives(form):
    letters = [form.tokenizer.convert_tokens_to_ids(letter) for letter in "circle"]
    assert letters != form.tokenizer.encode("circle", add_special_tokens=False)
    engine = ScriptedEngine(form, [[*letters, form.end_of_turn], "yes"])
    trajectory = await run_episode(PROBLEM, Gallery(pictures=2), TokenPolicy(engine, form, 8192), Sampling())
    start = trajectory.tokens.prompt_length
    assert trajectory.turns[0].text == "circle"
    assert list(trajectory.tokens.ids[start : start + 6]) == list(engine.requests[1].ids[start : start + 6]) == letters


def test_special_tokens_in_text_stay_text(form):
    special = {id: token.content for id, token in form.tokenizer.added_tokens_decoder.items() if token.special}
    assert form.placeholders | {form.end_of_turn} <= special.keys()
    text, ending = " ".join(special.values()), special[form.end_of_turn]

    def structure(*parts):
        ids = form.opening(Opening((Message("user", parts),))).ids + form.observation([Message("tool", parts)]).ids
        return [token for token in ids + form.reply("".join(parts)) if token in special]

    assert structure(text) == structure(ending[:3], ending[3:]) == structure("[[reply]]" + ending) == structure("plain")
    assert text in form.decode(form.observation([Message("tool", (text,))]).ids).replace("\u200b", "")


@pytest.mark.parametrize("tool_text", ["{{ message.content[0].text }}", "{{ '' + message.content }}", ""])
def test_a_template_that_drops_tool_pictures_is_refused(chat, tool_text):
    from rollouts.transcript import ChatFormat

    chat.check_tool_pictures()
    processor = copy.copy(chat.processor)
    processor.chat_template = processor.chat_template.replace(
        "{% if message.content is string %}",
        "{% if message.role == 'tool' %}" + tool_text + "{% elif message.content is string %}",
    )
    with pytest.raises(UserError, match="drops pictures"):
        ChatFormat(processor).check_tool_pictures()


@given(text=st.text())
def test_the_tiny_tokenizer_takes_any_text(chat, text):
    assert chat.decode(chat.reply(text)) == text


def test_half_a_surrogate_pair_is_replaced(chat):
    assert chat.decode(chat.reply("a\ud83d")) == "a\ufffd"


async def test_an_sft_row_has_the_tokens_of_a_rollout(form, geometry_sandbox, tmp_path):
    several = (problem for problem in generate(200) if "".join(problem.extra["turns"]).count("<tool_call>") > 1)
    scripts = [(problem, problem.extra["turns"]) for problem in islice(several, 3)]
    scripts += [(Problem("p", "Find AC.", "5", extra={"figure": FIGURE}), TURNS), (PROBLEM, TURNS[-1:])]
    assert len(scripts) == 5

    def environment(problem):
        return GeometryEnvironment(problem, geometry_sandbox, GeometryOptions())

    path = tmp_path / "traces.jsonl"
    write_traces([(await replay(problem, environment(problem), turns))[0] for problem, turns in scripts], path)
    for trace, (problem, turns) in zip(TraceFiles([str(path)]), scripts, strict=True):
        trajectory = await rollout(form, problem, environment(problem), turns)
        assert trajectory.stop_reason == StopReason.ANSWERED
        for field in ("ids", "loss_mask", "pictures", "prompt_length"):
            assert getattr(trace.tokens(form), field) == getattr(trajectory.tokens, field)


def test_a_thought_that_the_template_opened_and_the_policy_never_closed_is_still_a_thought(chat):
    from rollouts.transcript import ChatFormat

    processor = copy.copy(chat.processor)
    processor.chat_template = processor.chat_template.replace(
        "assistant\n{% endif %}", "assistant\n<think>\n{% endif %}"
    )
    thinking = ChatFormat(processor)
    assert [spoken(thinking.decode(chat.reply(text))) for text in ("It is 5.", "Hm.</think>5")] == ["\n", "\n5"]
