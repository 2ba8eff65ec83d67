import asyncio
import re

import numpy as np
import pytest
from PIL import Image
from pydantic import ValidationError

from metareason_rl.config.environments import GeometryOptions
from metareason_rl.figures.figure import Figure
from metareason_rl.figures.render import render
from metareason_rl.geometry.environment import PRELOAD, GeometryEnvironment
from metareason_rl.geometry.tool_calls import format_call
from rollouts.errors import BadProblem, UserError
from rollouts.sandbox import Sandbox, SandboxTimeout
from rollouts.trajectory import Problem, StopReason

JOIN = format_call("draw_segment", {"start": "C", "end": "M"})
DROP = format_call(
    "draw_perpendicular_to_linear", {"point": "C", "linear": {"type": "line", "points": ["A", "B"]}, "name": "H"}
)


class Watched:
    """The real sandbox, counting its trips and failing on request."""

    def __init__(self, sandbox):
        self.sandbox, self.trips, self.error = sandbox, 0, None

    async def run(self, *arguments):
        self.trips += 1
        if self.error:
            raise self.error
        return await self.sandbox.run(*arguments)


@pytest.fixture(scope="module")
def real_sandbox():
    with Sandbox(1, timeout=30, preload=PRELOAD) as sandbox:
        yield sandbox


@pytest.fixture
def sandbox(real_sandbox):
    return Watched(real_sandbox)


@pytest.fixture
def make(sandbox, triangle):
    def make(options=None, figure=triangle, answer="4", **fields):
        problem = Problem("p1", "Find CM.", answer, extra={"figure": figure}, **fields)
        return GeometryEnvironment(problem, sandbox, GeometryOptions(**options or {}))

    return make


async def test_the_opening_shows_the_original_then_the_render_then_the_question(make, triangle, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # Taken with the camera on its side.
    Image.new("RGB", (400, 200)).save(path := tmp_path / "a.jpg", exif=exif)
    opening = await make(
        {"max_picture_size": 100, "redraw": True}, image=str(path), choices=("4", "5"), answer=("4", "5")
    ).open()
    system, user = opening.messages
    original, picture, question = user.content
    assert (system.role, user.role) == ("system", "user")
    assert "<answer>\\boxed{...}</answer>" in system.text
    assert not re.search(r"\d", system.text)
    assert original.open().size == (50, 100)
    assert np.array_equal(picture.open(), render(Figure.from_json(triangle)))
    assert question.startswith("Find CM.\nA. 4\nB. 5\nThis problem has 2 parts.")
    assert len(opening.tools) == 3
    assert (await make({"show_original": False, "redraw": True}, image=str(path)).open()).messages[1].pictures == (
        picture,
    )


@pytest.mark.parametrize(
    ("mode", "color", "grey"), [("RGBA", (0, 0, 0, 0), 255), ("I;16", 128 * 257, 128), ("1", 1, 255)]
)
async def test_originals_in_other_modes_look_as_they_do_on_paper(make, tmp_path, mode, color, grey):
    Image.new(mode, (8, 8), color).save(path := tmp_path / "a.png")
    (picture,) = (await make(figure=None, image=str(path)).open()).messages[1].pictures
    assert picture.open().getpixel((0, 0)) == (grey,) * 3


async def test_bad_problems_are_named(make, tmp_path):
    (tmp_path / "text.png").write_text("not a picture")
    for name in "missing.png", "text.png":
        with pytest.raises(UserError, match=f"problem p1: .*{name}"):
            await make(image=str(tmp_path / name)).open()
    with pytest.raises(UserError, match="problem p1: figure: points"):
        make(figure={"points": []})


@pytest.mark.parametrize(("setting", "pictures"), [({"figure": None}, 0), ({"options": {"tools": []}}, 1)])
async def test_without_a_figure_or_tools_reasoning_is_text_only(make, setting, pictures):
    environment = make(**setting)
    opening = await environment.open()
    assert opening.tools == ()
    assert "tool" not in opening.messages[0].text
    assert len(opening.messages[1].pictures) == pictures
    (call,) = (await environment.step(JOIN)).calls
    assert (call.ok, call.message) == (False, "There are no tools for this problem. Go on in text.")


async def test_an_empty_prompt_file_means_no_system_message(make, tmp_path):
    (path := tmp_path / "prompt.txt").write_text("\n")
    assert [message.role for message in (await make({"system_prompt": str(path)}).open()).messages] == ["user"]


@pytest.mark.parametrize("options", [{"tools": ["draw_ray"]}, {"render": {"size": 9}}])
def test_bad_options_are_refused_at_once(options):
    with pytest.raises(ValidationError, match=next(iter(options))):
        GeometryOptions(**options)


async def test_a_group_shares_one_render_even_if_a_sample_is_cancelled(make, sandbox):
    tasks = [asyncio.create_task(make({"render": {"size": 200}}).open()) for _ in range(4)]
    await asyncio.sleep(0)
    tasks[0].cancel()
    openings = await asyncio.gather(*tasks[1:])
    assert len({id(opening.messages[1].pictures[0]) for opening in openings}) == 1
    assert sandbox.trips == 1


async def test_a_failed_opening_stops_the_run_and_is_not_cached(make, sandbox):
    sandbox.error = SandboxTimeout("too slow")
    with pytest.raises(BadProblem, match="problem p1"):
        await make({"render": {"size": 201}, "redraw": True}).open()
    sandbox.error = None
    assert (await make({"render": {"size": 201}, "redraw": True}).open()).messages[1].pictures[0].open().width == 201


async def test_a_figure_is_printed_once_and_drawn_on_in_its_own_units(make):
    environment = make({"print_size": 256})
    [before] = (await environment.open()).messages[-1].pictures
    step = await environment.step(DROP)
    [after] = step.observation[-1].pictures
    assert before.open().width == after.open().width == 512
    assert 0 < (np.asarray(before.open()) != np.asarray(after.open())).any(2).mean() < 0.02
    assert step.info["figure"]["points"]["H"] == [2, 0]


async def test_calls_apply_in_order_in_one_trip_with_one_picture(make, sandbox):
    environment = make({"redraw": True})
    onwards = format_call("draw_segment", {"start": "H", "end": "D"})
    step = await environment.step(DROP + "<tool_call>{</tool_call>" + onwards + onwards + "\\boxed{4}")
    assert [call.ok for call in step.calls] == [True, False, True, False]
    assert (step.stop, step.answer, sandbox.trips) == (None, (), 1)
    assert [(message.role, message.text) for message in step.observation] == [("tool", c.message) for c in step.calls]
    assert [len(message.pictures) for message in step.observation] == [0, 0, 0, 1]
    assert step.info["figure"]["points"]["H"] == [2, 0]
    assert np.array_equal(step.observation[-1].pictures[0].open(), render(Figure.from_json(step.info["figure"])))

    again = await environment.step(onwards)
    assert (again.calls[0].ok, again.observation[0].pictures, again.info) == (False, (), {})


async def test_episodes_that_make_the_same_call_share_one_drawing(make, sandbox):
    steps = await asyncio.gather(*(make({"render": {"size": 203}}).step(call) for call in (JOIN, DROP, JOIN)))
    assert sandbox.trips == 2
    assert steps[0] == steps[2] != steps[1]


async def test_limits_on_calls(make):
    environment = make({"max_calls_per_turn": 1, "max_calls": 3})
    first, second = (await environment.step(JOIN + DROP)).calls
    assert (first.ok, second.ok) == (True, False)
    assert "limit" in second.message
    assert (await environment.step(DROP)).calls[0].ok
    step = await environment.step("<tool_call>" * 10**5)
    assert (step.stop, step.observation, len(step.calls)) == (StopReason.CALL_LIMIT, (), 1)


async def test_a_sandbox_error_is_a_refusal(make, sandbox):
    environment = make({"render": {"size": 202}})  # a size of its own, so that no earlier drawing serves
    sandbox.error = SandboxTimeout("too slow")
    step = await environment.step(JOIN)
    assert (step.calls[0].ok, step.stop, step.info) == (False, None, {})
    sandbox.error = None
    assert (await environment.step(JOIN)).calls[0].ok


@pytest.mark.parametrize(
    ("text", "stop", "answer"),
    [("So <answer>\\boxed{4}</answer>", StopReason.ANSWERED, ("4",)), ("It is 4.\ud800", StopReason.NO_ANSWER, ())],
    ids=["answer", "none"],
)
async def test_a_turn_without_calls_ends_the_episode(make, text, stop, answer):
    step = await make().step(text)
    assert (step.stop, step.answer, step.observation) == (stop, answer, ())
