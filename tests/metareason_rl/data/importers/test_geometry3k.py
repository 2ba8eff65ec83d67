import cmath
import json
import math
import random

import pytest
from PIL import Image, ImageDraw

from metareason_rl.data.importers.geometry3k_chords import without_false_chords
from metareason_rl.data.importers.geometry3k_figure import NoFigure, build_figure
from metareason_rl.data.importers.geometry3k_labels import plain_text
from metareason_rl.data.problems import load_problems
from rollouts.errors import UserError

FOOT = ["PointLiesOnLine(D, Line(A, B))", "Perpendicular(Line(C, D), Line(D, B))"]


def logic(forms=FOOT, lines="AB AD DB AC CB CD", circles="", text="", **moved):
    """A triangle with its altitude, with y down."""
    points = {"A": (0, 100), "B": (200, 100), "C": (50, 0), "D": (50, 100)} | moved
    return {
        "point_positions": {name: place for name, place in points.items() if place},
        "line_instances": [*lines.split(), ""],
        "circle_instances": circles.split(" "),
        "diagram_logic_form": [*forms, ""],
        "text_logic_form": [text],
    }


def test_a_figure_with_its_labels():
    measures = [
        "Equals(LengthOf(Line(A, C)), 4\\sqrt{3})",
        "Equals(MeasureOf(Angle(D, A, C)), 2x+18)",
        "Equals(MeasureOf(Angle(A, B, C)), MeasureOf(angle 1))",
        "Equals(MeasureOf(Angle(C, B, D)), 30)",
    ]
    figure, complete = build_figure(logic(FOOT + measures), "")
    assert complete
    assert figure["points"] == {"A": [0, -100], "B": [200, -100], "C": [50, 0], "D": [50, -100]}
    assert ["".join(shape["points"]) for shape in figure["shapes"]] == ["AB", "AC", "BC", "CD"]
    labels = {"".join(label["at"]): label["text"] for label in figure["labels"]}
    assert labels == {"AC": "4√3", "DAC": "(2x + 18)°", "ABC": "1 = 30°", "CDB": "90°"}


@pytest.mark.parametrize(
    "form",
    ["Equals(MeasureOf(Arc(A, C)), 30)", "Equals(MeasureOf(Angle(A, B, C)), 150)", "Equals(LengthOf(Line(A, C)), 0n8)"],
)
def test_what_cannot_be_shown_is_left_out_and_said(form):
    figure, complete = build_figure(logic([FOOT[0], form]), "")
    assert (figure["labels"], complete) == ([], False)


@pytest.mark.parametrize("place", [None, (10, 100)])
def test_a_foot_that_is_missing_or_misplaced_is_worked_out(place):
    assert build_figure(logic(D=place), "")[0]["points"]["D"] == [50, -100]


def test_names_with_primes_and_a_name_that_was_misread():
    figure, _ = build_figure(logic([], "AA' A'point_12", **{"A'": (9, 9), "point_12": (90, 9)}), "")
    assert [shape["points"] for shape in figure["shapes"]] == [["A", "A'"], ["A'", "point_12"]]
    figure, _ = build_figure(logic(text="Find(AreaOf(Shape(A,B,S,D)))"), "Find the area of A B S D.")
    assert figure["points"]["S"] == [50, 0]
    assert figure["labels"] == [{"text": "90°", "at": ["S", "D", "B"]}]


@pytest.mark.parametrize("seed", range(20))
def test_rough_points_end_on_their_circle_and_lines(seed):
    rng = random.Random(seed)
    start = rng.uniform(0, 6)
    exact = {name: cmath.rect(100, start + angle) for name, angle in zip("ABCD", (0, math.pi, 1, 4), strict=True)}
    rough = {name: (z.real + rng.uniform(-3, 3), z.imag + rng.uniform(-3, 3)) for name, z in exact.items()}
    forms = [f"PointLiesOnCircle({name}, Circle(O, radius_0_0))" for name in "ABCD"] + [
        "PointLiesOnLine(O, Line(A, B))"
    ]
    figure, _ = build_figure(logic(forms, "AB AO OB AC", "O", O=(2, 1) if seed % 2 else None, **rough), "")
    points, radius = figure["points"], figure["shapes"][-1]["radius"]
    assert [math.dist(points["O"], points[name]) for name in "ABCD"] == pytest.approx([radius] * 4, abs=0.01)
    assert math.dist(points["A"], points["B"]) == pytest.approx(2 * radius, abs=0.01)
    assert all(math.dist(points[name], (z.real, -z.imag)) < 8 for name, z in exact.items())


@pytest.mark.parametrize(
    ("annotations", "reason"),
    [
        (logic(lines="AB AE"), "no position"),
        (logic(circles="A"), "circle lacks"),
        (logic([FOOT[0]], D=(50, 60)), "contradict"),
        (logic(["Perpendicular(Line(A, B), Line(B, C))"]), "contradict"),
        (logic([], "AB AD DB", D=(100, 92)), "straight and once bent"),
        (logic(text="Find(LengthOf(Line(X,Y)))"), "question names"),
        (logic(A="far"), "layout"),
        ([], "layout"),
    ],
)
def test_no_figure_is_better_than_a_wrong_one(annotations, reason):
    with pytest.raises(NoFigure, match=reason):
        build_figure(annotations, "Find X Y.")


@pytest.mark.parametrize(
    ("latex", "text"),
    [("\\frac{2}{3}x-4", "(2/3)x - 4"), ("y^{2}", "y²"), ("2*a", "2a"), ("3\\frac{1}{2}", None), ("66--y", None)],
)
def test_plain_text(latex, text):
    assert plain_text(latex) == text


def test_folders(tmp_path, capsys):
    data = {"problem_text": "Find x.", "choices": ["3", "4"], "answer": "B", "unit": "cm"}
    for name, annotations in (("train/10", logic()), ("train/9", logic(lines="AE")), ("val/11", logic())):
        (folder := tmp_path / name).mkdir(parents=True)
        (folder / "data.json").write_text(json.dumps(data))
        (folder / "logic_form.json").write_text(json.dumps(annotations))
        Image.new("L", (8, 8)).save(folder / "img_diagram.png")
    bare, drawn = load_problems(str(tmp_path / "train"))
    assert (bare.id, bare.answer, bare.choices, bare.extra) == ("9", "B", ("3", "4"), {"unit": "cm"})
    assert "1  no figure: a line ends at a point that has no position (first: 9)" in capsys.readouterr().err
    assert load_problems(str(tmp_path / "train/10")) == load_problems(f"{tmp_path}@train")[1:] == [drawn]
    with pytest.raises(UserError, match="holds the splits train, val"):
        load_problems(str(tmp_path))
    (tmp_path / "train/9/data.json").unlink()
    with pytest.raises(UserError, match=r"9/data\.json: no such file"):
        load_problems(str(tmp_path / "train"))


@pytest.mark.slow
@pytest.mark.parametrize(("split", "count"), [("train", 2101), ("val", 300)])
def test_the_public_splits(shared_data, split, count):
    problems = load_problems(str(shared_data / "geometry3k" / split))
    assert len(problems) == count
    assert sum("figure" in problem.extra for problem in problems) >= 0.87 * count


def test_a_short_chord_stays_only_if_the_picture_has_it(tmp_path):
    rim = {name: cmath.rect(100, angle) for name, angle in zip("ABCD", (0, 1, 3, 4), strict=True)}
    forms = [f"PointLiesOnCircle({name}, Circle(O, radius_0_0))" for name in rim]
    places = {name: (z.real, z.imag) for name, z in rim.items()}
    figure, _ = build_figure(logic(forms, "AB CD", "O", O=(0, 0), **places), "")
    pen = ImageDraw.Draw(picture := Image.new("L", (320, 260), "white"))
    pen.circle((170, 125), 100, outline=0, width=3)
    pen.line([(170 + rim[name].real, 125 + rim[name].imag) for name in "AB"], 0, 3)
    picture.save(tmp_path / "a.png")
    shapes = without_false_chords(figure, tmp_path / "a.png")["shapes"]
    assert [shape.get("points") for shape in shapes] == [["A", "B"], None]
