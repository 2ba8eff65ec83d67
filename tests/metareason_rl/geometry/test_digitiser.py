import cmath
import math
import random
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw

from metareason_rl.figures import toolbox
from metareason_rl.figures.figure import Circle, Figure, Linear
from metareason_rl.figures.plane import relative
from metareason_rl.geometry.digitiser import pipeline
from metareason_rl.geometry.digitiser.alignment import laid_on
from metareason_rl.geometry.digitiser.doubts import UNCONFIRMED, Doubt
from metareason_rl.geometry.digitiser.ink import VIEWS, Unreadable
from metareason_rl.geometry.digitiser.pipeline import digitise
from metareason_rl.geometry.digitiser.worker import figure_of
from metareason_rl.geometry.point_names import mentions
from rollouts.trajectory import Problem
from tests.metareason_rl.geometry.pictures import TRIANGLE, Page, triangle

pytestmark = pytest.mark.slow


def read(page, question="Find x."):
    return digitise(np.asarray(page.image), question)[0]


def sides(figure):
    return {"".join(sorted(linear.points)) for linear in figure.linears}


def assert_places(figure, places):
    assert len(figure.points) == len(places)
    assert all(min(abs(place - point) for point in figure.points.values()) < 3 for place in places)


@pytest.mark.parametrize("seed", range(8))
def test_a_circle_with_chords_is_found_with_exact_incidences(seed):
    rng, centre = random.Random(seed), 170 + 170j
    page = Page(340, 340, rng.choice(["DejaVuSerif-Italic", "STIXGeneralItalic", "DejaVuSans"]), rng.randint(17, 24))
    turn, names = rng.uniform(0, math.tau), rng.sample("ABCDEFGHJKLMNPQRSTUVWXYZ", 4)
    points = {
        name: centre + cmath.rect(125, turn + step) for name, step in zip(names, (0, 1.9, math.pi, 4.5), strict=True)
    }
    a, b, c, d = points.values()
    page.arc(centre, 125)
    page.line(c, a, b, c)
    page.line(a, d)
    page.dot(centre)
    page.names(points, centre)
    page.text(centre + (d - centre) * 0.16, "O")
    figure = read(page, f"In circle O, {names[0]}{names[2]} is a diameter.")

    assert all(abs(figure.points[name] - place) < 3 for name, place in (points | {"O": centre}).items())
    assert (len(figure.points), len(figure.linears), figure.written, figure.picture) == (5, 4, (), (340, 340))
    [circle] = figure.circles
    assert [abs(figure.points[name] - figure.points["O"]) for name in names] == pytest.approx(
        [circle.radius] * 4, abs=0.05
    )
    assert abs(relative(*(figure.points[name] for name in ("O", names[0], names[2]))).imag) < 0.05


def test_primes_and_subscripts_are_part_of_a_name():
    figure = read(triangle(["A_1", "B'", "B"]), r"Find $A_{1}B^{\prime}$.")
    assert all(
        abs(figure.points[name] - place) < 3 for name, place in zip(["A_1", "B'", "B"], TRIANGLE.values(), strict=True)
    )


def test_a_bare_picture_is_lettered_and_its_marks_are_not_points():
    page, foot = Page(colour="steelblue"), 150 + 50j
    page.fill(*TRIANGLE.values(), colour="lightblue")
    page.line(*TRIANGLE.values(), TRIANGLE["A"])
    page.dashes(TRIANGLE["C"], foot)
    page.line(foot + 14, foot + 14 + 14j, foot + 14j, colour="deeppink", width=1.5)
    page.line(94 + 153j, 106 + 147j, colour="deeppink")
    page.line(50 + 20j, 350 + 20j, colour="black", width=1)
    page.text(270 + 165j, "x")
    page.text(290 + 68j, "45°")
    figure = read(page, "Find x, if the area A is 9.")
    assert_places(figure, [*TRIANGLE.values(), foot])
    assert (sorted(figure.written), len(figure.linears)) == (list("BCDE"), 4)


def test_a_tool_lands_on_a_point_that_the_picture_already_has():
    page = triangle()
    page.line(TRIANGLE["C"], 151.5 + 50j)
    page.text(152 + 34j, "D")
    call = {"point": "C", "linear": {"type": "segment", "points": ["A", "B"]}, "name": "P"}
    result = toolbox.apply(read(page), {"name": "draw_perpendicular_to_linear", "arguments": call})
    assert result.message == "Nothing new to draw: P coincides with D."


def test_a_letter_that_touches_a_stroke_is_read_and_a_half_circle_has_its_centre():
    page = Page()
    page.arc(200 + 60j, 150, 0, 180)
    page.line(50 + 60j, 350 + 60j, 200 + 60j + cmath.rect(150, 2))
    page.dot(200 + 60j)
    for name, place in {"A": 43 + 57j, "B": 364 + 56j, "C": 130 + 212j, "O": 200 + 43j}.items():
        page.text(place, name)
    figure = read(page, "AB is a diameter of the half circle O.")
    assert (sides(figure), figure.circles, figure.written) == ({"AB", "BC"}, (), ())
    assert abs(figure.points["O"] - (200 + 60j)) < 3


def bar_chart():
    page = Page()
    page.line(60 + 270j, 60 + 40j, 380 + 40j)
    for step in range(5):
        page.text(38 + (40 + 50 * step) * 1j, str(10 * step), 0.7)
    for left, top in ((100, 140j), (200, 220j)):
        page.line(left + 40j, left + top, left + 60 + top, left + 60 + 40j)
    return page.image


def wavy():
    page = triangle()
    page.line(*(complex(x, 150 + 40 * math.sin(x / 25)) for x in range(20, 380)))
    return page.image


def twice():
    both = Image.new("RGB", (800, 300))
    for left in (0, 400):
        both.paste(triangle("ABE").image, (left, 0))
    return both


@pytest.mark.parametrize(
    ("picture", "question", "reason"),
    [
        (lambda: Image.new("L", (300, 200), "white"), "", "blank"),
        (
            lambda: Image.effect_noise((60, 40), 70).resize((600, 400), Image.Resampling.BICUBIC),
            "",
            "not a line drawing",
        ),
        (lambda: Image.new("1", (6000, 6000)), "", "more than 25,000,000 pixels"),
        (lambda: Image.new("L", (3, 300)), "", "too small"),
        (bar_chart, "", "a chart"),
        (wavy, "", "neither straight nor round"),
        (twice, "", "appear twice"),
        (lambda: triangle().image, "Find AD.", "names a point that was not found: D"),
    ],
)
def test_what_is_no_trustworthy_figure_is_rejected_with_the_reason(tmp_path, picture, question, reason):
    picture().save(tmp_path / "p.png")
    assert reason in figure_of(Problem("p", question, "1", str(tmp_path / "p.png")))["reason"]


ROUGH = Figure(
    {"A": 0.02j, "B": 1 + 0j, "C": 0.38 + 0.62j}, tuple(Linear("segment", tuple(side)) for side in ("AB", "BC", "CA"))
)


def test_a_converters_points_are_snapped_to_the_ink():
    figure = laid_on(np.asarray(triangle("AB").image), "Find AB.", ROUGH.renamed({"C": "point_0"}))
    assert all(abs(figure.points[name] - place) < 2 for name, place in TRIANGLE.items())
    assert (figure.written, figure.picture) == (("C",), (400, 300))


@pytest.mark.parametrize(
    ("figure", "reason"),
    [
        (replace(ROUGH, shapes=ROUGH.shapes[:2]), "not in the figure"),
        (replace(ROUGH, shapes=(*ROUGH.shapes, Circle("A", 0.3))), "not in the picture"),
        (Figure({**ROUGH.points, "D": 0.5}, (*ROUGH.shapes, Linear("segment", ("C", "D")))), "not in the picture"),
        (replace(ROUGH, points={**ROUGH.points, "D": 1 + 0.6j}), "not on the picture's ink"),
        (ROUGH.renamed({"A": "B", "B": "A"}), "far from its letter"),
    ],
)
def test_a_converters_figure_passes_the_same_check(figure, reason):
    with pytest.raises(Unreadable, match=reason):
        laid_on(np.asarray(triangle().image), "Find x.", figure)


@pytest.mark.parametrize(
    ("question", "points"),
    [
        (r"In \odot R, find m \angle A B C.", "R A B C"),
        (r"Find $\overline{A_{1}B'}$ and $P_2$.", "A_1 B' P_2"),
        ("A circle has area A. If A = 4, find x.\nA. 3 B. 4 C. 5", ""),
        ("Angle A's opposite side is BC'.", "A B C'"),
        ("A and B lie on it. Use SAS to find cos R.", "A B R"),
        ("在Rt△ABC中，S△ABC=5，则AC²=", "A B C"),
    ],
)
def test_the_points_that_a_question_names(question, points):
    assert mentions(question).points == points.split()


def test_a_side_that_is_extended_to_a_dimension_line_ends_at_its_corner():
    page, corners = Page(colour="steelblue"), [80 + 90j, 320 + 90j, 320 + 260j, 80 + 260j]
    page.line(*corners, corners[0])
    for corner in corners[:2]:
        page.line(corner - 2j, corner - 60j, colour="black", width=1.5)
    assert_places(read(page), corners)


def on_sheet(page):
    sheet = Image.new("RGB", (700, 520), "white")
    sheet.paste(page.image, (150, 110))
    return sheet


def lit_unevenly(sheet):
    light = np.linspace(0.95, 0.45, sheet.width)[:, None] * [1, 0.97, 0.85]
    noise = np.random.default_rng(0).normal(0, 4, (sheet.height, sheet.width, 1))
    return np.clip(np.asarray(sheet) * light + noise, 0, 255).astype(np.uint8)


def on_a_desk(sheet):
    desk = Image.new("RGB", sheet.size, (70, 45, 30))
    page = Image.new("1", sheet.size)
    ImageDraw.Draw(page).polygon([(120, 70), (600, 95), (580, 450), (100, 425)], 1)
    return lit_unevenly(Image.composite(sheet, desk, page))


def squared(sheet):
    paper = np.full((sheet.height, sheet.width, 3), 255, np.uint8)
    paper[::24] = paper[:, ::24] = 150, 190, 230
    return np.minimum(sheet, paper)


def in_a_window(sheet):
    pen = ImageDraw.Draw(sheet)
    pen.rectangle((0, 0, 700, 36), "navy")
    pen.rectangle((10, 46, 690, 510), None, "grey", 2)
    pen.text((24, 60), "7. In triangle ABC, the side AB is 6 cm long. Find its area.", "black", font_size=20)
    for column, choice in enumerate(["A. 12", "B. 14", "C. 16", "D. 18"]):
        pen.text((30 + 160 * column, 425), choice, "black", font_size=20)
    return np.asarray(sheet)


@pytest.mark.parametrize("alter", [lit_unevenly, on_a_desk, squared, in_a_window])
def test_the_diagram_is_found_among_other_things_in_the_pixels_of_the_whole_picture(alter):
    figure, _ = digitise(alter(on_sheet(triangle())), "Solve it.")
    assert figure.points == pytest.approx({name: place + 150 + 110j for name, place in TRIANGLE.items()}, abs=3)
    assert (sides(figure), figure.written, figure.picture) == ({"AB", "AC", "BC"}, (), (700, 520))


def test_lettered_dots_far_from_any_stroke_are_kept():
    page, centre = Page(400, 400), 200 + 200j
    points = {name: centre + cmath.rect(160, turn) for turn, name in enumerate("ABCDEF")}
    page.arc(centre, 60)
    for place in (centre, *points.values()):
        page.dot(place)
    for name, place in (points | {"O": centre}).items():
        page.text(place + 20j, name)
    figure, _ = digitise(np.asarray(page.image), "Do AB, CD and EF cross circle O?")
    assert figure.points == pytest.approx(points | {"O": centre}, abs=3)


def test_a_lettered_picture_gains_no_letter_at_a_crossing_a_loose_end_or_a_dimension_line():
    page, corners = Page(), {"A": 60 + 80j, "B": 300 + 80j, "C": 300 + 260j, "D": 60 + 260j}
    a, b, c, d = corners.values()
    page.line(a, c, d, b, c)
    page.line(d, a, 385 + 80j)
    page.line(60 + 30j, 300 + 30j, colour="grey", width=1)
    page.names(corners, 180 + 170j)
    figure = read(page)
    assert (set(figure.points), figure.written, len(figure.linears)) == ({*corners}, (), 6)


def test_no_letter_is_written_beside_one_that_was_not_read():
    page = triangle("AB")
    page.text(150 + 268j, "A")
    figure = read(page, "Find AB.")
    assert (figure.written, len(figure.points), len(figure.linears)) == ((), 3, 3)


@pytest.mark.parametrize(
    ("question", "points"),
    [
        ("The areas of squares A, B and C are 4, 9 and 16. Find DE.", "D E"),
        ("正方形A、B的面积分别为M和N，求正方形CDEF的边长", "C D E F"),
        ("Find the area of A B C, and of circle O.", "A B C O"),
    ],
)
def test_a_capital_that_stands_for_an_area_is_no_point(question, points):
    assert mentions(question).points == points.split()


MOVED = replace(ROUGH, points=ROUGH.points | {"C": 0.5 + 0.62j})
OPEN = replace(ROUGH, shapes=ROUGH.shapes[:2])
WRITTEN = replace(ROUGH, written=("C",))


def seen_as(monkeypatch, *figures):
    """Makes each view give one of these doubtful figures, or a refusal for None."""

    def look(diagram, question, view):
        if figure := figures[VIEWS.index(view)]:
            return figure, [Doubt(0.5, "a doubt")]
        raise Unreadable("a refusal")

    monkeypatch.setattr(pipeline, "_digitised", look)


@pytest.mark.parametrize("odd", [MOVED, OPEN, WRITTEN, ROUGH.renamed({"C": "D"}), None])
def test_two_views_outvote_a_third(monkeypatch, odd):
    seen_as(monkeypatch, odd, ROUGH, ROUGH)
    assert read(triangle()) == ROUGH


def test_if_no_views_agree_a_photo_is_rejected_and_a_clean_picture_is_doubted(monkeypatch):
    seen_as(monkeypatch, ROUGH, MOVED, OPEN)
    assert digitise(np.asarray(triangle().image), "Find x.")[1][0] == UNCONFIRMED
    with pytest.raises(Unreadable, match="too unclear"):
        digitise(lit_unevenly(on_sheet(triangle())), "Find x.")


def test_a_photo_keeps_both_of_two_shaded_shapes():
    page, corners = Page(), [30 + 60j, 190 + 60j, 100 + 240j, 240 + 60j, 380 + 60j, 320 + 200j]
    for shape in (corners[:3], corners[3:]):
        page.fill(*shape, colour="lightblue")
        page.line(*shape, shape[0])
    figure, _ = digitise(lit_unevenly(on_sheet(page)), "Find x.")
    assert_places(figure, [corner + 150 + 110j for corner in corners])


def test_a_photo_keeps_a_small_shape_beside_a_large_one():
    page = Page(letters=16)
    points = dict(zip("ABCDEF", [30 + 50j, 230 + 50j, 30 + 250j, 290 + 50j, 355 + 50j, 290 + 110j], strict=True))
    for names in ("ABC", "DEF"):
        shape = {name: points[name] for name in names}
        page.line(*shape.values(), shape[names[0]], width=3.5)
        page.names(shape, sum(shape.values()) / 3)
    figure, _ = digitise(lit_unevenly(on_sheet(page)), "Find x.")
    assert sides(figure) == {"AB", "AC", "BC", "DE", "DF", "EF"}


def test_a_dimension_line_in_the_figures_own_ink_makes_no_points():
    page, corners = Page(), [50 + 70j, 350 + 70j, 350 + 260j]
    page.line(*corners, corners[0])
    page.line(50 + 50j, 350 + 50j)
    for tip, back in ((50 + 50j, 16), (350 + 50j, -16)):
        page.line(tip + 20j, tip - 10j)
        page.line(tip + back + 7j, tip, tip + back - 7j)
    page.text(200 + 32j, "22")
    assert_places(read(page), corners)


def test_the_barbs_of_a_large_arrow_are_not_strokes():
    page = triangle()
    page.line(90 + 32j, TRIANGLE["A"], 92 + 70j)
    page.line(310 + 25j, TRIANGLE["B"])
    figure = read(page)
    assert (set(figure.points), sides(figure)) == (set("ABC"), {"AB", "AC", "BC"})


def test_a_lone_zero_among_capitals_is_the_letter_o():
    page = triangle("AB", font="DejaVuSans")
    page.text(150 + 268j, "0")
    assert set(read(page).points) == set("ABO")


def test_a_cone_is_rejected_and_the_sector_that_makes_one_is_not():
    cone, sector, question = Page(), Page(), "Find the height of the cone."
    cone.line(100 + 70j, 200 + 280j, 300 + 70j)
    cone.line(*(complex(200 + 100 * math.cos(turn), 70 + 30 * math.sin(turn)) for turn in np.linspace(0, math.tau)))
    with pytest.raises(Unreadable, match="a solid"):
        read(cone, question)
    corners = [200 + 50j + cmath.rect(200, math.radians(30)), 200 + 50j, 200 + 50j + cmath.rect(200, math.radians(150))]
    sector.line(*corners)
    sector.arc(200 + 50j, 200, 30, 150)
    assert_places(read(sector, question), corners)


def test_a_hatched_wall_does_not_spoil_the_figure():
    page = Page()
    points = {"A": 300 + 250j, "B": 120 + 50j, "C": 300 + 50j}
    page.line(*points.values(), points["A"])
    page.line(302 + 70j, *(complex(302 + 14 * (step % 2), 70 + 5 * step) for step in range(33)))
    page.names(points, 260 + 120j)
    assert sides(read(page, "Find AB.")) == {"AB", "AC", "BC"}


def test_a_border_and_a_dashed_grid_make_no_points():
    page = triangle()
    page.line(10 + 10j, 390 + 10j, 390 + 290j)
    page.dashes(200 + 280j, 370 + 280j)
    page.dashes(370 + 280j, 370 + 110j)
    figure = read(page)
    assert (set(figure.points), sides(figure)) == (set("ABC"), {"AB", "AC", "BC"})


def test_a_ground_with_dense_hatching_is_a_stroke():
    page, points = Page(), {"A": 60 + 80j, "B": 340 + 80j, "C": 200 + 250j}
    page.line(points["A"], points["C"], points["B"])
    page.line(30 + 80j, 370 + 80j, width=1)
    for x in range(40, 370, 6):
        page.line(x + 80j, x - 10 + 70j, width=2.5)
    for name, place in {"A": 60 + 52j, "B": 340 + 52j, "C": 200 + 268j}.items():
        page.text(place, name)
    figure = read(page, "Find AB and AC.")
    assert figure.points == pytest.approx(points, abs=3)
    assert sides(figure) == {"AB", "AC", "BC"}


def test_a_screenshot_that_lacks_a_point_of_its_own_question_is_rejected():
    def asking(question):
        sheet = on_sheet(triangle())
        ImageDraw.Draw(sheet).text((24, 40), question, "black", font_size=20)
        return np.asarray(sheet)

    with pytest.raises(Unreadable, match="not found: D"):
        digitise(asking("In triangle ABC, the point D is on a side. Find the length of AD."), "Solve it.")
    figure, _ = digitise(asking("In triangle PQR, all the sides are equal. Find its area."), "Solve it.")
    assert set(figure.points) == set("ABC")
