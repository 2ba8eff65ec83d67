"""A number means what it says."""

import json
import re
from pathlib import Path

import pytest

from metareason_rl.geometry.figure_judge import constrains
from metareason_rl.jobs.problems import selection
from metareason_rl.launch.settings import load_config
from metareason_rl.launch.tasks import load_task
from metareason_rl.runs.evaluation import breakdown
from rollouts.errors import UserError
from tests.defaults.small import MODEL, answering, problems, read, remote, train, write
from tests.metareason_rl.runs.test_evaluation import group
from tests.mock_endpoint import MockEndpoint, failure, verdict

PROOFS = problems(2, first=90, answer=None)


@pytest.fixture
def split(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def split(*words):
        config = load_config("tiny", words)
        parts = selection.split(config, load_task(config))
        return parts.training, selection.limited(config, parts.evaluation)

    return split


def ids(rows):
    return {row.id for row in rows}


def test_a_part_of_the_users_data_is_held_out_with_all_the_problems_of_its_pictures(split):
    write("mine.jsonl", problems(60, pictures=20))
    training, held_out = split("data.train=mine.jsonl")
    assert (len(training), len(held_out)) == (54, 6)
    assert not {int(one[1:]) % 20 for one in ids(training)} & {int(one[1:]) % 20 for one in ids(held_out)}
    assert split("data.train=mine.jsonl", "seed=5")[1] == held_out


def test_evaluation_problems_are_taken_out_of_training_whatever_their_ids(split):
    write("mine.jsonl", rows := problems(8, pictures=2))
    write("test.jsonl", [row | {"id": f"t{n}"} for n, row in enumerate([*rows[:3], rows[4] | {"image": "p5.png"}])])
    words = ["data.train=mine.jsonl", "data.eval=test.jsonl", "data.hold_out_by=exact"]
    assert ids(split(*words)[0]) == {"p3", "p4", "p5", "p6", "p7"}
    with pytest.raises(UserError, match="all of its 8 problems are held out"):
        split("data.train=mine.jsonl", "data.eval=mine.jsonl")
    assert len(split("data.train=mine.jsonl", "data.eval=mine.jsonl", "data.train_on_eval=true")[0]) == 8


def test_a_whole_file_is_scored_unless_fewer_are_asked_for_and_a_generator_is_a_source(split):
    words = ["data.generated=2", f"data.eval={write('test.jsonl', problems(330))}"]
    assert [len(split(*words, *more)[1]) for more in ([], ["eval.problems=7"])] == [330, 7]
    assert [one.id[:4] for one in split("data.train=test.jsonl", "data.eval=tiny", "eval.problems=1")[1]] == ["tiny"]


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Find x.", False),
        ("A circle is shown. Find the area. A. 3 B. 4 C. 5", False),
        ("Find AB.", False),
        ("In triangle ABC, D is the midpoint of BC.", True),
        (r"In $\triangle A B C$, find $\overline{C D}$.", True),
        ("如图，点D在△ABC内", True),
    ],
)
def test_a_text_can_save_only_a_figure_that_it_describes(question, expected):
    assert constrains(question, "ABCD") == expected


def test_a_level_is_not_lost_under_the_bound_of_another():
    figures = breakdown([group([1], "a"), group([0], "a_low"), group([0], "a_problems")])
    assert (figures["eval/level/a_problems"], figures["eval/level/a_low_"]) == (1, 0)
    assert figures["eval/level/a_low"] > 0


@pytest.mark.parametrize("command", ["train", "eval"])
@pytest.mark.slow
def test_proofs_alone_need_a_judge(metareason, command):
    words = (
        [f"data.train={write('proofs.jsonl', PROOFS)}", "data.eval=tiny"]
        if command == "train"
        else [write("p.jsonl", PROOFS)]
    )
    assert "are proofs, which need a judge" in metareason(command, *words, "--config", "tiny", status=2)


@pytest.mark.slow
def test_a_base_model_and_its_final_are_evaluated_alike_and_unlike_grading_is_refused(metareason):
    data = write("test.jsonl", problems(4) + PROOFS)
    with MockEndpoint(lambda r: verdict(True) if "response_format" in r.body else answering(r)) as endpoint:
        judge = ["judge.model=j", f"judge.url={endpoint.url}"]
        metareason(*train("run", *judge, "geometry.max_calls=1", "eval.temperature=0.5"))
        for output, name, more in (("base", "m", []), ("final", "run/final", []), ("judged", "m", judge)):
            metareason("eval", data, *remote(endpoint, output, name), *more)
        metareason("eval", data, *remote(endpoint, "ablated"), "--no-tools")

    base, final, judged = (read(f"{name}/summary.json") for name in ("base", "final", "judged"))
    assert (base["eval/accuracy"], base["eval/problems"], base["eval/left_out"], judged["eval/problems"]) == (
        1,
        4,
        2,
        6,
    )
    assert (final["sampling"], final["grading"]) == (base["sampling"], base["grading"])
    assert read("final/run.json")["config"]["geometry"]["max_calls"] == 8
    paired = json.loads(metareason("compare", "base", "final"))
    assert (paired["difference"], paired["p_value"], paired["problems"], paired["left_out"]) == (0, 1, 4, 2)
    assert paired["settings_that_differ"]["geometry.render.size"] == [512, 96]
    assert "judge.model was null" in metareason("compare", "base", "judged", status=2)
    assert "no problem had a figure" in metareason("compare", "base", "ablated", status=2)


@pytest.mark.slow
def test_an_evaluation_that_the_judge_cannot_finish_has_no_accuracy_until_it_can(metareason):
    data = [f"data.eval={write('test.jsonl', problems(2) + PROOFS)}", "data.generated=4"]
    replies = [verdict(True)]  # for the trial case, after which the judge goes down
    with MockEndpoint(lambda request: replies.pop() if replies else failure(503)) as endpoint:
        judge = ["judge={model: j, retries: 0}", f"judge.url={endpoint.url}"]
        words = train("run", *judge, *data, "train.max_steps=1", "rewards=[judged.py:judged]")
        Path("judged.py").write_text(
            "async def judged(trajectory, judge):\n"
            "    return float(trajectory.problem.id != 'p1' or await judge.rule({'a': 1}))\n"
        )
        metareason(*words)
        ending = read("run/summary.json")
        assert (ending["eval/accuracy"], ending["eval/accuracy_before"], "best_checkpoint" in ending) == (
            None,
            None,
            False,
        )

        replies = [failure(503), verdict(True)]
        endpoint.handler = lambda request: replies.pop() if replies else verdict(True)
        metareason(*words)
    ending = read("run/summary.json")
    assert (ending["eval/problems"], ending["best_checkpoint"][-11:]) == (4, "step-000001")


@pytest.mark.slow
def test_episodes_that_wait_for_the_judge_are_not_sampled_again(metareason):
    with MockEndpoint(answering) as policy, MockEndpoint(lambda request: failure(503)) as judge:
        words = ["eval", write("test.jsonl", problems(1) + PROOFS), *remote(policy, "out")]
        words += ["judge={model: j, retries: 0}", f"judge.url={judge.url}"]
        assert "stays unavailable" in metareason(*words, status=1)
        assert "eval/accuracy" not in read("out/summary.json")
        judge.handler = lambda request: verdict(False)
        metareason(*words)
    assert (len(policy.requests), read("out/summary.json")["eval/accuracy"]) == (3, pytest.approx(1 / 3))


@pytest.mark.slow
def test_prompts_that_are_too_long_stop_an_evaluation_with_the_limit_that_would_do(metareason, tmp_path):
    data = write("test.jsonl", problems(70) + problems(1, first=99, question="7" * 5000))
    words = ["eval", data, f"model.name={MODEL}", "rollout.max_tokens=1", f"output_dir={tmp_path / 'out'}"]
    [remedy] = re.findall(r"Set (rollout.max_prompt_tokens=\d+)", metareason(*words, status=2))
    write(data, read(data)[-2:])
    metareason(*words, remedy)
    assert read("out/summary.json")["eval/problems"] == 2

    with MockEndpoint(lambda r: failure(413) if "777" in r.text else answering(r)) as endpoint:
        assert "p99 cannot be evaluated" in metareason("eval", data, *remote(endpoint, "far"), status=2)


@pytest.mark.slow
def test_a_run_evaluates_on_its_own_held_out_part_as_eval_does(metareason, tmp_path):
    write("mine.jsonl", problems(20, pictures=10) + PROOFS)
    assert "On 2 held-out problems" in metareason(
        *train("run", "data.train=mine.jsonl", "eval.temperature=0", "train.batch_size=9")
    )
    held_out = {row["id"] for row in read("run/held-out.jsonl")}
    assert not held_out & {one for row in read("run/metrics.jsonl") for one in row["problem_ids"]}
    metareason(
        "eval", "model.name=run/final", "eval.temperature=0", "rollout.max_tokens=6", f"output_dir={tmp_path / 'out'}"
    )
    assert sorted(read("out/results.jsonl"), key=lambda row: row["id"]) == read("run/evaluations/step-000002.jsonl")


@pytest.mark.slow
def test_problems_that_the_models_sft_saw_are_not_called_held_out(metareason, tmp_path):
    metareason("data", "generate", "--config", "tiny", "-n", "10", "-o", "mine.jsonl")
    metareason("data", "traces", "--config", "tiny", "mine.jsonl", "-o", "traces.jsonl")
    words = ["--config", "tiny", f"model.name={MODEL}", "sft={data: traces.jsonl, max_steps: 1, batch_size: 1}"]
    metareason("sft", *words, f"output_dir={tmp_path / 'sft'}")
    shown = metareason(*train("run", "data.train=mine.jsonl", "train.max_steps=1", model="sft/final"))
    assert "On 1 evaluation problems, of which 1 were trained on" in shown
