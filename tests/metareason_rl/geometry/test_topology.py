import cmath
import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from metareason_rl.figures.figure import Circle, Figure
from metareason_rl.geometry.generators.textbook import generate
from metareason_rl.geometry.module_evaluation import measure_converter, measure_figure_judge
from metareason_rl.geometry.topology import ALTERATIONS, alterations, same_figure

POINTS = {"A": [0, 0], "M": [2, 0], "B": [4, 0], "C": [1, 3]}


def figure(sides="AB BC CA CM", circle=None, **moved):
    shapes = [{"type": "segment", "points": list(side)} for side in sides.split()]
    shapes += [{"type": "circle", "center": "M", "radius": circle}] if circle else []
    return Figure.from_json({"points": POINTS | moved, "shapes": shapes})


@pytest.mark.parametrize(
    ("other", "same"),
    [
        (figure("MA BM CB AC MC"), True),
        (figure(C=[3, 5], M=[1, 0.02]), True),
        (figure("AB BC CA"), False),
        (figure("AM BC CA CM"), False),
        (figure("AM MB BC CA CM", M=[2, -1]), False),
        (figure(M=[5, 0]), False),
        (figure(D=[9, 9]), False),
        (figure(circle=2), False),
    ],
)
def test_points_shapes_and_incidences_count_and_proportions_do_not(other, same):
    assert same_figure(figure(), other) == same_figure(other, figure()) == same


def test_a_circle_is_known_by_the_points_on_it():
    assert same_figure(figure(circle=2), figure(circle=2.02))
    assert not same_figure(figure(circle=2), figure(circle=1))


def test_points_without_names_match_whatever_their_numbers():
    def path(*names):
        points = dict(zip(names, ([0, 0], [1, 1], [2, 0]), strict=True))
        return Figure.from_json(
            {"points": points, "shapes": [{"type": "segment", "points": list(names[i : i + 2])} for i in (0, 1)]}
        )

    assert same_figure(path("A", "point_1", "point_2"), path("A", "point_7", "point_0"))
    assert not same_figure(path("A", "point_1", "point_2"), path("point_1", "A", "point_2"))


@given(st.integers(0, 3), st.floats(0.01, 100), st.booleans(), st.integers(0, 10_000))
def test_pose_does_not_count_and_every_alteration_does(quarter_turns, scale, mirrored, seed):
    true = Figure.from_json(next(generate(1, seed)).extra["figure"])
    turn = cmath.rect(scale, quarter_turns * cmath.pi / 2)
    posed = Figure(
        {name: (z.conjugate() if mirrored else z) * turn + 7j for name, z in true.points.items()},
        tuple(replace(s, radius=s.radius * scale) if isinstance(s, Circle) else s for s in reversed(true.shapes)),
    )
    assert same_figure(true, posed)
    altered = dict(alterations(true, random.Random(seed)))
    assert "shape_removed" in altered
    assert altered.keys() <= ALTERATIONS.keys()
    assert not any(same_figure(posed, Figure.from_json(other.to_json())) for other in altered.values())


def test_the_modules_measures():
    rulings = [
        {"true": True, "point_moved": True},
        {"true": True, "point_moved": False},
        {"true": False, "names_swapped": False},
    ]
    figures = measure_figure_judge([{"accuracy": 0.5, "accepted": accepted} for accepted in [*rulings, {"true": True}]])
    assert figures["eval/acceptance_precision"] == 3 / 4
    assert figures["eval/rejection_rate"] == 2 / 3
    assert figures["eval/rejected/point_moved"] == 1 / 2
    assert measure_figure_judge([{"accuracy": 0, "accepted": {"true": False}}])["eval/acceptance_precision"] is None
    rows = [
        {"accuracy": right, "figure": made, "on_ink": False, "repaired": False}
        for right, made in ((1, {}), (0, {}), (0, None))
    ]
    assert [measure_converter(rows)[f"eval/{key}"] for key in ("accuracy", "valid_figures")] == [1 / 3, 2 / 3]
