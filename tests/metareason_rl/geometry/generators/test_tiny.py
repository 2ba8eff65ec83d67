from collections import Counter

import pytest
from sympy import Point, Rational, Segment

from metareason_rl.figures import toolbox
from metareason_rl.figures.figure import Figure
from metareason_rl.geometry.generators.tiny import RADIUS, generate
from metareason_rl.geometry.tool_calls import parse_calls


def test_answers_agree_with_exact_geometry_and_every_call_succeeds():
    tools = set()
    for problem in generate(30, seed=1):
        at = {name: Point(*(Rational(str(v)) for v in xy)) for name, xy in problem.extra["figure"]["points"].items()}
        a, b, *rest = (at[c] for word in problem.question.split()[1:] if word.isupper() for c in word)
        if problem.category == "segment":
            nearest = Segment(a, b)
        elif problem.category == "perpendicular":
            nearest = Segment(b, *rest).perpendicular_segment(a)
        else:
            [nearest] = Segment(a, b).intersection(Segment(*rest))
        assert problem.answer == ("yes" if nearest.distance(at["O"]) < RADIUS else "no")
        for request in parse_calls(problem.extra["turns"][0], 1):
            call = {"name": request.name, "arguments": request.arguments}
            assert toolbox.apply(Figure.from_json(problem.extra["figure"]), call).ok
            tools.add(request.name)
    assert tools == set(toolbox.DEFAULT_TOOLS)


def test_no_kind_of_question_favours_an_answer():
    counts = Counter((problem.category, problem.answer) for problem in generate(900))
    assert len(counts) == 6
    assert all(count == pytest.approx(150, abs=30) for count in counts.values())
