"""The copy to MLflow, on a real SQLite store."""

import json
import shutil
from pathlib import Path

import pytest

from metareason_rl.files.writing import write_rows
from metareason_rl.launch.settings import load_config
from metareason_rl.runs.directory import RunDirectory, parent_key
from metareason_rl.tracking import Tracker
from metareason_rl.tracking import tracker as tracker_module
from metareason_rl.tracking.store import open_store
from tests.jobs.processes import mlflow_run

pytestmark = pytest.mark.slow


@pytest.fixture
def tracked(tmp_path, home):
    from mlflow import MlflowClient

    settings = [f"tracking.experiment={tmp_path.name}", "judge={url: 'https://me:sesame@judge.example/v1?key=sesame'}"]
    config, run = load_config("tiny", settings), RunDirectory(tmp_path)
    run.adopt("grpo", config, {"data": "data"})
    client = MlflowClient(f"sqlite:///{home}/mlflow.db")

    def found():
        runs = client.search_runs([client.get_experiment_by_name(tmp_path.name).experiment_id])
        [one] = [run for run in runs if "superseded_by" not in run.data.tags]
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
    later.adopt("eval", config, {"data": "data"})
    later.update("run", parent=parent_key(str(checkpoint)))
    assert Tracker(config, later, "eval", 1).sync({"status": "finished"})
    client, source = MlflowClient(f"sqlite:///{home}/mlflow.db"), found()[0]
    [user] = client.search_runs([client.get_experiment_by_name("elsewhere").experiment_id])
    assert user.data.tags["model_from_run"] == source.info.run_id
    assert f"/runs/{source.info.run_id})" in user.data.tags["mlflow.note.content"]
    assert source.data.tags["mlflow.note.content"].endswith(
        f"[a b](#/experiments/{user.info.experiment_id}/runs/{user.info.run_id}) (eval)"
    )


def values(home, run_id, key):
    from mlflow import MlflowClient

    history = MlflowClient(f"sqlite:///{home}/mlflow.db").get_metric_history(run_id, key)
    return sorted((metric.step, metric.value) for metric in history)


@pytest.mark.parametrize("same_job", [True, False])
def test_steps_that_are_taken_again_show_the_values_that_were_trained_on(tracked, home, same_job):
    run, new_tracker, found = tracked
    tracker = new_tracker()
    for step in (1, 2, 3):
        run.record({"step": step, "time/step": 1.0, "reward/mean": 0.0})
    assert tracker.sync()
    tracker._client.set_tag(found()[0].info.run_id, "mine", "kept")
    run.rewind(1)
    run.record({"step": 2, "time/step": 1.5, "reward/mean": 1.0})
    assert (tracker if same_job else new_tracker()).sync()
    assert values(home, found()[0].info.run_id, "reward/mean") == [(1, 0), (2, 1)]
    assert found()[0].data.tags["mine"] == "kept"
    old = tracker._client.get_run(found()[0].data.tags["replaces"])
    assert (old.info.lifecycle_stage, old.data.tags["superseded_by"]) == ("active", found()[0].info.run_id)
    assert values(home, old.info.run_id, "reward/mean") == [(1, 0), (2, 0), (3, 0)]
    assert found()[0].info.run_id in old.data.tags["mlflow.note.content"]


def test_any_names_reach_mlflow_and_no_two_become_one(tracked):
    run, new_tracker, found = tracked
    names = ["Triangles/", "a//b", "a/b", "<5", ">5", "_5", "..", "x" * 300, "x" * 301, "三角形", "new\nline"]
    run.record({"step": 1, "time/step": -1.0} | {f"eval/level/{name}": float(n) for n, name in enumerate(names)})
    assert new_tracker().sync()
    assert sorted(found()[0].data.metrics.values()) == list(range(-1, len(names)))
    assert found()[0].data.metrics["eval/level/a/b"] == 2


def test_a_copy_of_a_run_is_another_run_and_a_moved_one_is_the_same(tmp_path, home):
    def sync(path, step):
        take(run := RunDirectory(path), step)
        assert Tracker(config, run, "grpo", 9).sync()
        return mlflow_run(home, path)[1].info.run_id

    config = load_config("tiny")
    (first := tmp_path / "first").mkdir()
    RunDirectory(first).adopt("grpo", config, {"data": "data"})
    original = sync(first, 1)
    moved = first.rename(tmp_path / "moved")
    assert sync(moved, 2) == original
    copy = sync(shutil.copytree(moved, tmp_path / "copy"), 3)
    assert [len(values(home, one, "time/step")) for one in (original, copy)] == [2, 3]


def test_a_store_is_made_whole_or_not_at_all_inside_any_home(tmp_path, monkeypatch):
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)  # which MLflow sets for its children
    monkeypatch.setenv("METAREASON_HOME", str(odd := tmp_path / "a?b %20#c"))
    config = load_config("tiny")
    with monkeypatch.context() as patch:
        patch.setattr(SqlAlchemyStore, "_initialize_store_state", lambda store: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            open_store(config)
    assert not (odd / "mlflow.db").exists()
    (odd / "mlflow.db").touch()  # as the first release could leave it
    client, experiment = open_store(config)
    client.log_dict(client.create_run(experiment).info.run_id, {}, "a.json")
    assert (list(tmp_path.iterdir()), len(list(odd.rglob("a.json")))) == ([odd], 1)
