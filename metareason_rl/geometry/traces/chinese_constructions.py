"""Turns a construction in a textbook's regular Chinese wording, such as 过点A作AH⊥BC于点H, into tool calls."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

from metareason_rl.figures import toolbox
from metareason_rl.figures.figure import Figure
from metareason_rl.geometry.point_names import free_names

_POINT = "[A-Z]'?"
_LINE = f"(?:{_POINT}){{2}}"
_AT = f"于点?({_POINT})"
_MEETS = f"(?:[,、]?(?:并延长,?)?交({_LINE}|[⊙☉]{_POINT})的?(?:延长线)?{_AT})?"
_CLAUSES = {
    "meeting": f"(?:连[接结]|延长|设)?({_LINE})[,、与和]({_LINE})相?交{_AT}",
    "through": f"(?:过点?{_POINT})?作?({_LINE})(⊥|∥|//)({_LINE})(?:于点?{_POINT}|,?垂足为点?{_POINT})?{_MEETS}",
    "midpoint": f"取({_LINE})的?中点({_POINT})",
    "line": f"(连[接结]|延长|设)?({_LINE})(?![A-Z=为]){_MEETS}",
    "nothing": "[,、;。.和]|则[^,;。]*",
}


class Irregular(Exception):
    """Raised when a construction's wording, or a tool that it needs, is not among those that are known."""


def calls_of(text: str, figure: Figure, tools: Sequence[str]) -> list[dict[str, Any]]:
    """Translates a construction written in Chinese into tool calls that all succeed on `figure`.

    A segment that the picture already has is left out.
    """
    rest, calls = re.sub(r"\s", "", unicodedata.normalize("NFKC", text)).replace("′", "'"), []
    while rest:
        found = next(((kind, match) for kind, clause in _CLAUSES.items() if (match := re.match(clause, rest))), None)
        if not found:
            raise Irregular(f"the wording is not regular: {rest[:40]}")
        for name, arguments in _calls(found[0], found[1].groups(), figure, text):
            call = {"name": name, "arguments": arguments}
            if name not in tools:
                raise Irregular(f"it needs a tool that is off: {name}")
            figure, ok, message = toolbox.apply(figure, call, tools)
            if not ok and message != "That is already drawn.":
                raise Irregular(f"a call was refused: {name}: {message}")
            if ok:
                calls.append(call)
        rest = rest[found[1].end() :]
    if not calls:
        raise Irregular("the picture already shows it")
    return calls


def _calls(kind: str, parts: Sequence[Any], figure: Figure, text: str) -> Iterator[tuple[str, dict[str, Any]]]:
    if kind == "meeting":
        yield _meeting(*parts)
    elif kind == "midpoint":
        yield "draw_midpoint", dict(zip(("start", "end", "name"), [*_ends(parts[0]), parts[1]], strict=True))
    elif kind == "line":
        verb, line, other, name = parts
        if name:
            yield _meeting(line, other, name)
        elif verb == "延长":
            raise Irregular("the wording is not regular: a line is extended to no point")
        else:
            yield "draw_segment", dict(zip(("start", "end"), _ends(line), strict=True))
    elif kind == "through":
        line, relation, base, other, name = parts
        point, new = sorted(_ends(line), key=lambda end: end not in figure.points)
        if name == new and set(other) != set(base):  # The named point comes last, so the line needs another first.
            new = next(free_names(figure.points, text))
        tool = "draw_perpendicular_to_linear" if relation == "⊥" else "draw_parallel"
        yield tool, {"point": point, "linear": _linear(base), "name": new}
        if name and name != new:
            yield _meeting(point + new, other, name)


def _meeting(line: str, other: str, name: str) -> tuple[str, dict[str, Any]]:
    if other[0] in "⊙☉":
        return "draw_circle_intersection", {"linear": _linear(line), "center": other[1:], "name": name}
    return "draw_intersection_point", {"first": _linear(line), "second": _linear(other), "name": name}


def _ends(line: str) -> list[str]:
    return re.findall(r"[A-Z](?:'|_\d+)?", line)


def _linear(line: str) -> dict[str, Any]:
    return {"type": "line", "points": _ends(line)}
