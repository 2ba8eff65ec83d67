"""Reads a bearing: `315°T`, `N 45° W`, "45° west of north" or `北偏西45°`."""

import re

from rewards.answers.expressions import NUMBER

_POINTS = {"N": 0, "E": 90, "S": 180, "W": 270, "北": 0, "东": 90, "南": 180, "西": 270}
_POINT = "[NESW]|(?i:north|east|south|west)"
_ANGLE = rf"(?P<angle>{NUMBER} ?(?:°(?: ?\d+ ?')?|degrees|度))"
_TRUE = re.compile(rf"{_ANGLE} ?(?:T|\(T\)|(?i:true))")
_COMPASS = [
    re.compile(rf"(?P<start>{_POINT}) ?{_ANGLE} ?(?P<towards>{_POINT})"),
    re.compile(rf"{_ANGLE} ?(?P<towards>{_POINT}) of (?P<start>{_POINT})"),
    re.compile(rf"(?P<start>[北东南西])偏(?P<towards>[北东南西]) ?{_ANGLE}(?: ?的?方向上?)?"),
]


def split_bearing(text: str) -> tuple[int, int, str] | None:
    """Returns a bearing's starting direction in degrees from north, 1 or -1 for clockwise or not, and its angle."""
    text = " ".join(text.split())
    if match := _TRUE.fullmatch(text):
        return 0, 1, match["angle"]
    for pattern in _COMPASS:
        if match := pattern.fullmatch(text):
            start, towards = (_POINTS[match[name][0].upper()] for name in ("start", "towards"))
            turn = {90: 1, 270: -1}.get((towards - start) % 360)
            return (start, turn, match["angle"]) if turn else None
    return None
