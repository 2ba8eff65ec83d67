"""Every branch of the pipeline, through `solve` and `data convert`."""

import json
from html.parser import HTMLParser

import pytest

from metareason_rl import RunError, UserError, solve
from metareason_rl.cli import main
from metareason_rl.data.problems import load_problems
from metareason_rl.figures.figure import Figure
from metareason_rl.geometry.topology import same_figure
from tests.metareason_rl.geometry.stand_ins import TRIANGLE, playing, role_of, save_triangle
from tests.mock_endpoint import MockEndpoint, failure

pytestmark = pytest.mark.slow
C, J, R = "converter", "figure_judge", "reasoner"


@pytest.fixture
def picture(tmp_path):
    return save_triangle(tmp_path / "triangle.png")


def remote(endpoint):
    converter = f"converter={{model: stand-in, url: '{endpoint.url}'}}"
    return ["model.name=stand-in", f"model.url={endpoint.url}", converter, "geometry.digitise=false"]


@pytest.mark.parametrize(
    ("model", "path", "reason", "asked"),
    [
        (playing(), "converted_figure", "topology matches", [C, J, R, R]),
        (playing(topology=False, constraints=True), "converted_figure", "text's constraints", [C, J, J, R, R]),
        (playing(topology=False), "text_only", "was rejected", [C, J, J, R]),
        (playing(figure=json.dumps(TRIANGLE | {"shapes": TRIANGLE["shapes"][:2]})), "text_only", "not fit", [C, R]),
        (playing(figure="{}"), "text_only", "even after a repair", [C, C, R]),
    ],
)
def test_a_picture_takes_the_path_that_the_converter_and_its_judge_decide(picture, model, path, reason, asked):
    with MockEndpoint(model) as endpoint:
        solution = solve("Find the area of ABC.", picture, settings=remote(endpoint))
    assert (solution.path, solution.answer) == (path, ("12",))
    assert reason in solution.reason
    assert list(map(role_of, endpoint.requests)) == asked
    assert [call.ok for call in solution.trajectory.calls] == [True] * (path != "text_only")
    assert len(endpoint.requests[asked.index(R)].pictures) == 1
    assert all(len(request.pictures) == 2 for request in endpoint.requests if role_of(request) == J)


async def test_no_picture_and_a_given_figure_need_no_converter(picture):
    """Under a running loop, as in a notebook."""
    with MockEndpoint(playing()) as endpoint:
        bare = solve("Find the area.", settings=remote(endpoint))
        given = solve("Find the area.", picture, figure=TRIANGLE, settings=remote(endpoint))
        unnamed = solve("Find the area.", picture, settings=[*remote(endpoint), "converter=null"])
        ablated = solve("Find the area.", picture, settings=[*remote(endpoint), "converter=null", "geometry.tools=[]"])
    assert (bare.path, bare.reason) == ("text_only", "there is no picture")
    assert (given.path, len(given.trajectory.calls)) == ("given_figure", 1)
    assert (unnamed.path, "geometry.digitise is off" in unnamed.reason) == ("text_only", True)
    assert (ablated.path, ablated.reason) == ("text_only", "the tools are off")
    assert set(map(role_of, endpoint.requests)) == {R}


def test_each_role_has_its_own_model_and_prompt(picture, tmp_path):
    (tmp_path / "strict.txt").write_text("Be strict.")
    with MockEndpoint(playing()) as first, MockEndpoint(playing()) as second:
        own = [
            f"figure_judge.url={second.url}",
            "figure_judge.model=critic",
            f"figure_judge.prompt={tmp_path}/strict.txt",
        ]
        solve("Find the area.", picture, settings=remote(first) + own)
    assert list(map(role_of, first.requests)) == [C, R, R]
    [request] = second.requests
    assert (request.body["model"], request.body["messages"][0]["content"]) == ("critic", "Be strict.")


def test_a_judge_that_cannot_read_the_figure_rejects_it_and_one_that_babbles_is_an_outage(picture):
    def judging(reply):
        return lambda request: reply if role_of(request) == J else playing()(request)

    with MockEndpoint(judging(failure(400, "This model's maximum context length is 9 tokens"))) as endpoint:
        assert "too long" in solve("Find the area.", picture, settings=remote(endpoint)).reason
        endpoint.handler = judging("Looks fine!")
        with pytest.raises(RunError, match="not a verdict"):
            solve("Find the area.", picture, settings=remote(endpoint))


def test_mistakes_show_before_a_model_is_loaded(tmp_path):
    absent = ["model.name=nobody/nothing"]
    with pytest.raises(UserError, match="is not a file"):
        solve("Find x.", tmp_path / "missing.png", settings=absent)
    with pytest.raises(UserError, match="figure"):
        solve("Find x.", figure={"points": {}}, settings=absent)


def test_the_command_shows_each_turn_and_its_page_keeps_text_as_text(picture, tmp_path, capsys):
    markup = "<script>alert(1)</script><img src=x onerror=alert(2)>"
    with MockEndpoint(playing(answer=f"\x1b[2J{markup}")) as endpoint:
        words = [
            "solve",
            "--image",
            str(picture),
            f"AB=6 {markup}",
            "-o",
            str(tmp_path / "out.html"),
            *remote(endpoint),
        ]
        assert main(words) == 0
    shown = capsys.readouterr().out
    assert (
        shown.index("[converted_figure")
        < shown.index("Drop the altitude")
        < shown.index("[drawn")
        < shown.index("Answer")
    )
    assert "\x1b" not in shown

    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = (
        lambda tag, attributes: tags.append((tag, dict(attributes))),
        texts.append,
    )
    parser.feed((tmp_path / "out.html").read_text())
    assert "script" not in [tag for tag, _ in tags]
    assert [attributes["src"][:15] for tag, attributes in tags if tag == "img"] == ["data:image/png;"] * 2
    assert f"AB=6 {markup}" in "".join(texts)


def test_convert_keeps_every_problem_and_resumes(picture, tmp_path):
    rows = [{"id": name, "question": name, "answer": "12", "image": picture.name} for name in ("good", "bad")]
    rows += [{"id": "words", "question": "words", "answer": "1"}, rows[0] | {"id": "known", "figure": TRIANGLE}]
    source, output = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    source.write_text("".join(json.dumps(row) + "\n" for row in rows))
    with MockEndpoint(lambda request: playing(topology='"bad"' not in request.text)(request)) as endpoint:
        words = [
            "data",
            "convert",
            str(source),
            "-o",
            str(output),
            "converter.model=m",
            "geometry.digitise=false",
            f"converter.url={endpoint.url}",
        ]
        assert main(words) == main(words) == 0
    assert len(endpoint.requests) == 4
    problems = load_problems(str(output))
    assert [p.extra["solver_path"] for p in problems] == ["converted_figure", "text_only", "text_only", "given_figure"]
    assert same_figure(Figure.from_json(problems[0].extra["figure"]), Figure.from_json(TRIANGLE))
    assert "figure" not in problems[1].extra


def test_the_converter_gets_only_what_the_digitiser_rejects(picture):
    with MockEndpoint(playing()) as endpoint:
        settings = [*remote(endpoint), "geometry.digitise=true"]
        assert solve("Find the area of ABC.", picture, settings=settings).path == "digitised_figure"
        assert list(map(role_of, endpoint.requests)) == [R, R]
        assert "the converter's figure" in solve("Find AZ.", picture, settings=settings).reason
