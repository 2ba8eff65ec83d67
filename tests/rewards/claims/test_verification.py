"""What the checker of claims flags, and what it leaves alone."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from metareason_rl.geometry.generators import textbook
from tests.rewards.claims.problems import PROBLEMS, found

TRIANGLE = PROBLEMS["triangle"]
CHOICE = re.compile(r"<<(.*?)\|(.*?)>>(?!>)")


def solutions(name):
    section = (Path(__file__).parent / "solutions.txt").read_text(encoding="utf-8").split(f"\n[{name}]\n")[1]
    return [line.replace("⏎", "\n") for line in section.split("\n\n")[0].splitlines()]


@pytest.mark.parametrize("name", PROBLEMS)
def test_no_sound_solution_is_flagged(name):
    sound = [CHOICE.sub(r"\1", text) for text in solutions(name)]
    assert [(text, false[0].text) for text in sound if (false := found(PROBLEMS[name], text).false)] == []


@pytest.mark.parametrize("name", PROBLEMS)
def test_every_slip_is_flagged(name):
    slips = [CHOICE.sub(r"\2", text) for text in solutions(name) if CHOICE.search(text)]
    assert len(slips) > 5
    assert [text for text in slips if not found(PROBLEMS[name], text).false] == []


def test_a_false_claim_has_its_cause_and_its_place():
    turns = "We read $BC = 41$ and $AB = 13$.", r"So $\angle ABC = 90^\circ$, and $13 + 15 = \boxed{29}$."
    findings = found(TRIANGLE, *turns)
    assert [(claim.text, claim.cause) for claim in findings.false] == [
        ("BC = 41", "misread"),
        (r"\angle ABC = 90^\circ", "figure"),
        (r"13 + 15 = \boxed{29}", "arithmetic"),
    ]
    assert all(turns[claim.turn][claim.start : claim.end] == claim.text for claim in findings.false)
    assert findings.checked == 4


@pytest.mark.parametrize(
    "extra",
    [{"to_scale": False}, {"to_scale": None}, {"figure": TRIANGLE.extra["figure"] | {"picture": [200, 200]}}],
    ids=["says not", "does not say", "lies on a picture"],
)
def test_a_figure_that_is_not_to_scale_is_not_measured(extra):
    problem = replace(TRIANGLE, extra={**TRIANGLE.extra, **extra})
    false = found(problem, "∠B = 90°, AB ⊥ AC, AC = 16 and 2 + 2 = 7.").false
    assert [(claim.text, claim.cause) for claim in false] == [("AC = 16", "misread"), ("2 + 2 = 7", "arithmetic")]


@pytest.mark.slow
def test_textbook_solutions_are_sound_until_their_last_number_changes():
    for problem in textbook.generate(21):
        reasoning = re.sub(r"\nSo the answers are.*", "", problem.solution)
        assert found(problem, reasoning).false == ()
        assert found(problem, re.sub(r"(\d+)(\D*)$", lambda m: f"{int(m[1]) + 1}{m[2]}", reasoning)).false, reasoning
