import pytest

from rewards.answers.extraction import extract


@pytest.mark.parametrize(
    ("text", "boxes"),
    [
        (r"<answer>\boxed{\frac{1}{2}}</answer>", (r"\frac{1}{2}",)),
        (r"\boxed{6} is wrong. <answer> $\boxed { 8 }$ </answer>", ("8",)),
        (r"<answer>\boxed{5}, \boxed{8}</answer>", ("5", "8")),
        (r"First \boxed{5}, then \fbox{8}.", ("8",)),
        (r"\boxed{\{1, 2\}}", (r"\{1, 2\}",)),
        (r"\boxed{\boxed{3}}", (r"\boxed{3}",)),
        (r"a stray } and { first. \boxed{3}", ("3",)),
        (r"I end with <answer> tags. <answer>\boxed{3}</answer> Not \boxed{4}.", ("3",)),
        (r"<answer>\boxed{3}</answer> Wait, that is wrong. <answer>\boxed{4}</answer>", ("4",)),
        (r"<answer>\boxed{3}</answer> or <answer>\boxed{4}</answer>", ("3 or 4",)),
        (r"<answer>\boxed{3} or maybe 4</answer>", ("3 or 4",)),
        (r"<answer>4或\boxed{3}</answer>", ("4 or 3",)),
        (
            r"<answer>For side 2, the length is \boxed{3} cm, for a total of 9.</answer>",
            (r"«3\text{ cm}, for a total of 9»",),
        ),
        (r"<answer>\boxed{}</answer>", ("",)),
    ],
)
def test_boxes_that_count(text, boxes):
    assert extract(text) == boxes


@pytest.mark.parametrize(
    "text",
    [
        "",
        "AB = 10",
        r"\boxed{3} <answer> </answer>",
        r"\boxed{3}, no: \boxed{\frac{1}{2}",
        r"\boxed{3} <answer>\boxed{3}",
        r"<answer>\boxed{3} \boxed{4</answer>",
    ],
)
def test_a_missing_or_cut_off_answer_has_no_boxes(text):
    assert extract(text) == ()


@pytest.mark.timeout(60)
@pytest.mark.parametrize("unit", [r"\boxed{", "<answer>", "<answer></answer>", "{", "\\", " or "])
def test_long_repeats_do_not_take_quadratic_time(unit):
    assert extract(unit * (300_000 // len(unit))) == ()


@pytest.mark.timeout(20)
@pytest.mark.parametrize("unit", ["(", ")", "(1) ", " ", "\n", "or ", "not is ", "1,", "x=", "\\text{", "*", "是"])
def test_clutter_between_boxes_costs_little(unit):
    def entries(repeats):
        return extract("<answer>" + (unit * repeats + r"\boxed{1}") * 8 + unit * repeats + "</answer>")

    assert entries(2000) == entries(20_000) != ()
