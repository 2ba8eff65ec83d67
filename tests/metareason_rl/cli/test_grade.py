import asyncio
import json
import subprocess
import sys

import pytest

from metareason_rl.cli import main
from metareason_rl.data.problems import load_problems
from metareason_rl.geometry.tool_calls import format_call
from rewards.answers import check
from tests.mock_endpoint import MockEndpoint, failure, verdict
from tests.rewards.claims.problems import PROBLEMS

pytestmark = pytest.mark.slow

ROWS = [
    ({"response": r"<answer>\boxed{\sqrt{12}}</answer>", "answer": "2√3", "question": "Find AB."}, "right", 1),
    ({"response": r"\boxed{C}", "answer": 60, "choices": [30, 45, "60°"]}, "right", 1),
    ({"response": r"\boxed{5\sqrt3}", "answer": 8.7, "choices": None}, "right", 1),
    ({"response": r"\boxed{10^{-7}}", "answer": 1e-7}, "right", 1),
    ({"response": r"\boxed{12.04}", "answer": 12.0}, "wrong", 0),
    ({"response": r"<answer>\boxed{5} \boxed{9}</answer>", "answer": [5, "8"]}, "partial", 0.5),
    ({"response": "Hence the triangles are congruent.", "answer": None}, "undecided", None),
    ({"response": r"\boxed{11}", "answer": "<answer> 11 </answer>"}, "right", 1),
    ({"response": r"\boxed{7}", "answer": "B", "question": "Find x.\n(A) 2\n(B) 7"}, "right", 1),
    ({"response": r"\boxed{0.67}", "answer": "2/3", "question": "Give it to the nearest hundredth."}, "right", 1),
    ({"response": None, "answer": "3"}, "wrong", 0),
    ({"response": r"\boxed{9^{9^{9^9}}}", "answer": "3"}, "wrong", 0),
]


@pytest.mark.slow
def test_one_line_a_row_without_heavy_imports(tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text("\r\n\r\n".join(json.dumps(row, ensure_ascii=False) for row, _, _ in ROWS), encoding="utf-8-sig")
    script = (
        "import sys; from metareason_rl.cli import main; code = main(sys.argv[1:]);"
        "assert not {'torch', 'ray', 'sympy'} & set(sys.modules); sys.exit(code)"
    )
    result = subprocess.run([sys.executable, "-c", script, "grade", path], capture_output=True, text=True, check=True)
    assert [json.loads(line) for line in result.stdout.splitlines()] == [
        {"verdict": word, "score": score} for _, word, score in ROWS
    ]
    assert result.stderr == "7 right, 3 wrong, 1 partial, 1 undecided\n"


@pytest.mark.parametrize(
    ("row", "key"),
    [
        ({"answer": "3"}, "response"),
        ({"response": "x"}, "answer"),
        ({"response": ["x"], "answer": "3"}, "response"),
        ({"response": "x", "answer": " "}, "answer"),
        ({"response": "x", "answer": []}, "answer"),
        ({"response": "x", "answer": ["3", None]}, "answer"),
        ({"response": "x", "answer": {"value": 3}}, "answer"),
        ({"response": "x", "answer": "3", "choices": "ABCD"}, "choices"),
    ],
)
def test_every_bad_row_is_named_before_anything_is_printed(tmp_path, capsys, row, key):
    path = tmp_path / "rows.jsonl"
    path.write_text("\n".join(map(json.dumps, [ROWS[0][0], row, row])))
    assert main(["grade", str(path)]) == 2
    output = capsys.readouterr()
    assert output.out == ""
    assert output.err.startswith(f"error: {path}: 2 of 3 rows cannot be read")
    assert "also line 3" in output.err
    assert key in output.err.partition("line 2: ")[2]


@pytest.mark.slow
def test_a_remote_judge_and_its_outage_without_heavy_imports(tmp_path):
    rows = [
        {"response": r"\boxed{13}", "answer": 12},
        {"response": "By SAS.", "answer": None, "question": "Prove it.", "solution": "By ASA."},
        {"response": r"\boxed{7}", "answer": 7, "question": "Outage"},
    ]
    path = tmp_path / "rows.jsonl"
    path.write_text("\n".join(map(json.dumps, rows)))
    script = (
        "import sys; from metareason_rl.cli import main; code = main(sys.argv[1:]);"
        "sys.exit(9 if {'torch', 'ray'} & set(sys.modules) else code)"
    )
    with MockEndpoint(lambda request: failure(503) if "Outage" in request.text else verdict(True)) as endpoint:
        words = [f"judge.url={endpoint.url}", "--always", "judge.model=marker", "judge.key_variable=MOCK_KEY"]
        result = subprocess.run([sys.executable, "-c", script, "grade", path, *words], capture_output=True, text=True)
    assert result.returncode == 1, result.stderr
    assert [json.loads(line)["verdict"] for line in result.stdout.splitlines()] == ["right", "right", "undecided"]
    assert f"{path}, line 3: InternalServerError: Error code: 503" in result.stderr
    assert result.stderr.endswith("could not rule on 1 of 3 rows; they are printed as undecided\n")
    proof = {"question": "Prove it.", "reference_proof": "By ASA.", "proof": "By SAS."}
    assert proof in [json.loads(request.text) for request in endpoint.requests]
    assert {request.body["model"] for request in endpoint.requests} == {"marker"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["seed=1"], "seed: grade takes one file and the judge's keys"),
        (["judge.modle=x"], "did you mean judge.model"),
        (["--always"], "--always needs a judge"),
        (["judge.url={url}"], "line 1: `question` is missing"),
    ],
)
def test_a_mistake_about_the_judge_is_named(tmp_path, capsys, words, message):
    path = tmp_path / "rows.jsonl"
    path.write_text('{"response": "By SAS.", "answer": null}')
    with MockEndpoint(lambda _: verdict(True)) as endpoint:
        assert main(["grade", str(path), *(word.format(url=endpoint.url) for word in words)]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("answer", "boxed", "right"), [("12.0", "11.96", False), ("8.70", "8.66", False), ("8.7", "8.66", True)]
)
async def test_grade_and_training_read_a_number_alike(tmp_path, capsys, geometry_sandbox, answer, boxed, right):
    path = tmp_path / "rows.jsonl"
    path.write_text(f'{{"question": "Find x.", "response": "\\\\boxed{{{boxed}}}", "answer": {answer}}}')
    [problem] = load_problems(str(path))
    assert (await check([boxed], problem.answer, None, geometry_sandbox)).score == right
    assert await asyncio.to_thread(main, ["grade", str(path)]) == 0
    assert json.loads(capsys.readouterr().out)["score"] == right


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.json", rb'[{"response": "\\boxed{30}", "answer": 30}, {"response": "\\boxed{1}", "answer": 2}]', []),
        ("a.csv", "Marks\nResponse;Answer\n\\boxed{30};30°\n\\boxed{1};1,5".encode("cp1250"), ["--encoding=cp1250"]),
    ],
)
def test_grade_reads_what_the_importer_reads(tmp_path, capsys, name, content, words):
    (tmp_path / name).write_bytes(content)
    if words:
        assert main(["grade", str(tmp_path / name)]) == 2
        assert "--encoding" in capsys.readouterr().err
    assert main(["grade", str(tmp_path / name), *words]) == 0
    assert [json.loads(line)["verdict"] for line in capsys.readouterr().out.splitlines()] == ["right", "wrong"]


def test_grade_reads_a_pipe():
    command = [sys.executable, "-m", "metareason_rl", "grade", "/dev/stdin"]
    result = subprocess.run(command, input=json.dumps(ROWS[0][0]), capture_output=True, text=True)
    assert result.stderr == "1 right\n"


def test_claims_are_checked_on_the_figure_with_what_the_response_draws(tmp_path, capsys):
    call = {"point": "B", "linear": {"type": "segment", "points": ["A", "C"]}, "name": "K"}
    row = {"response": format_call("draw_perpendicular_to_linear", call) + "BK = 10, 2 + 2 = 4. \\boxed{84}"}
    row |= {"answer": 84, "figure": PROBLEMS["triangle"].extra["figure"]}
    path = tmp_path / "rows.jsonl"
    path.write_text("\n".join(map(json.dumps, [row | {"to_scale": True}, row, {"response": "Hm.", "answer": 1}])))
    assert main(["grade", str(path), "--claims"]) == 0
    assert [json.loads(line)["claims"] for line in capsys.readouterr().out.splitlines()] == [
        {"checked": 2, "false": [{"text": "BK = 10", "cause": "figure"}]},
        {"checked": 1, "false": []},
        {"checked": 0, "false": []},
    ]
