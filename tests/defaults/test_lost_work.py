"""We destroy only what we made, and nothing that is still needed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from metareason_rl.data.problems import load_problems
from metareason_rl.runs.fingerprint import of_model
from tests.defaults.small import answering, problems, remote, train, write
from tests.metareason_rl.geometry.stand_ins import TRIANGLE
from tests.mock_endpoint import MockEndpoint
from tests.support import scribble


@pytest.mark.parametrize(
    "words",
    [
        "data import qa -o qa/test_questions.jsonl",
        "data import qa -o qa/test_answers.jsonl",
        "data import mine.jsonl -o link.jsonl",
        "data import mine.jsonl -o p0.png",
        "data convert qa -o qa/test_answers.jsonl converter.model=m converter.url=http://127.0.0.1:1/v1",
        "data traces mine.set-aside.jsonl -o mine.jsonl",
        "data generate -n 1 --config my.yaml -o my.yaml",
        "solve --image p0.png Why? -o p0.png",
        "solve --figure figure.png Why? -o figure.png",
        "draw figure.png -o figure.png",
        "data import mine.jsonl -o run/metrics.jsonl",
    ],
)
def test_no_command_writes_over_its_input_or_a_run(metareason, words):
    for folder in ("qa", "run"):
        Path(folder).mkdir()
    write("qa/test_questions.jsonl", [{"question_id": 1, "text": "Find x."}])
    write("qa/test_answers.jsonl", [{"question_id": 1, "text": "3"}])
    write("figure.png", [TRIANGLE])
    write("my.yaml", [{"preset": "tiny"}])
    for name in ("mine.jsonl", "mine.set-aside.jsonl", "run/run.json", "run/metrics.jsonl"):
        write(name, problems(1, pictures=1))
    os.link("mine.jsonl", "link.jsonl")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    assert "choose another name for the output" in metareason(*words.split(), status=2)
    assert {path: path.read_bytes() for path in before} == before
    metareason("data", "import", "qa", "-o", "mine.jsonl")


def test_a_result_leaves_rays_temporary_copy_with_its_pictures(metareason, home, tmp_path, monkeypatch):
    (copy := tmp_path / "_ray_pkg_0a1b").mkdir()
    monkeypatch.chdir(copy)
    assert str(home) in metareason(
        "data", "import", write("mine.jsonl", problems(1, pictures=1)), "-o", "made/it.jsonl"
    )
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(copy)
    assert Path(load_problems(str(home / "made/it.jsonl"))[0].image).read_bytes() == scribble(0).png


@pytest.mark.slow
def test_a_converted_file_outlives_the_cache(metareason, home):
    import pyarrow.parquet

    row = {
        "question": "Find x.",
        "answer": "1",
        "image": {"bytes": scribble(7).png},
        "other": {"bytes": scribble(8).png},
    }
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), "e.parquet")
    with MockEndpoint(answering) as endpoint:
        metareason(
            "data", "convert", "e.parquet", "-o", "c.jsonl", "converter.model=m", f"converter.url={endpoint.url}"
        )
    shutil.rmtree(home / "cache" / "pictures")
    [problem] = load_problems("c.jsonl")
    assert [Path(name).read_bytes() for name in (problem.image, problem.extra["other"])] == [
        scribble(7).png,
        scribble(8).png,
    ]


def test_generating_again_spoils_no_picture_of_a_file_that_was_kept(metareason):
    pytest.importorskip("pybullet")
    words = ["data", "generate", "--config", "avr-tiny", "-n", "1", "-o", "a.jsonl"]
    metareason(*words)
    picture = Path(load_problems(str(Path("a.jsonl").rename("kept.jsonl")))[0].image)
    before = picture.read_bytes()
    metareason(*words, "avr.picture_size=64")
    assert picture.read_bytes() == before


def test_work_goes_on_when_the_reader_of_its_log_has_left():
    script = "from metareason_rl.console import say; input(); say('one'); say('two'); print('done')"
    job = subprocess.Popen([sys.executable, "-c", script], stdin=-1, stdout=-1, stderr=-1, text=True)
    job.stderr.close()
    job.stdin.write("\n")
    job.stdin.close()
    assert (job.stdout.read(), job.wait()) == ("done\n", 0)


@pytest.mark.slow
def test_a_run_survives_whatever_happens_to_the_run_that_it_started_from(metareason):
    metareason(*train("A"))
    shutil.copytree("A/checkpoints/step-000002", "A/checkpoints/step-000002-keep")
    Path("A/final/README.md").write_text("Mine.")
    from_checkpoint = train("B", model="A/checkpoints/step-000001")
    from_final = train("C", "model.lora.rank=1", model="A/final")
    metareason(*from_checkpoint)
    metareason(*from_final)
    start, finished = of_model("model", "C/start"), Path("C/final/model.safetensors").stat().st_mtime_ns

    metareason(*train("A", "train.max_steps=5"))
    assert sorted(os.listdir("A/checkpoints")) == ["step-000002-keep", "step-000004", "step-000005"]
    assert Path("A/final/README.md").read_text() == "Mine."
    metareason(*from_final)
    assert Path("C/final/model.safetensors").stat().st_mtime_ns == finished

    shutil.rmtree("A")
    for words in (from_checkpoint, from_final):
        assert "Finished 3 steps" in metareason(*words, "train.max_steps=3")
    assert of_model("model", "C/start") == start


@pytest.mark.slow
def test_a_run_whose_models_were_moved_away_is_not_overwritten(metareason):
    metareason(*train("run"))
    for name in ("final", "checkpoints"):
        Path("run", name).rename(name)
    before = [Path("run", name).read_text() for name in ("metrics.jsonl", "config.yaml", "summary.json")]
    with MockEndpoint(answering) as endpoint:
        assert "holds a run of grpo" in metareason("eval", *remote(endpoint, "run"), status=2)
    assert "no checkpoint to resume from" in metareason(*train("run"), status=2)
    assert [Path("run", name).read_text() for name in ("metrics.jsonl", "config.yaml", "summary.json")] == before
