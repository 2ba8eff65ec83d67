"""The main job, as users run it."""

import json
import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from benchmarks.parts.local_cluster import free_port
from metareason_rl.runs.trajectory_files import read_trajectories
from rewards.judge import Judge
from rollouts.endpoint import Endpoint
from rollouts.helper_model import ServedModel
from rollouts.messages import Message
from rollouts.policy import PromptTooLong, Sampling
from tests.jobs.processes import examples, mlflow_run, rows, running, summary, wait_for, wait_until_healthy
from tests.support import load_plain, scribble

pytestmark = pytest.mark.slow

# The job, with an ending that takes longer than Ray would wait of its own accord.
SLOW_DISK = """
import sys, time
from metareason_rl.cli import main
from metareason_rl.runs.directory import RunDirectory

RunDirectory.free_space = lambda run: time.sleep(5)
sys.exit(main(["train", *sys.argv[1:]]))
"""


def test_the_run_directory_keeps_its_contract(first_run):
    run, log = first_run
    steps = rows(run)
    assert [row["step"] for row in steps] == [1, 2, 3, 4]
    assert len({problem for row in steps for problem in row["problem_ids"]}) == 16
    assert all(row["policy/logprob_gap"] < 1e-3 and row["rollout/staleness_max"] == 0 for row in steps)
    assert sum(row["rollout/observation_images"] for row in steps) > 0
    for row in steps:
        saved = read_trajectories(run / "trajectories" / f"step-{row['step']:06d}.jsonl")
        calls = [call.ok for trajectory in saved for call in trajectory.calls]
        assert len(saved) == 32
        assert row["tools/success_rate"] == pytest.approx(sum(calls) / len(calls))
        assert row["grading/accuracy"] == pytest.approx(sum(t.answer == (t.problem.answer,) for t in saved) / 32)
    ending = summary(run)
    assert ending["status"] == "finished"
    assert ending["eval/accuracy"] == steps[-1]["eval/accuracy"]
    assert 0 < ending["eval/accuracy_before"] < 1
    assert sorted(path.name for path in (run / "checkpoints").iterdir()) == ["step-000002", "step-000004"]
    assert not (run / "weights").exists()
    assert "vllm engine" in log
    assert "mlflow ui --backend-store-uri" in log
    assert "Traceback" not in log


def test_the_manuals_custom_reward_is_paid_and_logged(first_run):
    import yaml

    run, _ = first_run
    weights = {
        term["name"].rpartition(":")[2]: term["weight"]
        for term in yaml.safe_load((run / "config.yaml").read_text())["rewards"]
    }
    assert "brevity" in weights
    assert any("reward/brevity" in row for row in rows(run))
    for trajectory in read_trajectories(run / "trajectories" / "step-000002.jsonl"):
        paid = sum(weights[name] * value for name, value in trajectory.score.terms.items())
        assert trajectory.score.total == pytest.approx(paid)


def test_mlflow_has_the_same_numbers_and_the_traces(first_run, home):
    run, _ = first_run
    client, found = mlflow_run(home, run)
    assert found.info.status == "FINISHED"
    assert found.data.params["train.max_steps"] == "4"
    assert client.get_run(found.data.tags["model_from_run"]).data.tags["kind"] == "warm-up"
    history = client.get_metric_history(found.info.run_id, "reward/mean")
    assert sorted((m.step, m.value) for m in history) == [(row["step"], row["reward/mean"]) for row in rows(run)]
    assert sorted(m.step for m in client.get_metric_history(found.info.run_id, "eval/accuracy")) == [0, 4]
    assert len(client.search_traces(locations=[found.info.experiment_id], run_id=found.info.run_id)) == 8
    at_step_2 = client.search_traces(
        locations=[found.info.experiment_id], run_id=found.info.run_id, filter_string="tags.step = '2'"
    )
    assert [trace.info.tags["outcome"] in ("right", "wrong") for trace in at_step_2] == [True, True]
    tables = [file.path for file in client.list_artifacts(found.info.run_id, "evaluations")]
    assert tables == ["evaluations/step-000000.json", "evaluations/step-000004.json"]
    assert found.data.metrics["system/memory_gib"] > 0
    assert found.data.tags["model"] == str(run / "final")


def test_the_final_model_loads_in_plain_transformers(first_run):
    run, _ = first_run
    model, processor = load_plain(run / "final")
    question = [
        {"type": "image", "image": scribble(0).open()},
        {"type": "text", "text": "Does segment AB cross the circle?"},
    ]
    inputs = processor.apply_chat_template(
        [{"role": "user", "content": question}],
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
    )
    reply = processor.decode(
        model.generate(**inputs, max_new_tokens=20, do_sample=False)[0, inputs["input_ids"].shape[1] :]
    )
    assert reply.startswith(("<answer>", "<tool_call>"))
    assert not model.lm_head.weight.equal(load_plain(run / "start")[0].lm_head.weight)


@pytest.mark.long
async def test_vllms_own_server_serves_the_final_model_to_the_remote_client(first_run, tmp_path, monkeypatch):
    run, _ = first_run
    port, log = free_port(), tmp_path / "server.log"
    command = [
        sys.executable,
        "-m",
        "vllm.entrypoints.openai.api_server",
        "--model",
        run / "final",
        "--served-model-name=final",
    ]
    command += ["--host=127.0.0.1", f"--port={port}", "--dtype=float32", "--enforce-eager", "--max-model-len=4096"]
    command += ["--kv-cache-memory-bytes=134217728", "--distributed-executor-backend=uni", "--skip-mm-profiling"]
    command += [
        "--api-key=open-sesame",
        '--structured-outputs-config={"backend": "xgrammar", "disable_any_whitespace": true}',
    ]
    variables = os.environ | {"VLLM_CPU_OMP_THREADS_BIND": "nobind", "VLLM_ENABLE_V1_MULTIPROCESSING": "0"}
    monkeypatch.setenv("SERVER_KEY", "open-sesame")

    with log.open("w") as file, running(command, env=variables, stdout=file, stderr=file) as server:
        wait_until_healthy(server, port, log)
        model = ServedModel(Endpoint(f"http://127.0.0.1:{port}/v1", "final", "SERVER_KEY"))
        question = Message("user", (scribble(0), "Does segment AB cross the circle?"))
        assert (await model.ask([question], Sampling(0, 20))).text.startswith(("<answer>", "<tool_call>"))
        assert await Judge(model).rule({"reference": "3", "answer": "three"}, scribble(1)) in (True, False)
        with pytest.raises(PromptTooLong):
            await model.ask([Message("user", ("7" * 5000,))], Sampling(0, 20))


@pytest.mark.long
def test_a_real_judge_on_vllm_rules_on_a_training_run(metareason, first_run, smolvlm, home, monkeypatch):
    monkeypatch.setattr("metareason_rl.launch.cluster.installed", lambda name: True)
    settings = [f"model.name={first_run[0] / 'final'}", f"judge.model={smolvlm}", "rewards.0.judge=always"]
    settings += ["rollout.engine=transformers", "train.max_steps=1", "train.batch_size=1", "eval.problems=1"]
    settings += ["rollout.group_size=4"]
    metareason("train", "output_dir=judged", "judge.engine=vllm", *settings)
    [row] = rows(home / "judged")
    assert row["reward/unscored"] == 0
    judged = [t for t in read_trajectories(home / "judged/trajectories/step-000001.jsonl") if t.answer]
    assert row["grading/judged"] == len(judged) / 4 >= 0.5
    agreed = [t.score.metrics["accuracy"] == (t.answer == (t.problem.answer,)) for t in judged]
    assert row["grading/judge_agreement"] == pytest.approx(sum(agreed) / len(judged))


def freeze_a_rank(run, log):
    """Stops rank 1, and waits until it is named and killed, and the run has gone on."""
    frozen = json.loads((run / "weights" / "heartbeats" / "rank-1.json").read_text())["pid"]
    os.kill(frozen, signal.SIGSTOP)
    wait_for(lambda: "the learner hung" in log.read_text(), log)
    assert f"Rank 1 (pid {frozen} on " in log.read_text()
    [report] = (run / "hangs").iterdir()
    assert report.read_text().count("Thread training:") == 2
    further = len(rows(run)) + 4
    wait_for(lambda: (run / "metrics.jsonl").read_text().count("\n") >= further, log)
    assert not psutil.pid_exists(frozen)


@pytest.mark.parametrize("freezes", [False, pytest.param(True, marks=pytest.mark.long)])
def test_a_run_resumes_alone_on_other_workers_and_stops_cleanly(freezes, first_run, home, tmp_path):
    """No cluster, two sharded ranks, two workers and staleness 2. Ctrl-C stops it."""
    run = home / "resumed"
    shutil.rmtree(run, ignore_errors=True)
    shutil.copytree(first_run[0], run)
    examples("rewards.md", tmp_path)

    settings = ["train.max_steps=1000", "train.workers=2", "rollout.workers=2", "rollout.max_staleness=2"]
    settings += ["train.patience=20"] if freezes else []
    command = [
        sys.executable,
        "-m",
        "metareason_rl.train",
        "output_dir=resumed",
        "rollout.engine=transformers",
        *settings,
    ]
    log = tmp_path / "log"
    with log.open("w") as file, running(command, stdout=file, stderr=file, cwd=tmp_path, start_new_session=True) as job:
        wait_for(lambda: job.poll() is not None or (run / "metrics.jsonl").read_text().count("\n") >= 10, log)
        assert job.poll() is None, log.read_text()
        if freezes:
            freeze_a_rank(run, log)
        family = psutil.Process(job.pid).children(recursive=True)
        sockets = [one for member in family if member.is_running() for one in member.net_connections()]
        assert {one.laddr.ip.removeprefix("::ffff:") for one in sockets if one.status == "LISTEN"} == {"127.0.0.1"}
        os.killpg(job.pid, signal.SIGINT)  # as a terminal sends it: to the job and all that it started
        assert job.wait(120) == 130, log.read_text()
    wait_for(lambda: not [p for p in family if p.is_running() and p.status() != psutil.STATUS_ZOMBIE], seconds=30)

    steps = rows(run)
    assert [row["step"] for row in steps] == list(range(1, len(steps) + 1))
    assert steps[:4] == rows(first_run[0])
    trained = [problem for row in steps for problem in row["problem_ids"]]
    assert len(set(trained)) == len(trained)
    assert 0 < max(row["rollout/staleness_max"] for row in steps) <= 2
    assert (run / "checkpoints" / f"step-{len(steps):06d}").is_dir()
    assert summary(run)["status"] == "stopped"
    client, found = mlflow_run(home, run)
    assert (found.info.status, mlflow_run(home, first_run[0])[1].info.status) == ("KILLED", "FINISHED")
    assert sorted(m.step for m in client.get_metric_history(found.info.run_id, "reward/mean")) == [
        r["step"] for r in steps
    ]


@pytest.mark.long
def test_ray_job_stop_waits_for_a_checkpoint_and_a_true_status(cluster, first_run, home, tmp_path):
    run = home / "halted"
    (tmp_path / "slow.py").write_text(SLOW_DISK)
    settings = [f"model.name={first_run[0] / 'final'}", "rollout.engine=transformers", "eval={every: 999, problems: 2}"]
    words = [tmp_path / "slow.py", "output_dir=halted", "train={max_steps: 999, save_every: 999}", *settings]
    assert cluster.submit(words, options=["--no-wait", "--submission-id=halted"]).returncode == 0
    wait_for(lambda: (run / "metrics.jsonl").exists() and (run / "metrics.jsonl").read_text().count("\n") >= 2)
    assert cluster.job("stop", "halted").returncode == 0
    assert (summary(run)["status"], summary(run)["step"]) == ("stopped", len(rows(run)))
    assert [path.name for path in (run / "checkpoints").iterdir()] == [f"step-{len(rows(run)):06d}"]
    assert mlflow_run(home, run)[1].info.status == "KILLED"


def test_costly_answers_end_in_an_actor_and_leave_the_next_unharmed(cluster):
    script = """if True:
        import asyncio, ray
        from rewards.answers import PRELOAD, check
        from rollouts.actors import Remote
        from rollouts.sandbox import Sandbox

        class Grader:
            async def grade(self, answers):
                with Sandbox(1, preload=PRELOAD) as sandbox:
                    return [(await check([answer], "2", None, sandbox)).score for answer in answers]

        ray.init()
        answers = ["9^{9^{9^9}}", "(" * 1000 + "3" + ")" * 1000, "1+" * 500_000 + "1", "10000000!", "sqrt(4)"]
        print(asyncio.run(Remote(Grader).grade(answers)))
    """
    variables = cluster.variables | {"RAY_ADDRESS": cluster.address}
    result = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True, text=True)
    assert result.stdout.splitlines()[-1:] == ["[0.0, 0.0, 0.0, 0.0, 1.0]"], result.stderr
