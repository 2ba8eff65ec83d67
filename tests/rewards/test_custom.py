import contextlib
import time

import pytest

from rewards.compose import Scorer
from rewards.terms import Term
from rollouts.errors import RunError
from tests.mock_endpoint import failure, verdict
from tests.rewards.episodes import boxed, episode, judge_at

pytestmark = pytest.mark.slow

OWN = "tests/rewards/users_functions.py"
COLUMNS = {"topic": "circles", "data_source": "geo3k", "extra_info": {"index": 10}}
GROUP = [episode("So " + boxed(12), calls=[True], extra=COLUMNS), episode("I give up.", length=7, extra=COLUMNS)]
slow = pytest.mark.slow


@pytest.fixture
def score(answer_sandbox):
    async def score(function, judge=None, source=OWN, **options):
        terms = [Term(name="accuracy"), Term(name=f"{source}:{function}", **options)]
        with contextlib.closing(Scorer(terms, answer_sandbox, judge)) as scorer:
            return await scorer(GROUP)

    return score


@pytest.mark.parametrize(
    ("function", "options", "values"),
    [
        ("quarters", {}, [0.25, None]),
        ("async_words", {"source": "tests.rewards.users_functions", "scale": 2}, [4, 6]),
        ("words", {}, [2, 3]),
        ("trl_text", {}, [1, None]),
        ("trl_messages", {}, [2, 1]),
        ("trl_ids", {}, [4, 7]),
        ("compute_score", {"bonus": 0.5}, [11.5, 10.5]),
        ("trl_calls", {}, [1, 0]),
        ("trl_letters", {}, [1, 2]),
        ("trl_solution", {}, [1, 0]),
        ("easy_each", {}, [5, 7]),
        ("easy_batch", {}, [5, 7]),
        ("verl_batch", {}, [11, 10]),
        pytest.param("with_math_verify", {}, [1, 0], marks=slow),
    ],
)
async def test_every_signature_loads_as_it_is(score, function, options, values):
    scores = await score(function, weight=0.5, **options)
    assert [s.terms.get(function) for s in scores] == values
    assert [s.total for s in scores] == [1 + (values[0] or 0) / 2, (values[1] or 0) / 2]


async def test_the_other_figures_of_a_result_are_kept_apart_from_the_total(score):
    first, _ = await score("easy_batch", format_weight=0.25)
    assert first.terms == {"accuracy": 1, "easy_batch": 5, "easy_batch/accuracy": 1, "easy_batch/format": 0.25}
    assert first.total == 6


@slow
async def test_trls_own_reward_reads_the_whole_answer_and_not_a_written_solution(answer_sandbox):
    group = [episode(boxed(text), r"2\sqrt{3}", solution="It is 2 times a root.") for text in (r"\sqrt{12}", "2")]
    with contextlib.closing(Scorer([Term(name="trl.rewards:accuracy_reward")], answer_sandbox)) as scorer:
        assert [one.total for one in await scorer(group)] == [1, 0]


@slow
async def test_a_plain_function_has_the_environment_and_may_print(score, monkeypatch, capfd):
    monkeypatch.setenv("BONUS", "3")
    assert [s.total for s in await score("from_environment")] == [4, 3]
    assert "seen by the user" in capfd.readouterr().err


async def test_a_file_finds_its_neighbours_in_the_sandbox(score, tmp_path):
    (tmp_path / "my_constants.py").write_text("BONUS = 3")
    (tmp_path / "json.py").write_text(
        "from my_constants import BONUS\n"
        "def bonus(): return BONUS\n"
        "def f(trajectory, sandbox): return sandbox.call(bonus)"
    )
    assert [s.total for s in await score("f", source=tmp_path / "json.py")] == [4, 3]


@slow
async def test_waiting_for_the_judge_is_no_hang_and_its_outage_is_no_fault(score, endpoint):
    endpoint.handler = lambda request: time.sleep(0.8) or (verdict(True) if "12" in request.text else failure(503))
    scored, unscored = await score("tidy", judge_at(endpoint), timeout=0.5)
    assert (scored.total, unscored.total) == (2, None)
    assert "503" in unscored.outage
    assert endpoint.requests[0].body["messages"][0]["content"] == "Is it tidy?"


@pytest.mark.parametrize(
    ("function", "how", "message"),
    [
        ("misbehave", "raise", r"raised KeyError: 'missing' at line \d+"),
        pytest.param("misbehave", "exit", "raised SystemExit", marks=slow),
        ("misbehave", "die", "exit code 3"),
        *(pytest.param("misbehave", how, "timeout of 0.5 s", marks=slow) for how in ("sleep", "spin", "power")),
        ("async_misbehave", "raise", "raised KeyError"),
        ("async_misbehave", "exit", "raised SystemExit"),
        ("async_misbehave", "cancel", "raised CancelledError"),
        ("async_misbehave", "wait", "timeout of 0.5 s"),
        ("async_misbehave", "sleep", "timeout of 0.5 s"),
        ("threaded_misbehave", "exit", "raised SystemExit"),
        ("threaded_misbehave", "sleep", "timeout of 0.5 s"),
    ],
)
async def test_a_fault_is_named(score, function, how, message):
    with pytest.raises(RunError, match=f"the reward {OWN}:{function} .*{message}") as raised:
        await score(function, how=how, timeout=0.5 if "timeout" in message else 60)
    assert "on problem p1" in str(raised.value)


@pytest.mark.parametrize(
    ("function", "value"),
    [
        ("returns", float("nan")),
        *(("async_returns", v) for v in (float("inf"), 10**400, "1", [1], {"reward": 1}, {"score": None})),
        *(("trl_returns", v) for v in ([1], [1, 1, 1], 1, None, [1, float("nan")], [1, "1"])),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_what_is_not_a_reward_is_named(score, function, value):
    with pytest.raises(RunError, match=f"{function} (returned|must return a list of 2|raised OverflowError)"):
        await score(function, value=value)


async def test_a_functions_own_type_error_is_reported_and_not_hidden_by_a_second_try(score):
    with pytest.raises(RunError, match="raised TypeError: unsupported operand"):
        await score("trl_own_fault")
