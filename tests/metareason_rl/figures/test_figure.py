import contextlib
import json
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from metareason_rl.figures.figure import MAX_POINTS, MAX_SHAPES, Figure, FigureError

CONTRACT = {
    "points": {"A": [0, 0], "B'": [4, 0], "C_1": [1, 3], "P2": [2, 1]},
    "shapes": [
        {"type": "segment", "points": ["A", "B'"]},
        {"type": "line", "points": ["A", "C_1"], "style": "dashed"},
        {"type": "circle", "center": "P2", "radius": 2.236},
    ],
    "labels": [{"text": "4", "at": ["A", "B'"]}, {"text": "45°", "at": ["A", "B'", "C_1"]}],
}


def test_json_and_pickle_round_trips_lose_nothing():
    figure = Figure.from_json(CONTRACT)
    assert json.loads(json.dumps(figure.to_json())) == CONTRACT
    assert pickle.loads(pickle.dumps(figure)) == figure


def test_a_figure_cannot_be_changed(triangle):
    figure = Figure.from_json(triangle)
    triangle["points"]["A"][0] = 1
    assert figure.points["A"] == 0
    with pytest.raises(TypeError):
        figure.points["A"] = 1


def test_null_fields_count_as_absent():
    shape = {"type": "segment", "points": ["A", "P2"]}
    figure = Figure.from_json(CONTRACT | {"shapes": [shape | {"radius": None, "style": None}], "labels": None})
    assert figure.to_json() == {"points": CONTRACT["points"], "shapes": [shape]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"points": {}}, "at least one name"),
        *(({"points": {"A": [0, bad]}}, "point A must be") for bad in (float("nan"), 10**400, "1", True, None)),
        ({"points": {"A": [0, 0, 0]}}, "point A must be"),
        *(({"points": {bad: [0, 0]}}, "printable characters") for bad in ("", "A ", "A\n", "A" * 33, "\ud800")),
        ({"points": {f"P{i}": [i, 0] for i in range(MAX_POINTS + 1)}}, "201 points; the limit is 200"),
        ({"shapes": CONTRACT["shapes"][:1] * (MAX_SHAPES + 1)}, "501 shapes; the limit is 500"),
        ({"shapes": [{"type": "segment", "points": ["A", "Z"]}]}, r"shapes\[0\]: there is no point 'Z'"),
        ({"shapes": [{"type": "segment", "points": ["A", "A"]}]}, "names a point twice"),
        ({"shapes": [{"type": "ray", "points": ["A", "P2"]}]}, "not 'ray'"),
        ({"shapes": ["AB"]}, "a shape must be an object"),
        ({"shapes": [{"type": "line", "points": ["A", "P2"], "style": "dotted"}]}, "not 'dotted'"),
        ({"shapes": [{"type": "circle", "center": "A", "radius": 0}]}, "radius must be"),
        ({"shapes": [{"type": "circle", "center": "A"}]}, "needs the field 'radius'"),
        ({"labels": [{"text": "1", "at": ["A"]}]}, r"labels\[0\]: at must list 2 or 3"),
        ({"labels": [{"text": "x" * 101, "at": ["A", "P2"]}]}, "at most 100 characters"),
        ({"label": []}, "no field 'label'"),
    ],
)
def test_a_fault_is_named(change, message):
    with pytest.raises(FigureError, match=message):
        Figure.from_json(CONTRACT | change)


@given(st.data())
def test_any_value_anywhere_gives_a_figure_or_a_figure_error(data):
    obj = parent = json.loads(json.dumps(CONTRACT))
    while True:
        key = data.draw(st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent))))
        if not isinstance(parent[key], dict | list) or data.draw(st.booleans()):
            break
        parent = parent[key]
    parent[key] = data.draw(st.sampled_from([None, [], {}, [[]], [{}, {}], {"A": {}}, "A", -1, 1.5, True, ["A", []]]))
    with contextlib.suppress(FigureError):
        figure = Figure.from_json(obj)
        assert Figure.from_json(figure.to_json()) == figure
