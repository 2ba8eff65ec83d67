import json

import pytest

from metareason_rl.cli import main
from metareason_rl.data.bad_rows import skipped_rows
from metareason_rl.data.duplicates import repeats
from metareason_rl.data.problems import load_problems
from metareason_rl.jobs.problems.sources import evaluation_problems
from metareason_rl.launch.settings import load_config
from metareason_rl.launch.tasks import load_task
from metareason_rl.runs.eval_set import EvalSet
from rollouts.errors import UserError
from rollouts.trajectory import Group, Score, StopReason, Trajectory, Turn
from tests.support import scribble

LINES = [
    '{"question": "Find a.", "answer": "1"}',
    '{"question": "Find b.", "answer": "1", "image": "gone.png"}',
    '{"question": "Find c.", "answer": ""}',
    '{"question": "Find d.", "answer"',
    '{"question": "Find e.", "answer": "1", "image": "also/gone 2.png"}',
    '{"messages": [{"role": "assistant", "content": "1"}]}',
    '{"question": "Find g.", "answer": "1"}',
]


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in.jsonl").write_text("\n".join(LINES))
    return str(tmp_path / "in.jsonl")


def test_one_pass_lists_every_bad_row_by_cause(source):
    with pytest.raises(UserError) as raised:
        load_problems(source)
    total, pictures, more, *others, remedy = str(raised.value).splitlines()
    assert "5 of 7 rows" in total
    assert "--skip-bad-rows" in remedy
    assert pictures.split()[0] == "2"
    assert "line 2: the image" in pictures
    assert more.strip() == "also line 5"
    assert [f"line {number}" in line for number, line in zip((3, 4, 6), others, strict=True)] == [True] * 3


def test_skipped_rows_are_listed_and_their_count_follows_the_problems(source, tmp_path, capsys):
    out = tmp_path / "out.jsonl"
    assert main(["data", "import", source, "-o", str(out)]) == 2
    assert not out.exists()
    capsys.readouterr()
    assert main(["data", "import", source, "-o", str(out), "--skip-bad-rows"]) == 0
    said = capsys.readouterr().err
    assert "5 of the 7 rows" in said
    assert all(f"line {number}" in said for number in range(2, 7))
    problems = load_problems(str(out))
    assert ([problem.id for problem in problems], skipped_rows(problems)) == (["row-1", "row-7"], 5)


def test_a_source_with_no_sound_row_is_an_error_even_so(tmp_path):
    (tmp_path / "in.csv").write_text("question,answer\na,\nb,1,2")
    with pytest.raises(UserError, match="2 of 2 rows"):
        load_problems(str(tmp_path / "in.csv"), skip_bad_rows=True)


def test_each_sets_result_counts_its_skipped_rows(source, tmp_path):
    (tmp_path / "whole.jsonl").write_text(LINES[0])
    sets = [f"data.eval.cut={source}", f"data.eval.whole={tmp_path / 'whole.jsonl'}"]
    config = load_config("tiny", [*sets, "data.skip_bad_rows=true"])
    problems = evaluation_problems(config, load_task(config))
    score = Score(1.0, metrics={"accuracy": 1.0})
    groups = [Group(p, (Trajectory(p, (), (Turn("1"),), StopReason.ANSWERED, ("1",), score=score),)) for p in problems]
    metrics = EvalSet(problems, sets=["cut", "whole"]).measure(groups)
    counts = {key: value for key, value in metrics.items() if "skipped" in key}
    assert counts == {"eval/skipped_rows": 5, "eval/cut/skipped_rows": 5}
    assert repeats(problems[:2], problems[2:], True) == {"cut/row-1"}


def test_the_image_root_is_looked_in_first(tmp_path):
    for folder, number in ((tmp_path, 0), (tmp_path / "far/away", 1)):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "p.png").write_bytes(scribble(number).png)
    (tmp_path / "in.csv").write_text("question,answer,image\nFind x.,3,p.png")
    command = ["data", "import", str(tmp_path / "in.csv"), "-o", str(tmp_path / "out.jsonl"), "--image-root"]
    assert main([*command, str(tmp_path / "far/away")]) == 0
    assert json.loads((tmp_path / "out.jsonl").read_text())["image"] == "far/away/p.png"
    assert main([*command, str(tmp_path / "absent")]) == 2
