"""Each mistake exits 2 with its cause, and Ray is never started."""

import json
import shutil

import pytest

from metareason_rl.cli import main
from metareason_rl.jobs.checks import preflight
from metareason_rl.launch import cluster
from metareason_rl.launch.settings import load_config
from metareason_rl.runs.directory import RunDirectory
from rollouts.errors import UserError
from tests.support import scribble

pytestmark = pytest.mark.slow

SMALL = ["data.generated=4", "eval.problems=1"]


@pytest.fixture(autouse=True)
def no_cluster(monkeypatch, tmp_path):
    monkeypatch.setattr(cluster, "local_gpus", list)
    monkeypatch.setattr(cluster, "connect", lambda: pytest.fail("Ray was started"))
    monkeypatch.chdir(tmp_path)
    row = {"id": "a", "question": "Find x.", "answer": "1"}
    files = {
        "broken.jsonl": json.dumps(row) + '\n{"id": "b",\n',
        "no-picture.jsonl": json.dumps(row | {"image": "absent.png"}),
        "bad-picture.jsonl": json.dumps(row | {"image": "cut.png"}),
        "url.jsonl": json.dumps(row | {"image": "https://example.com/a.png"}),
        "long.jsonl": "".join(
            json.dumps(row | {"id": n, "question": "7" * (3000 if n == 77 else 9)}) + "\n" for n in range(200)
        ),
        "pictured.jsonl": json.dumps(row | {"image": "whole.png"}),
        "mine.py": "import absent_module",
        "late.py": "def f(completions, topic): return [1] * len(completions)",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "whole.png").write_bytes(scribble(0).png)
    (tmp_path / "cut.png").write_bytes(scribble(0).png[:200])


@pytest.fixture
def refusal(capsys):
    def run(*words, command="train"):
        assert main([command, *SMALL, *words]) == 2
        errors = capsys.readouterr().err
        assert "Traceback" not in errors
        return errors[errors.rindex("error: ") :].strip()

    return run


@pytest.mark.parametrize("command", ["train", "doctor"])
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["train.max_step=3"], "did you mean train.max_steps?"),
        (["rollout.group_size=1"], "rollout.group_size: rewards teach by comparing episodes, so it must be at least 2"),
        (["rewards=[]"], "nothing teaches the policy"),
        (["train.distillation=1"], "there is no teacher"),
        (["train.distillation=1", "teacher.url=http://127.0.0.1:1/v1"], "so it must run here"),
        (["data.hint_traces=broken.jsonl"], "set data.hints=true"),
        (["data.train=absent.jsonl"], "absent.jsonl: no such file"),
        pytest.param(["rewards=[late.py:f]"], "required positional argument: 'topic'", marks=pytest.mark.slow),
        (["data.train=broken.jsonl"], "broken.jsonl, line 2"),
        (["data.eval=no-picture.jsonl"], "'absent.png': no such file"),
        (["data.train=bad-picture.jsonl"], "cut.png cannot be read"),
        (["data.train=url.jsonl"], "pictures load from files only"),
        (["rewards.0.name=acuracy"], "Did you mean accuracy?"),
        (["rewards=[{name: 'mine.py:f'}]"], "absent_module"),
        (["geometry.system_prompt=absent.txt"], "absent.txt: no such file"),
        (["environment=chess"], "there is no 'chess'"),
        (["model.name=absent/final"], "there is no folder absent/final"),
        (["model.url=http://127.0.0.1:1/v1"], "can be evaluated, but not trained"),
        (["--config", "qwen3vl-8b"], "the job needs 7 GPUs (train: 4 × 1 + rollout: 3 × 1) and the cluster has 0"),
        (["rollout.workers=100000"], "rollout.workers: 100000 do not fit"),
    ],
)
def test_a_mistake_that_shows_without_the_model(refusal, command, words, cause):
    assert cause in refusal(*words, command=command)


def test_more_ranks_than_the_cpus_hold(refusal, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "unused")
    monkeypatch.setattr(cluster, "nodes", lambda: [{"Resources": {"CPU": 1, "memory": 1e12}}])
    assert "11 ranks do not fit on the cluster's 1 CPUs" in refusal("--config", "tiny", "train.workers=11")


def test_a_file_that_hides_our_package(refusal, tmp_path):
    (tmp_path / "rewards.py").write_text("")
    assert "rewards.py hides our package" in refusal()


def test_a_directory_that_another_job_is_using(refusal, tmp_path):
    run = RunDirectory(tmp_path / "run")
    with run.locked():
        run.adopt("grpo", load_config("tiny"), {"data.train": "data"})
        assert "another job is running" in refusal(f"output_dir={run.path}")
        assert run.read("summary") == {"status": "running"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["data.train=long.jsonl", "data.eval=tiny"], "data.train: the prompt of problem 77 has 30"),
        (["rollout.max_prompt_tokens=8"], "rollout.max_prompt_tokens is 8"),
        (["rollout.max_prompt_tokens=40000"], "no room to reply in the model's context of 32768"),
    ],
)
def test_a_prompt_past_the_context(refusal, tiny_model, words, cause):
    assert cause in refusal("--config", "tiny", f"model.name={tiny_model}", *words)


@pytest.mark.slow
def test_a_template_that_drops_tool_pictures(refusal, tiny_model, tmp_path):
    template = shutil.copytree(tiny_model, tmp_path / "model") / "chat_template.jinja"
    picture = "{% else %}<|vision_start|>"
    template.write_text(template.read_text().replace(picture, "{% elif message.role != 'tool' %}<|vision_start|>"))
    assert "drops pictures in tool messages" in refusal("model.name=./model")


@pytest.mark.slow
@pytest.mark.parametrize(("hidden", "key"), [("run", "output_dir"), ("whole.png", "data"), ("model", "model.name")])
def test_a_path_that_another_node_cannot_see(tiny_model, tmp_path, monkeypatch, hidden, key):
    shutil.copytree(tiny_model, tmp_path / "model")
    config, run = (
        load_config("tiny", ["model.name=model", "data.train=pictured.jsonl", "data.eval=tiny", *SMALL]),
        RunDirectory(tmp_path / "run"),
    )
    plan = preflight.check(config, run)
    monkeypatch.setattr(cluster, "other_nodes", lambda: [{"NodeManagerAddress": "second"}])
    with run.locked():
        run.adopt("grpo", config, {"data.train": "data"})
    monkeypatch.setattr(cluster, "on_node", lambda node, look: look())
    preflight.check_shared_paths(config, run, plan)
    monkeypatch.setattr(cluster, "on_node", lambda node, look: (tmp_path / hidden).rename("away") and look())
    with pytest.raises(UserError, match=f"^{key}: the node second cannot see {tmp_path / hidden}"):
        preflight.check_shared_paths(config, run, plan)
