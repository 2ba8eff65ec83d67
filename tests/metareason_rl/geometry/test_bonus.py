"""The bonus for drawing is paid only for a new line that the policy saw before it answered."""

import pytest

from metareason_rl.config.environments import GeometryOptions
from metareason_rl.data.traces import replay
from metareason_rl.figures.toolbox import TOOLS
from metareason_rl.geometry.environment import GeometryEnvironment
from metareason_rl.geometry.tool_calls import format_call
from rewards.builtins import metareason, well_formed
from rollouts.trajectory import Problem

# A right angle at K, the short altitude's stub MN, and a diagonal LP that is still to be drawn.
FIGURE = {
    "points": {"K": [0, 0], "L": [8, 0], "P": [0, 6], "M": [3, 0], "N": [3, -1], "Q": [3, -4]},
    "shapes": [{"type": "segment", "points": list(side)} for side in ("KL", "KP", "MN")]
    + [{"type": "line", "points": ["K", "Q"]}],
}
JOIN, ANSWER = format_call("draw_segment", {"start": "L", "end": "P"}), r"<answer>\boxed{10}</answer>"


def at(tool, point, ends):
    return format_call(tool, {"point": point, "linear": {"type": "segment", "points": list(ends)}, "name": "H"})


@pytest.fixture
def play(geometry_sandbox):
    async def play(*turns, answer="10"):
        problem = Problem("p", "Find LP.", answer, extra={"figure": FIGURE})
        world = GeometryEnvironment(problem, geometry_sandbox, GeometryOptions(tools=tuple(TOOLS)))
        return (await replay(problem, world, turns))[1]

    return play


@pytest.mark.parametrize(
    ("first", "calls", "reward"),
    [
        (JOIN, [True], 1.2),
        (at("draw_perpendicular_to_linear", "L", "KL"), [True], 1.2),
        (at("draw_perpendicular_to_linear", "K", "KL"), [False], 1.15),
        (at("draw_perpendicular_to_linear", "M", "KL"), [False], 1.15),
        (at("draw_parallel", "K", "MN"), [True], 1.2),
        (f"It is 10. {ANSWER}\n{JOIN}", [True], 1.15),
        (f"{JOIN}\nSo it is \\boxed{{10.0}}.", [True], 1.15),
        (f"<think>Perhaps {ANSWER}, or I could write {JOIN}.</think>{JOIN}", [True], 1.2),
        (f"One way is {JOIN}, but no.\n</think>\n{ANSWER}", [], 1.15),
        (f"<think>I need no <tool_call>.</think>{ANSWER}", [], 1.15),
    ],
)
async def test_the_bonus(play, first, calls, reward):
    trajectory = await play(first, ANSWER)
    assert (trajectory.answer, [call.ok for call in trajectory.calls]) == (("10",), calls)
    assert (len(trajectory.turns), metareason(trajectory, share=1)) == (1 + bool(calls), pytest.approx(reward))


async def test_a_line_for_a_later_part_is_paid(play):
    trajectory = await play(
        rf"First, \boxed{{6}}. {JOIN}", r"<answer>\boxed{6} \boxed{10}</answer>", answer=("6", "10")
    )
    assert metareason(trajectory, share=1) == pytest.approx(1.2)


@pytest.mark.parametrize(
    ("text", "score"),
    [
        (f"<think>{ANSWER}?</think>{ANSWER}", 1),
        ("<answer>10</answer>", 0),
        (r"<answer>\boxed{10} \boxed{10}</answer>", 0),
    ],
)
async def test_the_format_term_charges_for_a_loose_answer(play, text, score):
    trajectory = await play(text)
    assert (set(trajectory.answer), well_formed(trajectory)) == ({"10"}, score)
