"""The kinds of argument that a tool can take. A tool's annotations give both its schema and its checks."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple

from metareason_rl.figures.figure import LINEARS, MAX_NAME, UNNAMED, Figure, Linear, quote
from metareason_rl.figures.sketch import Refusal

NEW_NAME = re.compile(r"[^\W\d_][\w{}'′″’]*")
_SPELLINGS = str.maketrans({"′": "'", "’": "'", "_": None, "{": None, "}": None})


class Argument(NamedTuple):
    schema: Mapping[str, Any]
    read: Callable[[Figure, object], object]


def _find(figure: Figure, name: str) -> str | None:
    """Returns the point that `name` means. A policy reads names off a picture, where A_1, A1 and A₁ look the same."""

    def look(name: str) -> str:
        return unicodedata.normalize("NFKC", name).translate(_SPELLINGS)

    if name in figure.points:
        return name
    return next((other for other in figure.points if look(other) == look(name[: 2 * MAX_NAME])), None)


def _point(figure: Figure, value: object) -> str:
    if not isinstance(value, str):
        raise Refusal('give the name of a point, such as "A".')
    if name := _find(figure, value):
        return name
    names = ", ".join(name for name in figure.points if not UNNAMED.fullmatch(name))
    if len(names) > 80:
        names = names[:80].rpartition(" ")[0] + " ..."
    raise Refusal(f"there is no point {quote(value)}." + (f" The points are {names}." if names else ""))


def _new_name(figure: Figure, value: object) -> str:
    if not isinstance(value, str) or len(value) > MAX_NAME or not NEW_NAME.fullmatch(value) or UNNAMED.fullmatch(value):
        raise Refusal("give a short name such as P, P_1 or P'.")
    if taken := _find(figure, value):
        raise Refusal(f"there is already a point {taken}; choose another name.")
    return value


def _type(figure: Figure, value: object) -> object:
    if value not in LINEARS:
        raise Refusal('give "segment" or "line".')
    return value


def _linear(figure: Figure, value: object) -> Linear:
    match value:
        case {"type": "segment" | "line" as kind, "points": [start, end], **rest} if not rest:
            return Linear(kind, (_point(figure, start), _point(figure, end)))
    raise Refusal('give {"type": "segment" or "line", "points": [two point names]}.')


_NAME = {"type": "string"}
_TYPE = {"type": "string", "enum": list(LINEARS)}
_LINEAR = {
    "type": "object",
    "properties": {"type": _TYPE, "points": {"type": "array", "items": _NAME, "minItems": 2, "maxItems": 2}},
    "required": ["type", "points"],
}

Point = Annotated[str, Argument(_NAME, _point)]
NewName = Annotated[str, Argument(_NAME, _new_name)]
LinearType = Annotated[str, Argument(_TYPE, _type)]
AnyLinear = Annotated[Linear, Argument(_LINEAR, _linear)]
