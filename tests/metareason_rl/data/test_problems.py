import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from metareason_rl.cli import main
from metareason_rl.data.importers import pictures
from metareason_rl.data.problems import load_problems, write_problems
from rollouts.errors import UserError
from rollouts.trajectory import Problem

FIGURE = {"points": {"A": [0, 0], "B": [4.5, 0]}, "shapes": [{"type": "segment", "points": ["A", "B"]}]}


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("METAREASON_HOME", str(tmp_path / "home"))
    Image.new("RGB", (30, 20), "red").save(tmp_path / "red.png")
    Image.new("RGB", (10, 40), "blue").save(tmp_path / "blue.jpg")

    def load(*rows, columns=None):
        lines = (json.dumps({"question": "Find x.", "answer": "3"} | row) for row in rows)
        (tmp_path / "in.jsonl").write_text("\n".join(lines))
        return load_problems(str(tmp_path / "in.jsonl"), columns)

    return load


def test_every_field_survives_writing_and_moving(load, tmp_path):
    full = {
        "id": 7,
        "image": "red.png",
        "figure": FIGURE,
        "choices": ["A. 3", "B. 4"],
        "level": 2,
        "mine": {"a": [1.5]},
    }
    problems = load(
        full, {"answer": [1, "2"], "level": None, "difficulty": "hard"}, {"answer": None, "note": "a\u2028b"}
    )
    extra = {"figure": FIGURE, "mine": {"a": [1.5]}}
    assert problems == [
        Problem("7", "Find x.", "3", str(tmp_path / "red.png"), ("3", "4"), level="2", extra=extra),
        Problem("row-2", "Find x.", ("1", "2"), level="hard"),
        Problem("row-3", "Find x.", None, extra={"note": "a\u2028b"}),
    ]
    assert write_problems(problems, out := tmp_path / "new" / "out.jsonl") == 3
    assert [json.loads(line).get("image") for line in out.read_text().splitlines()] == ["../red.png", None, None]
    assert load_problems(str(out)) == problems
    shutil.copytree(tmp_path, moved := tmp_path.with_name(tmp_path.name + "-moved"))
    assert load_problems(str(moved / "new" / "out.jsonl"))[0].image == str(moved / "red.png")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"question": " "}, "question is empty"),
        ({"question": "x" * 100_001}, "the limit is 100,000"),
        ({"answer": ""}, "answer is blank"),
        ({"answer": float("nan")}, "answer is blank"),
        ({"answer": ["1", None]}, "answer is blank"),
        ({"answer": {"x": 1}}, "must be text"),
        ({"answer": "\frac12"}, "backslash twice"),
        ({"answer": "D", "choices": ["1", "2"]}, "only 2 choices"),
        ({"answer": 1, "choices": ["30", "40"]}, "give the letter"),
        ({"choices": "1 or 2"}, "must be a list"),
        ({"image": "gone.png"}, "no such file"),
        ({"image": "in.jsonl"}, "not a picture"),
        ({"image": "https://pictures.invalid/a.png"}, "is a URL"),
        ({"image": ["red.png"] * 17}, "limit of 16"),
        ({"figure": {**FIGURE, "points": {"A": [0, 0]}}}, "figure: .*'B'"),
    ],
)
def test_a_bad_row_names_file_and_line(load, row, message):
    with pytest.raises(UserError, match=f"in.jsonl, line 2: .*{message}"):
        load({}, row)


@pytest.mark.parametrize("name", ["red.png", "blue.jpg"])
def test_a_picture_cut_short_is_found(load, tmp_path, name):
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-36])
    with pytest.raises(UserError, match=name):
        load({"image": name})


def test_a_picture_past_the_limit(load, monkeypatch):
    monkeypatch.setattr(pictures, "MAX_PIXELS", 599)
    with pytest.raises(UserError, match="599 pixels"):
        load({"image": "red.png"})


def test_several_pictures_become_one(load, capsys):
    with Image.open(load({"images": ["red.png", "blue.jpg"]})[0].image) as joined:
        assert (joined.size, joined.getpixel((5, 5))) == ((56, 40), (255, 0, 0))
        assert joined.getpixel((50, 35))[2] > 250
    assert "several pictures" in capsys.readouterr().err


def test_columns_win_and_what_they_displace_is_kept(load):
    [problem] = load({"body": "Find y.", "meta": {"result": 5}}, columns={"question": "body", "answer": "meta.result"})
    assert (problem.question, problem.answer) == ("Find y.", "5")
    assert problem.extra == {"meta": {"result": 5}, "original_question": "Find x.", "original_answer": "3"}
    with pytest.raises(UserError, match="no column 'nope'"):
        load({}, columns={"answer": "nope"})
    with pytest.raises(UserError, match="'body' is not a field"):
        load({}, columns={"body": "question"})


def test_the_command_leaves_files_whole_when_it_fails(tmp_path, capsys):
    source, out = tmp_path / "in.csv", tmp_path / "out.jsonl"
    source.write_text("body,result\nFind x.,3\n")
    command = ["data", "import", str(source), "--columns", "question=body", "answer=result", "-o"]
    assert main([*command, str(out)]) == 0
    good = out.read_text()
    assert json.loads(good) == {"id": "row-1", "question": "Find x.", "answer": "3"}
    assert main([*command, str(source)]) == main([*command, str(tmp_path)]) == 2
    source.write_text("body,result\nFind y.,4\nFind z.,\n")
    assert main([*command, str(out)]) == 2
    assert "in.csv, line 3" in capsys.readouterr().err
    assert (out.read_text(), sorted(Path.iterdir(tmp_path))) == (good, [source, out])
