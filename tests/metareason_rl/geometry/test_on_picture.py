"""Drawing on a problem's own picture, from the commands down."""

import json

import numpy as np
import pytest
from PIL import Image

from metareason_rl.config.environments import GeometryOptions
from metareason_rl.data.problems import load_problems
from metareason_rl.data.traces import TraceFiles
from metareason_rl.figures import toolbox
from metareason_rl.figures.figure import Figure
from metareason_rl.figures.render import render
from metareason_rl.geometry.environment import GeometryEnvironment
from metareason_rl.geometry.traces.chinese_constructions import Irregular, calls_of
from rollouts.errors import BadProblem
from rollouts.trajectory import Problem
from tests.defaults.small import read, remote, train, write
from tests.metareason_rl.geometry.pictures import TRIANGLE, triangle
from tests.metareason_rl.geometry.stand_ins import ALTITUDE, playing, role_of
from tests.mock_endpoint import MockEndpoint

FIGURE = {
    "points": {name: [place.real, place.imag] for name, place in TRIANGLE.items()},
    "shapes": [{"type": "segment", "points": list(side)} for side in ("AB", "BC", "CA")],
    "picture": [400, 300],
}


def drawn(picture, *calls, **fields):
    figure = Figure.from_json(FIGURE | fields)
    for name, arguments in calls:
        figure, ok, message = toolbox.apply(figure, {"name": name, "arguments": arguments}, tuple(toolbox.TOOLS))
        assert ok, message
    return np.asarray(render(figure, picture=picture), int)


def perpendicular(point, side):
    return "draw_perpendicular_to_linear", {
        "point": point,
        "linear": {"type": "line", "points": list(side)},
        "name": "P",
    }


def test_only_what_is_added_is_drawn_and_a_new_name_keeps_clear_of_the_ink():
    page = triangle()
    page.text(150 + 33j, "12 cm")
    plain = np.asarray(page.image, int)
    assert (drawn(page.image) == plain).all()

    after = drawn(page.image, perpendicular("C", "AB"))
    red = after[..., 0] - after[..., 1] > 100
    assert set(np.nonzero(red)[1]) <= {148, 149, 150, 151}
    assert red.any(1).sum() > 100
    name = (plain.min(2) - after.max(2) > 100) & (
        abs(np.indices(red.shape)[1] + 1j * np.indices(red.shape)[0] - (150 + 250j)) > 5
    )
    rows, columns = np.nonzero(name)
    assert plain[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1].min() > 200
    assert abs(complex(columns.mean(), rows.mean()) - (150 + 250j)) < 35


def test_the_canvas_grows_when_a_construction_leaves_it():
    picture = triangle().image
    after = drawn(picture, ("draw_circle", {"center": "C", "through": "A"}))
    assert after.shape[0] > 300
    red = np.argwhere(after[..., 0] - after[..., 1] > 100)
    assert (red.min(0) > 0).all()
    assert (red.max(0) < np.array(after.shape[:2]) - 1).all()
    assert np.ptp(red[:, 0]) == pytest.approx(2 * abs(TRIANGLE["C"] - TRIANGLE["A"]), abs=6)


async def test_an_episode_opens_with_one_picture_which_is_enlarged_and_then_drawn_on(geometry_sandbox, tmp_path):
    path = str(triangle().save(tmp_path / "p.png"))
    environment = GeometryEnvironment(
        Problem("p", "?", "1", path, extra={"figure": FIGURE}), geometry_sandbox, GeometryOptions()
    )
    [before] = (await environment.open()).messages[-1].pictures
    [after] = (await environment.step(ALTITUDE)).observation[-1].pictures
    assert before.open().size == after.open().size == (512, 384)
    assert 0 < (np.asarray(before.open()) != np.asarray(after.open())).any(2).mean() < 0.01

    other = Problem("p", "?", "1", path, extra={"figure": FIGURE | {"picture": [300, 400]}})
    with pytest.raises(BadProblem, match="lies on a picture of 300 × 400"):
        await GeometryEnvironment(other, geometry_sandbox, GeometryOptions()).open()


async def test_a_generated_file_opens_as_problems_made_on_the_spot_do(geometry_sandbox, tmp_path):
    from metareason_rl.cli import main
    from metareason_rl.geometry.generators.textbook import generate

    assert main(["data", "generate", "-n", "1", "-o", str(tmp_path / "made.jsonl")]) == 0
    pair = *load_problems(str(tmp_path / "made.jsonl")), *generate(1)
    saved, fresh = [await GeometryEnvironment(one, geometry_sandbox, GeometryOptions()).open() for one in pair]
    assert saved == fresh


def test_draw_takes_the_picture(metareason):
    words = [
        "draw",
        write("figure.json", [FIGURE | {"written": ["C"]}]),
        "--image",
        triangle("AB").save("p.png"),
        "-o",
        "out.png",
    ]
    assert json.loads(metareason(*words))["figure"]["written"] == ["C"]
    corner = (slice(0, 58), slice(160, 225))
    assert (
        np.asarray(Image.open("out.png"))[corner].min()
        < 100
        < np.asarray(triangle("AB").image.resize((512, 384)))[corner].min()
    )


@pytest.fixture
def data(metareason):
    Image.new("L", (200, 200), "white").save("blank.png")
    solved = {"solution": "由面积得12。", "auxiliary_text": "过点C作CD⊥AB于点D"}
    rows = [{"id": "bare", "image": str(triangle("").save("bare.png"))}, {"id": "blank", "image": "blank.png"}]
    rows.append({"id": "lettered", "image": str(triangle().save("lettered.png")), **solved})
    return write("data.jsonl", [row | {"question": "Find the area.", "answer": "12"} for row in rows])


@pytest.mark.slow
def test_convert_needs_no_model_and_writes_every_problem(metareason, data, monkeypatch):
    assert "the picture is blank" in metareason("data", "convert", data, "-o", "out.jsonl")
    assert [row.get("figure", {}).get("written") for row in read("out.jsonl")] == [["A", "B", "C"], None, None]
    monkeypatch.setattr("metareason_rl.geometry.run_digitiser._run", None)  # so only the cache can answer
    metareason("data", "convert", data, "-o", "again.jsonl")
    assert read("again.jsonl") == read("out.jsonl")


@pytest.mark.slow
def test_pictures_are_digitised_for_evaluation_and_only_the_rest_go_to_the_converter(metareason, data):
    with MockEndpoint(playing()) as endpoint:
        metareason("eval", data, *remote(endpoint, "out"), "converter.model=m", f"converter.url={endpoint.url}")
    assert "2 of the 3 problems of data.eval (67%) can be drawn on" in metareason.log
    assert [role_of(request) for request in endpoint.requests if role_of(request) != "reasoner"] == ["converter"]
    assert [row["path"] for row in read("out/results.jsonl")] == ["digitised_figure", "text_only", "digitised_figure"]
    assert (read("out/summary.json")["eval/tool_use"], read("out/summary.json")["eval/tools_offered"]) == (1, 2 / 3)


@pytest.mark.slow
def test_a_run_warns_when_few_problems_can_be_drawn_on_and_its_model_keeps_the_setting(metareason, data):
    metareason(*train("run", f"data.train={data}", "data.eval=tiny", "eval.problems=1", "geometry.digitise=false"))
    assert "no tools for most problems of data.train" in metareason.log
    assert {row["tools/use_rate"] for row in read("run/metrics.jsonl")} == {None}
    assert read("run/final/metareason.json")["shown"]["geometry"]["digitise"] is False


@pytest.mark.slow
def test_real_pictures_give_converter_pairs_and_a_written_construction_gives_a_trace(metareason, data):
    metareason("data", "traces", data, "-o", "traces.jsonl")
    pairs = {trace.id: json.loads(trace.messages[-1].text) for trace in TraceFiles(["traces.jsonl"], "converter")}
    assert [[point["name"][:5] for point in pair["points"]] for pair in pairs.values()] == [["point"] * 3, list("ABC")]
    drawing, text = TraceFiles(["traces.jsonl"])
    assert (drawing.kind, text.kind) == ("interleaved", "text")
    assert [len(message.pictures) for message in drawing.messages] == [0, 1, 0, 1, 0]


SQUARE = Figure.from_json(
    {
        "points": {"A": [0, 0], "B": [6, 0], "C": [5, 3], "D": [1, 4]},
        "shapes": [{"type": "segment", "points": list(side)} for side in ("AB", "BC", "CD", "DA")],
    }
)


@pytest.mark.parametrize(
    ("text", "added", "point"),
    [
        ("连接AC、BD，连结AB", 2, None),
        ("过点C作CH⊥AB，垂足为H", 1, 5),
        ("作DH⊥AB于H，则∠DHA=90°", 1, 1),
        ("延长DC交AB的延长线于点H", 2, 17),
        ("延长AB、DC交于点H", 2, 17),
        ("连接AC交BD于H", 2, complex(24, 14.4) / 7),
        ("过A作AH⊥AB交CD的延长线于点H", None, 4.25j),
    ],
)
def test_a_construction_becomes_the_calls_that_make_it(text, added, point):
    figure = SQUARE
    for call in calls_of(text, SQUARE, toolbox.DEFAULT_TOOLS):
        figure = toolbox.apply(figure, call).figure
    assert added in (None, len(figure.shapes) - 4)
    assert figure.points.get("H") == (point and pytest.approx(point))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("在AB上任取点E", "not regular"),
        ("作CE∥AD交AB于E", "tool that is off"),
        ("连接AZ", "refused"),
        ("连接AB", "already"),
    ],
)
def test_other_wording_is_named(text, reason):
    with pytest.raises(Irregular, match=reason):
        calls_of(text, SQUARE, toolbox.DEFAULT_TOOLS)
