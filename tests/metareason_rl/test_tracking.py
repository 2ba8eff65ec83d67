"""The copy to MLflow, on a real SQLite store."""

import json
from pathlib import Path

import pytest

from metareason_rl.files.writing import write_rows
from metareason_rl.launch.settings import load_config
from metareason_rl.runs.directory import RunDirectory, parent_key
from metareason_rl.tracking import Tracker
from metareason_rl.tracking import tracker as tracker_module

pytestmark = pytest.mark.slow


@pytest.fixture
def tracked(tmp_path, home):
    from mlflow import MlflowClient

    settings = [f"tracking.experiment={tmp_path.name}", "judge={url: 'https://me:sesame@judge.example/v1?key=sesame'}"]
    config, run = load_config("tiny", settings), RunDirectory(tmp_path)
    run.adopt("grpo", config, "data")
    client = MlflowClient(f"sqlite:///{home}/mlflow.db")

    def found():
        [one] = client.search_runs([client.get_experiment_by_name(tmp_path.name).experiment_id])
        return one, sorted(metric.step for metric in client.get_metric_history(one.info.run_id, "time/step"))

    return run, lambda: Tracker(config, run, "grpo", 9), found


def take(run, *steps):
    for step in steps:
        run.record({"step": step, "time/step": 1.0})


def test_metrics_arrive_after_an_outage_and_a_resume_doubles_none(tracked, monkeypatch, capsys):
    from mlflow import MlflowClient

    run, new_tracker, found = tracked
    tracker = new_tracker()
    take(run, 1)
    assert tracker.sync()
    with monkeypatch.context() as patch:
        for method in ("log_batch", "search_runs"):
            patch.setattr(MlflowClient, method, lambda *_, **__: 1 / 0)
        take(run, 2, 3)
        assert not tracker.sync()
        assert not tracker.sync()
    assert capsys.readouterr().err.count("MLflow failed") == 1
    assert tracker.sync()
    assert found()[1] == [1, 2, 3]

    run.rewind(1)
    take(run, 2, 3, 4)
    assert new_tracker().sync({"status": "finished"})
    assert (found()[0].info.status, found()[1]) == ("FINISHED", [1, 2, 3, 4])


def test_a_request_to_stop_reaches_mlflow_before_the_job_has_ended_and_no_secret_does(tracked):
    run, new_tracker, found = tracked
    tracker = new_tracker()
    tracker.follow()
    assert found()[0].info.status == "RUNNING"
    run.stop_request.touch()
    tracker.follow()
    assert found()[0].info.status == "KILLED"
    assert "judge.example" in str(found()[0].data.params)
    assert "sesame" not in str(found()[0].data)


def test_a_long_run_is_thinned_and_keeps_its_evaluations(tracked, monkeypatch):
    monkeypatch.setattr(tracker_module, "DENSE_STEPS", 3)
    run, new_tracker, found = tracked
    take(run, *range(1, 256))
    run.record({"step": 256, "time/step": 1.0, "eval/problems": 1})
    assert new_tracker().sync()
    assert found()[1] == [1, 2, 3, 9, 10, 20, 30, 100, 200, 256]


def test_an_evaluation_that_a_resume_adds_arrives_once_with_its_table(tracked, home):
    from mlflow import MlflowClient

    run, new_tracker, found = tracked
    take(run, 9)
    assert new_tracker().sync({"status": "failed", "error": "the judge is out"})
    run.rewind(8, {"step": 9, "time/step": 1.0, "eval/problems": 1})
    samples = [{"answer": ["1", "2"], "right": True}, {"answer": [], "right": False}]
    write_rows(run.results_of(9), [{"id": "p", "question": "x" * 999, "path": None, "samples": samples}])
    for _ in range(2):
        assert new_tracker().sync({"status": "finished"})
    client, (one, steps) = MlflowClient(f"sqlite:///{home}/mlflow.db"), found()
    assert steps == [metric.step for metric in client.get_metric_history(one.info.run_id, "eval/problems")] == [9]
    assert "error" not in one.data.tags
    table = json.loads(Path(client.download_artifacts(one.info.run_id, "evaluations/step-000009.json")).read_text())
    assert table["columns"] == ["id", "question", "answer", "right"]
    assert table["data"] == [["p", "x" * 300, "1; 2", True], ["p", "x" * 300, "", False]]


def test_the_evaluation_of_a_checkpoint_and_its_run_link_to_each_other_across_experiments(tracked, home, tmp_path):
    from mlflow import MlflowClient

    run, new_tracker, found = tracked
    assert new_tracker().sync({"status": "finished"})
    (checkpoint := run.checkpoints / "step-000001").mkdir(parents=True)
    config, later = load_config("tiny", ["tracking.experiment=elsewhere"]), RunDirectory(tmp_path / "a]b")
    later.path.mkdir()
    later.adopt("eval", config, "data")
    later.update("run", parent=parent_key(str(checkpoint)))
    assert Tracker(config, later, "eval", 1).sync({"status": "finished"})
    client, source = MlflowClient(f"sqlite:///{home}/mlflow.db"), found()[0]
    [user] = client.search_runs([client.get_experiment_by_name("elsewhere").experiment_id])
    assert user.data.tags["model_from_run"] == source.info.run_id
    assert f"/runs/{source.info.run_id})" in user.data.tags["mlflow.note.content"]
    assert source.data.tags["mlflow.note.content"].endswith(
        f"[a b](#/experiments/{user.info.experiment_id}/runs/{user.info.run_id}) (eval)"
    )
