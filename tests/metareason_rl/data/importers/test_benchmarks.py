"""Rows of our own, in the layouts of published benchmarks."""

import base64
import csv
import json
from pathlib import Path

import pyarrow.parquet
import pytest

from metareason_rl.data.problems import load_problems, write_problems
from rollouts.errors import UserError
from tests.support import scribble

PNG = scribble(0).png
EMBEDDED = {"bytes": PNG, "path": None}
ANGLES = ("30°", "45°", "60°")


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Saves rows as `set/data/rows.SUFFIX`, loads them, and checks that they are the same once imported."""
    monkeypatch.setenv("METAREASON_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    for name in ("set/data/t.png", "set/data/t (1).png", "set/images/1.jpg", "set/images/img_7.jpg"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(PNG)

    def load(*rows, suffix="jsonl"):
        path = Path(f"set/data/rows.{suffix}")
        if suffix == "parquet":
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(list(rows)), path)
        elif suffix == "tsv":
            rows = [{"index": n, "image": base64.b64encode(PNG).decode(), **row} for n, row in enumerate(rows, 1)]
            with path.open("w") as file:
                csv.writer(file, delimiter="\t").writerows([rows[0], *(row.values() for row in rows)])
        else:
            path.write_text("\n".join(map(json.dumps, rows)))
        problems = load_problems(str(path))
        write_problems(problems, Path("out.jsonl"))
        assert list(map(content, load_problems("out.jsonl"))) == list(map(content, problems))
        return problems

    return load


def content(problem):
    picture = problem.image and Path(problem.image).read_bytes()
    return problem.question, problem.choices, problem.answer, picture, problem.level, problem.category


@pytest.mark.parametrize(
    ("row", "choices"),
    [
        ({"question": "Which?\nChoices:\nA. Through B.\nB. Through C.\nC. No"}, ("Through B.", "Through C.", "No")),
        ({"question": "Which? A. Through B. B. Through C. C. No"}, ("Through B.", "Through C.", "No")),
        ({"option": "A. 30°;B. 45°; C. 60°"}, ANGLES),
        ({"option": "A. B.;B. C.; C. A"}, ("B.", "C.", "A")),
        ({"answer_choices": list(ANGLES), "answer": "(B)"}, ANGLES),
        ({"question": "Which?\nChoices:\n(A) 30 °\n(B) $45^\\circ$\n(C) 60°", "choices": ANGLES}, ANGLES),
        ({"question": "Which?\nA. 30°\nB. 45°", "choices": ANGLES}, ANGLES),
        ({"question": "Which?\n(A) 30°\n(B) 45°\n(C) 60°", "options": ["A", "B", "C"]}, ANGLES),
        ({"choices": ["1", "N/A"]}, ("1", "N/A")),
    ],
)
def test_choices_are_read_as_written_and_shown_once(load, row, choices):
    [problem] = load({"question": "Which?", "answer": "B"} | row)
    assert (problem.question, problem.choices, problem.answer) == ("Which?", choices, "B")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"question": "Which?\nA. 45°\nB. 30°\nC. 60°", "choices": ANGLES}, "make the two lists equal"),
        ({"answer": "B", "image": "t.png", "variants": "A. 1; B. 2"}, "'variants' may hold its choices"),
        ({"question": "Find x. <img_8>"}, "'img_8': no such file"),
        ({"question": "Find x. ![](https://pictures.invalid/a.jpg?height=5)"}, "is a URL"),
        ({"question": "Find x. ![](gone.png) ![](t.png)", "image": "t.png"}, "'gone.png': no such file"),
        ({"answer": "见解析"}, "is a placeholder"),
        ({"answer": "\frac{1}{2}"}, "backslash twice"),
    ],
)
def test_what_would_be_lost_is_named(load, row, cause):
    with pytest.raises(UserError, match=cause):
        load({"question": "Find x.", "answer": "1"} | row)


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "tsv"])
def test_a_file_that_no_spreadsheet_touched_has_no_dates_or_decimal_commas(load, suffix):
    answers = ["15 decimeters", "03/04/2015", "5 marbles", "10:00", "3:04", "0,125", "2,8", "1.250"]
    problems = load(*({"question": "Find x.", "answer": answer} for answer in answers), suffix=suffix)
    assert [problem.answer for problem in problems] == answers


def test_in_a_csv_file_only_the_rows_in_doubt_are_bad(tmp_path):
    answers = ["15 decimeters", "5 marbles", "10:00", "0,125", "1.250", "7"]
    (tmp_path / "a.csv").write_text("question,answer\n" + "".join(f'x,"{answer}"\n' for answer in answers))
    problems = load_problems(str(tmp_path / "a.csv"), skip_bad_rows=True)
    assert [problem.answer for problem in problems] == [*answers[:3], "0.125", "7"]


@pytest.mark.parametrize(
    "row",
    [
        {"question": "Find x.\n\n![](t.png)"},
        {"question": 'Find x. ![a (b)](t (1).png "title")', "image": "t (1).png"},
        {"question": '<img alt="x" src="t.png" width=3> Find x.'},
        {"question": "Find x. \\includegraphics[width=3cm]{t}"},
        {"question": "Find x.\n<img_7>"},
        {"question": "Find x. <img_8>", "image": "t.png"},
        {"question": "Find x.\n<image1>", "image": "images/1.jpg"},
        {"query": "<image>Find x.", "response": "<answer>7</answer>", "images": ["t.png"]},
    ],
)
def test_a_picture_that_the_text_names_is_read(load, row):
    [problem] = load(row if "query" in row else row | {"answer": "7"})
    assert content(problem)[:4] == ("Find x.", None, "7", PNG)


def test_a_picture_missing_from_its_folder_is_not_taken_from_above(load):
    Path("set/data/images").mkdir()
    with pytest.raises(UserError, match="no such file"):
        load({"question": "Find x.", "answer": "7", "image": "images/1.jpg"})


def test_a_folder_with_a_file_for_each_problem(tmp_path):
    for number in (1, 2, 10):
        (tmp_path / f"{number}.json").write_text(json.dumps({"problem": "Find x.", "answer": number}, indent=1))
    (tmp_path / "2.png").write_bytes(PNG)
    (tmp_path / "3.json").write_text("{")
    problems = load_problems(str(tmp_path), skip_bad_rows=True)
    assert [(p.id, p.answer, bool(p.image)) for p in problems] == [
        ("1", "1", False),
        ("2", "2", True),
        ("10", "10", False),
    ]
    assert problems[0].extra == {"skipped_rows": 1}


def test_mathvista(load):
    row = {"question": "Which?", "choices": ["B", "A"], "answer": "A", "unit": None, "pid": "1"}
    row |= {"question_type": "multi_choice", "answer_type": "text"}
    about = {"task": "geometry", "grade": "college", "category": "math", "context": "diagram"}
    asked = "Hint: Please answer the question and provide the letter.\nQuestion: Which?\nChoices:\n(A) B\n(B) A"
    for suffix, more in (
        ("jsonl", {"image": "images/1.jpg", "metadata": about}),
        ("parquet", {"image": "images/9.jpg", "decoded_image": EMBEDDED, "metadata": about, "query": asked}),
        ("tsv", {"question": asked, "answer_option": "B", **about}),
    ):
        assert content(*load(row | more, suffix=suffix)) == ("Which?", ("B", "A"), "B", PNG, "college", "geometry")
    assert load(row | {"choices": None, "answer": "3", "unit": "g"})[0].question == "Which? (Unit: g)"


@pytest.mark.parametrize(
    ("suffix", "more"), [("jsonl", {"image": "t.png"}), ("parquet", {"image": EMBEDDED}), ("tsv", {})]
)
def test_mathverse_with_the_question_in_the_picture(load, suffix, more):
    row = {"sample_index": "1", "problem_version": "Vision Only", "question": "", "answer": "B"}
    row |= {"question_for_eval": "Find x.\nChoices:\nA:1\nB:2", "metadata": {"subject": "Plane", "subfield": "Angle"}}
    [problem] = load(row | more, suffix=suffix)
    assert problem.id == "1"
    assert content(problem) == ("Answer the question in the picture.", None, "B", PNG, "Vision Only", "Plane")


def test_we_math_repeats_its_ids(load):
    row = {"ID": "2steps_1", "question": "Which?", "option": "A. 30°;B. 45°; C. 60°", "answer": "C"}
    row |= {"knowledge concept": "Angles", "image_path": "t.png"}
    problems = load(row, row, row | {"ID": "2steps_1~2"}, row)
    assert [problem.id for problem in problems] == ["2steps_1", "2steps_1~2", "2steps_1~2~2", "2steps_1~3"]
    assert problems[3].extra["original_id"] == "2steps_1"
    assert content(problems[1]) == ("Which?", ANGLES, "C", PNG, None, "Angles")


def test_olympiadbench(load):
    row = {
        "question": "Find x. <image_1>",
        "context": "ABC is acute.",
        "final_answer": ["$3$,$4$"],
        "subfield": "Plane",
    }
    row |= {"is_multiple_answer": True, "solution": ["See <image_2>."], "subject": "Math"}
    row |= {"image_1": EMBEDDED, "image_2": {"bytes": scribble(1).png, "path": None}, "image_3": None}
    asked, proof = load(row, row | {"final_answer": ["证明题，略"]}, suffix="parquet")
    assert content(asked) == ("ABC is acute.\n\nFind x.", None, ("$3, 4$",), PNG, None, "Plane")
    assert proof.answer is None


@pytest.mark.parametrize(
    ("name", "count", "skipped", "with_choices"),
    [("mathvista", 1000, 0, 540), ("mathverse", 788, 0, 435), ("olympiadbench", 151, 76, 0)],
)
def test_the_published_files_load(shared_data, tmp_path, name, count, skipped, with_choices):
    (tmp_path / "images").mkdir()
    for number in range(1, 1001):
        (tmp_path / f"images/{number}.jpg").write_bytes(PNG)
    source = str(shared_data / "published" / name)
    problems = load_problems(source, skip_bad_rows=bool(skipped), image_root=str(tmp_path))
    assert (len(problems), problems[0].extra.get("skipped_rows", 0)) == (count, skipped)
    assert sum(bool(problem.choices) for problem in problems) == with_choices
    assert all(problem.category for problem in problems)
