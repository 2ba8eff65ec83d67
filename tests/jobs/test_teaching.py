"""Whole runs with hints and with a teacher."""

import json
import shutil
import subprocess
import sys

import psutil
import pytest

from tests.defaults.small import MODEL, problems, read, train, write
from tests.jobs.processes import rows, running, wait_for

pytestmark = pytest.mark.slow
SOLVED = {"solution": "First look. Then think. Then add. It is 12."}
DISTIL = [f"teacher.model={MODEL}", "train.distillation=1"]


def title(process):
    try:
        return " ".join(process.cmdline())
    except psutil.Error:
        return ""


def test_a_policy_that_is_its_own_teacher_has_nothing_to_learn_from_it(metareason):
    metareason(*train("run", *DISTIL, "rewards=[]", "rollout.group_size=1", "train.max_steps=1"))
    [row] = read("run/metrics.jsonl")
    assert row["policy/teacher_kl"] == pytest.approx(0, abs=1e-4)
    assert "teacher.model" in read("run/run.json")["work"]
    from transformers import PreTrainedModel

    assert PreTrainedModel.tie_weights.__name__ == "tie_weights", "two models loaded at once, which spoils later tests"


def test_a_teacher_with_another_tokenizer_and_hints_with_no_source_are_refused(metareason, small_models):
    other = f"teacher.model={small_models['qwen3.5']}"
    assert "has another tokenizer" in metareason(*train("run", *DISTIL, other), status=2)
    bare = write("bare.jsonl", problems(4))
    refusal = metareason(*train("run", f"data.train={bare}", "data.hold_out=0.25", "data.hints=true"), status=2)
    assert "no training problem has a solution" in refusal


def test_doctor_counts_the_teachers_gpu(metareason):
    words = ["doctor", "--gpus", "2xH100", "--config", "tiny", f"model.name={MODEL}", "rollout.gpus=1", "train.gpus=1"]
    assert "the job needs 3 GPUs and has 2" in metareason(*words, *DISTIL, status=1)


@pytest.mark.long
def test_a_killed_job_resumes_with_its_hints_and_its_teacher_which_is_restarted(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    teacher, run = shutil.copytree(MODEL, tmp_path / "teacher"), tmp_path / "run"
    data = [f"data.train={write('p.jsonl', problems(1, **SOLVED))}", f"data.eval={write('e.jsonl', problems(1, 5))}"]
    settings = [*data, "data.hints=true", *DISTIL, f"teacher.model={teacher}", "train.max_steps=100000"]
    settings += ["rollout.max_tokens=64", "rollout.engine=transformers", "teacher.engine=transformers"]
    words = train(run, *settings, "eval.every=100000")
    variables, log = cluster.variables | {"RAY_ADDRESS": cluster.address}, tmp_path / "log"

    def steps():
        return (run / "metrics.jsonl").read_text().count("\n") if (run / "metrics.jsonl").exists() else 0

    def wait_for_step(step):
        wait_for(lambda: steps() >= step or job.poll() is not None, log)
        assert job.poll() is None, log.read_text()

    def teachers():
        """This job's, among the processes of the cluster that these tests started."""
        since = psutil.Process(job.pid).create_time()
        started = psutil.Process().children(recursive=True)
        return [
            process for process in started if "ray::ServedModel" in title(process) and process.create_time() > since
        ]

    command = [sys.executable, "-m", "metareason_rl", *words]
    with log.open("w") as file, running(command, env=variables, stdout=file, stderr=subprocess.STDOUT) as job:
        wait_for_step(3)
        [process] = teachers()
        process.kill()
        wait_for_step(steps() + 3)
    last = max(int(path.parent.name[5:]) for path in run.glob("checkpoints/step-??????/checkpoint.json"))
    cluster.command("train", f"output_dir={run}", f"train.max_steps={last + 2}", folder=tmp_path)

    history = rows(run)
    assert [row["hints/share"] for row in history] == [0] + [1] * (last + 1)
    assert history[-1]["policy/teacher_kl"] is not None
    assert "grading/accuracy" not in history[-1]
    [outcome] = map(json.loads, (run / "outcomes" / f"step-{last + 2:06d}.jsonl").read_text().splitlines())
    assert outcome["hint"] == ["First look. Then think."]
