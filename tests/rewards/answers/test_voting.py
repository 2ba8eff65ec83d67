import pytest

from rewards.answers import vote


@pytest.mark.parametrize(
    ("answers", "votes"),
    [
        (["3", r"\frac{1}{2}", "3", "0.5", "1/2"], ((1, 3, 4), (0, 2))),
        ([r"2\sqrt{2}", "2", r"\sqrt{8}"], ((0, 2), (1,))),
        (["45", "30", r"45^\circ", "x = 45"], ((0, 2, 3), (1,))),
        (["7", "5", "5", "7"], ((0, 3), (1, 2))),
        (["", "", "", "5"], ((3,),)),
        (["", ""], ()),
        (["5", "5.4", "5.4", "-5"], ((1, 2), (0,), (3,))),
        (["5 or 6", "5", "6"], ((0,), (1,), (2,))),
        (["yes", "no", r"\text{No}"], ((1, 2), (0,))),
        (["9^{9^{9^{9}}}", "1", "1.0"], ((1, 2), (0,))),
    ],
)
async def test_equal_values_vote_together(answer_sandbox, answers, votes):
    assert await vote([(text,) if text else () for text in answers], None, answer_sandbox) == votes


async def test_a_letter_votes_with_the_value_of_its_choice(answer_sandbox):
    answers = [("A",), ("B",), ("12",), ("(B)",), ("A",)]
    assert await vote(answers, ("10", "12", "14"), answer_sandbox) == ((1, 2, 3), (0, 4))


async def test_an_answer_in_parts_votes_as_a_whole(answer_sandbox):
    answers = [("3", "5"), ("3", "4"), ("3", r"\sqrt{16}"), ("3",), ("4", "3")]
    assert await vote(answers, None, answer_sandbox) == ((1, 2), (0,), (3,), (4,))
