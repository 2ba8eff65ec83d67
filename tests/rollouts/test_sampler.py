"""Mixtures and the curriculum, against a policy that is only a table of pass rates."""

import json
import random
from collections import Counter

import pytest

from rollouts.curriculum import Curriculum
from rollouts.sampler import Mixture, Shuffled
from rollouts.trajectory import Group, Problem, Score, StopReason, Trajectory

RATES = [1, 0, 0.6, 1, 0]


def problems(count, name="", family=lambda n: None):
    return [Problem(f"{name}{n}", "", "1", extra={"rate": RATES[n % 5], "family": family(n)}) for n in range(count)]


def train(sampler, steps, first=0):
    """Four problems a step, with one step more in flight."""
    drawn, flying = [], []
    for step in range(first, first + steps):
        batch, rng = [sampler.problems[sampler.draw()] for _ in range(4)], random.Random(step)
        for problem in flying + batch if step % 2 else ():
            scores = [Score(0, metrics={"accuracy": rng.random() < problem.extra["rate"]}) for _ in range(8)]
            sampler.observe(
                Group(problem, tuple(Trajectory(problem, (), (), StopReason.ANSWERED, score=s) for s in scores))
            )
        drawn, flying = drawn + batch, [] if step % 2 else batch
    return drawn


def mixture():
    sources = {"a": Curriculum(problems(30, "a"), 0, "a"), "b": Shuffled(problems(7, "b"), 0, name="b")}
    return Mixture(sources, {"a": 3, "b": 2})


def test_shares_match_the_weights_in_every_stretch():
    names = [problem.id[0] for problem in train(mixture(), 50)]
    assert {names[start : start + 10].count("a") for start in range(190)} == {6}


def test_a_restored_sampler_goes_on_as_an_unbroken_one():
    whole, first, second = train(mixture(), 30), mixture(), mixture()
    before = train(first, 14)
    second.restore(json.loads(json.dumps(first.state())))
    assert before + train(second, 16, first=14) == whole


@pytest.mark.parametrize("seed", range(3))
def test_the_curriculum_finds_what_teaches_and_sees_all_the_rest(seed):
    sampler = Curriculum(problems(200), seed)
    early, late = train(sampler, 50), train(sampler, 150, first=50)
    assert Counter(problem.extra["rate"] for problem in early)[0.6] > 0.4 * len(early)
    assert {int(draw.id) for draw, own in sampler.records().items() if not own.right} == {
        n for n in range(200) if RATES[n % 5] == 0
    }
    assert 0 < sum(problem.extra["rate"] != 0.6 for problem in late[-300:]) < 60


def test_a_problem_not_yet_seen_is_judged_by_its_family():
    firsts = {problem.id for problem in train(Curriculum(problems(2000, family=lambda n: f"f{n % 5}"), 0), 100)}
    assert sum(int(name) % 5 == 2 for name in firsts) > 0.6 * len(firsts)


def test_fewer_problems_than_are_in_flight():
    assert {problem.id for problem in train(Curriculum(problems(2), 0), 4)} == {"0", "1"}
