import json

import pytest

from metareason_rl.data.problems import load_problems
from rollouts.errors import UserError

FIRST = '{"id": "007", "question": "Find x, or y.", "answer": 8.70}'
SECOND = '{"id": "8", "question": "Prove it.", "answer": null}'


@pytest.fixture
def load(tmp_path):
    def load(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return load_problems(str(tmp_path / name))

    return load


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", f"{FIRST}\n{SECOND}"),
        ("a.json", f"{FIRST}\n{SECOND}"),
        ("a.jsonl", f"[{FIRST},\n{SECOND}]"),
        ("a", f"[{FIRST}, {SECOND}]"),
        ("a.json", f'{{"version": 1, "data": [{FIRST}, {SECOND}]}}'),
        ("a.json", '{"007": {"problem": "Find x, or y.", "answer": 8.70}, "8": {"problem": "Prove it."}}'),
        (
            "a.json",
            '{"id": {"0": "007", "1": 8}, "question": {"0": "Find x, or y.", "1": "Prove it."},'
            ' "answer": {"0": 8.70, "1": null}}',
        ),
        ("a.csv", 'id,question,answer\n007,"Find x, or y.",8.70\n8,Prove it.,\n'),
        ("a.csv", "\ufeffsep=;\r\nID;Problem;Final Answer;\r\n007;Find x, or y.;8,70;\r\n;;;\r\n8;Prove it.;;\r\n"),
        ("a.TSV", "Chapter 1, part 2\n\nid\tquestion\tanswer\n007\tFind x, or y.\t8.70\n8\tProve it.\t\n"),
    ],
)
def test_every_layout_gives_the_same_problems(load, name, text):
    rows = [(problem.id, problem.question, problem.answer, problem.extra) for problem in load(name, text)]
    assert rows == [("007", "Find x, or y.", "8.70", {}), ("8", "Prove it.", None, {})]


@pytest.mark.parametrize("cell", ['["\\\\pi", "4"]', "['\\\\pi', '4']", "['\\\\pi' '4']", '{"B": 4, "A": "\\\\pi"}'])
def test_choices_in_a_cell(load, cell):
    quoted = cell.replace('"', '""')
    assert load("a.csv", f'question,answer,choices\nx?,A,"{quoted}"')[0].choices == ("\\pi", "4")


def test_choices_in_columns_and_answers_that_look_like_lists(load):
    text = 'question,answer,A,B,C,D\nx?,C,1,2,3,\nx?,"[1, 2]",,,,\nx?,"[""1"", ""2""]",,,,'
    found = [(problem.answer, problem.choices) for problem in load("a.csv", text)]
    assert found == [("C", ("1", "2", "3")), ("[1, 2]", None), (("1", "2"), None)]


def test_a_small_number_is_not_written_with_e(load):
    assert load("a.json", json.dumps({"question": "x?", "answer": 0.00001}))[0].answer == "0.00001"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "question,result\nFind x.,3", "line 2: no answer among the columns.*--columns answer="),
        ("a.csv", "question,answer\nFind x, or y.,3", "line 2: 3 cells"),
        ("a.csv", 'question,answer\n"a\nb",3\n"Find x,3\nFind y,4', "line 4: not valid CSV"),
        ("a.csv", "question,answer,answer\nx?,3,4", "'answer' appears twice"),
        ("a.csv", "question;answer\nx?;1,250", "decimals or thousands"),
        ("a.csv", "question,answer\n", "no problems"),
        ("a.json", f"[{FIRST},\n3]", r"row 2 \(line 2\): expected a JSON object"),
        ("a.json", f'{{"train": [{FIRST}], "test": [{SECOND}]}}', "several lists"),
        ("a.xlsx", "PK\x03\x04", "not a readable spreadsheet"),
        ("a.parquet", "PAR1 and no more", "not a readable parquet"),
        ("a.parquet", "version https://git-lfs.invalid/spec/v1", "git lfs pull"),
    ],
)
def test_bad_files(load, name, text, message):
    with pytest.raises(UserError, match=message):
        load(name, text)
