import json
import math
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path

import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from rewards.answers import expressions, readable
from rewards.answers.extraction import extract
from rewards.answers.grading import grade
from rewards.answers.notation import normalize


def cases(name="cases.txt"):
    """The lines of the file under each heading."""
    kinds = {}
    for line in Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines():
        if line.startswith("## "):
            rows, choices, question = kinds.setdefault(line[3:], []), [], ""
        elif line.startswith("question ¦ "):
            question = line.split(" ¦ ")[1]
        elif line.startswith("choices ¦ "):
            choices = line.split(" ¦ ")[1:]
        elif " ¦ " in line and not line.startswith("#"):
            reference, verdict, *answers = line.split(" ¦ ")
            reference = tuple(reference.split(" && ")) if "&&" in reference else reference
            boxes = [[box.strip() for box in answer.split("&&")] for answer in answers]
            rows += [(verdict, own, reference, choices, question) for own in boxes]
    return kinds


@pytest.mark.parametrize("rows", cases().values(), ids=cases())
def test_cases(rows):
    assert [(*row[:3], got) for row in rows if (got := grade(*row[1:]).verdict) != row[0]] == []


def test_shared_cases(shared_data):
    rows = [json.loads(line) for line in (shared_data / "responses/answer_cases.jsonl").read_text().splitlines()]
    right = [grade(extract(row["response"]), row["answer"], row.get("choices", ())).score == 1 for row in rows]
    assert right == [row["expected"] == "right" for row in rows]


def test_parts_keep_their_texts_for_a_judge():
    verdict = grade(["5", r"\text{twice the radius}", "1"], ("5", "2r", "7", "9"))
    assert (verdict.score, verdict.parts) == (None, (True, None, False, False))
    assert verdict.answers == ("5", r"\text{twice the radius}", "1", "")
    assert grade(["5, 6, 7"], ("5", "6", "8")).score == pytest.approx(2 / 3)


def test_a_reference_in_one_string_is_undecided_as_a_whole():
    assert grade(["5", "twice the radius"], "5、8").parts == (None,)


def test_the_values_in_a_list_of_one_part_have_no_order_unless_the_question_sets_one():
    assert grade(["9, 2"], ("2,9",)).verdict == "right"
    assert grade(["9, 2"], ("2,9",), question="Find the width and the height.").verdict == "undecided"
    assert grade(["9"], ("2,9",)).verdict == "wrong"


def test_a_reference_without_a_value_condemns_no_answer():
    assert grade(["5"], r"\frac{1}{0}").verdict == "undecided"


def test_readable():
    assert all(map(readable, ["2√3", "C", "(C)", "yes", "①③", "4√3或4√7", "5、8", "x<3", ("1", "(2, 3)")]))
    assert not any(map(readable, [None, "", "a rhombus", "9^{9^{9^9}}", ("1", "see the proof"), r"\frac{1}{"]))


def test_no_text_reaches_sympify(monkeypatch):
    def refuse(text, *_, **__):
        seen.append(text)
        raise AssertionError(text)

    seen = []
    monkeypatch.setattr("sympy.parsing.sympy_parser.eval_expr", refuse)
    expressions._parse.cache_clear()
    for text in (r"\frac{31337+x_1}{\sqrt[3]{AB}}", r"|1.25-\sin^2(30°)|", "f(2)e^3"):
        expressions.evaluate(normalize(text))
    assert seen == []


def combine(children):
    """Triples of LaTeX, typed text and the value in floating point."""
    forms = [
        (r"\left({}+{}\right)", "({}+{})", lambda a, b: a + b),
        (r"\left[{}-{}\right]", "({}－{})", lambda a, b: a - b),
        (r"({} \times {})", "({}*{})", lambda a, b: a * b),
        (r"(({})({}))", "(({})×{})", lambda a, b: a * b),
        (r"\dfrac{{{}}}{{1+{}^2}}", "({}/(1+{}²))", lambda a, b: a / (1 + b * b)),
        (r"(-{}\sqrt{{{}^{{2}}+1}})", "(-{}*sqrt({}**2+1))", lambda a, b: -a * math.sqrt(b * b + 1)),
        (r"({}-2\cdot{}/4-\pi)", "({}-2*{}÷4-pi)", lambda a, b: a - 2 * b / 4 - math.pi),
    ]
    return st.builds(
        lambda form, a, b: (form[0].format(a[0], b[0]), form[1].format(a[1], b[1]), form[2](a[2], b[2])),
        st.sampled_from(forms),
        children,
        children,
    )


@settings(max_examples=100)
@given(st.recursive(st.integers(0, 30).map(lambda n: (str(n), str(n), float(n))), combine, max_leaves=4))
def test_expressions_equal_floating_point(triple):
    latex, typed, value = triple
    for text in (latex, typed):
        assert float(expressions.evaluate(normalize(text)).samples[0]) == pytest.approx(value, abs=1e-9)


@given(st.integers(1, 40), st.sampled_from([2, 3, 5, 7, 11]), st.integers(1, 12), st.integers(1, 5))
def test_rounding_agrees_with_decimal(a, root, b, places):
    reference = sympy.latex(a * sympy.sqrt(root) / b)
    step = Decimal(10) ** -places
    rounded = (a * Decimal(root).sqrt() / b).quantize(step, ROUND_HALF_UP)
    assert (grade([str(rounded)], reference).verdict == "right") == (len(rounded.as_tuple().digits) >= 3)
    assert {grade([str(rounded + error)], reference).verdict for error in (step, -step)} == {"wrong"}


PIECES = [*"0123456789.,;:+-*/^_=<≈±()[]{}|√π°'%①ABxm 或、²½٣ı", r"\frac", r"\text{", r"\sin", " or ", "cm", "\\"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join))
def test_noise_never_raises_and_is_never_right(text):
    for reference in (r"\sqrt{7919}", ("7919/13", "(7919, 2)"), "y=7919x+17", "7919:13:2"):
        assert grade([text], reference).verdict in ("wrong", "undecided")
        assert grade([r"\sqrt{7907}"], text, ["1", text]).verdict != "right"


@pytest.mark.parametrize(
    ("question", "response", "verdict"),
    [
        ("Find CD.", r"AB = \boxed{13}", "undecided"),
        ("Find CD.", r"<answer>So $\overline{AB} = \boxed{13}$.</answer>", "undecided"),
        ("Find CD.", r"Therefore, the length of AB is $\boxed{13}$.", "undecided"),
        ("Find CD.", r"We get AB = AE + EB = \boxed{13}", "undecided"),
        ("求CD的长。", r"所以AB的长为\boxed{13}", "undecided"),
        ("Find ∠B.", r"\angle C = \boxed{13}", "undecided"),
        ("Find ∠B.", r"The measure of angle C is \boxed{13}.", "undecided"),
        ("Find x.", r"y = \boxed{13}", "undecided"),
        ("Find CD.", r"DC = \boxed{13}", "right"),
        ("Find CD.", r"x = \boxed{13}", "right"),
        ("Find CD.", r"CD = AB = \boxed{13}", "right"),
        ("Find CD.", r"CD = \frac12 AB = \boxed{13}", "right"),
        ("Find CD.", r"The distance from C to AB is \boxed{13}", "right"),
        ("Find ∠B.", r"The measure of angle ABC is \boxed{13}.", "right"),
        ("If AB = CD, find CD.", r"AB = \boxed{13}", "right"),
        ("How many units long is CD?", r"CD = \boxed{13}", "right"),
        ("Find CD.", r"CD = \boxed{12}", "wrong"),
    ],
)
def test_a_name_before_the_box_counts_as_one_inside_it(question, response, verdict):
    assert grade(extract(response), "13", question=question).verdict == verdict


def test_a_name_is_not_given_to_a_choice():
    assert grade(extract(r"CD = \boxed{\textbf{(B) }13}"), "B", ["12", "13"], "Find CD.").verdict == "right"


@pytest.mark.timeout(10)
def test_a_long_chain_before_the_box_is_read_without_backtracking():
    assert extract("x" + " = 1" * 35 + r" gives \boxed{1}") == ("1",)
