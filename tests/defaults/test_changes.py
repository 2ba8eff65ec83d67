"""One answer to "is this still the same work?"."""

import shutil
from pathlib import Path

import pytest

from metareason_rl.launch.settings import load_config
from metareason_rl.runs import fingerprint
from tests.defaults.small import MODEL, answering, problems, read, remote, train, write
from tests.metareason_rl.geometry.stand_ins import TRIANGLE
from tests.mock_endpoint import MockEndpoint, failure
from tests.support import scribble


@pytest.mark.parametrize("reward", ["mine.py:f", "package.inner:f"])
@pytest.mark.parametrize(
    ("file", "text", "changed"),
    [("helper", "X = 2", True), ("helper", "# a comment\nX   = (1)\n", False), ("unused", "X = 2", False)],
)
def test_a_rewards_code_counts_with_what_it_imports(tmp_path, monkeypatch, reward, file, text, changed):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("package").mkdir()
    sources = {"mine": "from package import inner", "package/inner": "def f(t):\n    from .helper import X"}
    for name, code in (sources | {"package/__init__": "", "package/helper": "X = 1", "package/unused": ""}).items():
        Path(f"{name}.py").write_text(code)
    config = load_config("tiny", [f"rewards=[{reward}]"])
    before = fingerprint.of_settings(config, ["rewards"])
    Path(f"package/{file}.py").write_text(text)
    changes = fingerprint.changes(before, fingerprint.of_settings(config, ["rewards"]))
    assert list(changes) == [f"the code of the reward {reward}"] * changed


@pytest.mark.slow
def test_each_change_is_named_and_one_can_be_accepted(metareason):
    shutil.copytree(MODEL, "model")
    rows = problems(4, pictures=4, figure=TRIANGLE)
    Path("prompt.txt").write_text("Look.")
    words = [f"data.train={write('mine.jsonl', rows)}", f"data.eval={write('test.jsonl', problems(2, first=8))}"]
    words = train("run", *words, "geometry.system_prompt=prompt.txt", model="model")
    metareason(*words)
    edits = {
        "p0.png": (scribble(9).png, "a picture of data.train"),
        "mine.jsonl": (Path("mine.jsonl").read_bytes().replace(b'"figure"', b'"other"'), "a figure of data.train"),
        "test.jsonl": (Path("test.jsonl").read_bytes().replace(b'"12"', b'"13"'), "data.eval has changed"),
        "noise.py": (b"def noise(trajectory):\n    return 1\n", "the code of the reward noise.py:noise"),
        "prompt.txt": (b"Look again.", "geometry.system_prompt has changed"),
        "model/model.safetensors": (Path("run/final/model.safetensors").read_bytes(), "model.name has changed"),
    }
    for name, (content, named) in edits.items():
        before = Path(name).read_bytes()
        Path(name).write_bytes(content)
        assert named in metareason(*words, "train.max_steps=3", status=2)
        Path(name).write_bytes(before)

    write("test.jsonl", problems(3, first=20))
    assert "undefined -> 0.0%" in metareason(*words, "accept_changes=true")
    ending = read("run/summary.json")
    assert (ending["eval/problems"], ending["accepted_changes"][0]) == (
        3,
        {"step": 2, "change": "data.eval has changed"},
    )
    assert "accept_changes" not in Path("run/config.yaml").read_text() + Path("run/run.json").read_text()
    assert "eval.temperature was" in metareason(*words, "eval.temperature=0", status=2)


@pytest.mark.slow
def test_an_evaluation_is_refused_or_redone_when_the_weights_change(metareason, tmp_path):
    from safetensors.torch import load_file, save_file

    weights = shutil.copytree(MODEL, tmp_path / "model") / "model.safetensors"
    words = ["eval", write("test.jsonl", problems(1)), "model.name=model", "rollout.max_tokens=6", "eval.temperature=0"]
    words.append(f"output_dir={tmp_path / 'out'}")
    metareason(*words)
    first = read("out/journal.jsonl")[1]
    save_file(
        {key: -value if "lm_head" in key else value.clone() for key, value in load_file(weights).items()}, weights
    )
    assert "model.name has changed" in metareason(*words, status=2)
    metareason(*words, "accept_changes=true")
    assert read("out/journal.jsonl")[1:] != [first]


@pytest.mark.slow
def test_an_unfinished_evaluation_goes_on_at_a_new_address_only_knowingly(metareason):
    data = write("test.jsonl", problems(1) + problems(1, first=5))
    with MockEndpoint(lambda r: failure(503) if "5" in r.text else answering(r)) as old, MockEndpoint(answering) as new:
        metareason("eval", data, *remote(old, "out"), status=1)
        assert "model.url was" in metareason("eval", data, *remote(new, "out"), status=2)
        metareason("eval", data, *remote(new, "out"), "accept_changes=true")
        metareason("eval", data, *remote(new, "out"))
    assert [request.text for request in new.requests] == ["Find 5."]


@pytest.mark.slow
def test_a_new_prompt_gets_a_new_warm_up_and_sft_on_generated_data_trains_longer(metareason, tmp_path):
    for text in ("Look.", "Look again."):
        Path("prompt.txt").write_text(text)
        words = ["warmup=generated", "sft={max_steps: 1, batch_size: 1}", "geometry.system_prompt=prompt.txt"]
        metareason(*train(text, *words, "train.max_steps=1"))
        assert "warm-up   1 steps" in metareason.log
    words = ["sft", "--config", "tiny", f"model.name={MODEL}", "sft.batch_size=1", f"output_dir={tmp_path / 'sft'}"]
    for steps in (1, 2):
        assert f"Finished {steps} steps" in metareason(*words, f"sft.max_steps={steps}")
