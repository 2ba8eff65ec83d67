"""GeoQA, GeoLaux, verl, EasyR1 and Hugging Face."""

import io
import json
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from PIL import Image

from metareason_rl.config.home import is_transient
from metareason_rl.data.importers import huggingface
from metareason_rl.data.problems import load_problems, write_problems
from metareason_rl.runs.fingerprint import of_problems
from rollouts.errors import UserError

Image.new("L", (8, 8)).save(_encoded := io.BytesIO(), "PNG")
PNG = _encoded.getvalue()


@pytest.fixture(autouse=True)
def _apart(tmp_path, monkeypatch):
    monkeypatch.setenv("METAREASON_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def datasets(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    return datasets


def parquet(rows, schema=None):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows, schema), "a.parquet")
    return load_problems("a.parquet")


def test_geoqa_joins_answers_by_id():
    text = "\nFirst perform reasoning, then select: Answer: xxx.\nQuestion:AB is ()\nChoices:\nA:1:2\nB:8√{3}"
    Path("t_questions.jsonl").write_text("\n".join(json.dumps({"question_id": n, "text": text}) for n in (0, 1)))
    with pytest.raises(UserError, match=r"t_answers\.jsonl: no such file"):
        load_problems(".")
    Path("t_answers.jsonl").write_text('{"question_id": 1, "text": "A"}\n{"question_id": 0, "text": "B"}')
    found = [(p.id, p.question, p.choices, p.answer) for p in load_problems(".")]
    assert found == [("0", "AB is ()", ("1:2", "8√{3}"), "B"), ("1", "AB is ()", ("1:2", "8√{3}"), "A")]
    Path("t_answers.jsonl").write_text('{"question_id": 0, "text": "B"}')
    with pytest.raises(UserError, match=r"line 2: .* no answer for question_id 1"):
        load_problems("t_questions.jsonl")


def test_geolaux():
    for kind in ("original", "auxiliary"):
        Path(f"mini_{kind}_images").mkdir()
        Path(f"mini_{kind}_images/1.png").write_bytes(PNG)
    base = {"problem_text": "求", "type": "calculation", "original_image_name": "1", "auxiliary_image_name": "null"}
    rows = {
        "a": base | {"number_answer": "5、8", "unit": "null"},
        "b": base | {"number_answer": "1或2", "choices": ["A.1或2", "B.3"], "solution": "因为"},
        "c": base | {"number_answer": "null", "type": "proving", "auxiliary_image_name": "1", "auxiliary_text": "连接"},
    }
    Path("set.json").write_text(json.dumps(rows))
    a, b, c = problems = load_problems(".")
    assert [problem.answer for problem in problems] == [("5", "8"), "1或2", None]
    assert (a.id, a.extra, b.choices, b.solution) == ("a", {}, ("1或2", "3"), "因为")
    assert c.extra == {"auxiliary_text": "连接", "auxiliary_image": str(Path.cwd() / "mini_auxiliary_images/1.png")}
    write_problems(problems, Path("out/p.jsonl"))
    assert load_problems("out/p.jsonl") == problems


@pytest.mark.parametrize(
    "instruction",
    [
        "Reason step by step, then give the final answer in \\boxed{}.",
        "You FIRST think about the reasoning process. The reasoning MUST BE within <think> </think> tags. "
        "The final answer MUST BE put in \\boxed{}.",
        'Let\'s think step by step and output the final answer after "####".',
    ],
)
@pytest.mark.parametrize("question", ["Find $x$. Give your answer to the nearest tenth.", "Find x", "Think of AB."])
def test_verl_loses_its_instructions_and_nothing_else(instruction, question):
    chat = [{"role": "user", "content": f"<image>{question} {instruction}"}]
    [problem] = parquet([{"prompt": chat, "images": [{"bytes": PNG}], "reward_model": {"ground_truth": "8.70"}}])
    assert (problem.question, problem.answer, Path(problem.image).read_bytes()) == (question, "8.70", PNG)


def test_verl_refuses_a_conversation():
    chat = [{"role": role, "content": "x"} for role in ("user", "assistant", "user")]
    with pytest.raises(UserError, match="row 1: a chat must have one user message"):
        parquet([{"prompt": chat, "reward_model": {"ground_truth": "1"}}])


def test_parquet_types_keep_their_values():
    figures = [{"points": {name: [0.0, 1.0]}} for name in "AB"]
    assert [
        p.extra["figure"] for p in parquet([{"problem": "x?", "answer": 1, "figure": f} for f in figures])
    ] == figures
    schema = pyarrow.schema({"problem": pyarrow.string(), "answer": pyarrow.float32()})
    assert parquet([{"problem": "x?", "answer": 8.7}], schema)[0].answer == "8.7"


@pytest.mark.parametrize("source", ["gone", "./a/b", "a/b/c", "a/b.jsonl", "data/geo@train", "geo/train", "here/geo"])
def test_a_mistyped_path_does_not_go_to_the_hub(source, monkeypatch):
    Path("here").mkdir()
    monkeypatch.setattr(huggingface, "_rows", lambda *_: pytest.fail("went to the hub"))
    with pytest.raises(UserError, match="no such file"):
        load_problems(source)


@pytest.mark.slow
def test_hugging_face_folders_and_names(datasets, monkeypatch):
    features = datasets.Features(
        problem=datasets.Value("string"),
        answer=datasets.ClassLabel(names=["A", "B"]),
        images=datasets.List(datasets.Image()),
    )
    row = {"answer": [1], "images": [[{"bytes": PNG, "path": None}]]}
    splits = {name: datasets.Dataset.from_dict({"problem": [name], **row}, features) for name in ("train", "test")}
    datasets.DatasetDict(splits).save_to_disk("saved")
    Path("clone/data").mkdir(parents=True)
    for name, split in splits.items():
        split.to_parquet(f"clone/data/{name}-00000-of-00001.parquet")
    real, asked = datasets.load_dataset, []
    monkeypatch.setattr(datasets, "load_dataset", lambda *words: asked.append(words) or real(str(Path.cwd() / "clone")))
    for source in ("saved", "clone", "owner/name:small"):
        [problem] = load_problems(f"{source}@test")
        assert (problem.question, problem.answer, Path(problem.image).read_bytes()) == ("test", "B", PNG)
        for wrong in (source, f"{source}@val"):
            with pytest.raises(UserError, match=f"name one, as in {source}@t"):
                load_problems(wrong)
    assert asked[-1] == ("owner/name", "small")


@pytest.mark.parametrize(
    ("name", "count", "proofs"),
    [
        ("geolaux", 330, 109),
        ("geoqa", 200, 0),
        ("parquet/verl_deepeyes.parquet", 10, 0),
        ("parquet/verl_geometry3k.parquet", 24, 0),
        ("parquet/easyr1_geometry3k.parquet", 24, 0),
    ],
)
@pytest.mark.slow
def test_public_sets_import_whole_and_again(shared_data, name, count, proofs):
    problems = load_problems(str(shared_data / name))
    assert (len(problems), sum(problem.answer is None for problem in problems)) == (count, proofs)
    leftovers = ("<image>", "\\boxed", "<think>", "Choices:", "First perform")
    assert all(p.image and not any(word in p.question for word in leftovers) for p in problems)
    write_problems(problems, Path("out.jsonl"))
    again = load_problems("out.jsonl")
    assert of_problems("data", again) == of_problems("data", problems)
    assert not any(is_transient(problem.image) for problem in again)
