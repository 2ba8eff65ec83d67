"""A problem looks the same in training, evaluation and serving, and with tools or without."""

import asyncio
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from metareason_rl.data.problems import load_problems
from metareason_rl.data.traces import TraceFiles, replay
from metareason_rl.figures.figure import Figure
from metareason_rl.figures.printing import Print
from metareason_rl.figures.view import FONTS
from metareason_rl.geometry.generators import textbook
from metareason_rl.launch.settings import load_config
from metareason_rl.launch.tasks import load_task
from metareason_rl.runs.trajectory_files import read_trajectories
from metareason_rl.task import Services
from rollouts.messages import CALL_OPEN
from rollouts.sandbox import Sandbox, SandboxTimeout
from tests.defaults.small import read, remote, write
from tests.metareason_rl.geometry.pictures import triangle
from tests.metareason_rl.geometry.stand_ins import ALTITUDE, playing
from tests.mock_endpoint import MockEndpoint

QUESTION = {"id": "p", "question": "Find the area.", "answer": "12"}


async def shown(task, problem, turns, sandbox):
    """The pixels of each picture in an episode, after the preparation that every command and the server do."""
    problem = await task.prepare(problem, Services(sandbox, remember=False))
    trace, _ = await replay(problem, task.environment(problem, sandbox), turns)
    return [np.asarray(picture.open(), int) for message in trace.messages for picture in message.pictures]


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "count", "least"), [("tiny", 36, 35), ("qwen3vl-2b-1gpu", 8, 6)])
def test_a_saved_picture_that_is_served_bare_is_shown_and_drawn_on_as_in_training(metareason, preset, count, least):
    words = [] if preset == "tiny" else ["data.generator=textbook"]
    metareason("data", "generate", "--config", preset, *words, "-n", count, "--split", "eval", "-o", "made.jsonl")
    task = load_task(load_config(preset, words))

    async def is_alike(made, saved):
        turns = made.extra["turns"]
        trained = await shown(task, made, turns, sandbox)
        assert len(trained) == 1 + sum(CALL_OPEN in turn for turn in turns)
        from_file = await shown(task, replace(saved, id="another"), turns, sandbox)
        assert all(np.array_equal(one, other) for one, other in zip(trained, from_file, strict=True))
        served = await shown(task, replace(saved, extra={}), turns, sandbox)
        if [one.shape for one in served] != [one.shape for one in trained]:
            return False
        # The digitiser finds a point to within a pixel, so the edges of what is drawn may differ.
        changed = [(abs(one - other).max(2) > 64).mean() for one, other in zip(trained, served, strict=True)]
        return np.array_equal(trained[0], served[0]) and max(changed) < 0.02

    async def count_alike():
        pairs = zip(task.problems(count, 0, "eval"), load_problems("made.jsonl"), strict=True)
        return sum([await is_alike(*pair) for pair in pairs])

    with task.sandbox(1) as sandbox:
        assert asyncio.run(count_alike()) >= least


def test_generated_pictures_vary_and_a_figure_keeps_its_style_however_it_was_stored():
    figures = [problem.extra["figure"] for problem in textbook.generate(60)]
    prints = [Print.of(Figure.from_json(figure)) for figure in figures]
    assert {one.font for one in prints} == set(FONTS)
    assert len({one.style.size for one in prints}) > 30
    assert np.ptp([one.style.line_width / one.style.size for one in prints]) > 0.002
    for figure, printed in zip(figures, prints, strict=True):
        points = dict(reversed(json.loads(json.dumps(figure))["points"].items()))
        assert Print.of(Figure.from_json(figure | {"points": points}))[1:] == printed[1:]


@pytest.mark.slow
def test_with_tools_and_without_the_policy_gets_the_same_picture(metareason):
    triangle("").image.resize((250, 180), Image.Resampling.LANCZOS).save("small.png")
    solved = {"solution": "It is half of 6 × 4.", "turns": [ALTITUDE, r"<answer>\boxed{12}</answer>"]}
    write("p.jsonl", [QUESTION | solved | {"image": "small.png"}])
    ways = {"both": ["eval.without_tools=true"], "flag": ["--no-tools"], "none": ["geometry.tools=[]"]}
    with MockEndpoint(playing()) as endpoint:
        for name, words in ways.items():
            metareason("eval", "p.jsonl", *remote(endpoint, name), *words)
    openings = [request.body["messages"] for request in endpoint.requests if len(request.body["messages"]) == 2]
    assert sorted("draw_segment" in system["content"] for system, _ in openings) == [False, False, False, True]
    assert len({json.dumps(user) for _, user in openings}) == 1
    [episode] = read_trajectories(Path("none/trajectories/step-000001.jsonl"))
    [picture] = episode.prompt[-1].pictures
    assert picture.open().width == 512

    metareason("data", "traces", "p.jsonl", "-o", "traces.jsonl")
    drawing, text = TraceFiles(["traces.jsonl"])
    assert (drawing.kind, text.kind) == ("interleaved", "text")
    assert drawing.messages[1].pictures == text.messages[1].pictures == (picture,)


@pytest.fixture
def converted(metareason):
    write("p.jsonl", [QUESTION | {"image": str(triangle().save("p.png"))}])
    metareason("data", "convert", "p.jsonl", "-o", "converted.jsonl")
    [row] = read("converted.jsonl")
    assert row["solver_path"] == "digitised_figure"
    return row


def test_a_figure_that_the_user_removed_or_declined_is_not_looked_for(metareason, converted):
    removed = {key: value for key, value in converted.items() if key != "figure"}
    rows = [removed, QUESTION | {"id": "declined", "image": "p.png", "figure": False}, converted | {"id": "kept"}]
    metareason("data", "convert", write("edited.jsonl", rows), "-o", "once.jsonl")
    metareason("data", "convert", "once.jsonl", "-o", "twice.jsonl")
    assert [(row["figure"], row["solver_path"]) for row in read("once.jsonl")] == [
        (False, "text_only"),
        (False, "text_only"),
        (converted["figure"], "digitised_figure"),
    ]
    assert read("twice.jsonl") == read("once.jsonl")


@pytest.mark.parametrize(
    ("move", "cause"),
    [(lambda x, y: [x, 300 - y], "y is counted downwards"), (lambda x, y: [x / 2, y], "not on the ink")],
)
def test_a_figure_that_is_not_on_its_picture_is_refused(metareason, converted, move, cause):
    converted["figure"]["points"] = {name: move(*place) for name, place in converted["figure"]["points"].items()}
    assert cause in metareason("data", "convert", write("edited.jsonl", [converted]), "-o", "out.jsonl", status=2)
    assert not Path("out.jsonl").exists()


@pytest.mark.slow
def test_a_failure_of_the_digitiser_is_counted_and_shown_and_is_not_remembered(metareason, monkeypatch):
    run = Sandbox.run

    async def failing(self, function, *arguments, **options):
        if function.__name__ == "figure_of":
            raise SandboxTimeout("it ran past its deadline")
        return await run(self, function, *arguments, **options)

    write("p.jsonl", [QUESTION | {"question": "Fail once.", "image": str(triangle().save("p.png"))}])
    with MockEndpoint(playing()) as endpoint:
        with monkeypatch.context() as patch:
            patch.setattr(Sandbox, "run", failing)
            metareason("eval", "p.jsonl", *remote(endpoint, "failed"))
        assert "1 of 1 problems have no tools because our preparation failed" in metareason.log
        metareason("eval", "p.jsonl", *remote(endpoint, "sound"))
    assert [read(f"{name}/summary.json")["eval/path/preparation_failed"] for name in ("failed", "sound")] == [1, 0]
