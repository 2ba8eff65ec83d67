"""Problems on quadrilaterals."""

from math import sqrt

from metareason_rl.geometry.generators.plane import crossing, polar
from metareason_rl.geometry.generators.textbook.draft import Draft, family


@family("L2", "quadrilaterals")
def rhombus_diagonals(d: Draft) -> None:
    side = d.integer(4, 50)
    half = d.integer(2 * side / 5, 7 * side / 8)
    given, h2 = d.given(AB=side, BD=2 * half), side**2 - half**2
    other, diagonal, area = d.root(h2), d.root(4 * h2), d.root(4 * half**2 * h2)
    d.figure("ABCDA BD", A=sqrt(h2) * 1j, B=-half, C=-sqrt(h2) * 1j, D=half)
    d.state(f"rhombus $ABCD$ has {given}.", f"$ABCD$ is a rhombus with {given}.")
    d.say("The area of a rhombus is half the product of its diagonals, so we need the other diagonal.")
    d.join("AC")
    d.meet("AC", "BD", "E")
    d.say(f"The diagonals of a rhombus bisect each other at right angles, so $∠AEB = 90°$ and $BE = BD/2 = {half}$.")
    d.say(f"Then $AE = √[AB² - BE²] = √[{side}² - {half}²] = {other}$, and $AC = 2 · AE = {diagonal}$.")
    d.say(f"The area is $½ · BD · AC = ½ · {2 * half} · {diagonal} = {area}$.")
    d.ask("the length of diagonal $AC$", diagonal, optional=True)
    d.ask("the area of rhombus $ABCD$", area)


@family("L2", "midlines")
def diagonal_midline(d: Draft) -> None:
    a = d.integer(3, 40)
    b = d.integer(a / 2, 3 * a / 2)
    given, diagonal, answer = d.given(BC=a, CD=b, BCD=90), d.root(a * a + b * b), d.root(a * a + b * b, 4)
    apex = a + (b * 1j - a) * complex(d.integer(35, 65), -d.integer(45, 70)) / 100
    d.figure("ABCDA MN", A=apex, B=a, C=0, D=b * 1j, M=(apex + a) / 2, N=(apex + b * 1j) / 2)
    d.state(
        f"quadrilateral $ABCD$ has {given}. Point $M$ is the midpoint of $AB$, and $N$ is the midpoint of $AD$.",
        f"$M$ is the midpoint of side $AB$ and $N$ is the midpoint of side $AD$ of quadrilateral $ABCD$, with {given}.",
    )
    d.say("Two midpoints suggest a midline, and a diagonal will complete its triangle.")
    d.join("BD")
    d.say(f"In right triangle $BCD$, $BD = √[BC² + CD²] = √[{a}² + {b}²] = {diagonal}$.")
    d.say(f"$MN$ joins the midpoints of two sides of triangle $ABD$, so $MN = BD/2 = {answer}$.")
    d.ask("the length of $MN$", answer)


@family("L3", "quadrilaterals")
def isosceles_trapezoid(d: Draft) -> None:
    leg = d.integer(3, 30)
    ledge, top = d.integer(leg / 3, 3 * leg / 4), d.integer(leg / 2, 3 * leg / 2)
    base, h2 = top + 2 * ledge, leg**2 - ledge**2
    given, height, area = d.given(AD=top, BC=base, AB=leg, CD=leg), d.root(h2), d.root((top + ledge) ** 2 * h2)
    d.figure("ABCDA", A=complex(ledge, sqrt(h2)), B=0, C=base, D=complex(ledge + top, sqrt(h2)))
    d.state(f"trapezoid $ABCD$ has $AD ∥ BC$, {given}.", f"$ABCD$ is a trapezoid with $AD ∥ BC$, {given}.")
    d.say("Two heights will cut the trapezoid into a rectangle and two right triangles.")
    d.drop("A", "BC", "E")
    d.drop("D", "BC", "F")
    d.say(f"$AEFD$ is a rectangle, so $EF = AD = {top}$ and $AE = DF$.")
    d.say(f"The legs are equal, so $△ABE ≅ △DCF$ and $BE = CF = [{base} - {top}]/2 = {ledge}$.")
    d.say(f"In right triangle $ABE$, $AE = √[AB² - BE²] = √[{leg}² - {ledge}²] = {height}$.")
    d.say(f"The area is $[AD + BC]/2 · AE = [{top} + {base}]/2 · {height} = {area}$.")
    d.ask("the area of trapezoid $ABCD$", area)
    if d.in_parts:
        diagonal = d.root((top + ledge) ** 2 + h2)
        d.say("For the second part we need the diagonal itself.")
        d.join("BD")
        d.say(f"It is the hypotenuse of right triangle $BFD$, in which $BF = BE + EF = {top + ledge}$.")
        d.say(f"Thus $BD = √[BF² + DF²] = √[{(top + ledge) ** 2} + {h2}] = {diagonal}$.")
        d.ask("the length of diagonal $BD$", diagonal)


@family("L4", "quadrilaterals")
def extended_sides(d: Draft) -> None:
    a = d.integer(4, 40)
    b = d.integer(3 * a / 4, 3 * a / 2)
    d.need(a != b)
    given, de, bc = d.given(AB=a, AD=b, BAD=60, ABC=90, ADC=90), 2 * a - b, 2 * b - a
    be, cd, ce, side = d.root(3 * a * a), d.root(de**2, 3), d.root(4 * de**2, 3), d.root(bc**2, 3)
    area = d.root((a * bc + b * de) ** 2, 12)
    d.figure("ABCDA", A=0, B=a, C=complex(a, bc / sqrt(3)), D=polar(b, 60))
    d.state(f"quadrilateral $ABCD$ has {given}.", f"$ABCD$ is a quadrilateral with {given}.")
    d.say("A diagonal would split the $60°$ angle, so we first complete a right triangle that keeps it whole.")
    d.meet("AD", "BC", "E")
    d.say(f"In right triangle $ABE$, $∠AEB = 30°$, so $AE = 2 · AB = {2 * a}$ and $BE = √[3] · AB = {be}$.")
    d.say(f"Then $DE = AE - AD = {2 * a} - {b} = {de}$.")
    d.say(f"Right triangle $CDE$ has the same $30°$ angle, so $CD = DE/[√[3]] = {cd}$ and $CE = 2 · CD = {ce}$.")
    d.say(f"Hence $BC = BE - CE = {be} - {ce} = {side}$.")
    d.say("With all four sides known, a diagonal leaves two right triangles.")
    d.join("AC")
    if d.in_parts:
        diagonal = d.root(3 * a * a + bc**2, 3)
        d.say(f"In right triangle $ABC$, $AC = √[AB² + BC²] = √[{a * a} + {d.ratio(bc**2, 3)}] = {diagonal}$.")
        d.ask("the length of $CD$", cd)
        d.ask("the length of diagonal $AC$", diagonal)
    d.say("The quadrilateral is made of right triangles $ABC$ and $ADC$.")
    d.say(f"Its area is $½ · AB · BC + ½ · AD · CD = ½ · {a} · {side} + ½ · {b} · {cd} = {area}$.")
    d.ask("the area of quadrilateral $ABCD$", area)


@family("L4", "similarity")
def rectangle_crossing(d: Draft) -> None:
    be, cf = d.integer(2, 18), d.integer(3, 24)
    ec, fd = d.integer(be / 3, be), d.integer(cf / 3, 3 * cf / 4)
    width, height = cf + fd, be + ec
    d.need(height * fd % cf == 0 and 2 * height <= 3 * width <= 6 * height)
    given, ah = d.given(BE=be, EC=ec, CF=cf, FD=fd), height * width // cf
    split, share = d.ratio(ah, be), d.ratio(ah, ah + be)
    gk, area = d.ratio(ah * be, ah + be), d.ratio(width * ah * be, 2 * (ah + be))
    e, f = complex(width, be), complex(fd, height)
    d.figure("ABCDA AE BF", A=0, B=width, C=f + cf, D=f - fd, E=e, F=f, G=crossing(0, e, width, f))
    d.state(
        f"$ABCD$ is a rectangle, $E$ lies on $BC$ and $F$ lies on $CD$, with {given}. $AE$ and $BF$ meet at $G$.",
        f"$E$ lies on $BC$ and $F$ lies on $CD$ in rectangle $ABCD$, with {given}. $AE$ and $BF$ meet at $G$.",
    )
    d.say(f"The rectangle has $AB = CD = {cf} + {fd} = {width}$ and $AD = BC = {be} + {ec} = {height}$.")
    d.say("To find how $G$ divides $AE$, we build similar triangles between the parallel sides.")
    d.meet("BF", "AD", "H")
    d.say(f"Since $DH ∥ BC$, $△DHF ∼ △CBF$, so $DH = BC · FD/CF = {height} · {fd}/{cf} = {ah - height}$.")
    d.say(f"Then $AH = AD + DH = {ah}$.")
    d.say(f"Since $AH ∥ BE$, $△AGH ∼ △EGB$, so $AG/GE = AH/BE = {split}$ and $AG/AE = {share}$.")
    d.say("For the area we need the height of $G$ over $AB$.")
    d.drop("G", "AB", "K")
    d.say(f"Since $GK ∥ EB$, $△AKG ∼ △ABE$, so $GK = BE · AG/AE = {be} · {share} = {gk}$.")
    d.say(f"The area of triangle $ABG$ is $½ · AB · GK = ½ · {width} · {gk} = {area}$.")
    d.ask("the value of $AG/GE$", split, optional=True)
    d.ask("the area of triangle $ABG$", area)
