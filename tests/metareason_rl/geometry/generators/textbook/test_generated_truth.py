"""Reads generated text as a student would, and measures what it says on the coordinates.

Nothing here knows a family's formulas. GENERATED_PROBLEMS sets how many problems are checked.
"""

import json
import math
import os
import re
from itertools import pairwise

import pytest

from metareason_rl.figures import toolbox
from metareason_rl.figures.figure import Figure
from metareason_rl.geometry.generators.textbook import generate
from rewards.answers import PRELOAD, check
from rewards.answers.extraction import extract
from rollouts.sandbox import Sandbox
from tests.metareason_rl.geometry.ruler import Ruler, close

COUNT = int(os.environ.get("GENERATED_PROBLEMS", "400"))


ASKS = {
    r"the length of (?:diagonal )?(\w\w)": Ruler.length,
    r"the (?:measure|value) of (.*)": Ruler.value,
    r"the area of (?:triangle|quadrilateral|rhombus|trapezoid) (\w+)": Ruler.area,
    r"the radius of circle (\w)": lambda m, o: m.radii[o],
    r"the area of circle (\w)": lambda m, o: math.pi * m.radii[o] ** 2,
    r"the distance from (\w) to (\w\w)": lambda m, p, ab: 2 * m.area(p + ab) / m.length(ab),
}

# @ stands for a run of point names.
CLAIMS = {
    "@ lies on (?:side )?@": Ruler.on_segment,
    "@ is the midpoint of (?:side )?@": lambda m, p, s: close(abs(m.vector(p + s[0]) + m.vector(p + s[1])), 0),
    r"@ bisects \\angle @": lambda m, s, a: all(close(2 * m.between(s, a[1] + p), m.angle(a)) for p in a[::2]),
    "@ and @ (?:of circle O )?meet at @": lambda m, a, b, p: m.on_segment(p, a) and m.on_segment(p, b),
    "Extend @ to meet @ at @": lambda m, a, b, p: m.on_segment(a[1], a[0] + p) and m.on_segment(p, b),
    "Extend @ and @ to meet at @": lambda m, a, b, p: m.on_segment(a[1], a[0] + p) and m.on_segment(b[1], b[0] + p),
    "((?:[A-Z], )+[A-Z] and [A-Z]) lie on circle O": Ruler.on_circle,
    "@ is (?:inscribed in circle|a chord|on the major arc|a point on the major arc)": Ruler.on_circle,
    "chords (@ and @) of": lambda m, points, *_: m.on_circle(points),
    "@ is a radius": lambda m, s: s[0] == "O" and m.on_circle(s[1]),
    "@ is a diameter": lambda m, s: m.on_circle(s) and m.on_segment("O", s),
    "@ is tangent to (?:circle O|the circle|it) at @": Ruler.touches,
    "@ is tangent to circle O at [A-Z] and to circle @ at @": lambda m, s, o, p: m.touches(s, p, o),
    "@ meets (?:circle O|the circle) at @": lambda m, s, p: m.on_circle(p) and m.on_segment(p, s),
    "@ and @ touch externally at @": lambda m, a, b, p: m.on_circle(p, a) and m.on_circle(p, b),
    "@ is inside triangle @": lambda m, p, t: close(sum(m.area(p + a + b) for a, b in pairwise(t + t[0])), m.area(t)),
    "rectangle @|@ is a rectangle": lambda m, q: all(close(angle, 90) for angle in m.angles(q)),
    "rhombus @|@ is a rhombus": lambda m, q: close(min(m.sides(q)), max(m.sides(q))),
    "[Qq]uadrilateral @|@ is a quadrilateral": lambda m, q: close(sum(m.angles(q)), 360),
    "[Aa]cute triangle @": lambda m, t: max(m.angles(t)) < 90,
    "[Rr]ight triangle @": lambda m, t: close(max(m.angles(t)), 90),
}


def calls(turn):
    return [json.loads(call) for call in re.findall(r"<tool_call>\n(.*)\n</tool_call>", turn)]


def parts(problem):
    return (problem.answer,) if isinstance(problem.answer, str) else problem.answer


def check_text(text, ruler):
    """Checks every relation and claim in the text, and returns their number."""
    results = [(formula, ruler.holds(formula)) for formula in text.split("$")[1::2]]
    for pattern, claim in CLAIMS.items():
        for match in re.finditer(pattern.replace("@", r"\b([A-Z]+)\b"), text.replace("$", "")):
            results.append((match[0], claim(ruler, *filter(None, match.groups()))))
    assert [what for what, holds in results if holds is False] == [], text
    return sum(holds is True for _, holds in results)


@pytest.fixture(scope="module")
def problems():
    return [*generate(COUNT - COUNT // 4, seed=11), *generate(COUNT // 4, seed=11, split="eval")]


@pytest.fixture(scope="module")
def replays(problems):
    """Each problem with the figure that the policy sees on each turn, and the result of each call."""
    replays = []
    for problem in problems:
        figure, figures, results = Figure.from_json(problem.extra["figure"]), [], []
        for turn in problem.extra["turns"]:
            figures.append(figure.to_json())
            for call in calls(turn):
                results.append(toolbox.apply(figure, call))
                figure = results[-1].figure
        replays.append((problem, figures, results))
    return replays


def test_every_call_is_ok_and_only_the_last_turn_has_none(replays):
    for problem, _, results in replays:
        assert [result.message for result in results if not result.ok] == [], problem.id
        *drawing, last = problem.extra["turns"]
        assert all(calls(turn) and turn.endswith("</tool_call>") for turn in drawing)
        assert "<tool_call>" not in last


def test_the_answer_is_what_the_question_asks_for_as_measured(replays):
    for problem, figures, _ in replays:
        ruler = Ruler(figures[-1])
        asks = re.findall(r"(?:Find|Determine|Calculate|Compute|Work out|What is) (.*)[.?]", problem.question)
        for ask, answer in zip(asks, parts(problem), strict=True):
            matches = [(re.fullmatch(pattern, ask.replace("$", "")), measure) for pattern, measure in ASKS.items()]
            [measured] = [measure(ruler, *match.groups()) for match, measure in matches if match]
            assert ruler.value(answer) == pytest.approx(measured, rel=1e-6), problem.question


def test_what_the_question_states_is_true_of_the_figure(problems):
    for problem in problems:
        figure = problem.extra["figure"]
        assert check_text(problem.question, Ruler(figure)) >= len(figure["labels"]) >= 2
        assert set(re.findall("[A-Z]", "".join(problem.question.split("$")[1::2]))) == set(figure["points"])


def test_labels_are_the_givens_to_scale_and_never_the_answer(problems):
    for problem in problems:
        ruler = Ruler(problem.extra["figure"])
        for label in problem.extra["figure"]["labels"]:
            at, text = "".join(label["at"]), label["text"].replace("°", r"^\circ")
            assert close(ruler.value(text), ruler.length(at) if len(at) == 2 else ruler.angle(at))
            assert f"{at} = {text}$" in problem.question
            assert text not in parts(problem)


def test_every_step_of_a_solution_is_true_of_the_points_drawn_by_then(replays):
    for problem, figures, _ in replays:
        turns = [re.split("\n<tool_call>|\n<answer>", turn)[0] for turn in problem.extra["turns"]]
        assert problem.solution == "\n".join(turns)
        assert check_text(problem.solution, Ruler(figures[-1])) >= 1
        for turn, figure in zip(turns, figures, strict=True):
            for formula in turn.split("$")[1::2]:
                assert Ruler(figure).holds(formula) is not False, turn
        assert all(f"{answer}$" in problem.solution for answer in parts(problem))


def test_points_stand_apart_even_after_the_calls(replays):
    for problem, figures, _ in replays:
        points = Ruler(figures[-1]).points.values()
        distances = [abs(p - q) for p in points for q in points if p is not q]
        assert min(distances) > 0.1 * max(distances), problem.id


def test_answers_are_in_simplest_form(problems):
    for answer in (answer for problem in problems for answer in parts(problem)):
        form = re.fullmatch(r"(?:\\frac\{)?(\d*)(?:\\sqrt\{(\d+)})?(?:}\{(\d+)})?(?:\\pi|\^\\circ)?", answer)
        p, n, q = (int(number or 1) for number in form.groups())
        assert math.gcd(p, q) == 1, answer
        assert all(n % k**2 for k in range(2, n)), answer
        assert "{1}" not in answer.removeprefix(r"\frac{1}")


@pytest.mark.slow
async def test_the_checker_finds_the_boxed_answer_right(problems):
    with Sandbox(1, timeout=30, preload=PRELOAD) as sandbox:
        for problem in problems:
            boxes = extract(problem.extra["turns"][-1])
            verdict = await check(boxes, problem.answer, None, sandbox)
            assert (verdict.verdict, verdict.score) == ("right", 1), problem.answer
            # Equal text may be accepted unread, so the checker must also tell the answer from another number.
            verdict = await check(("1001",) * len(boxes), problem.answer, None, sandbox)
            assert verdict.verdict == "wrong", problem.answer
