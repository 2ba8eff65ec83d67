"""What users stored with release 0.2 opens whole. `0.2/make.py` wrote the files with that release's code."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from metareason_rl.config.home import home
from metareason_rl.data.problems import write_problems
from metareason_rl.runs import fingerprint
from metareason_rl.runs.trajectory_files import read_trajectories
from tests.defaults.small import read, remote
from tests.metareason_rl.geometry.stand_ins import role_of
from tests.release.opening import check_problems_and_traces_open_whole

RELEASE = "0.2"
METRICS = read(Path(__file__).parent / RELEASE / "names.json")["metrics"]


def test_problems_traces_and_trajectories_open_whole(stored):
    check_problems_and_traces_open_whole(stored)

    for run, has_tools in (("finished", True), ("no-tools", False)):
        path = stored / run / "trajectories/step-000001.jsonl"
        assert [(t.response, list(t.tokens.ids), t.problem.tools) for t in read_trajectories(path)] == [
            (row["turns"][-1]["text"], row["tokens"]["ids"], has_tools) for row in read(path)
        ]


def test_a_conversion_goes_on_from_its_journal(stored, endpoint, metareason):
    words = ["data", "convert", "pictures.jsonl", "-o", "converted.jsonl", "geometry.digitise=false"]
    words += [f"converter.url={endpoint.url}"]
    assert "converter.model" in metareason(*words, "converter.model=another", status=2)
    metareason(*words, "converter.model=m")
    assert [row["solver_path"] for row in read("converted.jsonl")] == ["converted_figure"] * 2
    [asked] = [request for request in endpoint.requests if role_of(request) == "converter"]
    assert "last" in asked.text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "run", "change", "named"),
    [
        ("train", "stopped", "rollout.temperature=0.5", "rollout.temperature was 1.0 and is now 0.5"),
        ("train", "stopped", "data.generated=4", "data.train has changed"),
        ("eval", "half", "eval.top_p=0.5", "eval.top_p was 0.8 and is now 0.5"),
        ("eval", "no-tools", "geometry.tools=[draw_segment]", "geometry.tools was []"),
    ],
)
def test_a_changed_setting_is_refused(stored, metareason, command, run, change, named):
    assert named in metareason(command, f"output_dir={stored / run}", change, status=2)


@pytest.mark.slow
def test_a_stopped_run_on_a_mixture_resumes_with_its_pending_problems_and_keeps_its_metrics(stored, metareason):
    [before] = read("stopped/metrics.jsonl")
    pending = read("stopped/checkpoints/step-000001/checkpoint.json")["state"]["cursor"]["pending"]
    evaluated = read("stopped/evaluations/step-000000.jsonl")
    metareason("train", f"output_dir={stored / 'stopped'}", "train.max_steps=2")

    old, new = read("stopped/metrics.jsonl")
    assert old == before
    assert sorted(new["problem_ids"]) == sorted(problem_id for _, problem_id in pending)
    assert set(METRICS["train"]) - set(new) == set()
    assert [(row["id"], set(row)) for row in read("stopped/evaluations/step-000002.jsonl")] == [
        (row["id"], set(row)) for row in evaluated
    ]
    assert read("stopped/summary.json")["sampling"]["top_k"] == 5
    assert "accepted_changes" not in read("stopped/run.json")


@pytest.mark.slow
def test_a_finished_runs_model_is_shown_problems_as_its_card_says_and_trains_longer(stored, metareason):
    final = stored / "finished/final"
    metareason("eval", f"model.name={final}", "eval.problems=1", "rollout.max_tokens=4", f"output_dir={stored / 'new'}")
    [trajectory] = read_trajectories(stored / "new/trajectories/step-000001.jsonl")
    assert trajectory.problem.id.startswith("tiny-")
    assert trajectory.prompt[0].pictures[0].open().size == (96, 96)

    before, held_out = read("finished/metrics.jsonl"), read("finished/held-out.jsonl")
    metareason("train", f"output_dir={stored / 'finished'}", "train.max_steps=2")
    *old, new = read("finished/metrics.jsonl")
    assert (old, new["step"], read("finished/held-out.jsonl")) == (before, 2, held_out)
    assert read("finished/final/metareason.json")["shown"]["geometry"]["redraw"] is True


@pytest.mark.slow
@pytest.mark.parametrize("model", ["finished/final", "moved"])
def test_a_model_of_the_release_gets_the_very_picture_that_it_was_trained_on(stored, metareason, model):
    shutil.copytree("finished/final", "moved")
    trained = read_trajectories(stored / "finished/trajectories/step-000001.jsonl")[0]
    write_problems([trained.problem], stored / "one.jsonl")
    metareason(
        "eval", "one.jsonl", f"model.name={stored / model}", "rollout.max_tokens=2", f"output_dir={stored / 'new'}"
    )
    [evaluated] = read_trajectories(stored / "new/trajectories/step-000001.jsonl")
    [before], [now] = (episode.prompt[0].pictures for episode in (trained, evaluated))
    assert np.array_equal(before.open(), now.open())


@pytest.mark.slow
def test_the_figures_that_a_converter_gave_to_a_run_are_not_asked_for_again(stored, endpoint, metareason):
    work = json.loads(Path("converted.journal").read_text().splitlines()[0])["work"]
    (folder := home() / "prepared").mkdir(exist_ok=True)
    shutil.copy("converted.journal", folder / f"{fingerprint.digest([json.dumps(work, sort_keys=True)])[1:]}.journal")
    words = ["geometry.digitise=false", "converter.model=m", f"converter.url={endpoint.url}"]
    metareason("eval", "pictures.jsonl", *remote(endpoint, "new"), *words)
    [asked] = [request for request in endpoint.requests if role_of(request) == "converter"]
    assert "last" in asked.text


@pytest.mark.slow
def test_an_evaluation_with_and_without_tools_samples_only_what_its_journal_lacks(stored, endpoint, metareason):
    metareason("eval", f"output_dir={stored / 'half'}")
    [request] = endpoint.requests
    assert ("Find 52" in request.text, "draw_segment" in request.text, request.body["top_p"]) == (True, False, 0.8)
    assert [
        (row["path"], row["accuracy"], row.get("accuracy_without_tools")) for row in read("half/results.jsonl")
    ] == [
        ("given_figure", 1, 1),
        ("given_figure", 1, 0),
        ("given_figure", 1, 1),
        ("text_only", 0, None),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--no-tools"]])
def test_a_finished_evaluation_without_tools_samples_nothing_again(stored, endpoint, metareason, flags):
    results, [metrics] = read("no-tools/results.jsonl"), read("no-tools/metrics.jsonl")
    metareason("eval", f"output_dir={stored / 'no-tools'}", *flags)
    assert read("no-tools/results.jsonl") == results
    [measured] = read("no-tools/metrics.jsonl")
    assert {key: measured[key] for key in metrics} == metrics
    assert not endpoint.requests


@pytest.mark.slow
def test_an_old_evaluation_is_compared_with_a_new_one(stored, endpoint, metareason):
    metareason("eval", "test.jsonl", *remote(endpoint, "new"), "geometry.render.size=96", "eval.top_p=0.8")
    assert set(METRICS["eval"]) <= set(read("new/metrics.jsonl")[0])
    compared = json.loads(metareason("compare", stored / "no-tools", stored / "new"))
    figures = ("problems", "first", "second", "first_with_tools", "second_with_tools")
    assert [compared[name] for name in figures] == [4, 0.25, 1, 0, 3]
    assert sorted(compared["settings_that_differ"]) == ["geometry.digitise", "geometry.redraw", "geometry.tools"]


@pytest.mark.slow
def test_an_evaluations_right_episodes_become_traces(stored, metareason):
    before = (stored / "half/journal.jsonl").read_bytes()
    metareason("data", "traces", "half", "-o", "taught.jsonl")
    right = {
        row["key"]: row["result"]["trajectories"][0]
        for row in read("half/journal.jsonl")[1:]
        if "without-tools" not in row["key"] and row["result"]["trajectories"][0]["score"]["metrics"]["accuracy"]
    }
    traces = read("taught.jsonl")
    assert {trace["id"] for trace in traces} == right.keys()
    for trace in traces:
        assert bool(trace["tools"]) == (right[trace["id"]]["problem"]["extra"]["solver_path"] != "text_only")
    assert (stored / "half/journal.jsonl").read_bytes() == before


@pytest.mark.slow
def test_a_releases_runs_are_exported_and_reported(stored, metareason):
    metareason("export", stored / "finished", "-o", "shared")
    assert "after GRPO up to step 1" in (stored / "shared/README.md").read_text()
    assert "| 1 | 1 | 0.0 |" in metareason("report", stored / "finished")
    assert "| 25.0 |" in metareason("report", stored / "no-tools")
