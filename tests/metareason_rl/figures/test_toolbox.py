import re

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metareason_rl.figures import toolbox
from metareason_rl.figures.figure import MAX_POINTS, Figure


def segment(ends):
    return {"type": "segment", "points": list(ends)}


def line(ends):
    return {"type": "line", "points": list(ends)}


def join(start, end, **more):
    return {"name": "draw_segment", "arguments": {"start": start, "end": end, **more}}


def meet(first, second, name="P"):
    return {"name": "draw_intersection_point", "arguments": {"first": first, "second": second, "name": name}}


def drop(point, linear, name="P"):
    return {"name": "draw_perpendicular_to_linear", "arguments": {"point": point, "linear": linear, "name": name}}


def apply(obj, call, shapes=(), **points):
    figure = Figure.from_json({"points": obj["points"] | points, "shapes": [*obj["shapes"], *shapes]})
    return toolbox.apply(figure, call)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (join("C", "M"), "Drew segment CM."),
        (join("A", "B", type="line"), "Drew line AB."),
        (meet(segment("AD"), segment("BC")), "Drew point P, segment AD."),
        (drop("C", segment("AB")), "Drew point P, segment CP."),
        (drop("C", segment("MB")), "Drew point P, segment CP."),
        (drop("D", segment("AC")), "Drew point P, segment CP, segment DP."),
        (drop("M", segment("AB")), "Drew point P, segment MP."),
        (drop("D", segment("AB")), "Drew segment DP. P coincides with B."),
    ],
)
def test_a_successful_call_adds_dashed_shapes_and_says_which(triangle, call, message):
    before = Figure.from_json(triangle)
    result = toolbox.apply(before, call)
    assert (result.ok, result.message) == (True, message)
    assert result.figure.shapes[:4] == before.shapes
    assert all(shape.dashed for shape in result.figure.shapes[4:])
    assert result.figure.points.items() >= before.points.items()
    assert result.figure.labels == before.labels


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (join("B", "A"), "already drawn"),
        (join("A", "A"), "same point"),
        (join("A", "Z"), "no point 'Z'. The points are A, B, C, M, D."),
        (join("A", [1.5, 2]), "name of a point"),
        (join("A", "D", type="ray"), '"segment" or "line"'),
        (join("A", "D", color="red"), "no argument 'color'"),
        (join("A", None), "Missing from the arguments: end"),
        (join("A", "<|image_pad|>" * 1000), "no point"),
        (meet(segment("AB"), segment("CD")), "parallel"),
        (meet(line("AM"), line("MB")), "same line"),
        (meet(segment("AM"), line("CB")), "outside segment AM"),
        (meet(segment("AB"), segment("AC")), "P coincides with A"),
        (meet(segment("AD"), segment("BC"), name="M"), "already a point M"),
        (meet(["A", "D"], segment("BC")), 'In "first"'),
        *((drop("C", segment("AB"), name), "short name") for name in ("", "P Q", "$x$", 5, "P" * 33, "point_1")),
        ({"name": "draw_midpoint", "arguments": {}}, "The tools are draw_segment, "),
        ({"name": "draw_segment"}, "must be an object"),
        *((call, "A call is") for call in (None, [], "draw_segment", {"name": []})),
    ],
)
def test_a_refusal_changes_nothing_and_gives_a_short_reason(triangle, call, reason):
    figure = Figure.from_json(triangle)
    result = toolbox.apply(figure, call)
    assert (result.figure, result.ok) == (figure, False)
    assert reason in result.message
    assert len(result.message) < 130
    assert not re.search(r"\d\.\d|<", result.message)


def test_a_line_covers_segments_beyond_its_points(triangle):
    assert apply(triangle, join("B", "E"), E=[12, 0]).ok
    assert not apply(triangle, join("B", "E"), [line("AM")], E=[12, 0]).ok
    assert not apply(triangle, join("B", "E", type="line"), [line("AM")], E=[12, 0]).ok


def test_lines_that_only_start_together_differ(triangle):
    assert apply(triangle, join("A", "E", type="line"), [line("AB")], E=[0.2, 0.03]).ok


@pytest.mark.parametrize("scale", [0.2, 1, 100])
def test_three_decimals_keep_points_on_lines_and_lines_parallel(scale):
    exact = {"A": (0, 0), "B": (7, 3), "M": (7 / 3, 1), "C": (1 / 7, 5), "D": (1 / 7 + 14 / 3, 7)}
    obj = {"points": {k: [round(x * scale, 3) for x in v] for k, v in exact.items()}, "shapes": [segment("AB")]}
    assert not apply(obj, join("A", "M")).ok
    assert "parallel" in apply(obj, meet(line("AM"), line("CD"))).message
    assert "coincides with M" in apply(obj, meet(segment("AB"), segment("CM"))).message
    raised = apply(obj, drop("M", segment("AB"))).figure.points
    assert abs(raised["P"] - raised["M"]) > scale


@pytest.mark.parametrize(("widths", "ok"), [(4.9, True), (5.1, False)])
def test_a_point_may_be_five_widths_outside(widths, ok):
    points = {"A": [0, 0], "B": [1, 0], "C": [0, 1], "D": [1, widths / (widths + 1)]}
    result = apply({"points": points, "shapes": []}, meet(line("AB"), line("CD")))
    assert result.ok == ok
    assert ok or "too far" in result.message


def test_names_are_matched_as_they_look(triangle):
    points = {"A_1": [3, 3], "B'": [5, 5], "point_7": [1, 1]}
    assert apply(triangle, join("A₁", "B′"), **points).message == "Drew segment A_1B'."
    assert "already a point A_1" in apply(triangle, drop("C", segment("AB"), "A1"), **points).message
    assert "point_7" not in apply(triangle, join("A", "Z"), **points).message


def test_a_full_figure_takes_no_more(triangle):
    crowd = {f"Q{i}": [1, 1] for i in range(MAX_POINTS - 5)}
    assert apply(triangle, drop("C", segment("AB")), **crowd).message == "The figure is full."


def test_concentric_circles_need_a_point_to_choose_one(triangle):
    circles = [{"type": "circle", "center": "A", "radius": radius} for radius in (4, 8)]
    figure = Figure.from_json(triangle | {"shapes": circles})
    call = {"name": "draw_circle_intersection", "arguments": {"linear": line("AD"), "center": "A", "name": "P"}}
    assert "several circles" in toolbox.apply(figure, call, list(toolbox.TOOLS)).message
    call["arguments"]["on"] = "M"
    assert toolbox.apply(figure, call, list(toolbox.TOOLS)).figure.points["P"] == pytest.approx(3.2 + 2.4j)


def test_the_schemas_describe_the_calls():
    calls = join("A", "B"), meet(line("AB"), segment("CD")), drop("A", line("BC"))
    for schema, call in zip(toolbox.schemas(), calls, strict=True):
        assert schema["function"]["name"] == call["name"]
        assert schema["function"]["parameters"]["required"] == list(call["arguments"])
        jsonschema.validate(call["arguments"], schema["function"]["parameters"])


@given(st.randoms(use_true_random=True))
@settings(max_examples=100)
def test_any_run_of_calls_on_degenerate_figures_leaves_a_valid_figure(random):
    points = {name: [random.randint(0, 2), random.randint(0, 2)] for name in "ABCD"}
    figure = Figure.from_json({"points": points, "shapes": [segment("AB")]})
    for step in range(15):
        tool = random.choice(toolbox.schemas(list(toolbox.TOOLS)))["function"]
        arguments = {}
        for key, schema in tool["parameters"]["properties"].items():
            names = random.choices(list(figure.points), k=2)
            fitting = random.choice([segment, line])(names) if schema["type"] == "object" else names[0]
            fitting = {"name": f"P{step}", "type": "line"}.get(key, fitting)
            arguments[key] = fitting if random.random() < 0.95 else random.choice([{}, [[]], 1.5, "", line([[], {}])])
        result = toolbox.apply(figure, {"name": tool["name"], "arguments": arguments}, list(toolbox.TOOLS))
        assert result.ok == (result.figure != figure)
        figure = Figure.from_json(result.figure.to_json())
        assert figure == result.figure
