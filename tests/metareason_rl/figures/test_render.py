import io
import itertools
import math

import matplotlib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from metareason_rl.figures import toolbox
from metareason_rl.figures.figure import Figure
from metareason_rl.figures.layout import Layout
from metareason_rl.figures.lettering import set_label, set_name
from metareason_rl.figures.render import encode, render
from metareason_rl.figures.view import RenderStyle, View

STYLE = RenderStyle()
TINY = RenderStyle(size=96, square=True, auxiliary_width=3, antialias=False)


def lay_out(figure, style=STYLE):
    return Layout(figure, style, View.of(figure, style))


def drawn(figure, tool, **arguments):
    result = toolbox.apply(figure, {"name": tool, "arguments": arguments})
    assert result.ok
    return result.figure


def red(image):
    pixels = np.asarray(image).astype(int)
    return pixels[..., 0] - pixels[..., 1] > 40


def crowded(figure, monkeypatch):
    """The texts whose boxes hold other ink, found from the pixels of the picture without text, or meet another's."""
    texts = lay_out(figure).texts
    with monkeypatch.context() as patch:
        patch.setattr("metareason_rl.figures.render.Layout", without_text)
        image = np.asarray(render(figure))[::-1]
    taken, found = image.min(axis=2) < 128, []
    for source, text, center, size in texts:
        low, high = center - text.half * size, center + text.half * size
        assert 0 < low.real < high.real < taken.shape[1]
        assert 0 < low.imag < high.imag < taken.shape[0]
        box = taken[round(low.imag) : round(high.imag), round(low.real) : round(high.real)]
        found += [source] if box.any() else []
        box[:] = True
    return found


def without_text(*arguments):
    layout = Layout(*arguments)
    layout.texts = []
    return layout


def test_the_picture_depends_on_the_figure_alone(triangle):
    figure = drawn(Figure.from_json(triangle), "draw_segment", start="A", end="D")
    expected = render(figure)
    hostile = {"path.sketch": (5, 5, 5), "path.simplify_threshold": 1, "text.usetex": True, "lines.antialiased": False}
    with matplotlib.rc_context(hostile | {"font.family": "monospace", "agg.path.chunksize": 2}):
        assert render(Figure.from_json(figure.to_json())) == expected


def test_the_png_holds_the_same_pixels(triangle):
    image = render(Figure.from_json(triangle))
    Image.open(io.BytesIO(encode(image))).verify()
    assert np.array_equal(Image.open(io.BytesIO(encode(image))), image)


def test_a_circle_is_round_and_y_points_up():
    points = {"point_1": [0, 0], "point_2": [0, 1]}
    shapes = [{"type": "circle", "center": "point_1", "radius": 1}, {"type": "segment", "points": list(points)}]
    rows, columns = np.nonzero(np.asarray(render(Figure.from_json({"points": points, "shapes": shapes})))[..., 0] < 128)
    on_circle = abs(np.hypot(rows - 255.5, columns - 255.5) - (256 - STYLE.margin)) < 1.5
    assert on_circle.sum() > 2000
    # The rest is the radius, and there are no names or dots.
    assert set(columns[~on_circle]) == {255, 256}
    assert rows[~on_circle].max() <= 256


@pytest.mark.parametrize("style", [STYLE, TINY])
def test_an_auxiliary_line_is_dashed_red_and_as_wide_as_asked(triangle, style):
    figure = Figure.from_json(triangle)
    before, after = render(figure, style), render(drawn(figure, "draw_segment", start="C", end="D"), style)
    assert before.size == after.size == ((96, 96) if style is TINY else (512, 416))
    assert not red(before).any()
    columns = red(after).any(axis=0)
    assert (columns[1:] & ~columns[:-1]).sum() >= 4
    assert np.ptp(np.nonzero(red(after))[0]) + 1 == pytest.approx(style.auxiliary_width, abs=1)


def test_red_shows_only_where_nothing_was_drawn(triangle):
    figure = drawn(Figure.from_json(triangle), "draw_segment", start="A", end="B", type="line")
    view = View.of(figure, STYLE)
    columns = np.nonzero(red(render(figure)).any(axis=0))[0]
    assert columns.min() < 10
    assert columns.max() > 500
    assert not ((view.pixel(0).real + 1 < columns) & (columns < view.pixel(8).real - 1)).any()


def test_the_view_and_labels_stay_until_a_point_needs_room(triangle):
    figure = Figure.from_json(triangle)
    view = View.of(figure, STYLE)
    base = {"type": "segment", "points": ["A", "B"]}
    inside = drawn(figure, "draw_perpendicular_to_linear", point="C", linear=base, name="H")
    assert View.of(inside, STYLE, view) == View.of(inside, STYLE) == view
    assert [text.center for text in lay_out(inside).texts[:-1]] == [text.center for text in lay_out(figure).texts]
    outside = drawn(figure, "draw_perpendicular_to_linear", point="D", linear=base | {"points": ["A", "C"]}, name="H")
    wider = View.of(outside, STYLE, view)
    assert wider != view
    assert wider.pixel(outside.points["H"]).imag <= wider.height - STYLE.margin + 1


def test_a_label_leaves_when_a_line_runs_through_it(triangle, monkeypatch):
    triangle["points"]["E"] = [5, 3]
    figure = drawn(Figure.from_json(triangle), "draw_segment", start="E", end="D", type="line")
    assert crowded(figure, monkeypatch) == []


@pytest.mark.parametrize("corners", range(3, 9))
def test_text_is_clear_in_a_polygon_with_its_diagonals_and_circle(corners, monkeypatch):
    names = "ABCDEFGH"[:corners]
    points = {
        name: [math.cos(i * math.tau / corners), math.sin(i * math.tau / corners)] for i, name in enumerate(names)
    }
    shapes = [{"type": "segment", "points": list(ends)} for ends in itertools.combinations(names, 2)]
    shapes.append({"type": "circle", "center": "point_0", "radius": 1})
    labels = [{"text": "2x+1", "at": ["A", "B"]}, {"text": "y°", "at": ["A", "B", "C"]}]
    figure = Figure.from_json({"points": points | {"point_0": [0, 0]}, "shapes": shapes, "labels": labels})
    assert len(lay_out(figure).texts) == corners + 2
    assert crowded(figure, monkeypatch) == []


@pytest.mark.slow
def test_text_is_clear_in_textbook_figures(monkeypatch):
    from metareason_rl.geometry.generators.textbook import generate

    figures = [Figure.from_json(problem.extra["figure"]) for problem in generate(300)]
    texts = sum(len(lay_out(figure).texts) for figure in figures)
    assert texts > 1500
    assert sum(len(crowded(figure, monkeypatch)) for figure in figures) < 0.005 * texts


@pytest.mark.parametrize("text", ["90", "90°", "90^\\circ", "$90^{\\circ}$"])
def test_a_right_angle_gets_a_square_and_no_text(triangle, text):
    layout = lay_out(Figure.from_json(triangle | {"labels": [{"text": text, "at": ["A", "B", "D"]}]}))
    assert [len(mark) for mark in layout.marks] == [3]
    assert [placed.source for placed in layout.texts] == list("ABCMD")
    squeezed = lay_out(Figure.from_json(triangle | {"labels": [{"text": text, "at": ["A", "B", "C"]}]}))
    assert squeezed.texts[0].source == text


@pytest.mark.parametrize(("at", "guided"), [("AM", False), ("AB", True), ("CD", True), ("ABC", False), ("ABD", True)])
def test_guides_show_what_a_label_measures_when_the_strokes_do_not(triangle, at, guided):
    assert bool(lay_out(Figure.from_json(triangle | {"labels": [{"text": "8", "at": list(at)}]})).guides) == guided


@pytest.mark.parametrize(
    ("written", "plain"),
    [("45^\\circ", "45°"), ("$45^{\\circ}$", "45°"), ("2\\pi", "2π"), ("\\sqrt3", "\\sqrt{3}"), ("√12", "\\sqrt{12}")],
)
def test_latex_is_set_like_its_plain_spelling(written, plain):
    assert np.allclose(set_label(written).outline.vertices, set_label(plain).outline.vertices)


def test_fractions_stack_and_subscripts_hang():
    assert set_label("\\frac{1}{2}").half.imag > 1.5 * set_label("12").half.imag
    assert set_label("\\frac{1}{2}").half.real < set_label("12").half.real
    assert set_name("A_1").half == set_name("A1").half == set_name("A_{1}").half
    assert set_name("A_1").half.imag > set_name("A").half.imag


PIECES = [*"{}[]^_$\\ x3√漢😀\0", "\\frac", "\\sqrt", "\\text", "\\overline", "\\input", "WWWWWWWWW"]
coordinates = st.sampled_from([0, 1, -1, 1e-13, 1e-300, 1e9, 2.5])


@given(
    st.lists(st.sampled_from(PIECES), max_size=11).map("".join),
    st.fixed_dictionaries({name: st.tuples(coordinates, coordinates) for name in ("A", "$\\漢^", "B''_1")}),
    st.sampled_from([STYLE, TINY]),
)
@settings(max_examples=150)
def test_any_figure_renders_within_bounds_with_no_text_clipped(text, points, style):
    names = list(points)
    shapes = [{"type": "line", "points": names[:2]}, {"type": "segment", "points": names[1:], "style": "dashed"}]
    labels = [{"text": text, "at": names[:2]}, {"text": text, "at": names}]
    figure = Figure.from_json({"points": points, "shapes": shapes, "labels": labels})
    image = render(figure, style)
    assert max(image.size) == style.size
    assert min(image.size) >= style.size / 4
    for _, placed, center, size in lay_out(figure, style).texts:
        ink = placed.outline.vertices * size + center
        assert 0 < ink.real.min() <= ink.real.max() < image.width
        assert 0 < ink.imag.min() <= ink.imag.max() < image.height
