"""The shapes that a problem starts from. A polygon is ABC or ABCD, and a circle's centre is O."""

import math
from collections.abc import Callable

from metareason_rl.geometry.generators.composer.scene import Move, Scene
from metareason_rl.geometry.generators.plane import crossing, polar

Shape = Callable[[Scene], Move]
SHAPES: dict[tuple[Shape, str], float] = {}
"""The weight of each shape, with its category."""
_TRIANGLE, _QUADRILATERAL = "AB BC CA", "AB BC CD DA"


def shape(category: str, weight: float = 1) -> Callable[[Shape], Shape]:
    """Registers a shape that problems may start from, with its category and its weight in the draw."""

    def register(function: Shape) -> Shape:
        SHAPES[function, category] = weight
        return function

    return register


def _named(points: dict[str, complex], name: str, facts: str, implied: str = "") -> Move:
    """Returns the move that draws a polygon which the question only names, such as a square."""
    corners = "".join(sorted(points))
    statement = f"${corners}$ is {'an' if name[0] in 'aeiou' else 'a'} {name}"
    says = (statement, statement, "triangle $ABC$ is equilateral" if len(points) == 3 else f"quadrilateral {statement}")
    return Move(points, _TRIANGLE if len(points) == 3 else _QUADRILATERAL, facts, says, "", implied, statement)


def _corners(s: Scene) -> dict[str, complex]:
    if not s.by_angles and s.chance(0.15):
        a, b, c = (s.integer(4, 15) for _ in range(3))
        x = (a * a + c * c - b * b) / (2 * a)
        s.need(c * c - x * x > a * a / 6)
        return {"A": complex(x, math.sqrt(c * c - x * x)), "B": 0, "C": a}
    height = s.height()
    left = s.run(height) * s.choice(1, 1, 1, 1, -1)
    base = s.choice(left + s.run(height), left + s.run(height), s.width(height))
    s.need(base > height / 2)
    return {"A": complex(left, height), "B": 0, "C": base}


@shape("triangles", 5)
def triangle(s: Scene) -> Move:
    return Move(_corners(s), _TRIANGLE, says=("$ABC$ is a triangle", "$A$, $B$ and $C$ are the vertices of a triangle"))


@shape("triangles", 3)
def right_triangle(s: Scene) -> Move:
    height = s.height()
    says = (
        "triangle $ABC$ has a right angle at $C$",
        "$ABC$ is a triangle with $∠ACB = 90°$",
        "$AB$ is the hypotenuse of right triangle $ABC$",
    )
    return Move({"A": height * 1j, "B": s.run(height), "C": 0}, _TRIANGLE, "AC⊥BC", says, "$ABC$ is a triangle")


@shape("triangles", 3)
def isosceles_triangle(s: Scene) -> Move:
    half = s.run(height := s.height())
    says = ("$ABC$ is a triangle with $AB = AC$", "triangle $ABC$ is isosceles, with base $BC$")
    return Move({"A": height * 1j, "B": -half, "C": half}, _TRIANGLE, "AB=AC", says, "$ABC$ is a triangle")


@shape("triangles", 0.4)
def equilateral_triangle(s: Scene) -> Move:
    side = s.height() if s.by_angles else 2 * s.integer(1, 9)
    points = {"A": polar(side, 60), "B": 0, "C": side}
    return _named(points, "equilateral triangle", "AB=AC AB=BC", "AC=BC ABC° BCA° CAB°")


@shape("triangles", 5)
def fan(s: Scene) -> Move:
    s.need(s.by_angles)
    first, second, length = 2 * s.integer(20, 55), 2 * s.integer(18, 40), s.height()
    points = {"A": 0, "B": length, "C": polar(length, first), "D": polar(length, first + second)}
    says = ("$AB = AC = AD$", "the segments $AB$, $AC$ and $AD$ are equal in length")
    return Move(points, "AB AC AD BC CD", "AB=AC AC=AD", says, "$AB$, $AC$ and $AD$ meet at $A$", "AB=AD")


_PARALLELS, _OPPOSITES, _RIGHT = "AB∥CD AD∥BC", "AB=CD AD=BC", "BC⊥CD CD⊥DA DA⊥AB"


@shape("quadrilaterals", 2)
def rectangle(s: Scene) -> Move:
    width = s.choice(s.run, s.width)(height := s.height())
    s.need(not math.isclose(width, height))
    points = {"A": height * 1j, "B": 0, "C": width, "D": complex(width, height)}
    return _named(points, "rectangle", f"{_PARALLELS} AB⊥BC", f"{_OPPOSITES} {_RIGHT}")


@shape("quadrilaterals")
def square(s: Scene) -> Move:
    side = s.height()
    points = {"A": side * 1j, "B": 0, "C": side, "D": complex(side, side)}
    return _named(points, "square", f"{_PARALLELS} AB⊥BC AB=BC", f"{_OPPOSITES} {_RIGHT} BC=CD CD=DA DA=AB")


@shape("quadrilaterals", 2)
def parallelogram(s: Scene) -> Move:
    a, b, c = _corners(s).values()
    return _named({"A": a, "B": b, "C": c, "D": a + c - b}, "parallelogram", _PARALLELS, _OPPOSITES)


@shape("quadrilaterals")
def rhombus(s: Scene) -> Move:
    half = s.run(height := s.height())
    s.need(not math.isclose(half, height))
    points = {"A": height * 1j, "B": -half, "C": -height * 1j, "D": half}
    return _named(points, "rhombus", f"{_PARALLELS} AB=BC", f"{_OPPOSITES} BC=CD CD=DA DA=AB")


def _trapezoid(s: Scene, height: float, left: float, right: float, facts: str = "", words: str = "") -> Move:
    top = s.choice(s.run(height) - right, s.width(height))
    s.need(top > height / 4)
    points = {"A": complex(left, height), "B": 0, "C": left + top + right, "D": complex(left + top, height)}
    says = (f"$ABCD$ is a trapezoid with $AD ∥ BC${words}", f"quadrilateral $ABCD$ has $AD ∥ BC${words}")
    return Move(points, _QUADRILATERAL, f"AD∥BC {facts}", says, "$ABCD$ is a quadrilateral")


@shape("quadrilaterals", 1.5)
def trapezoid(s: Scene) -> Move:
    return _trapezoid(s, height := s.height(), s.run(height), s.run(height))


@shape("quadrilaterals")
def right_trapezoid(s: Scene) -> Move:
    return _trapezoid(s, height := s.height(), 0, s.run(height), "AB⊥BC", " and $∠ABC = 90°$")


@shape("quadrilaterals")
def isosceles_trapezoid(s: Scene) -> Move:
    return _trapezoid(s, height := s.height(), run := s.run(height), run, "AB=CD", " and $AB = CD$")


@shape("quadrilaterals")
def two_right_angles(s: Scene) -> Move:
    if s.by_angles:
        first, second, across = s.degrees(25, 65), s.degrees(25, 65), s.height()
        b, d = (polar(across * math.cos(math.radians(turn)), turn) for turn in (-first, second))
    else:
        b, d = s.integer(2, 14), polar(s.integer(2, 14), s.choice(60, 60, 120, 45, 135))
    c = crossing(b, b * (1 + 1j), d, d * (1 + 1j))
    s.need((c / b).imag > 0 > (c / d).imag)
    says = (
        "quadrilateral $ABCD$ has right angles at $B$ and $D$",
        "$ABCD$ is a quadrilateral with $∠ABC = ∠ADC = 90°$",
    )
    return Move({"A": 0, "B": b, "C": c, "D": d}, _QUADRILATERAL, "AB⊥BC AD⊥CD", says, "$ABCD$ is a quadrilateral")


@shape("quadrilaterals")
def quadrilateral(s: Scene) -> Move:
    a, b, c = (right_triangle(s).points[name] for name in "ACB") if s.chance(0.6) else _corners(s).values()
    turn = s.degrees(35, 100) if s.by_angles else s.choice(90, 90, 60)
    length = abs(a - c) * math.sin(math.radians(s.degrees(30, 60))) if s.by_angles else s.width(abs(a - c) / 1.5)
    d = c + (a - c) / abs(a - c) * polar(length, -turn)
    s.need(((d - c) / (c - b)).imag > 0.2 and ((b - a) / (a - d)).imag > 0.2)
    return Move({"A": a, "B": b, "C": c, "D": d}, _QUADRILATERAL, says=("$ABCD$ is a quadrilateral",))


@shape("quadrilaterals", 0.7)
def kite(s: Scene) -> Move:
    up, down = s.run(half := s.height()), s.run(half)
    s.need(not math.isclose(up, down))
    points = {"A": up * 1j, "B": -half, "C": -down * 1j, "D": half}
    says = ("$ABCD$ is a kite with $AB = AD$ and $CB = CD$", "quadrilateral $ABCD$ has $AB = AD$ and $CB = CD$")
    return Move(points, _QUADRILATERAL, "AB=AD CB=CD", says, "$ABCD$ is a quadrilateral")


@shape("angles")
def zigzag(s: Scene) -> Move:
    s.need(s.by_angles)
    gap, reach = s.height(), s.height() * s.choice(1.37, -1.37)
    a, c = gap * 1j, 0j
    e = crossing(a, a + polar(1, -s.degrees(20, 60)), c, polar(1, s.degrees(25, 65)))
    says = ("$AB ∥ CD$, and the point $E$ lies between these two lines", "$AB$ is parallel to $CD$")
    points = {"A": a, "B": a + reach, "C": c, "D": reach * 1.1, "E": e}
    return Move(points, "AB CD AE CE", "AB∥CD", says, "the point $E$ lies between the lines $AB$ and $CD$")


def _in_circle(points: dict[str, complex], lines: str, says: tuple[str, ...], facts: str = "") -> Move:
    """Returns the move that draws points and lines in a circle.

    The first three points fix the circle, unless its centre is given.
    """
    on = [name for name in points if name != "O"]
    if "O" not in points:
        a, b, c, *_ = points.values()
        points["O"] = crossing((a + b) / 2, (a + b) / 2 + (b - a) * 1j, (a + c) / 2, (a + c) / 2 + (c - a) * 1j)
    return Move(points, lines, " ".join(f"{name}∘O" for name in on) + f" {facts}", says, circle="OA")


@shape("circles", 2)
def inscribed_triangle(s: Scene) -> Move:
    says = ("triangle $ABC$ is inscribed in circle $O$", "$A$, $B$ and $C$ lie on a circle with centre $O$")
    return _in_circle(_corners(s), _TRIANGLE, says)


@shape("circles", 1.5)
def diameter(s: Scene) -> Move:
    points = dict(right_triangle(s).points)
    says = (
        "$AB$ is a diameter of circle $O$, and $C$ lies on the circle",
        "$C$ is a point on the circle with centre $O$ and diameter $AB$",
    )
    return _in_circle(points | {"O": (points["A"] + points["B"]) / 2}, s.choice("ABO AC", "ABO AC BC"), says)


@shape("circles", 1.5)
def chord(s: Scene) -> Move:
    half = s.run(height := s.height())
    says = ("$AB$ is a chord of circle $O$", "$A$ and $B$ lie on a circle with centre $O$")
    return _in_circle({"A": -half, "B": half, "O": height * 1j}, "AB", says)


@shape("circles", 0.7)
def parallel_chords(s: Scene) -> Move:
    half = s.run(height := s.height())
    other = complex(height, half * s.choice(1, -1))
    points = {"A": complex(-half, height), "B": complex(half, height), "C": -other.conjugate(), "D": other, "O": 0}
    says = ("$AB$ and $CD$ are parallel chords of circle $O$", "the chords $AB$ and $CD$ of circle $O$ are parallel")
    return _in_circle(points, "AB CD", says, "AB∥CD")


@shape("circles")
def cyclic_quadrilateral(s: Scene) -> Move:
    s.need(s.by_angles or s.chance(0.2))
    step, radius, turn = 2 if s.by_angles else 30, s.height(), 0
    points: dict[str, complex] = {"O": 0}
    for name in "ABCD":
        points[name] = polar(radius, turn := turn + step * s.integer(46 / step, 124 / step))
    says = ("quadrilateral $ABCD$ is inscribed in circle $O$", "$A$, $B$, $C$ and $D$ lie on a circle with centre $O$")
    return _in_circle(points, _QUADRILATERAL, says)


@shape("circles", 1.5)
def tangent(s: Scene) -> Move:
    radius = s.height()
    says = ("$AB$ is tangent to circle $O$ at $A$", "the line $BA$ touches a circle with centre $O$ at $A$")
    points = {"A": 0, "B": s.run(radius), "O": radius * 1j}
    return Move(points, s.choice("AB", "AB OB"), "A∘O BA|O", says, circle="OA")


@shape("circles")
def two_tangents(s: Scene) -> Move:
    touch = complex(radius := s.height(), 0)
    far = complex(radius, s.run(radius))
    points = {"A": touch, "B": (touch / far).conjugate() * far, "C": far, "O": 0}
    says = (
        "$CA$ and $CB$ are tangent to circle $O$ at $A$ and $B$",
        "the tangents from $C$ to circle $O$ touch it at $A$ and $B$",
    )
    return Move(points, "CA CB", "A∘O B∘O CA|O CB|O", says, circle="OA")
