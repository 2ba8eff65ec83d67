import pytest


@pytest.fixture
def triangle():
    """ABC with its sides drawn, AB in two halves that meet at M, and a point D that nothing touches."""
    return {
        "points": {"A": [0, 0], "B": [8, 0], "C": [2, 6], "M": [4, 0], "D": [8, 6]},
        "shapes": [{"type": "segment", "points": list(ends)} for ends in ("AM", "MB", "BC", "CA")],
        "labels": [{"text": "6\\sqrt{2}", "at": ["B", "C"]}, {"text": "45°", "at": ["A", "B", "C"]}],
    }
