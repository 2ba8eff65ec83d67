import itertools
import random
import re
from dataclasses import replace
from statistics import fmean

import pytest

from metareason_rl.avr.scripted_agents import boxed, first_view, oracle
from metareason_rl.avr.state import Option
from metareason_rl.data.traces import replay
from metareason_rl.launch import tasks
from metareason_rl.launch.settings import load_config
from metareason_rl.runs import evaluation
from metareason_rl.runs.episode_metrics import means
from rewards.answers import check
from rewards.compose import Scorer
from rollouts.trajectory import Group, StopReason

pytest.importorskip("pybullet")
from metareason_rl.avr.environment import chosen

pytestmark = pytest.mark.slow


async def play(environment, agent):
    return (await replay(environment.problem, environment, agent(environment)))[1]


def idle_once_then_oracle(environment):
    yield boxed(next(option for option in environment.view.options if option.action and not option.exposes))
    yield from oracle(environment)


async def test_the_oracle_is_right_on_every_measure(problems, make):
    played = [await play(make(problem), oracle) for problem in problems]
    assert means(t.metrics for t in played) == {"acc_isj": 1, "acc_isj_first": 1, "igr": 1, "acc_fa": 1}
    assert [len(t.turns) for t in played] == [int(problem.level[0]) for problem in problems]
    assert {call.name for t in played for call in t.calls} == {"pick", "move_object", "move_viewer", "rotate_viewer"}


async def test_the_first_view_settles_the_plain_problems_and_no_others(problems, make):
    marks = [(p, (await play(make(p), first_view)).metrics) for p in problems]
    assert all(m["acc_fa"] == m["acc_isj_first"] == 1 for p, m in marks if p.level == "1 step")
    hidden = [(p, m) for p, m in marks if p.level != "1 step"]
    assert fmean(m["acc_fa"] - 1 / len(p.choices) for p, m in hidden) == pytest.approx(0, abs=0.12)
    assert not any(m["acc_isj_first"] for _, m in hidden)
    assert means(m for _, m in marks)["igr"] is None


async def test_every_step_of_any_walk_offers_answers_actions_and_distractors(problems, make):
    rng, sizes = random.Random(0), set()
    for problem in problems[:40]:
        environment = make(problem)
        text = (await environment.open()).messages[-1].text
        for _ in range(5):
            options = environment.view.options
            assert re.findall(r"^([A-H])\. (.*)$", text, re.MULTILINE) == [(o.letter, o.text) for o in options]
            assert {o.text for o in options if not o.action} == set(problem.choices)
            assert sum(not o.exposes and o.text != problem.answer for o in options) >= 3
            assert "small" not in "".join(o.text for o in options)
            sizes.add(len({o.text for o in options}))
            [seen] = (await environment.step(boxed(rng.choice([o for o in options if o.action])))).observation
            text = seen.text
            assert len(seen.pictures) == 1
    assert sizes == {5, 6, 7, 8}


async def test_the_measures_pool_steps_and_actions_and_the_reward_follows(problems):
    """One episode: an idle action, a good one, the answer. The other: a needless action, the answer."""
    config = load_config("avr-tiny")
    task = tasks.load_task(config)
    one = next(p for p in problems if p.level == "1 step")
    two = next(p for p in problems if p.level == "2 steps" and len(p.extra["avr"]["scene"]["spots"]) == 1)
    with task.sandbox(1) as sandbox:
        played = [await play(task.environment(p, sandbox), idle_once_then_oracle) for p in (two, one)]
        played.append(await play(task.environment(two, sandbox), lambda _: ["I give up."]))
        scores = await Scorer(config.rewards, sandbox)(played)
    assert [score.total for score in scores] == pytest.approx([1 + 0.2 / 2 - 0.1, 1 - 0.1, 0])
    assert played[2].stop_reason == StopReason.NO_ANSWER
    figures = evaluation.measure(
        [Group(t.problem, (replace(t, score=s),)) for t, s in zip(played, scores, strict=True)]
    )
    assert [
        figures[f"eval/{key}"] for key in ("acc_isj", "acc_isj_first", "igr", "acc_fa", "accuracy")
    ] == pytest.approx([4 / 6, 1 / 3, 1 / 3, 2 / 3, 2 / 3])


async def test_the_checker_decides_every_answer_as_the_environment_does(problems, geometry_sandbox):
    for choices in {problem.choices for problem in problems}:
        for given, right in itertools.product(choices, repeat=2):
            assert (await check([given], right, choices, geometry_sandbox)).score == (given == right)


OPTIONS = [Option("A", "2"), Option("B", "Pick the tall red block"), Option("C", "yes")]


@pytest.mark.parametrize(
    ("box", "letter"),
    [
        ("B", "B"),
        ("(b)", "B"),
        (r"\text{B}", "B"),
        ("B. Pick the tall red block", "B"),
        (r"\text{pick the tall red block.}", "B"),
        ("2", "A"),
        ("Yes", "C"),
        ("-2", None),
        (r"\sqrt{2}", None),
        ("2!", None),
        ("A. yes", None),
        ("A or C", None),
        ("D", None),
        ("", None),
        (r"A} \boxed{C", None),
    ],
)
def test_a_choice_is_its_letter_or_its_words(box, letter):
    assert getattr(chosen(rf"<answer>\boxed{{{box}}}</answer>", OPTIONS), "letter", None) == letter
