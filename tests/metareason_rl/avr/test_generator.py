"""The benchmark is right, and nothing but looking gives its answers away."""

import json
import random
import re
from collections import Counter
from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest
from scipy.stats import binomtest

from metareason_rl.avr.scene_json import first_state
from metareason_rl.config.environments import AVROptions
from metareason_rl.launch.settings import load_config
from rollouts.errors import BadProblem

pytest.importorskip("pybullet")
from metareason_rl.avr import observation, simulator
from metareason_rl.avr.generator import generate

pytestmark = pytest.mark.slow


def answer_from_the_words(problem):
    """Reads the question as English, and the scene as JSON."""
    spots, text = problem.extra["avr"]["scene"]["spots"], problem.question

    def found(words):
        wanted = {word.removesuffix("s") for word in words.split()} - {"object"}
        return [spot["thing"] for spot in spots if spot["thing"] and wanted <= set(spot["thing"].values())]

    if asked := re.fullmatch(r"What (\w+) is the small object (under|behind) the (\w+) (\w+) (\w+)\?", text):
        assert {asked[2], asked[3]} in ({"under", "flat"}, {"behind", "tall"})
        [spot] = [spot for spot in spots if spot["cover"] and spot["cover"]["colour"] == asked[4]]
        return spot["thing"][asked[1]]
    if asked := re.fullmatch(r"What (colour|shape) is the small (.*)\?", text):
        [thing] = found(asked[2])
        return thing[asked[1]]
    first, *others = (
        len(found(words)) for words in re.findall(r"small (.*?)(?= than| plus| minus| great| are|\?)", text)
    )
    total = first + sum(others) * (1 if "plus" in text else -1)
    if text.startswith(("How many", "What is")):
        return str(total)
    return "yes" if total > int([*re.findall(r"\d", text), 0][0]) else "no"


def test_every_answer_follows_from_the_words_and_the_scene(problems):
    sliced = list(generate(60, 7, "eval", load_config("avr-tiny").avr))
    assert [answer_from_the_words(p) for p in problems + sliced] == [p.answer for p in problems + sliced]


def test_every_kind_layout_and_length_occurs(problems):
    steps = [int(problem.level[0]) for problem in problems]
    assert (set(steps), fmean(steps) >= 2) == ({1, 2, 3, 4, 5, 6}, True)
    assert {problem.category for problem in problems} == set(AVROptions().questions)
    assert {problem.extra["layout"] for problem in problems} == {"occlusion", "stacking", "both", "open"}


def test_a_seed_gives_the_same_problems_and_the_splits_differ(problems):
    assert list(generate(3, 7, "eval", AVROptions())) == problems[:3]
    assert [p.extra for p in generate(3, 7, "train", AVROptions())] != [p.extra for p in problems[:3]]


@pytest.mark.parametrize("attribute", ["colour", "shape"])
@pytest.mark.parametrize(("covers", "objects"), [(1, 1), (1, 6), (5, 1), (5, 6)])
def test_every_corner_of_the_options_can_be_generated(attribute, covers, objects):
    made = list(generate(12, covers, "train", AVROptions(attributes=(attribute,), covers=covers, objects=objects)))
    assert [answer_from_the_words(problem) for problem in made] == [problem.answer for problem in made]


def test_neither_the_first_picture_nor_any_option_depends_on_what_is_hidden(problems):
    for problem in problems[:40]:
        state = first_state(problem)
        emptied = tuple(replace(spot, thing=None) if spot.cover else spot for spot in state.scene.spots)
        other = replace(state, scene=replace(state.scene, spots=emptied))
        assert observation.look(state, 224) == observation.look(other, 224)
        assert len(state.possible) == (1 if problem.level == "1 step" else len(problem.choices))


def test_what_counts_as_seen_is_in_the_real_mask(problems):
    rng, checked = random.Random(0), 0
    for problem in problems[:40]:
        state = first_state(problem)
        for _ in range(3):
            bodies, in_view = state.bodies(), observation.spots_in_view(state)
            areas = simulator.visible_areas(bodies, state.camera, state.scene.table)
            small = [
                area for body, area in zip(bodies, areas, strict=True) if body.size == "small" and body.spot in in_view
            ]
            assert min(small, default=1) > 0.3  # a whole sphere shows 0.79
            checked += len(small)
            state = state.after(rng.choice([action for action in state.actions() if action.target is not None]))
    assert checked > 100


def test_a_picture_shows_each_colour_where_the_mask_has_it(problems):
    state = next(state for state in map(first_state, problems) if len(state.seen) == 1)
    [thing] = [state.scene.spots[index].thing for index in state.seen]
    small = [body for body in state.bodies() if body.size == "small" and body.spot in state.seen]
    with_it, without = (np.asarray(simulator.render(b, state.camera, state.scene.table, 128)) for b in (small, []))
    red, green, blue = with_it[(with_it != without).any(-1)].mean(0) > 100
    expected = {"red": "100", "green": "010", "blue": "001", "yellow": "110", "purple": "101", "cyan": "011"}
    assert f"{red:d}{green:d}{blue:d}" == expected[thing.colour]


def test_no_rule_on_order_or_wording_beats_chance():
    made = list(generate(700, 11, "eval", AVROptions(covers=3, objects=2)))
    offered = [[o.text for o in observation.options(first_state(p)) if not o.action] for p in made]
    common = Counter((p.category, p.answer) for p in made[:200])
    rules = {
        "first listed": lambda problem, answers: answers[0],
        "last listed": lambda problem, answers: answers[-1],
        "first choice": lambda problem, answers: problem.choices[0],
        "least": lambda problem, answers: min(answers),
        "middle": lambda problem, answers: sorted(answers)[1],
        "longest": lambda problem, answers: max(answers, key=len),
        "in the question": lambda problem, answers: max(answers, key=lambda answer: answer in problem.question),
        "commonest": lambda problem, answers: max(answers, key=lambda answer: common[problem.category, answer]),
    }
    for name, rule in rules.items():
        right = [rule(p, answers) == p.answer for p, answers in zip(made[200:], offered[200:], strict=True)]
        assert binomtest(sum(right), len(right), fmean(1 / len(a) for a in offered[200:])).pvalue > 0.003, name


def test_a_scene_that_a_table_holds_as_text_is_the_same(problems):
    assert first_state(replace(problems[0], extra={"avr": json.dumps(problems[0].extra["avr"])})) == first_state(
        problems[0]
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p: replace(p, extra={}), "has no scene"),
        (lambda p: replace(p, extra={"avr": "{"}), "Invalid JSON"),
        (lambda p: replace(p, extra={"avr": p.extra["avr"] | {"version": 2}}), "avr.version"),
        (lambda p: replace(p, choices=None), "two or three choices"),
        (lambda p: replace(p, answer=next(c for c in p.choices if c != p.answer)), "does not give the answer"),
    ],
)
def test_a_broken_problem_is_named_with_its_fault(problems, change, message):
    with pytest.raises(BadProblem, match=f"{problems[0].id}: .*{message}"):
        first_state(change(problems[0]))
