import json
import re

import pytest

from metareason_rl.cli import main
from metareason_rl.config.environments import AVROptions
from metareason_rl.data.traces import TraceFiles, replay
from rollouts.errors import UserError
from tests.metareason_rl.avr.conftest import Here

pytest.importorskip("pybullet")
from metareason_rl.avr.traces import traces_of

pytestmark = pytest.mark.slow


async def test_the_three_kinds_say_what_the_scene_holds(problems, make):
    for problem in problems[:30]:
        caption, views, decision = await traces_of(problem, Here(), AVROptions(picture_size=64))
        assert [trace.kind for trace in (caption, views, decision)] == ["caption", "views", "decision"]
        spots = problem.extra["avr"]["scene"]["spots"]
        things = [f"small {spot['thing']['colour']} {spot['thing']['shape']}" for spot in spots if spot["thing"]]
        for trace in (caption, views):
            named = re.findall(r"a (small \w+ \w+)", trace.messages[-1].text)
            assert all(named.count(thing) <= things.count(thing) for thing in named)
        assert len(views.messages[-2].pictures) == int(problem.level[0])
        assert views.messages[-1].text.endswith(f"\\boxed{{{problem.answer}}}</answer>")

        turns = [message.text for message in decision.messages if message.role == "assistant"]
        assert all("I have not seen" in turn and " would show what is " in turn for turn in turns[:-1])
        again, trajectory = await replay(problem, make(problem), turns)
        assert (again.messages, trajectory.answer) == (decision.messages, (problem.answer,))


def test_the_commands_write_problems_and_traces_that_sft_can_choose_from(tmp_path, capsys):
    made, traces = tmp_path / "scenes.jsonl", tmp_path / "traces.jsonl"
    assert main(["data", "generate", "--config", "avr-tiny", "-n", "5", "-o", str(made)]) == 0
    assert all((tmp_path / json.loads(line)["image"]).is_file() for line in made.read_text().splitlines())
    assert main(["data", "traces", str(made), "--config", "avr-tiny", "-o", str(traces)]) == 0
    assert "5  decision" in capsys.readouterr().out
    assert [trace.kind for trace in TraceFiles([str(traces)], kinds=["views"])] == ["views"] * 5
    with pytest.raises(UserError, match="'decisions', only caption, decision, views"):
        TraceFiles([str(traces)], kinds=["decisions"])
    assert main(["data", "traces", str(made), "-o", str(tmp_path / "geometry.jsonl")]) == 2
    assert main(["train", "--config", "tiny", f"data.train={made}"]) == 2
    assert "is a tabletop scene" in capsys.readouterr().err
