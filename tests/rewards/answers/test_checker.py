import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rewards.answers import PRELOAD, Verdict, check, checker, readable
from rollouts.errors import RunError
from rollouts.sandbox import Sandbox

pytestmark = pytest.mark.slow  # Each sandbox imports SymPy.

COSTLY = [
    "9^{9^{9^9}}",
    "9**9**9**9",
    "10000000!",
    "1e999999999",
    "(x+1)^{99999}",
    r"\sin(10^{999}\pi)",
    "(" * 30 + "5" + ")" * 30,
    "(" * 2000 + "5" + ")" * 2000,
    "(" * 2000,
    r"\sqrt{" * 400 + "5" + "}" * 400,
    "1+" * 500_000 + "1",
    "9" * 3999,
]


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox(2, preload=PRELOAD) as sandbox:
        yield sandbox


async def test_verdicts_come_back_from_the_sandbox(sandbox):
    assert await check(("C",), "60°", ("30°", "45°", "60°"), sandbox) == Verdict("right", 1, (True,), ("C",))
    assert await check(("5", "9"), ("5", "8"), None, sandbox) == Verdict("partial", 0.5, (True, False), ("5", "9"))
    assert await check(("a kite",), "rhombus", None, sandbox) == Verdict("undecided", None, (None,), ("a kite",))
    assert await sandbox.run(readable, "2√3")


async def test_a_missing_answer_is_wrong_except_for_a_proof(sandbox):
    assert await check((), ("5", "a kite"), None, sandbox) == Verdict("wrong", 0, (False, False), ("", ""))
    assert (await check((r"\text{ }",), "a kite", None, sandbox)).verdict == "wrong"
    assert await check((), None, None, sandbox) == Verdict("undecided", None, (None,), ("",))


def test_costly_answers_score_zero_from_any_thread_and_harm_no_other(sandbox):
    def scores(box):
        return [asyncio.run(check((text,), "5", None, sandbox)).score for text in (box, r"\sqrt{25}")]

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(scores, COSTLY)) == [[0, 1]] * len(COSTLY)


def hang(*_):
    time.sleep(60)


def fail(*_):
    raise KeyError("a fault in the rules")


async def test_an_answer_past_the_deadline_is_wrong(sandbox, monkeypatch):
    monkeypatch.setattr(checker, "_Grade", lambda: hang)
    monkeypatch.setattr(checker, "DEADLINE", 0.05)
    assert await check(("5",), "5", None, sandbox) == Verdict("wrong", 0, (False,), ("",), "timeout")


async def test_a_fault_in_the_rules_is_logged_and_undecided(sandbox, monkeypatch, caplog):
    monkeypatch.setattr(checker, "_Grade", lambda: fail)
    assert (await check(("5",), "5", None, sandbox)).verdict == "undecided"
    assert "a fault in the rules" in caplog.text


async def test_a_broken_sandbox_is_not_a_wrong_answer():
    with Sandbox(1, preload=["no_such_module"]) as broken, pytest.raises(RunError):
        await check(("5",), "5", None, broken)


async def test_importing_sympy_does_not_count_against_the_deadline(monkeypatch):
    monkeypatch.setattr(checker, "DEADLINE", 0.2)
    with Sandbox(1) as cold:
        assert (await check((r"\sqrt{25}",), "5", None, cold)).verdict == "right"
