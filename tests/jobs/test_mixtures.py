"""Mixtures, evaluation sets and the comparison without tools, through the commands."""

import json
from pathlib import Path

import pytest

from metareason_rl.data.subsets import without_choices
from metareason_rl.launch.settings import load_config
from rollouts.errors import UserError
from rollouts.trajectory import Problem
from tests.defaults.small import problems, read, remote, train, write
from tests.metareason_rl.geometry.stand_ins import TRIANGLE, playing
from tests.mock_endpoint import MockEndpoint

MIXED = """
preset: tiny
data:
  train:
    - {source: a.jsonl, weight: 2, choices: hide, where: {level: [L1, L3]}}
    - {source: sub/a.jsonl}
    - {source: generated, name: toy}
  eval: {own: test.jsonl, toy: generated}
  generated: 3
  curriculum: true
eval: {problems: 2, top_k: 5, without_tools: true}
"""


@pytest.mark.slow
def test_a_mixture_trains_for_its_epochs_resumes_and_is_scored_on_each_set(metareason):
    Path("sub").mkdir()
    write(
        "a.jsonl", [row | {"level": f"L{n % 4}"} for n, row in enumerate(problems(6, choices=["5", "12"], answer="B"))]
    )
    write("sub/a.jsonl", [row | {"question": f"Other {row['id']}"} for row in problems(2)])
    write("test.jsonl", problems(3, first=50, level="hard"))
    Path("mixed.yaml").write_text(MIXED)
    words = [word.replace("max_steps: 2, batch_size: 1", "batch_size: 4") for word in train("run", "data.generated=3")]
    words[2] = "mixed.yaml"
    metareason(*words, "train.epochs=1", "train.minibatches=2", "train.loss=gspo")
    assert len(read("run/metrics.jsonl")) == 2
    metareason("train", f"output_dir={Path('run').absolute()}", "train.max_steps=3")

    rows, summary = read("run/metrics.jsonl"), read("run/summary.json")
    assert [[row[f"source/{name}/share"] for name in ("a", "a_2", "toy")] for row in rows] == [[0.5, 0.25, 0.25]] * 3
    ids = {name for row in rows for name in row["problem_ids"]}
    assert {name for name in ids if name.startswith("a/")} == {"a/p1", "a/p3", "a/p5"}
    wrong = {row["id"]: row for row in read("run/always-wrong.jsonl")}
    assert (wrong.keys(), wrong["a/p1"]["answer"], sum(row["episodes"] for row in wrong.values())) == (ids, "12", 24)
    assert (rows[-1]["curriculum/seen"], "policy/clip_fraction" in rows[-1]) == (len(ids), True)
    assert (summary["eval/own/level/hard_problems"], summary["eval/level/hard_problems"]) == (2, 2)
    assert (summary["eval/toy/tool_gain_problems"], "eval/tool_gain" in summary) == (2, False)
    assert summary["sampling"]["top_k"] == 5
    assert "toy/accuracy" in metareason("eval", "model.name=run/final", "eval.problems=1", "rollout.max_tokens=4")


@pytest.mark.slow
def test_the_gain_from_tools_is_paired_and_the_endpoint_gets_the_sampling(metareason):
    def handler(request):
        drawing = "draw_segment" in request.body["messages"][0]["content"]
        return playing(answer="12" if drawing or "Find 0" in request.text else "5")(request)

    write("test.jsonl", [*problems(4, figure=TRIANGLE), *problems(1, first=9)])
    with MockEndpoint(handler) as endpoint:
        shown = metareason("eval", "test.jsonl", *remote(endpoint, "out"), "eval={without_tools: true, top_p: 0.8}")
    summary = read("out/summary.json")
    assert [summary[f"eval/{key}"] for key in ("accuracy", "problems", "without_tools/accuracy")] == [0.8, 5, 0.25]
    assert [summary[f"eval/tool_gain{end}"] for end in ("", "_low", "_high")] == pytest.approx(
        [0.75, 0.26, 1], abs=1e-3
    )
    assert [row.get("accuracy_without_tools") for row in read("out/results.jsonl")] == [1, 0, 0, 0, None]
    assert "75.0% (26.0% to 100.0%, 4 problems)" in shown
    assert {request.body["top_p"] for request in endpoint.requests} == {0.8}
    assert len({request.body["seed"] for request in endpoint.requests}) == 5  # a problem's two tries share one


@pytest.mark.slow
@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("data.train=[{source: a.jsonl, where: {level: L9}}]", "in a, no problem has level = L9; its values are L1"),
        ("data.train=[{source: a.jsonl, where: {topic: x}}]", "none has that field"),
        ("model.lora={targets: [query]}", "has no query; its linear layers are down_proj"),
    ],
)
def test_what_the_data_or_the_model_lacks_is_named(metareason, word, cause):
    write("a.jsonl", problems(5, level="L1"))
    assert cause in metareason(*train("run", word), status=2)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("train.clip=[0.2,0.28]", "clip does nothing with one update"),
        ("train.minibatches=5", "only 4 groups"),
        ("train.minibatches=2 train.clip=[0.2,0.2] train.loss=sapo", "no clip"),
        ("train.minibatches=2 train.clip=[0.2,0.2] train.loss=cispo", "only from above"),
        ("train.loss=dr_grpo train.scale_advantages=true", "does not divide"),
        ("train.schedule=cosine train.decay=0.5", "linear schedule"),
        ("train.epochs=2 train.max_steps=5", "either epochs or max_steps"),
        ("eval.temperature=0 eval.top_k=5", "at temperature 0"),
        ("rollout.top_p=0.9", "only for `eval`"),
        ("data.train=[{source:_a,weight:_0}]", "data.train.0.weight: Input should be greater than 0"),
        ("data.train=[{source:_a,name:_x},{source:_b,name:_x}]", "one name"),
        ("data.eval={level:_a}", "cannot be named 'level'"),
    ],
)
def test_what_means_nothing_is_refused(words, cause):
    with pytest.raises(UserError, match=cause):
        load_config("tiny", [word.replace(":_", ": ") for word in words.split()])


def test_a_choice_of_loss_or_schedule_replaces_what_the_preset_set_against_it():
    config = load_config("tiny", ["train.loss=dr_grpo", "train.schedule=cosine"])
    assert (config.train.scale_advantages, config.train.decay) == (False, 0)


def test_the_paths_of_sources_are_found_beside_the_config(tmp_path):
    (tmp_path / "a.jsonl").touch()
    data = {"train": ["a.jsonl", {"source": "a.jsonl"}], "eval": {"x": "a.jsonl", "y": {"source": "a.jsonl"}}}
    (tmp_path / "my.yaml").write_text(json.dumps({"preset": "tiny", "data": data}))
    data = load_config(str(tmp_path / "my.yaml")).data
    assert {one.source for one in (*data.mixture.values(), *data.sets.values())} == {str(tmp_path / "a.jsonl")}


@pytest.mark.parametrize(
    ("question", "answer", "choices", "free"),
    [
        ("Find x.", "B", ("3", "4"), "4"),
        ("Find x.", "3", ("3", "4"), "3"),
        ("Which of the following is true?", "A", ("x = 3", "x = 4"), None),
        ("Find x.", "B", ("3", "none of the above"), None),
        ("Find x.", "B", ("A", "B"), None),
    ],
)
def test_hiding_choices(question, answer, choices, free):
    hidden = without_choices(Problem("p", question, answer, choices=choices))
    assert hidden == (free and Problem("p", question, free))
