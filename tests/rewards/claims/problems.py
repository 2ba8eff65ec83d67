"""Small problems whose figures are to scale, and the check of a text about one."""

import cmath
import math

from rewards.claims.checker import case_of
from rewards.claims.verification import verify
from rollouts.trajectory import Problem, StopReason, Trajectory, Turn


def found(problem, *turns):
    return verify(case_of(Trajectory(problem, (), tuple(map(Turn, turns)), StopReason.ANSWERED)))


def problem(question, answer, points, lines, labels=(), circle=None, solution=None):
    shapes = [{"type": "segment", "points": list(line)} for line in lines.split()]
    shapes += [{"type": "circle", "center": "O", "radius": circle}] if circle else []
    figure = {
        "points": {name: [complex(place).real, complex(place).imag] for name, place in points.items()},
        "shapes": shapes,
        "labels": [{"text": text, "at": list(at)} for at, text in labels],
    }
    return Problem("p", question, answer, solution=solution, extra={"figure": figure, "to_scale": True})


PROBLEMS = {
    "none": Problem("p", "Work it out.", "1"),
    "triangle": problem(
        "In triangle $ABC$, $AB = 13$ and $AC = 15$. Find its area.",
        "84",
        {"A": 5 + 12j, "B": 0, "C": 14},
        "AB BC CA",
        labels=[("BC", "14")],
        solution="Drop the perpendicular from $A$ to $BC$, with foot $H$. Then $BH = 5$ and $CH = 14 - 5 = 9$, so "
        "$AH = \\sqrt{15^2 - 9^2} = 12$. The area of triangle $ABC$ is $\\frac{14 \\cdot 12}{2} = 84$.",
    ),
    "rectangle": problem(
        "Rectangle $ABCD$ has $AB = 15$ and $BC = 8$. $M$ and $N$ are the midpoints of $AB$ and $AD$. Find $MN$.",
        "8.5",
        {"A": 0, "B": 15, "C": 15 + 8j, "D": 8j, "M": 7.5, "N": 4j},
        "AB BC CD DA MN",
    ),
    "circle": problem(
        "$AB$ is a diameter of circle $O$, and $\\angle ADC = 50^\\circ$. Find $\\angle BAC$.",
        "40",
        {"O": 0, "A": -5, "B": 5, "C": cmath.rect(5, math.radians(80)), "D": cmath.rect(5, math.radians(-70))},
        "AB AC AD CD",
        circle=5,
    ),
}
