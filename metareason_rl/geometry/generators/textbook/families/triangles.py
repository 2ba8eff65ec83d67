"""Problems on triangles and parallel lines."""

from math import sqrt

from metareason_rl.geometry.generators.plane import crossing, polar
from metareason_rl.geometry.generators.textbook.draft import Draft, family


@family("L1", "triangles")
def right_triangle(d: Draft) -> None:
    b = d.integer(2, 40)
    if d.choice(True, False):
        a = d.integer(b / 2, 2 * b)
        given, a2, c = d.given(AC=b, BC=a, ACB=90), a * a, d.root(a * a + b * b)
        d.say(f"$AB$ is the hypotenuse, so by the Pythagorean theorem $AB = √[AC² + BC²] = √[{b}² + {a}²] = {c}$.")
        d.ask("the length of $AB$", c)
    else:
        hypotenuse = d.integer(9 * b / 8, 9 * b / 4)
        given, a2 = d.given(AC=b, AB=hypotenuse, ACB=90), hypotenuse**2 - b * b
        d.say("The right angle is at $C$, so $AB$ is the hypotenuse.")
        d.say(f"By the Pythagorean theorem, $BC = √[AB² - AC²] = √[{hypotenuse}² - {b}²] = {d.root(a2)}$.")
        d.ask("the length of $BC$", d.root(a2))
    d.figure("ABCA", A=b * 1j, B=sqrt(a2), C=0)
    d.state(f"triangle $ABC$ has {given}.", f"$ABC$ is a triangle with {given}.")
    if d.in_parts:
        area = d.root(a2 * b * b, 4)
        d.say(f"The legs are a base and its height, so the area is $½ · AC · BC = ½ · {b} · {d.root(a2)} = {area}$.")
        d.ask("the area of triangle $ABC$", area)


@family("L1", "angles")
def bisector_angle(d: Draft) -> None:
    half, b = d.integer(22, 52), d.integer(28, 85)
    c = 180 - 2 * half - b
    d.need(28 <= c <= 85 and b != c)
    given, apex = d.given(ABC=b, ACB=c), crossing(0, polar(1, b), 10, 10 + polar(1, -c))
    d.figure("ABCA AD", A=apex, B=0, C=10, D=crossing(apex, apex + polar(1, b + half), 0, 10))
    d.state(
        f"triangle $ABC$ has {given}. Point $D$ lies on $BC$, and $AD$ bisects $∠BAC$.",
        f"$D$ lies on side $BC$ of triangle $ABC$, and $AD$ bisects $∠BAC$. It is given that {given}.",
    )
    d.say(f"The angles of triangle $ABC$ add up to $180°$, so $∠BAC = 180° - {b}° - {c}° = {2 * half}°$.")
    d.say(f"Since $AD$ bisects this angle, $∠BAD = {half}°$.")
    d.say(f"$∠ADC$ is an exterior angle of triangle $ABD$, so $∠ADC = ∠ABD + ∠BAD = {b}° + {half}° = {b + half}°$.")
    d.ask("the measure of $∠BAD$", f"{half}°", optional=True)
    d.ask("the measure of $∠ADC$", f"{b + half}°")


@family("L1", "similarity")
def parallel_cut(d: Draft) -> None:
    upper = d.integer(2, 20)
    lower, cut = d.integer(upper / 2, 3 * upper / 2), d.integer(3 * upper / 4, 3 * upper / 2)
    side = upper + lower
    d.need(2 * cut * side % upper == 0)
    given, base = d.given(AD=upper, DB=lower, DE=cut), d.ratio(cut * side, upper)
    apex, scale = polar(upper, d.integer(45, 85)), side / upper
    d.figure("ABCA DE", A=apex, B=apex - apex * scale, C=apex + (cut - apex) * scale, D=0, E=cut)
    d.state(
        f"$D$ lies on side $AB$ and $E$ lies on side $AC$ of triangle $ABC$, with $DE ∥ BC$. Also, {given}.",
        f"$ABC$ is a triangle, $D$ lies on $AB$ and $E$ lies on $AC$. It is given that $DE ∥ BC$, {given}.",
    )
    d.say("Since $DE ∥ BC$, corresponding angles are equal and $△ADE ∼ △ABC$.")
    d.say(f"Here $AB = AD + DB = {upper} + {lower} = {side}$.")
    d.say(f"From $BC/DE = AB/AD$ we get $BC = {cut} · {side}/{upper} = {base}$.")
    d.ask("the length of $BC$", base)


@family("L2", "angles")
def parallel_zigzag(d: Draft) -> None:
    upper, lower = d.integer(25, 70), d.integer(25, 70)
    given, b, p = d.given(ABE=upper, CDE=lower), polar(d.integer(6, 8), upper), polar(d.integer(6, 8), -lower)
    left = crossing(b, 0, p, p + 1).real - 3
    d.figure("ABEDC", A=complex(left, b.imag), B=b, C=complex(left, p.imag), D=p, E=0)
    sense = "$A$ and $C$ are on the same side of line $BD$"
    d.state(
        f"$AB ∥ CD$, and {sense}. Point $E$ is between the parallel lines, with {given}.",
        f"$E$ is a point between lines $AB$ and $CD$, and {sense}. It is given that $AB ∥ CD$, {given}.",
    )
    d.say("No line crosses both parallels yet, so we make a transversal.")
    d.meet("BE", "CD", "F")
    d.say(f"Since $AB ∥ CD$, alternate angles give $∠EFD = ∠ABE = {upper}°$.")
    d.say("$∠BED$ is an exterior angle of triangle $EFD$, so it is the sum of the two remote interior angles.")
    d.say(f"Hence $∠BED = ∠EFD + ∠FDE = {upper}° + {lower}° = {upper + lower}°$.")
    d.ask("the measure of $∠BED$", f"{upper + lower}°")


@family("L2", "triangles")
def isosceles_altitude(d: Draft) -> None:
    leg = d.integer(4, 50)
    half = d.integer(leg / 3, 5 * leg / 6)
    d.need(leg != 2 * half)
    given, h2 = d.given(AB=leg, AC=leg, BC=2 * half), leg**2 - half**2
    height, area = d.root(h2), d.root(half**2 * h2)
    d.figure("ABCA", A=sqrt(h2) * 1j, B=-half, C=half)
    d.state(f"triangle $ABC$ has {given}.", f"$ABC$ is an isosceles triangle with {given}.")
    d.say("The area needs a height, and the one on the base $BC$ is the easiest to find.")
    d.drop("A", "BC", "H")
    d.say(f"Since $AB = AC$, the altitude bisects the base: $BH = BC/2 = {half}$.")
    d.say(f"In right triangle $ABH$, $AH = √[AB² - BH²] = √[{leg}² - {half}²] = {height}$.")
    d.say(f"The area is $½ · BC · AH = ½ · {2 * half} · {height} = {area}$.")
    d.ask("the distance from $A$ to $BC$", height, optional=True)
    d.ask("the area of triangle $ABC$", area)


@family("L3", "triangles")
def oblique_triangle(d: Draft) -> None:
    half, angle = d.integer(1, 16), d.choice(60, 120)
    a = d.integer(3 * half / 2, 7 * half / 2)
    d.need(a != 2 * half)
    given, height = d.given(AB=2 * half, BC=a, ABC=angle), d.root(3 * half**2)
    sign, rest = ("-", a - half) if angle == 60 else ("+", a + half)
    b, area = d.root(3 * half**2 + rest**2), d.root(3 * (a * half) ** 2, 4)
    d.figure("ABCA", A=polar(2 * half, angle), B=0, C=a)
    d.state(f"triangle $ABC$ has {given}.", f"$ABC$ is a triangle with {given}.")
    d.say(f"An altitude will turn the ${angle}°$ angle into a right triangle whose sides we know.")
    d.drop("A", "BC", "H")
    if angle == 120:
        d.say("The foot is beyond $B$, so $∠ABH = 180° - 120° = 60°$.")
    d.say(f"Right triangle $ABH$ has a $60°$ angle at $B$, so $BH = AB/2 = {half}$ and $AH = √[3] · BH = {height}$.")
    if d.in_parts:
        d.say(f"The area of triangle $ABC$ is $½ · BC · AH = ½ · {a} · {height} = {area}$.")
    d.say(f"Next, $CH = BC {sign} BH = {a} {sign} {half} = {rest}$.")
    d.say(f"In right triangle $ACH$, $AC = √[AH² + CH²] = √[{3 * half**2} + {rest**2}] = {b}$.")
    d.ask("the area of triangle $ABC$", area, optional=True)
    d.ask("the length of $AC$", b)


@family("L3", "triangles")
def bisector_distance(d: Draft) -> None:
    b = d.integer(3, 45)
    c = d.integer(4 * b / 3, 5 * b / 2)
    given, a2 = d.given(AC=b, AB=c, ACB=90), c * c - b * b
    a, near, area = d.root(a2), d.root(a2 * b * b, (b + c) ** 2), d.root(a2 * (b * c) ** 2, 4 * (b + c) ** 2)
    d.figure("ABCA AD", A=b * 1j, B=sqrt(a2), C=0, D=sqrt(a2) * b / (b + c))
    d.state(
        f"triangle $ABC$ has {given}. Point $D$ lies on $BC$, and $AD$ bisects $∠BAC$.",
        f"$D$ lies on side $BC$ of triangle $ABC$, and $AD$ bisects $∠BAC$. It is given that {given}.",
    )
    d.say(f"By the Pythagorean theorem, $BC = √[{c}² - {b}²] = {a}$.")
    d.say("A point on an angle's bisector is equally far from its sides, so we want the distance from $D$ to $AB$.")
    d.drop("D", "AB", "E")
    d.say("Since $DC ⊥ AC$ and $DE ⊥ AB$, we have $DE = CD$.")
    d.say("Triangles $ACD$ and $ABD$ make up triangle $ABC$, so $½ · AC · CD + ½ · AB · DE = ½ · AC · BC$.")
    d.say(f"Hence $CD = [AC · BC]/[AC + AB] = [{b} · {a}]/{b + c} = {near}$.")
    d.say(f"The area of triangle $ABD$ is $½ · AB · DE = ½ · {c} · {near} = {area}$.")
    d.ask("the length of $CD$", near, optional=True)
    d.ask("the area of triangle $ABD$", area)


@family("L3", "midlines")
def bisector_midline(d: Draft) -> None:
    c = d.integer(3, 30)
    b = d.integer(3 * c / 2, 5 * c / 2)
    given, corner, answer = d.given(AB=c, AC=b, ADB=90), polar(c, d.integer(55, 85)), d.ratio(b - c, 2)
    d.figure("ABCA ADB DM", A=0, B=corner, C=b, D=(corner + c) / 2, M=(corner + b) / 2)
    d.state(
        f"$D$ is inside triangle $ABC$, $AD$ bisects $∠BAC$, and $M$ is the midpoint of $BC$. Also, {given}.",
        f"$M$ is the midpoint of side $BC$ of triangle $ABC$, and $AD$ bisects $∠BAC$. It is given that {given}.",
    )
    d.say("$AD$ is a bisector and is perpendicular to $BD$, which points to a hidden isosceles triangle.")
    d.meet("BD", "AC", "E")
    d.say("We have $∠BAD = ∠EAD$ and $∠ADB = ∠ADE = 90°$, and $AD$ is common, so $△ABD ≅ △AED$.")
    d.say(f"Therefore $AE = AB = {c}$ and $BD = DE$, and so $EC = AC - AE = {b} - {c} = {b - c}$.")
    d.say("Now $D$ is the midpoint of $BE$ and $M$ is the midpoint of $BC$, so $DM$ is a midline of triangle $BEC$.")
    d.say(f"Hence $DM = EC/2 = {answer}$.")
    d.ask("the length of $DM$", answer)
