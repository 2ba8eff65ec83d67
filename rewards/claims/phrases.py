"""Rewrites what a solution says in English or Chinese words as symbols, so that it is read as a formula is.

| Symbol | Stands for |
|---|---|
| `▦ABC`, `▢ABC` | a polygon's area and its perimeter |
| `↧ABC` | the distance from A to the line BC |
| `⌒AB`, `®` | an arc, and the radius |
| `⅀3` | the sum of the angles of any polygon with three sides |
| `≐` | "is", which states an equation only in some places |
"""

import re

from rewards.claims.spelling import Spelled, compiled, spelled

POINT = r"[A-Z](?:_\d)?'{0,2}"
_ALONE, _END = r"(?<![A-Za-z∠△▦▢↧⌒_])", r"(?![A-Za-z'_])"
SEGMENT = rf"{_ALONE}(?:{POINT}){{2}}{_END}"
TRIANGLE = rf"(?:{POINT}){{3}}{_END}"
POLYGON = rf"(?:{POINT}){{3,8}}{_END}"
QUANTITY = rf"(?:[∠▦▢↧⌒](?:{POINT}){{1,8}}+{_END}|{SEGMENT}|®|⅀\d|∠\d+)"
UNIT = "[\ue000-\ue00f]"
"""Each unit of length becomes one of these characters."""

_UNITS = (
    "mm|millimet(?:er|re)s?|毫米",
    "cm|centimet(?:er|re)s?|厘米",
    "dm|分米",
    "km|kilomet(?:er|re)s?|千米",
    r"(?<= )m|met(?:er|re)s?|米",
    r"inch(?:es)?|in(?=\^|[.,;]|$)",
    "ft|foot|feet",
    "yd|yards?",
    "units?|个?单位(?:长度)?",
)
_SIDES = {
    "triangle": 3,
    "quadrilateral": 4,
    "pentagon": 5,
    "hexagon": 6,
    "三角形": 3,
    "四边形": 4,
    "五边形": 5,
    "六边形": 6,
}
_SHAPE = (
    r"(?:(?:the|right|right-angled|isosceles|equilateral|shaded|triangle|quadrilateral|rectangle|square|rhombus|kite"
    r"|parallelogram|trapezoid|trapezium|pentagon|hexagon) |[△▱□]|直角|等腰|等边|平行|三角形|四边形|[矩菱梯]形"
    r"|[正长]方形){0,4}"
)
_THE = r"(?:\b[Tt]he )?"
_ANGLES = r"(?:^|(?<=[\n;(])|(?<=[.,:;] )|(?<=\bso )|(?<=[Ss]ince )|(?<=that )|(?<=ause )|(?<=and )|\b[Tt]he )"
_ANGLES += r"(?:three |four )?(?:[Ii]nterior |[Ii]nternal )?[Aa]ngles"
_OF_POLYGON = rf"(?:of|in) (?:(?:a|any|every|the|this) )?(?P<shape>{'|'.join(_SIDES)}|△)(?: ?{POLYGON})?"
_OPERAND, _NEXT = rf"(?<=[\dA-Z)}}°]|{UNIT})", r" (?=[\d(∠▦√]|[A-Z]{2}|\\frac)"


def _unit(match: re.Match[str]) -> str:
    return chr(0xE000 + next(index for index, name in enumerate(match.groups()) if name))


def _angle_sum(match: re.Match[str]) -> str:
    return f"⅀{_SIDES.get(match['shape'], 3)}"


_PHRASES = compiled(
    (r"(?<=[A-Z])_\{(\d)\}", r"_\1"),
    (r"(?<=[\d)]) ?(?:degrees?\b|deg\b|度)", "°"),
    (
        r"(?<=[\d)}π]) ?(?:square |sq\.? ?|平方)?(?:" + "|".join(f"({names})" for names in _UNITS) + ")"
        r"(?![A-Za-z/])(?: ?\^ ?(?:[23]|\{[23]\})|[23](?![\d.]\d)| squared)?",
        _unit,
    ),
    (
        rf"(?:\bsum of )?{_ANGLES} {_OF_POLYGON} (?:always |must )?(?:sum|add|total)s?(?: up)?(?: to)?",
        lambda m: _angle_sum(m) + " ≐",
    ),
    (
        rf"{_THE}(?:[Ss]um of (?:the |all )?(?:three |four )?(?:interior )?angles|[Aa]ngle sum) {_OF_POLYGON}",
        _angle_sum,
    ),
    (rf"(?P<shape>{'|'.join(_SIDES)})的?(?:三个)?内角之?和", _angle_sum),
    (rf"(?:\b(?:[Aa]ngle|m ?∠) ?|∠ |(?<!三)角 ?)(?=(?:{POINT}){{1,3}}{_END})", "∠"),
    (rf"(?:Rt ?)?(?:\b[Tt]riangle |△ ?|三角形 ?)(?={TRIANGLE})", "△"),
    (
        rf"(?:\b(?:(?:[Mm]inor|[Mm]ajor) )?[Aa]rc |[优劣]?弧|⌒) ?\{{?((?:{POINT}){{2,3}}){_END}(?:(?<=\{{..)\}}"
        rf"|(?<=\{{...)\}})?",
        r"⌒\1",
    ),
    (
        rf"{_THE}(?:\b(?:[Ll]ine|[Ss]egment|[Ss]ide|[Cc]hord|[Dd]iagonal|[Hh]ypotenuse|[Bb]ase|[Ll]eg"
        rf"|ray) ){{1,2}}(?={SEGMENT})",
        "",
    ),
    (
        rf"(?:线段|直线|射线|对角线|[斜底]?边|弦) ?(?={SEGMENT})|(?:\b[Pp]oint |\bvertex "
        rf"|(?<![中交])点 ?)(?={POINT}{_END})",
        "",
    ),
    (rf"\bthe extension of (?={SEGMENT})|(?<=[A-Z]{{2}})(?: extended| produced| \(extended\)| ?的?延长线)", ""),
    (rf"{_THE}(?:\b[Aa]rea (?:of )?|\b[SA] ?_? ?(?=[△▱]|[一-鿿]{{1,4}}形)|\b[SA]_){_SHAPE} ?({POLYGON})", r"▦\1"),
    (rf"(?:\b[SA] ?_ ?\{{|\b[Aa]rea ?_?[({{]|\bS\(|\[) ?{_SHAPE} ?({POLYGON}) ?[\]}})]", r"▦\1"),
    (
        rf"(?<![扇弓]形){_SHAPE}(?<![A-Z])(?<![扇弓]形)({POLYGON})(?: ?的?面积| has (?:an )?area(?: of)?(?P<is>))",
        lambda m: f"▦{m[1]}" if m["is"] is None else f"▦{m[1]} ≐",
    ),
    (rf"{_THE}\b[Pp]erimeter of {_SHAPE}({POLYGON})|{_SHAPE}(?<![A-Z])(?<![扇弓]形)({POLYGON}) ?的?周长", r"▢\1\2"),
    (
        rf"{_THE}\b(?:[Dd]istance|[Hh]eight|[Aa]ltitude) from ({POINT}) to ({SEGMENT})"
        rf"|{_ALONE}({POINT})到({SEGMENT})的距离",
        r"↧\1\2\3\4",
    ),
    (
        rf"{_THE}\b[Rr]adius(?: of (?:the )?circle(?: {POINT})?)?(?= is | =| equals )|(?:(?:⊙{POINT}"
        rf"|圆{POINT}?)的?)?半径长?(?=[为是=]|等于)",
        "®",
    ),
    (rf"{_THE}\b(?:[Ll]ength|[Mm]easure|[Ss]ize|[Vv]alue) of (?={QUANTITY})", ""),
    (r"(?<=[A-Z']) ?的(?:长度?|度数|大小)", ""),
    (rf"{_THE}\b[Rr]atio (?:of )?({QUANTITY}) to ({QUANTITY})", r"\1 : \2"),
    (rf"({SEGMENT}) (?:and|[与和]) ({SEGMENT}) are (parallel|perpendicular|equal)(?! to| in)", r"\1 is \3 to \2"),
    (rf"\b[Aa]ngles ((?:{POINT}){{1,3}}) and ((?:{POINT}){{1,3}}){_END}", r"∠\1 and ∠\2"),
    (rf"(∠(?:{POINT}){{1,3}}) and (∠(?:{POINT}){{1,3}}) are (?:equal|congruent)(?=[.,;]| \(| be| as| so)", r"\1 = \2"),
    (rf"(∠(?:{POINT}){{1,3}}) and (∠(?:{POINT}){{1,3}}) are supplementary(?! to)", r"\1 + \2 = 180°;"),
    (rf"(∠(?:{POINT}){{1,3}}) and (∠(?:{POINT}){{1,3}}) are complementary(?! to)", r"\1 + \2 = 90°;"),
    (rf"(?<!of )({QUANTITY}) and ({QUANTITY}) are ([\d.]+°?) and ([\d.]*\d°?)(?=[.,;])", r"\1 ≐ \3, \2 ≐ \4"),
    (rf"\ba length of ([\d.]+) for ({SEGMENT})", r"\2 = \1"),
    (rf"(?:\b[Tt]riangles |△)({TRIANGLE}) and △?({TRIANGLE}) are (similar|congruent)(?! to)", r"△\1 is \3 to △\2"),
    (rf"△({TRIANGLE}) ?[与和] ?△({TRIANGLE}) ?(相似|全等)", r"△\1\3于△\2"),
    (rf"(?<=[A-Z']) ?(?:(?:is )?parallel to|平行于?) ?(?={SEGMENT})", " ∥ "),
    (rf"(?<=[A-Z']) ?(?:(?:is )?perpendicular to|垂直于?) ?(?={SEGMENT})", " ⊥ "),
    (rf"(?<=[A-Z']) ?(?:is similar to|相似于) ?(?=△?{TRIANGLE})", " ∽ "),
    (r"(?<=[A-Z']) ?(?:is congruent to|全等于) ?(?=[△∠A-Z])", " ≅ "),
    (rf"(∠(?:{POINT}){{1,3}}) ?(?:is a right angle|[是为]直角)", r"\1 ≐ 90°"),
    (rf"(?:has a right angle|is right-angled|[Tt]he right angle is) at ({POINT}){_END}", r"has ∠\1 = 90°;"),
    (rf"has an? (\d{{1,3}}°) angle at ({POINT}){_END}", r"has ∠\2 = \1;"),
    (rf"{_OPERAND} (?:times|multiplied by){_NEXT}", " * "),
    (rf"{_OPERAND} plus{_NEXT}", " + "),
    (rf"{_OPERAND} minus{_NEXT}", " - "),
    (rf"{_OPERAND} divided by{_NEXT}", " / "),
    (rf"{_OPERAND} squared\b", "^2"),
    (rf"{_OPERAND} ?(?:(?:is|=) (?:about|approximately|roughly|around)|约(?:为|等于))(?= ?\d)", " ≈"),
    (
        rf"{_OPERAND} ?(?:(?:is equal to|equals|equal to|(?:must|has to) be|(?:comes|works) out (?:to be|to|as)"
        rf"|measures|has (?:a )?(?:length|measure)(?: of)?|is(?: also"
        rf"| then| therefore)?)\b|长?(?:等于|[为是]))",
        " ≐",
    ),
    (r"® ?(?:is\b|equals|等于|[为是])", "® ≐"),
    (rf"(?<=[=≐] )(twice|half)(?: of)? (?={QUANTITY})", lambda m: "2 * " if m[1] == "twice" else "0.5 * "),
    (rf"(sin|cos|tan|cot) ?(\^ ?2 ?)?({POINT}){_END}", r"\1\2 ∠\3"),
    (rf"(sin|cos|tan|cot) ?\(({POINT})\)", r"\1(∠\2)"),
    (r" {2,}", " "),
)


def in_symbols(original: str) -> Spelled:
    """Returns a text in one spelling, with its phrases as symbols."""
    text = spelled(original)
    text.rewrite(_PHRASES)
    return text


def points_in(name: str) -> list[str]:
    """Returns the points that a name such as `∠AB'C_1` is made of."""
    return re.findall(POINT, name)
