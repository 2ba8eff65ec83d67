"""Whether a policy's drawing is the reference solution's."""

from dataclasses import replace

import pytest

from metareason_rl.config.environments import GeometryOptions
from metareason_rl.figures import toolbox
from metareason_rl.geometry.construction_match import MatchingEnvironment, after_calls, calls_in
from metareason_rl.geometry.tool_calls import format_call
from tests.rewards.claims.problems import PROBLEMS

OPTIONS = GeometryOptions(tools=tuple(toolbox.TOOLS))


def side(ends, type="segment"):
    return {"type": type, "points": list(ends)}


def height(point, base, name):
    return format_call("draw_perpendicular_to_linear", {"point": point, "linear": side(base), "name": name})


def midpoint(start, end, name):
    return format_call("draw_midpoint", {"start": start, "end": end, "name": name})


def parallel(point, line, name):
    return format_call("draw_parallel", {"point": point, "linear": side(line), "name": name})


def measured(drawn, tools=True, **fields):
    triangle = PROBLEMS["triangle"]
    environment = MatchingEnvironment(replace(triangle, extra=triangle.extra | fields, tools=tools), None, OPTIONS)
    environment.figure = after_calls(environment.figure, calls_in(drawn))
    return environment.metrics().get("construction_match")


@pytest.mark.parametrize(
    ("reference", "drawn", "match"),
    [
        (height("A", "BC", "H"), height("A", "CB", "Q"), 1),
        (height("A", "BC", "H"), midpoint("A", "B", "H") + height("A", "BC", "K"), 1),
        (height("A", "BC", "H"), height("B", "AC", "H"), 0),
        (height("A", "BC", "H"), "", 0),
        (height("A", "BC", "H") + height("B", "AC", "K"), height("A", "BC", "H"), 0),
        (midpoint("A", "B", "M"), midpoint("B", "A", "X"), 1),
        (midpoint("A", "B", "M"), midpoint("A", "C", "M"), 0),
        (parallel("A", "BC", "W"), parallel("A", "CB", "D"), 1),
        (parallel("A", "BC", "W"), parallel("B", "AC", "W"), 0),
        ("Nothing needs drawing.", height("A", "BC", "H"), None),
    ],
)
def test_a_match_ignores_names_and_extra_lines(reference, drawn, match):
    assert measured(drawn, turns=[reference, "Done."]) == match


def test_the_reference_may_be_words_and_leaves_out_deliberate_mistakes():
    drawn = height("A", "BC", "Q")
    assert [measured(one, auxiliary_text="作AD⊥BC于D") for one in (drawn, "")] == [1, 0]
    assert measured(drawn, turns=[height("B", "AC", "K"), drawn], refused_turns=[0]) == 1
    assert measured(drawn, auxiliary_text="Think hard.") is measured("", tools=False, turns=[drawn]) is None


def test_the_reference_is_replayed_once_for_all_episodes(monkeypatch):
    applied, apply = [], toolbox.apply
    monkeypatch.setattr(toolbox, "apply", lambda *arguments: applied.append(1) or apply(*arguments))
    assert [measured("", turns=[height("C", "AB", "Z")]) for _ in range(8)] == [0] * 8
    assert len(applied) == 1
