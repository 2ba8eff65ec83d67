import pytest

from metareason_rl.geometry.generators.plane import is_roomy


@pytest.mark.parametrize(
    ("point", "strokes", "circles", "roomy"),
    [
        (5 + 3j, ["AB", "AP"], {}, True),
        (5, ["AB"], {}, True),
        (0.5j, [], {}, False),  # next to a point
        (5 + 0.3j, ["AB"], {}, False),  # next to a stroke
        (10j, [], {"A": 10}, True),
        (9.5j, [], {"A": 10}, False),  # next to a circle
        (5, ["AB", "PA"], {}, False),  # a radius under a diameter
        (5 + 3j, ["AB", "BA"], {}, False),
    ],
)
def test_cramped_figures_and_hidden_strokes_are_refused(point, strokes, circles, roomy):
    assert is_roomy({"A": 0, "B": 10, "P": point}, strokes, circles) is roomy
