"""The copy to MLflow, on a real SQLite store."""

import pytest

from metareason_rl.configure import load_config
from metareason_rl.run_directory import RunDirectory
from metareason_rl.tracking import Tracker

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
