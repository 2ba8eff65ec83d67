"""Problems on chords, tangents and inscribed figures."""

from math import sqrt

from metareason_rl.geometry.generators.plane import crossing, polar
from metareason_rl.geometry.generators.textbook.draft import Draft, family


@family("L1", "circles")
def inscribed_rectangle(d: Draft) -> None:
    a = d.integer(3, 40)
    b = d.integer(2 * a / 5, a - 1)
    given, diameter, radius = d.given(AB=a, BC=b), d.root(a * a + b * b), d.root(a * a + b * b, 4)
    d.figure("ABCDA", A=0, B=a, C=complex(a, b), D=b * 1j, O=complex(a, b) / 2)
    d.circle("O", "A")
    d.state(
        f"rectangle $ABCD$ is inscribed in circle $O$, with {given}.",
        f"$ABCD$ is a rectangle with {given}. Points $A$, $B$, $C$ and $D$ lie on circle $O$.",
    )
    d.say("An inscribed right angle stands on a diameter, so a diagonal of the rectangle is a diameter.")
    d.join("AC")
    d.say(f"In right triangle $ABC$, $AC = √[{a}² + {b}²] = {diameter}$, so the radius is $r = AC/2 = {radius}$.")
    d.ask("the radius of circle $O$", radius)
    if d.in_parts:
        area = f"{d.ratio(a * a + b * b, 4)}π"
        d.say(f"The area of the circle is $π r² = {area}$.")
        d.ask("the area of circle $O$", area)


@family("L2", "circles")
def chord_distance(d: Draft) -> None:
    r = d.integer(3, 50)
    half = d.integer(r / 2, 12 * r / 13)
    given, h2 = d.given(OC=r, AB=2 * half), r * r - half**2
    d.figure("AB OC", A=complex(-half, -sqrt(h2)), B=complex(half, -sqrt(h2)), C=polar(r, d.integer(55, 165)), O=0)
    d.circle("O", "C")
    d.state(
        f"$AB$ is a chord of circle $O$ and $OC$ is a radius, with {given}.",
        f"points $A$, $B$ and $C$ lie on circle $O$. It is given that {given}.",
    )
    d.say("The distance is measured along a perpendicular, which makes a right triangle with a radius.")
    d.drop("O", "AB", "H")
    d.join("OA")
    d.say(f"The perpendicular from the centre bisects the chord, so $AH = AB/2 = {half}$. As radii, $OA = OC = {r}$.")
    d.say(f"In right triangle $OAH$, the distance is $OH = √[OA² - AH²] = √[{r}² - {half}²] = {d.root(h2)}$.")
    d.ask("the distance from $O$ to $AB$", d.root(h2))


@family("L2", "circles")
def tangent_radius(d: Draft) -> None:
    t = d.integer(3, 80)
    e = d.integer(2 * t / 5, 3 * t / 4)
    d.need(2 * (t * t - e * e) % e == 0)
    given, radius, r = d.given(PA=t, PB=e), d.ratio(t * t - e * e, 2 * e), (t * t - e * e) / (2 * e)
    d.figure("APO", A=r * complex(r, t) / (r + e), B=r, P=r + e, O=0)
    d.circle("O", "A")
    d.state(
        f"$PA$ is tangent to circle $O$ at $A$, and segment $PO$ meets the circle at $B$. It is given that {given}.",
        f"segment $PO$ meets circle $O$ at $B$, and $PA$ is tangent to the circle at $A$, with {given}.",
    )
    d.say("A tangent is perpendicular to the radius at its point of contact, so that radius will help.")
    d.join("OA")
    d.say(f"Let $r$ be the radius. Then $OA = r$, $OP = OB + PB = r + {e}$ and $∠OAP = 90°$.")
    d.say(f"By the Pythagorean theorem, $r² + {t}² = (r + {e})²$, which simplifies to ${2 * e}r = {t * t - e * e}$.")
    d.say(f"Hence $r = {radius}$.")
    d.ask("the radius of circle $O$", radius)


@family("L2", "angles")
def diameter_angle(d: Draft) -> None:
    x, y = d.integer(25, 70), d.integer(25, 70)
    given, c, p = d.given(ACD=x, ADC=y), polar(5, 180 - 2 * y), polar(5, 180 + 2 * x)
    d.figure("ACDA AB", A=-5, B=5, C=c, D=p, E=crossing(c, p, -5, 5), O=0)
    d.circle("O", "A")
    d.state(
        f"$AB$ is a diameter of circle $O$ and $CD$ is a chord. $AB$ and $CD$ meet at $E$, with {given}.",
        f"$CD$ is a chord of circle $O$, and $AB$ is a diameter. $AB$ and $CD$ meet at $E$. It is given that {given}.",
    )
    d.say("A diameter subtends a right angle at any other point of the circle, so we complete one at $C$.")
    d.join("BC")
    d.say(f"Now $∠ACB = 90°$, and $∠ABC = ∠ADC = {y}°$ because both stand on arc $AC$.")
    d.say(f"So $∠BAC = 90° - {y}° = {90 - y}°$.")
    d.say(f"As an exterior angle of triangle $ACE$, $∠CEB = ∠BAC + ∠ACD = {90 - y}° + {x}° = {90 - y + x}°$.")
    d.ask("the measure of $∠BAC$", f"{90 - y}°", optional=True)
    d.ask("the measure of $∠CEB$", f"{90 - y + x}°")


@family("L3", "angles")
def two_tangents(d: Draft) -> None:
    half, q = d.integer(18, 42), d.integer(100, 140)
    p, inscribed, a = 2 * half, 90 - half, polar(5, 90 - half)
    given, answer = d.given(APB=p, PBC=q), 360 - p - q - inscribed
    d.figure("PACBP", A=a, B=a.conjugate(), C=polar(5, 2 * q - inscribed), P=25 / a.real, O=0)
    d.circle("O", "A")
    tangents = "$PA$ is tangent to circle $O$ at $A$, and $PB$ is tangent to it at $B$."
    d.state(
        f"{tangents} Point $C$ is on the major arc $AB$, with {given}.",
        f"{tangents} $C$ is a point on the major arc $AB$ such that {given}.",
    )
    d.say("The radii to the points of contact will link the angle at $P$ to the angle at $C$.")
    d.join("OA", "OB")
    d.say("A tangent is perpendicular to its radius, so $∠OAP = ∠OBP = 90°$.")
    d.say(f"In quadrilateral $OAPB$, $∠AOB = 360° - 90° - 90° - {p}° = {180 - p}°$.")
    d.say(f"An inscribed angle is half the central angle on the same arc, so $∠ACB = ½ ∠AOB = {inscribed}°$.")
    d.say(f"In quadrilateral $PACB$, $∠PAC = 360° - {p}° - {q}° - {inscribed}° = {answer}°$.")
    d.ask("the measure of $∠ACB$", f"{inscribed}°", optional=True)
    d.ask("the measure of $∠PAC$", f"{answer}°")


@family("L3", "circles")
def common_tangent(d: Draft) -> None:
    large = d.integer(3, 60)
    small = d.integer(2 * large / 5, 2 * large / 3)
    given, total, tangent = d.given(OT=large, PT=small), large + small, d.root(4 * large * small)
    o, p = large * 1j, complex(2 * sqrt(large * small), small)
    d.figure("AB OP", A=0, B=p.real, O=o, P=p, T=o + (p - o) * large / total)
    d.circle("O", "A")
    d.circle("P", "B")
    line = "Line $AB$ is tangent to circle $O$ at $A$ and to circle $P$ at $B$."
    d.state(
        f"circles $O$ and $P$ touch externally at $T$, with {given}. {line}",
        f"two circles with centres $O$ and $P$ touch externally at $T$. {line} It is given that {given}.",
    )
    d.say("We start with the radii to the points of contact.")
    d.join("OA", "PB")
    d.say(f"Both are perpendicular to $AB$, so $OABP$ is a right trapezoid with $OA = {large}$ and $PB = {small}$.")
    d.say(f"The circles touch externally, so $OP = {large} + {small} = {total}$. Next we cut off a right triangle.")
    d.drop("P", "OA", "H")
    d.say(f"$HABP$ is a rectangle, so $AB = HP$ and $OH = OA - PB = {large - small}$.")
    d.say(f"In right triangle $OHP$, $HP = √[OP² - OH²] = √[{total}² - {large - small}²] = {tangent}$.")
    d.say(f"Hence $AB = {tangent}$.")
    d.ask("the length of $AB$", tangent)
    if d.in_parts:
        area = d.root(total**2 * large * small)
        d.say(f"The trapezoid's area is $[OA + PB]/2 · AB = {total}/2 · {tangent} = {area}$.")
        d.ask("the area of quadrilateral $OABP$", area)


@family("L4", "circles")
def circumradius(d: Draft) -> None:
    a = d.integer(5, 64)
    b, c = d.integer(2 * a / 3, 4 * a / 3), d.integer(2 * a / 3, 4 * a / 3)
    x2, h2 = a * a + c * c - b * b, (a + b + c) * (b + c - a) * (a + c - b) * (a + b - c)  # 2a·BH and (2a·AH)²
    d.need(len({a, b, c}) == 3 and 2 * max(a, b, c) ** 2 < a * a + b * b + c * c and 2 * x2 % a == 0)
    given, bh, height = d.given(BC=a, AC=b, AB=c), d.ratio(x2, 2 * a), d.root(h2, 4 * a * a)
    half, radius = d.ratio(c, 2), d.root((a * b * c) ** 2, h2)
    centre = complex(a / 2, a * (b * b + c * c - a * a) / (2 * sqrt(h2)))
    d.figure("ABCA", A=complex(x2, sqrt(h2)) / (2 * a), B=0, C=a, O=centre)
    d.circle("O", "A")
    d.state(
        f"acute triangle $ABC$ is inscribed in circle $O$, with {given}.",
        f"acute triangle $ABC$ has {given}. Points $A$, $B$ and $C$ lie on circle $O$.",
    )
    d.say("We first find an altitude of the triangle, then relate it to the radius.")
    d.drop("A", "BC", "H")
    d.say(f"Right triangles $ABH$ and $ACH$ share $AH$, so ${c}² - BH² = {b}² - ({a} - BH)²$.")
    d.say(f"This gives $BH = [{c}² + {a}² - {b}²]/[2 · {a}] = {bh}$, and then $AH = √[AB² - BH²] = {height}$.")
    d.say("Now we build a triangle that is similar to $ACH$ and has a radius as its hypotenuse.")
    d.drop("O", "AB", "M")
    d.join("OA")
    d.say(f"$OM$ bisects the chord $AB$ and its central angle, so $AM = {half}$ and $∠AOM = ½ ∠AOB = ∠ACB$.")
    d.say("Therefore the right triangles are similar, $△AOM ∼ △ACH$, and $OA/AC = AM/AH$.")
    d.say(f"The radius is $OA = [AC · AM]/AH = [{b} · {half}]/[{height}] = {radius}$.")
    d.ask("the distance from $A$ to $BC$", height, optional=True)
    d.ask("the radius of circle $O$", radius)


@family("L4", "circles")
def perpendicular_chords(d: Draft) -> None:
    a = d.integer(2, 24)
    b, c = d.integer(3 * a / 2, 4 * a), d.integer(a / 2, 2 * a)
    d.need(a * b % c == 0 and a != c and a * b > c * c and b <= 60)
    given, e = d.given(AP=a, PB=b, CP=c), a * b // c
    bm, cn, om = d.ratio(a + b, 2), d.ratio(c + e, 2), d.ratio(e - c, 2)
    radius = d.root((a + b) ** 2 + (e - c) ** 2, 4)
    d.figure("AB CD", A=-a, B=b, C=c * 1j, D=-e * 1j, P=0, O=complex(b - a, c - e) / 2)
    d.circle("O", "A")
    d.state(
        f"chords $AB$ and $CD$ of circle $O$ meet at $P$, with $AB ⊥ CD$, {given}.",
        f"$A$, $C$, $B$ and $D$ lie on circle $O$. $AB$ and $CD$ meet at $P$, and $AB ⊥ CD$. Also, {given}.",
    )
    d.say("We first find $PD$ from a pair of similar triangles.")
    d.join("AD", "BC")
    d.say("Since $∠DAB = ∠DCB$ (both stand on arc $BD$) and $∠APD = ∠CPB$, we have $△APD ∼ △CPB$.")
    d.say(f"So $PD = [AP · PB]/CP = [{a} · {b}]/{c} = {e}$. The chords are $AB = {a + b}$ and $CD = {c + e}$.")
    d.say("Now we locate the centre from the midpoints of the chords.")
    d.drop("O", "AB", "M")
    d.drop("O", "CD", "N")
    d.join("OB")
    d.say(f"A perpendicular from the centre bisects its chord, so $BM = {bm}$ and $CN = {cn}$.")
    d.say(f"$OMPN$ is a rectangle, so $OM = PN = CN - CP = {cn} - {c} = {om}$.")
    d.say(f"In right triangle $OMB$, the radius is $OB = √[BM² + OM²] = {radius}$.")
    d.ask("the length of $PD$", e, optional=True)
    d.ask("the radius of circle $O$", radius)
