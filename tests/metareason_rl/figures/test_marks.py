import pickle

import numpy as np
import pytest

from metareason_rl.figures.figure import Figure, FigureError
from metareason_rl.figures.render import render
from metareason_rl.figures.view import RenderStyle, View

SQUARE = {
    "points": {"A": [0, 0], "B": [4, 0], "C": [4, 4], "D": [0, 4]},
    "shapes": [{"type": "segment", "points": list(side)} for side in ("AB", "BC", "CD", "DA")],
}


def marked(kind, *things):
    return SQUARE | {"marks": [{"type": kind, "at": [list(thing) for thing in things]}]}


@pytest.mark.parametrize(
    ("kind", "things", "places"),
    [
        ("equal_sides", ["AB", "BC"], [2 + 0.04j, 4.04 + 2j]),
        ("parallel", ["AB", "CD"], [2.66 + 0.03j, 2.66 + 4.03j]),
        ("equal_angles", ["DAB", "BCD"], [0.18 + 0.18j, 3.82 + 3.82j]),
        ("arc", ["BAD"], [2.828 + 2.828j]),
        ("shading", ["ABC"], [3 + 1j]),
    ],
)
def test_a_mark_is_drawn_where_it_belongs_and_survives_saving(kind, things, places):
    figure, plain = Figure.from_json(marked(kind, *things)), Figure.from_json(SQUARE)
    assert figure == Figure.from_json(figure.to_json()) == pickle.loads(pickle.dumps(figure))
    assert figure.renamed({"A": "X"}).marks[0].at[0] == tuple(things[0].replace("A", "X"))
    changed = (np.asarray(render(figure)) != np.asarray(render(plain))).any(axis=2)[::-1]
    for place in map(View.of(plain, RenderStyle()).pixel, [*places, 1 + 3j]):
        near = changed[round(place.imag) - 3 : round(place.imag) + 4, round(place.real) - 3 : round(place.real) + 4]
        assert near.any() == (place != View.of(plain, RenderStyle()).pixel(1 + 3j))


@pytest.mark.parametrize(
    ("figure", "cause"),
    [
        (marked("ticks", "AB"), "type must be one of"),
        (marked("parallel", "AB", "CZ"), "there is no point 'Z'"),
        (marked("shading", "AB"), "3 to 12 point names"),
    ],
)
def test_a_faulty_mark_is_refused_with_the_cause(figure, cause):
    with pytest.raises(FigureError, match=cause):
        Figure.from_json(figure)
