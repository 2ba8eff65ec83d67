"""Measures what a text says on a figure's coordinates. It knows nothing of how the text was made."""

import math
import re
from itertools import pairwise


def close(a, b):
    return math.isclose(a, b, rel_tol=1e-6, abs_tol=1e-5)


class Ruler:
    """Measures a figure. Methods take runs of point names, such as "ABC"."""

    def __init__(self, figure):
        self.points = {name: complex(*xy) for name, xy in figure["points"].items()}
        self.radii = {shape["center"]: shape["radius"] for shape in figure["shapes"] if shape["type"] == "circle"}

    def vector(self, ab):
        return self.points[ab[1]] - self.points[ab[0]]

    def length(self, ab):
        return abs(self.vector(ab))

    def between(self, ab, cd):
        turn = self.vector(ab) / self.vector(cd)
        return abs(math.degrees(math.atan2(turn.imag, turn.real)))

    def angle(self, abc):
        return self.between(abc[1] + abc[0], abc[1:])

    def size(self, names):
        return (self.angle if len(names) == 3 else self.length)("".join(names))

    def angles(self, polygon):
        return [self.angle((polygon * 2)[i : i + 3]) for i in range(len(polygon))]

    def sides(self, polygon):
        return [self.length(side) for side in pairwise(polygon + polygon[0])]

    def area(self, polygon):
        corners = [self.points[name] for name in polygon + polygon[0]]
        return abs(sum(p.real * q.imag - p.imag * q.real for p, q in pairwise(corners))) / 2

    def on_segment(self, p, ab):
        return close(self.angle(ab[0] + p + ab[1]), 180)

    def on_circle(self, points, centre="O"):
        return all(close(self.length(centre + p), self.radii[centre]) for p in re.findall("[A-Z]", points))

    def touches(self, line, at, centre="O"):
        return at in line and self.on_circle(at, centre) and close(self.between(line, centre + at), 90)

    def value(self, text):
        """Evaluates LaTeX, in which AB is a length, \\angle ABC is in degrees and r is circle O's radius."""
        if ":" in text:
            first, second = map(self.value, text.split(":"))
            return first / second
        text = re.sub(r"\\text\{area}\((\w+)\)", lambda m: f"({self.area(m[1]):.12f})", text)
        text = re.sub(r"\\text\{arc }(\w)(\w)", lambda m: f"({math.radians(self.angle(m[1] + 'O' + m[2]))})r", text)
        text = re.sub(r"\\angle ([A-Z]{3})", lambda m: f"({self.angle(m[1]):.12f})", text)
        text = re.sub(r"[A-Z]{2}", lambda m: f"({self.length(m[0]):.12f})", text)
        text = re.sub(r"(?<![a-z])r\b", lambda _: f"({self.radii.get('O', next(iter(self.radii.values())))})", text)
        for old, new in {r"^\circ": "", r"\pi": f"({math.pi})", r"\cdot": "*", "^": "**", " ": ""}.items():
            text = text.replace(old, new)
        while "{" in text:
            text, roots = re.subn(r"\\sqrt\{([^{}]*)}", r"((\1)**0.5)", text)
            text, fractions = re.subn(r"\\frac\{([^{}]*)}\{([^{}]*)}", r"((\1)/(\2))", text)
            assert roots or fractions, text
        assert re.fullmatch(r"[\d.+\-*/()]+", text), text
        return eval(re.sub(r"(?<=[\d)])\(", "*(", text))

    def holds(self, formula):
        """Whether a relation is true; None if the formula is not one."""
        if " = " in formula:
            return all(close(a, b) for a, b in pairwise(map(self.value, formula.split(" = "))))
        match formula.replace(r"\triangle ", "").split():
            case [a, r"\parallel", b]:
                return close(abs(self.between(a, b) - 90), 90)
            case [a, r"\perp", b]:
                return close(self.between(a, b), 90)
            case [a, r"\sim", b]:
                return all(map(close, self.angles(a), self.angles(b)))
            case [a, r"\cong", b]:
                return all(map(close, self.sides(a), self.sides(b)))
        return None
