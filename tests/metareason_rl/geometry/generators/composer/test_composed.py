"""Composed problems, read as a student would and measured on their coordinates. COMPOSED_PROBLEMS sets how many."""

import hashlib
import json
import math
import os
import re
from random import Random

import pytest

from metareason_rl.figures import toolbox
from metareason_rl.figures.figure import Figure
from metareason_rl.geometry.generators import composer
from metareason_rl.geometry.generators.composer import numeric_check, search
from metareason_rl.geometry.generators.composer.batch import Recipe, compose
from metareason_rl.geometry.generators.composer.deduction import Deduction
from metareason_rl.geometry.generators.composer.fact_text import sentence
from metareason_rl.geometry.generators.composer.scene_index import Board
from metareason_rl.geometry.generators.composer.steps import THEOREMS
from metareason_rl.geometry.generators.notation import latex
from metareason_rl.geometry.generators.rng import Unsuitable
from metareason_rl.geometry.tool_calls import parse_calls
from metareason_rl.launch.settings import load_config
from metareason_rl.launch.tasks import load_task
from rewards.answers import check
from rewards.answers.extraction import extract
from tests.metareason_rl.geometry.ruler import Ruler, close
from tests.rewards.claims.problems import found

pytestmark = pytest.mark.slow
ALL = tuple(toolbox.TOOLS)


@pytest.fixture(scope="module")
def batch():
    return compose(Recipe(7, "train", ALL, (), 0, int(os.environ.get("COMPOSED_PROBLEMS", "100"))))


def replayed(problem):
    figure, outcomes = Figure.from_json(problem.extra["figure"]), []
    for turn in problem.extra["turns"][:-1]:
        results = []
        for call in parse_calls(turn, 8):
            figure, ok, _ = toolbox.apply(figure, {"name": call.name, "arguments": call.arguments}, ALL)
            results.append(ok)
        outcomes.append(set(results))
    return figure, outcomes


def test_every_call_succeeds_but_for_the_mistakes_that_are_listed(batch):
    for problem in batch[0]:
        outcomes = replayed(problem)[1]
        assert outcomes == [{turn not in problem.extra["refused_turns"]} for turn in range(len(outcomes))]
        assert bool(outcomes) == bool(problem.extra["constructions"])
    assert any(problem.extra["refused_turns"] for problem in batch[0])
    assert any(len(problem.extra["turns"]) == 1 for problem in batch[0])


def test_every_equation_label_and_mark_is_true_of_the_figure(batch):
    equations = 0
    for problem in batch[0]:
        ruler, figure = Ruler(replayed(problem)[0].to_json()), problem.extra["figure"]
        for formula in f"{problem.question} {problem.solution}".split("$")[1::2]:
            holds = ruler.holds(formula)
            assert holds is not False, (formula, problem.question)
            equations += bool(holds)
        for label in figure.get("labels", ()):
            assert close(ruler.value(label["text"].rstrip("°")), ruler.size(label["at"]))
        for mark in figure.get("marks", ()):
            if mark["type"].startswith("equal"):
                assert all(close(ruler.size(mark["at"][0]), ruler.size(other)) for other in mark["at"][1:])
            elif mark["type"] == "parallel":
                assert ruler.holds(r" \parallel ".join(map("".join, mark["at"])))
    assert equations > 5 * len(batch[0])


def test_three_equal_sides_share_one_mark():
    [problem], _ = compose(Recipe(0, "train", ALL, (), 0, 1))
    assert problem.extra["figure"]["marks"] == [{"type": "equal_sides", "at": [["A", "B"], ["A", "C"], ["A", "D"]]}]


def test_the_answer_is_what_the_question_asks_for(batch):
    asks = {
        r"ratio of the area of \w+ (\w+) to the area of \w+ (\w+)": r"\text{{area}}({}) : \text{{area}}({})",
        r"(?:ratio|value of|measure of|length of) ((?:\\angle |\\frac)?[A-Z{} :]+)": "{}",
        r"area of (?:the shaded )?(?:triangle|quadrilateral) (\w+)": r"\text{{area}}({})",
        r"length of minor arc (\w+)": r"\text{{arc }}{}",
        r"the radius of the circle": "r",
        r"(?:ind|etermine|alculate|ork out|hat is) ((?:\\angle )?[A-Z]+)": "{}",
    }
    for problem in batch[0]:
        figure, request = problem.extra["figure"], problem.question.replace("$", "")
        if shaded := [mark["at"][0] for mark in figure.get("marks", ()) if mark["type"] == "shading"]:
            asked = [rf"\text{{area}}({''.join(shaded[0])})"]
        else:
            asked = [
                form.format(*m.groups()) for words, form in asks.items() if (m := re.search(words + "[.?]$", request))
            ]
        assert Ruler(figure).holds(f"{asked[0]} = {problem.answer}"), problem.question
        value = numeric_check.measured(figure["points"], problem.extra["givens"], problem.extra["asked"])
        assert close(value, Ruler(figure).value(problem.answer))
        assert extract(problem.extra["turns"][-1]) == (problem.answer,)


def test_a_value_is_in_the_text_or_on_the_figure_as_its_row_says(batch):
    only_pictured = 0
    for problem in batch[0]:
        labelled = [label["at"] for label in problem.extra["figure"].get("labels", ())]
        for given in (one for one in problem.extra["givens"] if one["kind"] in ("length", "angle")):
            in_text = re.search(
                rf"(?<![A-Z]){''.join(given['points'])} = \d*(\\sqrt|\d)(?![\d ]*[A-Z:])", problem.question
            )
            assert bool(in_text) == (given["shown"] == "question"), problem.question
            assert in_text or given["points"] in labelled
            only_pictured += not in_text
    assert only_pictured > 0.3 * len(batch[0])


def test_no_deduction_was_found_unsound(batch):
    assert numeric_check.UNDETERMINED not in batch[1]


def test_every_step_that_any_theorem_offers_is_true():
    random, used = Random(1), set()
    for _ in range(60):
        try:
            board = Board(search._scene(random, ALL)[0])
        except Unsuitable:
            continue
        circles = [{"type": "circle", "center": o, "radius": radius} for o, radius in board.scene.radii.items()]
        ruler = Ruler({"points": {name: (p.real, p.imag) for name, p in board.points.items()}, "shapes": circles})
        for rule in Deduction(board).rules:
            if rule.step.text and (rule.source.name not in used or random.random() < 0.1):
                used.add(rule.source.name)
                for formula in latex(sentence(board, rule.step, None), {}).split("$")[1::2]:
                    assert ruler.holds(formula) is not False, (rule.source.name, formula)
    assert len(used) > 0.85 * len(THEOREMS)


def length(ends, value=None):
    return {"kind": "length", "points": list(ends)} | ({} if value is None else {"value": value})


def test_confirmation_tells_a_sound_problem_from_each_kind_of_unsound_one():
    right = {"kind": "perpendicular", "points": list("ACBC")}
    points, legs = {"A": (0, 3), "B": (4, 0), "C": (0, 0)}, [length("AC", 3), length("BC", 4)]
    assert numeric_check.fault(points, [right, *legs], length("AB"), 5) is None
    assert numeric_check.fault(points, [right, *legs], length("AB"), 5.001) is not None
    assert numeric_check.fault(points, legs, length("AB"), 5) == numeric_check.UNDETERMINED
    assert numeric_check.fault(points, [right, *legs], length("AC"), 3) == numeric_check.UNUSED
    # Two sides and an angle that is not between them: BC is 4√3 + 3 or 4√3 - 3.
    side = 4 * math.sqrt(3) + 3
    points = {"A": (4 * math.sqrt(3), 4), "B": (0, 0), "C": (side, 0)}
    givens = [length("AB", 8), length("AC", 5), {"kind": "angle", "points": list("ABC"), "value": 30}]
    assert numeric_check.fault(points, givens, length("BC"), side) == numeric_check.AMBIGUOUS


def test_confirmation_finds_a_second_figure_that_few_starts_reach():
    points = {"A": [24.0, 59.5692193817], "B": [0.0, 101.1384387633], "C": [0.0, 41.5692193817], "D": [24.0, 0.0]}
    givens = [
        {"kind": "parallel", "points": ["A", "B", "C", "D"]},
        {"kind": "parallel", "points": ["A", "D", "B", "C"]},
        {"kind": "length", "points": ["A", "C"], "value": 30.0},
        {"kind": "length", "points": ["A", "B"], "value": 48.0},
        {"kind": "angle", "points": ["B", "A", "D"], "value": 150.0},
    ]
    assert (
        numeric_check.fault(points, givens, {"kind": "length", "points": ["A", "D"]}, 18 + 24 * math.sqrt(3))
        == numeric_check.AMBIGUOUS
    )


def test_confirmation_copes_with_steep_and_dependent_givens():
    points, angle = {"A": (1e-6, 0), "B": (0, 0), "C": (0, 1)}, {"kind": "angle", "points": list("ABC"), "value": 90}
    assert numeric_check.fault(points, [angle, angle, length("BC", 1)], length("AC"), 1) is not None


def test_the_splits_share_no_skeleton_and_levels_and_tools_are_kept_to(batch):
    tools = ("draw_perpendicular_to_linear",)
    held_out, _ = compose(Recipe(7, "eval", tools, ("L2", "L3"), 0, 4))
    assert not {one.extra["family"] for one in held_out} & {one.extra["family"] for one in batch[0]}
    assert {one.level for one in held_out} <= {"L2", "L3"}
    assert {call.name for one in held_out for turn in one.extra["turns"] for call in parse_calls(turn, 8)} == set(tools)


def test_workers_and_the_cache_give_the_same_problems_as_one_process(batch, monkeypatch):
    made = list(composer.generate(5, 7, "train", ALL))
    assert [(one.question, one.extra) for one in made] == [(one.question, one.extra) for one in batch[0][:5]]
    monkeypatch.setattr(composer, "Sandbox", None)
    assert list(composer.generate(5, 7, "train", ALL)) == made


def test_without_tools_the_problems_are_the_same_and_call_nothing():
    config = load_config("qwen3vl-8b", [f"geometry.tools={list(ALL)}"])
    without_tools = load_config("qwen3vl-8b", ["geometry.tools=[]", f"data.tools={list(ALL)}"])
    drawing, plain = (list(load_task(one).problems(5, 7, "train")) for one in (config, without_tools))
    assert [one.question for one in plain] == [one.question for one in drawing]
    assert "<tool_call>" not in json.dumps([one.extra["turns"] for one in plain])


async def test_the_checker_accepts_each_answer_and_its_decimal(batch, geometry_sandbox):
    for problem in batch[0]:
        value = Ruler(problem.extra["figure"]).value(problem.answer)
        for text in problem.answer, *([] if ":" in problem.answer else [f"{value:.6f}"]):
            verdict = await check((text,), problem.answer, None, geometry_sandbox, problem.question)
            assert verdict.verdict == "right", (text, problem.answer)


def test_a_trace_keeps_a_refused_call_and_does_not_teach_it(batch, chat, tmp_path):
    from metareason_rl.data.traces import TraceFiles, write_traces

    config = load_config("qwen3vl-8b", [f"geometry.tools={list(ALL)}"])
    slipping = next(one for one in batch[0] if one.extra["refused_turns"])
    write_traces(load_task(config).sft_traces([slipping], checked=True), tmp_path / "traces.jsonl")
    [trace] = [one for one in TraceFiles([tmp_path / "traces.jsonl"]) if one.kind == "interleaved"]
    assert [trace.messages[place].text for place in trace.untaught] == slipping.extra["turns"][:1]
    taught = trace.tokens(chat).sampled
    assert taught == sum(len(chat.reply(turn)) for turn in slipping.extra["turns"][1:])


def test_a_seed_gives_the_problems_that_it_gave_in_earlier_releases(batch):
    texts = [[one.question, one.answer, one.level, one.extra["turns"]] for one in batch[0][:100]]
    assert hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:16] == "987558235944503e"


def test_no_composed_solution_holds_a_false_claim(batch):
    for problem in batch[0][::3]:
        findings = found(problem, problem.solution)
        assert (findings.false, findings.checked > 0) == ((), True), problem.solution


def test_hard_problems_are_long_draw_twice_and_have_no_round_answer():
    problems, _ = compose(Recipe(0, "train", toolbox.DEFAULT_TOOLS, ("L4", "L5", "L6"), 0, 4))
    hard = [problem for problem in problems if problem.level != "L4"]
    assert len(hard) >= 3
    for problem in hard:
        extra = problem.extra
        assert extra["constructions"] >= 2
        assert len(extra["family"].split(">")) >= {"L5": 9, "L6": 12}[problem.level]
        assert replayed(problem)[1] == [{turn not in extra["refused_turns"]} for turn in range(len(extra["turns"]) - 1)]
        value = numeric_check.measured(extra["figure"]["points"], extra["givens"], extra["asked"])
        assert numeric_check.fault(extra["figure"]["points"], extra["givens"], extra["asked"], value, seed=1) is None
        assert not close(value, round(value)) or extra["asked"]["kind"] != "length"
        assert found(problem, problem.solution).false == ()
