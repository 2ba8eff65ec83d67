"""Whole responses, from their text to the verdict."""

import re
from string import ascii_uppercase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rewards.answers.extraction import extract
from rewards.answers.grading import grade
from tests.rewards.answers.test_grading import cases

pytestmark = pytest.mark.slow


def verdict(text, reference, choices=(), question=""):
    boxes = extract(text, len(reference) if isinstance(reference, tuple) else 1)
    return grade(boxes, reference, choices, question).verdict if boxes else "wrong"


def spellings(text):
    text = re.sub(r"\[\[(.*?)\]\]", r"\\boxed{\1}", text).replace("↵", "\n")
    return [text] if re.search("</?(answer|think)>", text) else [text, f"We work it out.\n<answer>{text}</answer>"]


@pytest.mark.parametrize("rows", cases("responses.txt").values(), ids=cases("responses.txt"))
def test_responses(rows):
    found = [(text, wanted, verdict(text, *rest)) for wanted, [written], *rest in rows for text in spellings(written)]
    assert [(text, extract(text), got) for text, wanted, got in found if (got == "right") != (wanted == "right")] == []


VALUES = st.one_of(
    st.integers(2, 999).map(str),
    st.builds(r"{}\sqrt{{{}}}".format, st.integers(2, 9), st.sampled_from([2, 3, 5])),
    st.builds(r"\frac{{{}}}{{11}}".format, st.integers(12, 21)),
    st.builds(r"{}+\pi".format, st.integers(1, 9)),
)
CHANGES = [r"@\pi", r"\sqrt{@}", r"\frac{@}{1013}", "1013 + @", "(@)^2", r"1013\cdot(@)", "@ + 1013", "-(@)", "|@ + 1|"]
WORDS = ["half of @", "@ or 1013", "1013 or @", "not @", "x > @", "@, 1013", "@ doubled", "under @", "@ plus one"]
FRAMES = ["@", "$@$", "So the answer is @.", "**@**", r"\[ x = @ \]", "Hence\n\n$$@$$\n", "答案是@。", "@ cm"]
RESTATEMENTS = ["@ or #", "@ (#)", "@, that is, #", "@ = #", "# = @", "@. The answer is #.", r"@, so \boxed{#}", "#, @"]


def wrapped(value, forms, tags):
    text = rf"\boxed{{{value}}}"
    for form in forms:
        text = form.replace("@", text)
    return f"<answer>{text}</answer>" if tags else text


@settings(max_examples=200)
@given(VALUES, st.sampled_from(CHANGES + WORDS), st.sampled_from(FRAMES), st.booleans())
def test_an_answer_whose_value_is_changed_is_never_right(value, change, frame, tags):
    assert verdict(wrapped(value, [frame], tags), value) == "right"
    assert verdict(wrapped(value, [change, frame], tags), value) != "right"


@settings(max_examples=200)
@given(
    VALUES,
    st.sampled_from(RESTATEMENTS),
    st.sampled_from(["#", r"\frac{2(#)}{2}", "# + 0"]),
    st.sampled_from(FRAMES),
    st.booleans(),
)
def test_a_restated_answer_is_never_wrong(value, restatement, again, frame, tags):
    form = restatement.replace("#", again.replace("#", value))
    assert verdict(wrapped(value, [form, frame], tags), value) in ("right", "undecided")


SHAPES = ["{}-{}", "{} × {}", "{}:{}", "{}/{}", "{} or {}", "({}, {})", "{} + {}", "|{}a - {}a|", "{}.{}0 cm", "{}°{}'"]
CHOICES = st.builds(str.format, st.sampled_from(SHAPES), st.integers(1, 4), st.integers(1, 4))


@settings(max_examples=150)
@given(st.lists(CHOICES, min_size=4, max_size=4, unique=True), st.permutations(range(4)), st.booleans())
def test_a_wrong_choice_is_never_right(choices, order, by_letter):
    (right, wrong), letters = order[:2], ascii_uppercase
    reference = letters[right] if by_letter else choices[right]
    assert grade([letters[right]], reference, choices).verdict == "right"
    for answer in (letters[wrong], choices[wrong], f"({letters[wrong]}) {choices[wrong]}"):
        assert grade([answer], reference, choices).verdict != "right"
