"""What users stored with release 0.1 opens whole. `0.1/make.py` wrote the files with that release's code."""

import json

import pytest

from metareason_rl.cli import main
from metareason_rl.data.problems import load_problems
from metareason_rl.runs.trajectory_files import read_trajectories
from rollouts.sampler import shuffled_index
from tests.defaults.small import read
from tests.jobs.processes import rows, summary
from tests.metareason_rl.geometry.stand_ins import role_of
from tests.release.opening import check_problems_and_traces_open_whole

RELEASE = "0.1"


def test_problems_traces_and_trajectories_open_whole(stored):
    check_problems_and_traces_open_whole(stored)

    path = stored / "grpo/trajectories/step-000001.jsonl"
    assert [t.response for t in read_trajectories(path)] == [row["turns"][-1]["text"] for row in read(path)]


def test_a_conversion_goes_on_from_its_journal(stored, endpoint):
    words = ["data", "convert", str(stored / "pictures.jsonl"), "-o", str(stored / "converted.jsonl")]
    assert main([*words, "converter.model=m", f"converter.url={endpoint.url}"]) == 0
    assert [row["solver_path"] for row in read(stored / "converted.jsonl")] == ["converted_figure", "digitised_figure"]
    assert not endpoint.requests


@pytest.mark.slow
def test_an_evaluation_resumes_with_its_converter_and_keeps_its_measures(stored, endpoint, metareason):
    metareason("eval", f"output_dir={stored / 'eval'}")
    assert [row["path"] for row in read(stored / "eval/results.jsonl")] == ["converted_figure"] * 2
    assert summary(stored / "eval")["eval/accuracy"] == 1
    sampled = [request for request in endpoint.requests if role_of(request) == "reasoner"]
    assert {request.body["messages"][1]["content"][-1]["text"] for request in sampled} == {"last"}


@pytest.mark.slow
def test_a_stopped_run_resumes_with_the_work_that_was_in_flight(stored, metareason):
    run = stored / "grpo"
    before, about = rows(run), json.loads((run / "run.json").read_text())
    steps = len(before) + 2
    metareason("train", f"output_dir={run}", f"train.max_steps={steps}")

    assert rows(run)[: len(before)] == before
    ids = [problem.id for problem in load_problems(str(stored / "problems.jsonl"))]
    order = [ids[shuffled_index(place, len(ids), 0)] for place in range(2 * steps)]
    assert sorted(one for row in rows(run) for one in row["problem_ids"]) == sorted(order)
    assert {*before[0], *about["before"]} - {key for row in rows(run)[len(before) :] for key in row} == set()


@pytest.mark.slow
def test_a_finished_sft_run_trains_longer(stored, metareason):
    before = rows(stored / "sft")
    metareason("sft", f"output_dir={stored / 'sft'}", "sft.max_steps=3")
    *old, new = rows(stored / "sft")
    assert old == before
    assert set(before[0]) <= set(new)
    assert new["problem_ids"] not in [row["problem_ids"] for row in before]


@pytest.mark.slow
def test_a_releases_model_and_adapter_are_shown_problems_as_in_their_run(stored, metareason):
    for name in ("final", "adapter", "checkpoints/step-000002"):
        output = stored / f"of-{name[:5]}"
        metareason(
            "eval",
            f"model.name={stored / 'sft' / name}",
            "eval.problems=1",
            "rollout.max_tokens=4",
            f"output_dir={output}",
        )
        assert read_trajectories(output / "trajectories/step-000001.jsonl")[0].prompt[0].pictures[0].open().size == (
            96,
            96,
        )


@pytest.mark.slow
def test_a_releases_runs_are_exported_and_reported(stored, metareason):
    metareason("export", stored / "sft", "-o", "shared")
    assert "after SFT up to step 2" in (stored / "shared/README.md").read_text()
    assert json.loads((stored / "shared/metareason.json").read_text())["shown"]["geometry"]["redraw"]
    assert "| 1 | 0 | 0.0 |" in metareason("report", stored / "grpo")  # It was evaluated only at its start.
