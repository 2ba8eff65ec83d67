"""Which episodes become traces, and `data traces` on a teacher's episodes and on an evaluation's."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from metareason_rl.data.problems import write_problems
from metareason_rl.data.traces import TraceFiles, replay
from metareason_rl.geometry.generators import tiny
from metareason_rl.geometry.tool_calls import format_call
from metareason_rl.jobs.traces.rejection import kept_traces
from metareason_rl.launch.settings import load_config
from metareason_rl.launch.tasks import load_task
from metareason_rl.runs.trajectory_files import load_trajectories
from metareason_rl.task import FALSE_CLAIM
from rollouts.messages import Message
from rollouts.trajectory import Call, FalseClaim, Problem, Score, StopReason, Trajectory, Turn
from tests.mock_endpoint import MockEndpoint, completion, failure
from tests.rewards.claims.problems import PROBLEMS

OPEN, YES_OR_NO = Problem("p", "Find AB.", "5"), Problem("p", "Is it?", "Yes")
CHOICES, LISTED = Problem("p", "Which?", "B", choices=tuple("1234")), Problem("p", "Which?\nA. 1\nB. 2\nC. 3", "B")
PROSE = "The triangle has a right angle at C, so by Pythagoras the third side is five. "
GUESSES = "the right episodes may be guesses"
DRAW, REFUSED = (format_call("draw_segment", {"start": "O", "end": end}) for end in ("A", "Z"))


def episode(problem, code, number=0):
    """In `code`, d draws, f is refused, t makes up a response, p reasons, x is wrong, c is cut and u is undecided."""
    calls = [Call("draw", {}, letter == "d", "") for letter in code if letter in "df"]
    turns = [Turn("call", (call,), (Message("tool", ("done",)),)) for call in calls]
    text = PROSE * ("p" in code) + "<tool_response>" * ("t" in code) + f"<answer>{code} {number}</answer>"
    score = Score(0, metrics={"accuracy": float(not set(code) & set("xu")), "undecided": float("u" in code)})
    stop = StopReason.TOKEN_LIMIT if "c" in code else StopReason.ANSWERED
    return Trajectory(problem, (Message("user", (problem.question,)),), (*turns, Turn(text)), stop, score=score)


@pytest.mark.parametrize(
    ("problem", "codes", "expected"),
    [
        (OPEN, "p fd dx d", ["d", "fd"]),
        (OPEN, "x x x -", ["-"]),
        (OPEN, "x c", "no episode is right"),
        (OPEN, "dc c", "no episode gave an answer (token_limit)"),
        (OPEN, "u x", "the answer is undecided without a judge; set judge.model"),
        (OPEN, "dt", "every right episode ends in a refused call or writes a tool's response"),
        (YES_OR_NO, "- x x x d", ["d"]),
        (YES_OR_NO, "- - - - - - - -", GUESSES),
        (YES_OR_NO, "f f", GUESSES),
        (YES_OR_NO, "d dx", GUESSES),
        (YES_OR_NO, "p p p p", GUESSES),  # 1 in 16 by luck
        (YES_OR_NO, "- p p p p p", ["p", "p"]),  # 1 in 32
        (CHOICES, "p p p p px px px px", GUESSES),  # 11% by luck
        (CHOICES, "p p p p p px px px", ["p", "p"]),  # 2.7%
        (CHOICES, "d d d dx dx dx dx dx", GUESSES),
        (CHOICES, "p px d", ["d"]),
        (LISTED, "- -", GUESSES),
    ],
)
def test_what_is_kept(problem, codes, expected):
    traces, set_aside = kept_traces([episode(problem, code, n) for n, code in enumerate(codes.split())], (), 2)
    kept = [re.search(r"<answer>(\S+)", trace.messages[-1].text)[1] for trace in traces]
    assert (kept, [one.reason for one in set_aside]) == (
        ([], [expected]) if isinstance(expected, str) else (expected, [])
    )


def test_a_repeated_episode_is_kept_once_and_its_refused_turn_is_not_taught():
    [trace], _ = kept_traces([episode(OPEN, "fd")] * 3, (), 2)
    assert (trace.id, trace.kind, trace.untaught) == ("p", "interleaved", (1,))


def test_an_episode_with_a_false_claim_is_set_aside_unless_it_is_wanted():
    lucky = episode(OPEN, "d")
    lucky = replace(lucky, score=replace(lucky.score, false_claims=(FalseClaim("2 + 2 = 7", "arithmetic", 1, 0, 9),)))
    assert kept_traces([lucky], (), 2) == ([], [("p", "sample", FALSE_CLAIM, "2 + 2 = 7")])
    assert [trace.kind for trace in kept_traces([lucky, episode(OPEN, "p")], (), 2)[0]] == ["text"]
    assert len(kept_traces([lucky], (), 2, keep_false_claims=True)[0]) == 1


def rows(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def answer(text):
    return f"<answer>\\boxed{{{text}}}</answer>"


@pytest.fixture
def problems(tmp_path):
    """Bare problems whose answers are 1 to 3, in `in.jsonl`."""
    figure = {"points": {"O": [0, 0], "A": [1, 0], "B": [0, 1]}, "shapes": [{"type": "segment", "points": ["A", "B"]}]}
    made = [Problem(f"p{n}", f"Find length {n}.", str(n), extra={"figure": figure}) for n in (1, 2, 3)]
    write_problems(made, tmp_path / "in.jsonl")
    return made


def solver(request):
    """Is refused, then draws, and then answers. It is wrong on the third problem."""
    said = sum(message["role"] == "assistant" for message in request.body["messages"])
    number = re.search(r"Find length (\d)", json.dumps(request.body))[1]
    return completion([REFUSED, DRAW, answer(number.replace("3", "9"))][said], tokens=7)


@pytest.mark.slow
def test_a_hosted_teacher_resumes_after_an_outage_and_its_tokens_add_up(metareason, problems):
    def failing(request):
        return failure(503) if "length 2" in json.dumps(request.body) else solver(request)

    with MockEndpoint(failing) as endpoint:
        words = ["data", "traces", "in.jsonl", "-o", "t.jsonl", "--config", "tiny", "teacher.samples=2"]
        words += [f"teacher.url={endpoint.url}", "teacher.retries=0"]
        assert "2 of 3 are kept" in metareason(*words, status=1)
        endpoint.handler, endpoint.requests = solver, []
        assert "1  sample: no episode is right" in metareason(*words)
        assert len(endpoint.requests) == 2 * 3
        assert f"{18} prompt tokens and {18 * 7} completion tokens, in 18 replies" in metareason.log
        assert "teacher.keep was 2 and is now 1" in metareason(*words, "teacher.keep=1", status=2)
    assert [(trace.id, trace.untaught) for trace in TraceFiles(["t.jsonl"])] == [("p1", (1,)), ("p2", (1,))]
    assert [(row["id"], row["detail"]) for row in rows("t.set-aside.jsonl")] == [("p3", "0 of 2 are right")]


@pytest.mark.slow
def test_a_journal_from_before_sampling_goes_on(metareason, problems):
    with MockEndpoint(solver) as endpoint:
        words = ["data", "traces", "in.jsonl", "-o", "t.jsonl", "--config", "tiny", f"teacher.url={endpoint.url}"]
        assert "3  source: there is no written solution" in metareason(*words, "teacher.samples=0")
        assert not any(key.endswith(("samples", "keep")) for key in rows("t.journal")[0]["work"])
        assert "2  interleaved" in metareason(*words)
        assert len(endpoint.requests) == 3 * 8 * 3


@pytest.mark.slow
def test_a_local_teachers_episodes_are_batched_and_their_traces_have_its_tokens(
    metareason, problems, tiny_model, chat, monkeypatch
):
    import asyncio

    from rollouts import helper_model
    from rollouts.engines import Completion

    class Engine:
        """Says the solver's turns, and only when all twelve episodes wait for one."""

        def __init__(self):
            self.barrier, self.episodes = asyncio.Barrier(12), set()

        async def generate(self, request):
            await asyncio.wait_for(self.barrier.wait(), 120)
            asked = chat.tokenizer.decode(request.ids).rpartition("Find length ")[2]
            ids = tuple(chat.reply(answer(asked[0]) if DRAW in asked else DRAW))
            self.episodes.add(request.ids + ids)
            return Completion(prompt_ids=request.ids, ids=ids, logprobs=(0.0,) * len(ids), version=0)

        def cache_counts(self):
            return {}

        async def ping(self):
            pass

        def close(self):
            pass

    engine = Engine()
    monkeypatch.setattr(helper_model, "start_engine", lambda spec, chat: engine)
    words = ["--config", "tiny", f"teacher.model={tiny_model}", "teacher.samples=4"]
    metareason("data", "traces", "in.jsonl", "-o", "t.jsonl", *words)
    assert [(trace.id, trace.tokens(chat).ids in engine.episodes) for trace in TraceFiles(["t.jsonl"])] == [
        (problem.id, True) for problem in problems
    ]


@pytest.mark.slow
def test_an_untrained_teacher_on_a_real_engine_gives_no_trace(metareason, tiny_model):
    write_problems([replace(one, extra={"figure": one.extra["figure"]}) for one in tiny.generate(2)], Path("in.jsonl"))
    words = ["data", "traces", "in.jsonl", "--config", "tiny", "teacher.samples=2", "rollout.max_tokens=4"]
    assert "2  sample: no episode gave an answer" in metareason(*words, "-o", "t.jsonl", f"teacher.model={tiny_model}")
    Path("empty").mkdir()
    assert "cannot load the model" in metareason(*words, "-o", "u.jsonl", "teacher.model=./empty", status=2)


OWN_ENVIRONMENT = """
from metareason_rl import Task
from rollouts.environment import Opening, Step
from metareason_rl.runs.trajectory_files import load_trajectories
from metareason_rl.task import FALSE_CLAIM
from rollouts.messages import Message
from rollouts.trajectory import StopReason

class Asking:
    def __init__(self, problem, sandbox):
        self.problem = problem

    async def open(self):
        return Opening((Message("user", (self.problem.question,)),))

    async def step(self, text):
        return Step(stop=StopReason.ANSWERED, answer=(text,))

    def metrics(self):
        return {}

def task(config):
    return Task(Asking)
"""


@pytest.mark.slow
def test_a_users_environment_is_sampled_beside_its_worked_problems(metareason):
    Path("own.py").write_text(OWN_ENVIRONMENT)
    given = [OPEN, replace(OPEN, id="worked", extra={"turns": ["five"]}), replace(OPEN, id="proof", answer=None)]
    write_problems(given, Path("in.jsonl"))
    with MockEndpoint(lambda request: "5") as endpoint:
        words = ["environment=own.py:task", f"teacher.url={endpoint.url}", "teacher.samples=1"]
        assert "1  sample: it is a proof" in metareason("data", "traces", "in.jsonl", "-o", "t.jsonl", *words)
    assert [(trace.id, trace.messages[-1].text) for trace in TraceFiles(["t.jsonl"])] == [
        ("p", "5"),
        ("worked", "five"),
    ]
    assert len(endpoint.requests) == 1


@pytest.mark.slow
def test_an_evaluations_right_episodes_become_traces_that_count_as_seen(
    metareason, problems, geometry_sandbox, tmp_path
):
    import asyncio

    from metareason_rl.jobs.problems import sft_record
    from metareason_rl.runs.directory import RunDirectory

    tools = "geometry.tools=[draw_segment]"
    write_problems([*problems, Problem("proof", "Prove it.", None)], Path("in.jsonl"))
    with MockEndpoint(solver) as endpoint:
        words = ["--config", "tiny", "model.name=m", f"model.url={endpoint.url}", "eval.without_tools=true", tools]
        metareason("eval", "in.jsonl", *words, f"output_dir={tmp_path / 'evaluation'}")
    assert "Problems: 4 (2 gave all" in metareason("data", "traces", "evaluation", "-o", "t.jsonl")
    assert [row["reason"] for row in rows("t.set-aside.jsonl")] == ["no episode is right", "it was not evaluated"]
    task = load_task(load_config("tiny", [tools]))
    turns = [REFUSED, DRAW, answer(1)]
    first = replace(problems[0], extra={**problems[0].extra, "refused_turns": [0]})
    expected, _ = asyncio.run(replay(first, task.environment(first, geometry_sandbox), turns))
    found = next(trace for trace in TraceFiles(["t.jsonl"]) if trace.id == "p1")
    assert found == replace(expected, tools=tuple(json.loads(json.dumps(expected.tools))))

    sft = RunDirectory(tmp_path / "sft")
    sft.final.mkdir(parents=True)
    sft.describe("sft", load_config("tiny"), {}, "", {})
    sft_record.record(sft, ["t.jsonl"])
    student = load_config("tiny", [tools, f"model.name={sft.final}"])
    assert sft_record.seen_by(student, task, problems) == {"p1", "p2"}
    assert "holds no episodes of `metareason eval`" in metareason("data", "traces", "sft", "-o", "u.jsonl", status=2)


@pytest.mark.slow
def test_an_evaluation_says_why_and_its_unsound_episodes_give_no_trace(metareason, tmp_path):
    triangle = PROBLEMS["triangle"]
    base = {"type": "segment", "points": ["B", "C"]}
    height = format_call("draw_perpendicular_to_linear", {"point": "A", "linear": base, "name": "K"})
    replies = {
        "sound": [height, "BK = 5, CK = 9 and AK = 12." + answer(84)],
        "lucky": ["The angles of a triangle sum to 200." + answer(84)],
        "wrong": [height, "AK = 11." + answer(77)],
    }
    extra = triangle.extra | {"auxiliary_text": "作AD⊥BC于D"}
    write_problems([replace(triangle, id=name, question=name, extra=extra) for name in replies], Path("in.jsonl"))

    def scripted(request):
        turn = sum(message["role"] == "assistant" for message in request.body["messages"])
        asked = json.dumps(request.body["messages"])
        return completion(next(turns[turn] for name, turns in replies.items() if f'"{name}"' in asked))

    with MockEndpoint(scripted) as endpoint:
        words = ["--config", "tiny", "model.name=m", f"model.url={endpoint.url}", "rewards=[metareason, claims]"]
        shown = metareason("eval", "in.jsonl", *words, "eval.samples=1", f"output_dir={tmp_path / 'evaluation'}")
    summary = json.loads(Path("evaluation/summary.json").read_text())
    expected = {"accuracy": 2 / 3, "sound_accuracy": 1 / 3, "first_fault/figure": 1, "first_fault/limit": 0}
    expected |= {"construction_match": 2 / 3, "accuracy_with_match": 0.5, "accuracy_without_match": 1}
    expected["reward"] = (1.2 + (1.15 - 0.3) - 0.3) / 3
    assert {key: summary[f"eval/{key}"] for key in expected} == pytest.approx(expected)
    assert re.findall(r"first_fault/(\w+) +(\d+)", shown) == [("figure", "1")]
    [wrong] = rows("evaluation/results.jsonl")[2]["samples"]
    claim = {"text": "AK = 11", "cause": "figure", "turn": 1, "start": 0, "end": 7}
    assert (wrong["fault"], wrong["false_claims"], wrong["construction_match"]) == ("figure", [claim], True)
    assert load_trajectories(tmp_path / "evaluation")[0].score.false_claims == (FalseClaim(**claim),)

    metareason("data", "traces", "evaluation", "-o", "t.jsonl")
    assert [row["reason"] for row in rows("t.set-aside.jsonl")] == [FALSE_CLAIM, "no episode is right"]
    metareason("data", "traces", "evaluation", "-o", "all.jsonl", "data.keep_false_claims=true")
    assert [{row["id"] for row in rows(name)} for name in ("t.jsonl", "all.jsonl")] == [{"sound"}, {"sound", "lucky"}]
