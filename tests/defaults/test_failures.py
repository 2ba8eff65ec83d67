"""A failure of ours is counted and shown, a number means what it says, and a check that passes can be trusted."""

import re
import shutil
from pathlib import Path

import pytest

from metareason_rl.launch.settings import load_config
from metareason_rl.runs import fingerprint, model_folders
from rewards.compose import Scorer
from rewards.judge import Judge
from rewards.terms import Term
from rollouts.endpoint import Endpoint
from rollouts.helper_model import ServedModel
from rollouts.messages import Message
from rollouts.policy import Sampling
from rollouts.sandbox import Sandbox, SandboxError
from rollouts.trajectory import Problem, StopReason, Tokens, Trajectory
from tests.defaults.small import MODEL, answering, problems, read, remote, train, write
from tests.mock_endpoint import MockEndpoint, failure, verdict


@pytest.mark.slow
def test_a_crash_of_the_checker_and_a_case_too_long_for_the_judge_are_counted_and_shown(metareason, monkeypatch):
    async def crash(*_, **__):
        raise SandboxError("it ended its worker")

    def too_long(request):
        return (
            failure(400, "maximum context length exceeded") if "response_format" in request.body else answering(request)
        )

    monkeypatch.setattr(Sandbox, "run", crash)
    with MockEndpoint(too_long) as endpoint:
        judge = ["judge.model=j", f"judge.url={endpoint.url}"]
        shown = metareason("eval", write("test.jsonl", problems(2)), *remote(endpoint, "out"), *judge)
    summary = read("out/summary.json")
    assert (summary["eval/checker_crash"], summary["eval/judge_too_long"], summary["eval/accuracy"]) == (1, 1, 0)
    assert "checker_crash" in shown
    assert "warning: the answer checker crashed on 100.0%" in metareason.log
    assert "too long for the judge" in metareason.log


@pytest.mark.parametrize(
    ("options", "expected"), [({}, -0.5), ({"soft": 3072, "hard": 4096}, 0), ({"soft": 1920}, -2 / 3)]
)
async def test_the_length_penalty_follows_the_episodes_limit(geometry_sandbox, options, expected):
    long = Trajectory(Problem("p", "q", "1"), (), (), StopReason.NO_ANSWER, tokens=Tokens(ids=(0,) * 2688))
    [score] = await Scorer([Term(name="length_penalty", **options)], geometry_sandbox, max_tokens=3072)([long])
    assert score.total == pytest.approx(expected)


@pytest.mark.parametrize("status", [400, 422])
async def test_an_endpoint_that_refuses_a_seed_is_asked_without_one(status):
    def handler(request):
        return failure(status, 'Unknown name "seed"') if "seed" in request.body else "fine"

    with MockEndpoint(handler) as endpoint:
        model = ServedModel(Endpoint(endpoint.url, "m"))
        replies = [await model.ask([Message("user", ("?",))], Sampling(seed=seed)) for seed in (1, 2)]
    assert [reply.text for reply in replies] == ["fine", "fine"]
    assert len(endpoint.requests) == 3


async def test_a_reasoning_judge_is_given_room_and_an_episode_keeps_its_limit():
    def handler(request):
        if request.body["max_tokens"] < 10_000:
            return failure(400, "Could not finish the message because max_tokens or model output limit was reached.")
        return verdict(True)

    with MockEndpoint(handler) as endpoint:
        model = ServedModel(Endpoint(endpoint.url, "m"))
        assert await Judge(model).rule({"reference": "2", "answer": "two"})
        assert (await model.ask([Message("user", ("?",))], Sampling(max_tokens=50))).cut == StopReason.TOKEN_LIMIT


async def test_a_thought_that_the_server_opened_is_whole():
    with MockEndpoint(lambda request: "So it is 5.\n</think>\n5") as endpoint:
        reply = await ServedModel(Endpoint(endpoint.url, "m")).ask([Message("user", ("?",))], Sampling())
    assert re.fullmatch(r"(?s)<think>.*</think>\n5", reply.text)


def test_the_value_of_a_variable_counts_unless_it_is_a_secret(tmp_path, monkeypatch):
    words = ["model.name=${env:WHICH}", "geometry.system_prompt=${env:PROMPT}", "rewards.0.level=${env:LEVEL}"]
    words += ["rewards.0.api_key=${env:SESAME}", "model.url=https://me:${env:WORD}@host/v1"]
    for name in "ab":
        (tmp_path / name).write_text(f"Prompt {name}.")
    first = {
        "WHICH": "org/model-a",
        "PROMPT": str(tmp_path / "a"),
        "LEVEL": "easy-one",
        "SESAME": "opens-1",
        "WORD": "pw-one",
    }

    def work(**changed):
        for name, value in (first | changed).items():
            monkeypatch.setenv(name, value)
        config = load_config("tiny", words)
        return fingerprint.of_settings(config, [*config.shown, *fingerprint.KEYS["eval"]]), model_folders.card(config)

    before, card = work()
    assert card["shown"]["geometry"]["system_prompt"] == "Prompt a."
    for name, value, named in (
        ("WHICH", "org/model-b", ["model.name"]),
        ("PROMPT", str(tmp_path / "b"), ["geometry.system_prompt"]),
        ("LEVEL", "hard-one", ["rewards"]),
        ("SESAME", "opens-2", []),
        ("WORD", "pw-two", []),
    ):
        assert list(fingerprint.changes(before, work(**{name: value})[0])) == named


@pytest.mark.slow
def test_an_ablation_is_not_resumed_without_its_flag_and_a_report_uses_every_sample(metareason):
    replies = iter([r"\boxed{12}", r"\boxed{12}", r"\boxed{13}", r"\boxed{12}"])
    with MockEndpoint(lambda request: next(replies)) as endpoint:
        words = ["eval", write("test.jsonl", problems(1)), *remote(endpoint, "out"), "eval.samples=4"]
        metareason(*words, "--no-tools")
        assert "--no-tools was true and is now false" in metareason(*words, status=2)
    assert [row["answer"] for row in read("out/trajectories/step-000001.jsonl")] == [["13"]]
    assert "<h2>Right</h2>" not in Path("out/report.html").read_text()


@pytest.mark.slow
def test_a_model_is_evaluated_on_its_runs_own_problems_or_on_those_that_are_named(metareason):
    data = ["data={generator: textbook, levels: [L3, L4], generated: 2}", "data.hold_out=0.1", "eval.generated=3"]
    metareason(*train("run", *data, "train.max_steps=1"))
    with MockEndpoint(answering) as endpoint:
        metareason("eval", *remote(endpoint, "out", "run/final"))
        assert "say which problems" in metareason("eval", *remote(endpoint, "base"), status=2)
    scored, held_out = read("out/results.jsonl"), read("run/evaluations/step-000001.jsonl")
    assert sorted(row["question"] for row in scored) == sorted(row["question"] for row in held_out)
    assert len(scored) == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("model.name=blind", "drops pictures"),
        ("rewards=[nothing]", "there is no 'nothing'"),
        ("data.train=missing.jsonl", "missing.jsonl"),
        ("rollout.max_prompt_tokens=5", "rollout.max_prompt_tokens is 5"),
        ("rollout.gpus=3", "cannot be split over 3 GPUs"),
        ("model.url=http://127.0.0.1:1/v1", "not trained"),
        ("judge.model=./nowhere", "there is no folder"),
    ],
)
def test_a_plan_for_absent_gpus_makes_every_check_that_needs_none(metareason, setting, cause):
    template = shutil.copytree(MODEL, "blind") and Path("blind/chat_template.jinja")
    template.write_text(template.read_text().replace("{% else %}<|vision", "{% elif message.role != 'tool' %}<|vision"))
    words = ["doctor", "--gpus", "8xH100", "--config", "tiny", f"model.name={MODEL}", setting]
    assert cause in metareason(*words, status=2)
