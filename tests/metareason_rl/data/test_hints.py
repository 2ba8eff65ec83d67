"""What a hint gives, and what it keeps back."""

from dataclasses import replace

import pytest

from metareason_rl.data.giveaways import gives_answer_away
from metareason_rl.data.hints import with_traces
from metareason_rl.data.traces import Trace, write_traces
from metareason_rl.geometry.tool_calls import format_call
from metareason_rl.launch.engines import hints_of
from metareason_rl.launch.settings import load_config
from metareason_rl.launch.tasks import load_task
from rollouts.messages import Message
from rollouts.trajectory import Problem

SQUARE = {
    "points": {"A": [0, 0], "B": [4, 0], "C": [4, 4], "D": [0, 4]},
    "shapes": [{"type": "segment", "points": list(side)} for side in ("AB", "BC", "CD", "DA")],
}
PROBLEM = Problem("p", "ABCD is a square of side 4. Find AC.", r"4\sqrt{2}", extra={"figure": SQUARE})
AC, BD, AZ = (format_call("draw_segment", {"start": start, "end": end}) for start, end in ("AC", "BD", "AZ"))
REASONING = "The angle at B is right. So Pythagoras applies. The sum of squares is 32. Hence AC = 4√2."


@pytest.fixture(scope="module")
def hints():
    config = load_config("tiny", ["rollout.max_turns=8"])
    return hints_of(config, load_task(config))


def with_fields(**fields):
    return replace(PROBLEM, extra={**PROBLEM.extra, **fields})


@pytest.mark.parametrize(
    ("answer", "choices", "text", "gives"),
    [
        (r"4\sqrt{2}", None, "so AC = 4√2 and", True),
        (r"4\sqrt{2}", None, r"$AC=\sqrt{32}$", True),
        (r"4\sqrt{2}", None, "AC² = 32, with AB = 4", False),
        (r"\frac{1}{2}", None, "the ratio is 0.5", True),
        ("50°", None, "∴∠ACB＝50°，", True),
        ("50", None, "∠ABC = 150° and 5 + 0.50", False),
        ("1", None, "Call it P1.", False),
        ("B", ("40", "65", "70"), r"\angle A = 65^\circ", True),
        ("B", ("40", "65", "70"), "Join B to C, where the angle is 40°.", False),
        ("B", ("40", "65", "70"), "故选B", True),
        ("yes", None, "Yes, it does.", True),
        ("no", None, "Draw the normal.", False),
        (("3", "7"), None, "and DE is 7", True),
        (None, None, r"\boxed{proved}", True),
    ],
)
async def test_an_answer_is_seen_however_it_is_written(geometry_sandbox, answer, choices, text, gives):
    assert await gives_answer_away(text, Problem("p", "?", answer, choices=choices), geometry_sandbox) == gives


async def test_hints_grow_from_one_construction_to_half_of_the_reasoning(hints, geometry_sandbox):
    problem = with_fields(turns=[f"Join them. {AC}", AZ, BD, f"{REASONING}<answer>4√2</answer>"], refused_turns=[1])
    first = f"Join them. {AC}"
    assert await hints(problem, geometry_sandbox) == [
        (first, ""),
        (first, BD, ""),
        (first, BD, "The angle at B is right."),
        (first, BD, "The angle at B is right. So Pythagoras applies."),
    ]


async def test_a_hint_stops_before_the_answer_and_before_a_refused_call(hints, geometry_sandbox):
    problem = with_fields(turns=[f"It will be 4√2. {AC}", AZ, REASONING])
    assert await hints(problem, geometry_sandbox) == [(AC, "")]
    blurted = replace(PROBLEM, solution=f"We show that AC = 4√2. {REASONING}")
    assert await hints(blurted, geometry_sandbox) == []


async def test_hints_come_from_a_written_construction_or_solution(hints, geometry_sandbox):
    assert await hints(with_fields(auxiliary_text="连接AC"), geometry_sandbox) == [(f"连接AC\n{AC}", "")]
    without_tools = replace(with_fields(auxiliary_text="Join AC."), solution=REASONING, tools=False)
    assert (await hints(without_tools, geometry_sandbox))[0] == ("Join AC.",)
    assert not hints.has_source(PROBLEM)


async def test_a_trace_gives_hints_only_to_the_problem_that_it_solves(hints, geometry_sandbox, tmp_path):
    def trace(question, *replies):
        turns = [message for reply in replies for message in (Message("assistant", (reply,)), Message("tool", ("ok",)))]
        return Trace("p", "interleaved", (Message("user", (question,)), *turns[:-1]))

    ending = "<answer>4√2</answer>"
    traces = [
        trace("Another question.", BD, ending),
        trace(PROBLEM.question, ending),
        trace(PROBLEM.question, AC, ending),
    ]
    write_traces(traces, tmp_path / "traces.jsonl")
    in_a_mixture, other = replace(PROBLEM, id="mine/p", source="mine"), replace(PROBLEM, id="q")
    found = with_traces([in_a_mixture, other], [str(tmp_path / "traces.jsonl")])
    assert [await hints(problem, geometry_sandbox) for problem in found] == [[(AC, "")], []]


async def test_most_generated_problems_have_hints_and_none_states_its_answer(geometry_sandbox):
    import re

    config = load_config("tiny", ["data.generator=textbook", "rollout.max_turns=8"])
    task = load_task(config)
    problems = [problem for problem in task.problems(24, 0, "train") if str(problem.answer).isdigit()]
    found = [await hints_of(config, task)(problem, geometry_sandbox) for problem in problems]
    assert sum(map(bool, found)) > 0.8 * len(problems) > 0
    for problem, ladder in zip(problems, found, strict=True):
        assert not re.search(rf"(?<![\w.]){problem.answer}(?!\d|\.\d)", " ".join(map("".join, ladder)))
