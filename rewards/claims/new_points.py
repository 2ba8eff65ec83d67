"""Places the points that a solution introduces in words, as in "drop the perpendicular from A to BC, with foot H"."""

import math
import re
from collections.abc import Callable, Collection, Iterator

from rewards.claims.diagram import Diagram, are_parallel, close
from rewards.claims.phrases import POINT, SEGMENT, points_in

Line = tuple[complex, complex]
"""A point and a direction."""
Rule = Callable[[Diagram, dict[str, str]], complex | None]

_MOST_CHARACTERS = 600
_WORDS = {
    "BE": r" ?(?:be|is|as|denotes?|≐) ?(?:the )?",
    "HEIGHT": r"(?:perpendicular|altitude|height)s?(?: line| segment)?(?: dropped| drawn)?",
    "ONTO": r"(?: down)? (?:to|onto|on|upon) ",
    "MEETS": r",? ?(?:to |until (?:it|they) |so that (?:it|they) |which |and let (?:it|them) )?"
    r"(?:(?:meet|intersect|cross|hit|cut)(?:s|es|t?ing)? |相?交于?|与)",
    "AT": r" ?(?:again )?(?:at (?:a )?|in |(?:相?交)?于另?一?) ?",
    "NAMED": r"[,;.]?\s{0,2}\(?(?:with |and )?(?:[Ll]et )?(?:(?:[Tt]he |[Ii]ts )?(?:foot|feet)(?: at| being| be| is)?"
    r"|at|(?:it )?(?:meet|hit|land|intersect)(?:s|t?ing)?(?: it| [A-Z]{2})? at|"
    r"[Cc]all(?:ing)? (?:the foot|the feet|it)) ",
    "ON": r",? ?(?:be |≐ |lies? )?(?:(?:a|the) point )?on ",
    "WITH": r",? ?(?:with|such that|so that|where|使得?) ?",
}
_ORDER = re.compile(r"(?i)\b(?:let|draw|drop|extend|mark|construct|call|take|denote)|[作设取记]|延长")
_GOES_ON = re.compile(r"(?:Let|Call) (?:it|its|the foot|the feet)\b|(?:It|Its|The foot) ")
_RENAMED = re.compile(rf"(?:\b[Ll]et |设)({POINT}) ?(?:be|denote|≐)(?!.{{0,24}}(?:cent(?:er|re) of the circle|圆心))")


def _points(slot: re.Match[str]) -> str:
    groups = "".join(f"(?P<{name}>{POINT})" for name in slot.groups() if name)
    return f"(?<![A-Za-z∠△]){groups}(?![A-Za-z'_])"


def _pattern(text: str) -> re.Pattern[str]:
    """Compiles a pattern in which `<n>` is the new point, `<p>` and `<q>` are points, and `<s>` and `<t>` are lines.

    `<pn>` is the segment from `p` to the new point. A name in capitals stands for the words of `_WORDS`.
    """
    text = re.sub("[A-Z]{2,}", lambda word: f"(?:{_WORDS[word[0]]})", text)
    text = re.sub("<([pqnm])([nm])?>(?<!P<.>)", _points, text)
    return re.compile(re.sub("(?<!P)<([st])>", lambda name: f"(?P<{name[1]}>{SEGMENT})", text))


def _line(diagram: Diagram, name: str) -> Line | None:
    places = diagram.places(name)
    return (places[0], places[1] - places[0]) if places else None


def _crossing(first: Line | None, second: Line | None) -> complex | None:
    if not (first and second) or are_parallel(first[1], second[1]):
        return None
    return first[0] + first[1] * ((second[0] - first[0]) / second[1]).imag / (first[1] / second[1]).imag


def _through(diagram: Diagram, names: dict[str, str], turn: complex) -> complex | None:
    """Returns where the line through `p`, at a turn to `s`, meets `t`, or else `s` itself."""
    if not (line := _line(diagram, names["s"])) or names["p"] not in diagram.points:
        return None
    start = diagram.points[names["p"]]
    place = _crossing((start, line[1] * turn), _line(diagram, names.get("t") or names["s"]))
    return None if place is None or abs(place - start) < 1e-6 else place


def _foot(diagram: Diagram, names: dict[str, str]) -> complex | None:
    return _through(diagram, names, 1j)


def _parallel(diagram: Diagram, names: dict[str, str]) -> complex | None:
    return _through(diagram, names, 1)


def _only_altitude(diagram: Diagram, names: dict[str, str]) -> complex | None:
    if (top := diagram.points.get(names["p"])) is None:
        return None
    bases = [(a, b - a) for a, b in diagram.lines if not are_parallel(a - top, b - top)]
    return _crossing((top, bases[0][1] * 1j), bases[0]) if len(bases) == 1 else None


def _midpoint(diagram: Diagram, names: dict[str, str]) -> complex | None:
    line = _line(diagram, names["s"])
    return line[0] + line[1] / 2 if line else None


def _intersection(diagram: Diagram, names: dict[str, str]) -> complex | None:
    if set(points_in(names["s"])) & set(points_in(names["t"])):  # as in "the circle on AB meets AC at E"
        return None
    return _crossing(_line(diagram, names["s"]), _line(diagram, names["t"]))


def _bisector(diagram: Diagram, names: dict[str, str]) -> complex | None:
    angle = names["angle"]
    if len(angle) == 1:  # It is then the angle that faces the side which is met.
        angle = angle.join(points_in(names["t"]))
    if not (places := diagram.places(angle)):
        return None
    a, vertex, b = places
    direction = (a - vertex) / abs(a - vertex) + (b - vertex) / abs(b - vertex)
    return _crossing((vertex, direction), _line(diagram, names["t"]))


def _on_circle(diagram: Diagram, names: dict[str, str]) -> complex | None:
    """Returns where a line meets the figure's only circle, if just one such place has no name yet."""
    if not (line := _line(diagram, names["s"])) or len(diagram.circles) != 1:
        return None
    [(centre, radius)] = diagram.circles
    nearest = _crossing(line, (centre, line[1] * 1j))
    if nearest is None or abs(nearest - centre) >= radius:
        return None
    half = math.sqrt(radius**2 - abs(nearest - centre) ** 2) * line[1] / abs(line[1])
    named = [place for name, place in diagram.points.items() if name != names["n"]]
    new = [end for end in (nearest + half, nearest - half) if all(abs(end - old) > 1e-4 * radius for old in named)]
    return new[0] if len(new) == 1 else None


def _opposite(diagram: Diagram, names: dict[str, str]) -> complex | None:
    end = diagram.points.get(names["p"])
    centres = [centre for centre, radius in diagram.circles if end is not None and close(abs(end - centre), radius)]
    return 2 * centres[0] - end if end is not None and len(centres) == 1 else None


def _extension(diagram: Diagram, names: dict[str, str]) -> complex | None:
    line, length = _line(diagram, names["s"]), _line(diagram, names["t"])
    if not (line and length and names["p"] == points_in(names["s"])[1] and names["m"] == names["n"]):
        return None
    return line[0] + line[1] * (1 + abs(length[1]) / abs(line[1]))


def _at_distance(diagram: Diagram, names: dict[str, str]) -> complex | None:
    """Returns the point of `s` that is a length away from its end `p`."""
    ends, measure = points_in(names["s"]), _line(diagram, names.get("t") or "")
    line = _line(diagram, "".join(ends if ends[0] == names["p"] else ends[::-1]))
    length = abs(measure[1]) if measure else float(names.get("length") or 0)
    if not (line and names["p"] in ends and 0 < length < abs(line[1])):
        return None
    return line[0] + line[1] * length / abs(line[1])


def _mirror_image(diagram: Diagram, names: dict[str, str]) -> complex | None:
    foot = _foot(diagram, names)
    return None if foot is None else 2 * foot - diagram.points[names["p"]]


_NOT_A_LINE = r"(?<![∥⊥] )(?<![∥⊥])(?<!\bto )(?<!\bof )"
_RULES: list[tuple[re.Pattern[str], Rule]] = [
    (_pattern(text), rule)
    for rule, texts in {
        _parallel: (
            r"<pn> ?∥ ?<s>MEETS<t>AT(?P=n)",
            r"<pn> ?∥ ?<s>,? (?:with|where) (?P=n) (?:≐ |lies )?on <t>",
            r"(?:[Tt]hrough|[Ff]rom) <p>,? ?(?:draw )?(?:an? |the )?(?:line )?(?:parallel to|∥) <s>MEETS<t>AT<n>",
            r"parallel to <s> through <p>MEETS<t>AT<n>",
            r"过<p>作<s>的平行线MEETS<t>AT<n>",
        ),
        _foot: (
            r"<pn> ?⊥ ?<s>MEETS<t>AT(?P=n)",
            r"(?:(?:[Dd]raw|[Dd]rop|[Cc]onstruct|[Ll]et) (?:the |an? )?(?:HEIGHT )?|作 ?"
            r"(?:[^作]{5,12}, ?)?)<pn> ?⊥ ?<s>"
            r"(?!MEETS|,? (?:with|such|so|and) (?:that )?[A-Z][A-Z] ?=|,? ?[且使])",
            r"<pn> ?⊥ ?<s>(?:AT|,? ?垂足为|, with foot )(?P=n)",
            r"<n>BE(?:foot|projection) (?:of the HEIGHT )?(?:from|of) <p>ONTO<s>",
            r"<n> and <m> be the feet (?:of the HEIGHT )?from <p> and <q>ONTO<s>",
            r"HEIGHT from <p>(?: and <q>)?ONTO<s>NAMED<n>(?(q) and <m>)",
            r"↧(?P<p>[A-Z])(?P<s>[A-Z][A-Z])NAMED<n>",
            r"[Ff]rom <p>,? (?:drop|draw) (?:an?|the) HEIGHT ?ONTO<s>NAMED<n>",
            r"HEIGHT <pn>(?: and <qm>)?(?: from (?P=p))?ONTO<s>",
            r"<pn>BE(?:HEIGHT(?: from (?P=p))?ONTO|↧(?P=p))(?P<s>[A-Z][A-Z])",
            r"<pn> ?⊥ ?<s>, ?<qm> ?⊥ ?(?P=s), ?垂足分别",
            r"HEIGHT from <p>MEETS<s>AT<n>",
            r"<n>ON<s>WITH(?P<p>[A-Z])(?P=n) ?⊥ ?(?P=s)",
            r"过<p>作<s>的垂线,? ?垂足[为是]<n>",
            r"作<s>边?上的高<pn>",
        ),
        _only_altitude: (
            r"(?:[Dd]raw|[Dd]rop) (?:the |an )?(?:altitude|height) <pn>(?=[.,;])",
            r"作(?:△[A-Z][A-Z][A-Z]的)?高<pn>",
            r"<n>BEfoot of the HEIGHT from <p>(?=[.,;])",
        ),
        _midpoint: (
            r"<n>BEmidpoint of <s>",
            r"<n> and <m> (?:be|are) the midpoints of <s> and <t>",
            r"<n>, <m> (?:be|are) the midpoints of <s>(?:,| and) <t>",
            r"median <pn>ONTO<s>",
            r"midpoint <n> of <s>",
            r"midpoint of <s>(?:BE|,? call it )<n>",
            r"<s> ?的?中点[为是]? ?<n>",
            r"<n> ≐ ?<s> ?的?中点",
        ),
        _bisector: (
            r"(?:bisector of |作)∠(?P<angle>(?:[A-Z][A-Z])?[A-Z])(?:的角?平分线(?:[A-Z][A-Z])?)?MEETS<t>AT<n>",
            r"<pn> (?:bisects?|BEbisector of) ∠(?P<angle>(?:[A-Z][A-Z])?[A-Z]),? (?:with|where) (?P=n)ON<t>",
        ),
        _at_distance: (
            r"<n>ON<s>WITH(?P<p>[A-Z])(?P=n) ?= ?(?:<t>|(?P<length>\d+(?:\.\d+)?))(?=[,;]|\.(?!\d)| and |$)",
            r"在<s>上截?取<pn> ?= ?<t>(?=[,.;])",
        ),
        _mirror_image: (
            r"[Rr]eflect <p> (?:over|across|in) <s> to (?:get )?<n>",
            r"<n>BEreflection of <p> (?:over|across|in) <s>",
        ),
        _intersection: (
            _NOT_A_LINE + r"<s>(?: and |[与和、]|, ?)<t>MEETS(?:at )?<n>",
            _NOT_A_LINE + r"<s>(?: beyond [A-Z]|并延长)?MEETS<t>AT<n>",
            r"<n>BE(?:point of )?intersection (?:point )?of <s> (?:and|with) <t>",
            r"<n> ?= ?<s> ?∩ ?<t>",
        ),
        _on_circle: (_NOT_A_LINE + r"<s>(?:并延长)?MEETS(?:the circle|[⊙圆][A-Z]?)AT<n>",),
        _opposite: (r"(?:[Dd]raw (?:the )?diameter |作直径)<pn>",),
        _extension: (
            r"(?:[Ee]xtend |延长)<s> ?(?:to|至|到) ?<n>,? ?(?:so that|such that|with|使得?) ?<pm> ?= ?<t>(?! ?[-+*/])",
        ),
    }.items()
    for text in texts
]
_CLUE = re.compile(
    r"[∥⊥∩↧交作]|中点|延长|perp|altit|height|foot|feet|proj|midp|meet|inters|cross|hit|cut|diam|median|eflect"
    r"|bisect|截| on |xtend|[Ll]et "
)


def place_new_points(
    sentence: str, previous: str, diagram: Diagram, stated: Collection[str], drawn: Collection[str]
) -> None:
    """Adds the points that a sentence introduces to the diagram.

    It may finish a definition that the `previous` one began. `stated` are the problem's own points, and `drawn` those
    that tools added. A point of the problem that is defined anew, in words that are not understood, is forgotten.
    """
    if not (diagram.points and _CLUE.search(sentence := sentence[:_MOST_CHARACTERS])):
        return
    if _GOES_ON.match(sentence):
        sentence = previous[-_MOST_CHARACTERS:] + sentence
    renamed, done = set(_RENAMED.findall(sentence)), set()
    for start, rule, names in sorted(_definitions(sentence), key=lambda one: one[0]):
        name = names["n"]
        may_move = name in renamed or (name not in stated and _ORDER.search(sentence, 0, start + 10))
        is_open = name not in done and (name not in diagram.points or may_move)
        if is_open and (place := rule(diagram, names)) is not None:
            diagram.points[name] = place
            done.add(name)
    for name in renamed - done - set(drawn):
        diagram.points.pop(name, None)


def _definitions(sentence: str) -> Iterator[tuple[int, Rule, dict[str, str]]]:
    for pattern, rule in _RULES:
        for match in pattern.finditer(sentence):
            names = match.groupdict()
            yield match.start(), rule, names
            if names.get("m") and rule is _midpoint:
                yield match.start(), rule, {"n": names["m"], "s": names["t"]}
            elif names.get("q"):
                yield match.start(), rule, names | {"n": names["m"], "p": names["q"]}
