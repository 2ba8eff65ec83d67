"""A row is read as its author meant it, or is refused with the cause."""

import base64
import datetime
import json

import numpy as np
import openpyxl
import pytest
from PIL import Image

from metareason_rl.data.pictures import upright
from metareason_rl.data.problems import load_problems
from rollouts.errors import UserError
from tests.support import scribble

PNG = base64.b64encode(scribble(0).png).decode()
FOUR = ("2", "7", "9", "11")


@pytest.fixture
def load(tmp_path):
    for number, name in enumerate(("p.png", "q.png", "r.png")):
        (tmp_path / name).write_bytes(scribble(number).png)

    def load(rows):
        path = tmp_path / ("rows.jsonl" if isinstance(rows, dict) else "rows.tsv" if "\t" in rows else "rows.csv")
        path.write_text(
            json.dumps({"question": "Find y."} | rows if "answer" in rows else rows) if isinstance(rows, dict) else rows
        )
        return load_problems(str(path))

    return load


def pixels(problem):
    return np.asarray(upright(problem, 4096))


@pytest.mark.parametrize(
    "rows",
    [
        "question,Option A,Option B,Option C,Option D,answer\nFind y.,2,7,9,11,C",
        "question,choice1,choice2,choice3,choice4,choice5,answer\nFind y.,2,7,9,11,N/A,C",
        "question,optionA,optionB,optionC,optionD,Correct Option\nFind y.,2,7,9,11,C",
        "Questions,Answers,Choices\nFind y.,C,2|7|9|11",
        "question,answer,options\nFind y.,C,A) 2 B) 7 C) 9 D) 11",
        'question,answer,options\nFind y.,C,"2\n7\n9\n11"',
        {"question": "Find y.\nChoices:\n(A) 2\n(B) 7\n(C) 9\n(D) 11", "answer": "C"},
        {"question": "Find y. A. 2  B. 7  C. 9  D. 11", "answer": "C"},
        {"题目": "Find y.\nA．2 B．7 C．9 D．11", "答案": "<answer> C </answer>"},
    ],
)
def test_choices_are_found(load, rows):
    [problem] = load(rows)
    assert (problem.question, problem.choices, problem.answer, problem.extra) == ("Find y.", FOUR, "C", {})


@pytest.mark.parametrize(
    "question",
    [
        "A line touches the circle at A. A chord ends at B. They meet at C. Find BC.",
        "In the figure:\n(A) Find x.\n(B) Find y.",
        "Two points are given. A) is not a label.",
    ],
)
def test_what_only_looks_like_choices_stays_in_the_question(load, question):
    [problem] = load({"question": question, "answer": "3"})
    assert (problem.question, problem.choices) == (question, None)


@pytest.mark.parametrize(
    "rows",
    [
        "question,answer,img_path\nFind y.,3,p.png",
        "question,answer,scan\nFind y.,3,p.png",
        "Question,Answer,Figure\nFind y.,3,p.png",
        "question,answer,scan,solution_image\nFind y.,3,p.png,q.png",
        {"question": "<image 1> Find y.", "answer": "3", "image_1": "p.png", "image_2": None},
        f"index\tquestion\tanswer\timage\n4\tFind y.\t3\t5\n5\tFind y.\t3\t{PNG}",
        {
            "messages": [{"role": "user", "content": "<image>Find y."}, {"role": "assistant", "content": "3"}],
            "images": ["p.png"],
        },
        {
            "messages": [{"role": "user", "content": "Find y.<image>"}],
            "solution": "<answer>3</answer>",
            "images": [PNG],
        },
        {
            "conversations": [
                {"from": "human", "value": "<image>\nFind y."},
                {"from": "gpt", "value": r"Half of 6 is 3, so $y = \boxed{3}$."},
            ],
            "image": "p.png",
        },
        {"instruction": "Find y.", "input": "", "output": "We halve the side. The answer is 3.", "images": ["p.png"]},
        {
            "problem": "Find y.",
            "solution": "<think>Hm.</think><answer> 3 </answer>",
            "image": f"data:image/png;base64,{PNG}",
        },
    ],
    ids=lambda rows: str(rows)[:50],
)
def test_the_picture_and_the_answer_are_found(load, rows):
    for problem in load(rows):
        assert (problem.question, problem.answer) == ("Find y.", "3")
        assert (pixels(problem) == np.asarray(scribble(0).open())).all()


@pytest.mark.parametrize(
    ("rows", "answers"),
    [
        ("question;answer\nx;6,25\ny;1.250,5\nz;2,5 cm\nw;(1,2)", ["6.25", "1250.5", "2.5 cm", "(1,2)"]),
        ('question,answer\nx,"1,250"\ny,"0,125"\nz,"3, 4"\nw,1.25', ["1,250", "0.125", "3, 4", "1.25"]),
        ("question,answer,image\nx,1/2,N/A\ny,3-4,-\nz,1:2:3,None", ["1/2", "3-4", "1:2:3"]),
        ("question,answer,choices\nx,None,One|None", ["None"]),
    ],
)
def test_values(load, rows, answers):
    assert [(problem.answer, problem.image) for problem in load(rows)] == [(answer, None) for answer in answers]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("question\tanswer\nx\t6,25", "may mark decimals or a list"),
        ('question,answer,A,B,C\nx,A,"6,25 cm",1,2', "may mark decimals or a list"),
        ("question;answer\nx;2.125\ny;6,25", "line 3: the point in 2.125, beside 6,25,"),
        ("question;answer\nx;6,25\ny;2.125", "may mark decimals or thousands"),
        *(
            (f"question,answer\nx,{cell}", "a date or a time")
            for cell in ("4-Mar", "3/4/2025", "2025-03-04", "3:04", "3月4日")
        ),
        *((f"question,answer\nx,{cell}", "the answer is blank") for cell in ("NA", "None", "-", "—")),
        ({"question": "Is PQ \neq RS?", "answer": "1"}, "backslash twice"),
        ({"answer": "4\text{ m}"}, "backslash twice"),
        ({"answer": "\\left(1\right)"}, "backslash twice"),
        ({"answer": "B"}, "the letter B, but the row has no choices"),
        ("question,answer,image,v1,v2,v3\nx,B,p.png,1,2,3", "if they are in v1, v2, v3"),
        ({"question": "<image 1> Find y.", "answer": "1"}, "has no picture"),
        ({"question": "<image 1> or <image 3>?", "answer": "1", "images": ["p.png", "q.png"]}, "marks 3 pictures"),
        ("question,answer,left,right\nx,1,p.png,q.png", "could be the image"),
        ("question,answer,img_name\nx,1,absent.png", "no such file"),
        (
            {
                "messages": [
                    {"role": "user", "content": "x"},
                    {"role": "assistant", "content": "We go round and round."},
                ]
            },
            "no clear answer",
        ),
        ({"messages": [{"role": "user", "content": "x"}] * 2}, "one user message"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_what_is_ambiguous_is_refused(load, rows, cause):
    with pytest.raises(UserError, match=cause):
        load(rows)


def test_a_letter_may_name_a_point(load):
    assert load({"question": "Which vertex of ABC is obtuse?", "answer": "B"})[0].answer == "B"


def test_pictures_that_the_text_tells_apart_get_captions(load):
    question = "Which is the mirror image of <image>?\nA. <image>\nB. <image>"
    [problem] = load({"question": question, "answer": "B", "images": ["p.png", "q.png", "r.png"]})
    assert problem.question == "Which is the mirror image of [Picture 1]?"
    assert problem.choices == ("[Picture 2]", "[Picture 3]")
    captions = pixels(problem)[: -scribble(0).open().height].min((0, 2)) < 128
    assert all(third.any() for third in np.array_split(captions, 3))


def test_a_spreadsheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the set"])
    sheet = book.create_sheet("Problems")
    for row in (
        ["EvalSet"],
        ["ID", "Question", "Answer"],
        [1, "Find x.", "3√2"],
        [],
        [2, "Find y.", 0.1 + 0.2],
        [3, "z", 12],
    ):
        sheet.append(row)
    book.save(path := tmp_path / "set.xlsx")
    assert [(p.id, p.answer) for p in load_problems(str(path))] == [("1", "3√2"), ("2", "0.3"), ("3", "12")]

    book.copy_worksheet(sheet).append([4, "w", datetime.date(2025, 3, 4)])
    book.save(path)
    assert len(load_problems(f"{path}@Problems")) == 3
    for source, cause in ((path, "name one, as in"), (f"{path}@Problems Copy", "row 7: the answer 2025-03-04")):
        with pytest.raises(UserError, match=cause):
            load_problems(str(source))


LINE = np.ones((20, 30))
LINE[10] = 0


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("deep.png", Image.fromarray((4000 + LINE * 61535).astype(np.uint16))),
        ("twelve.png", Image.fromarray((LINE * 4095).astype(np.uint16))),
        ("big.tiff", Image.frombytes("I;16B", (30, 20), (LINE * 65535).astype(">u2").tobytes())),
        ("float.tiff", Image.fromarray(LINE.astype(np.float32))),
        ("chalk.png", Image.fromarray(np.dstack([LINE * 0 + 255, 255 - 255 * LINE]).astype(np.uint8))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_line_is_dark_on_white_however_it_was_saved(load, tmp_path, name, image, count):
    image.save(tmp_path / name)
    grey = pixels(load({"answer": "1", "images": [name] * count})[0])[:, :30, 0]
    assert ((grey > 128) == LINE).all()


def test_a_blank_picture_is_announced(load, tmp_path, capsys):
    Image.new("RGBA", (9, 9)).save(tmp_path / "clear.png")
    load({"answer": "1", "image": "clear.png"})
    assert "the picture is blank" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["a.png", "a.webp"])
def test_a_picture_that_could_not_be_shown_is_refused_at_once(load, tmp_path, name):
    scribble(0).open().save(tmp_path / name, exif=b"Exif\0\0not a TIFF header")
    with pytest.raises(UserError, match="cannot be read"):
        load({"answer": "1", "image": name})
