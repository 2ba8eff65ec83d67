"""Claims through the scorer and its sandbox: the `claims` reward, first faults, and hostile text."""

from dataclasses import replace

import pytest

from rewards.answers.extraction import extract
from rewards.claims import check_claims, with_claims
from rewards.compose import Scorer
from rewards.terms import Term
from rollouts.trajectory import Call, Score, StopReason, Trajectory, Turn
from tests.rewards.claims.problems import PROBLEMS
from tests.rewards.episodes import boxed

pytestmark = pytest.mark.slow
TRIANGLE = PROBLEMS["triangle"]
DRAW = "Let D be the foot of the perpendicular from A to BC. "
SOUND = DRAW + "Then BD = 5 and CD = 9, so AD = 12."


def episode(text, answer=84, before=(), stop=StopReason.ANSWERED, problem=TRIANGLE):
    text += boxed(answer) if stop == StopReason.ANSWERED else ""
    return Trajectory(problem, (), (*before, Turn(text)), stop, extract(text))


@pytest.fixture
def score(answer_sandbox):
    async def score(trajectory, terms=("metareason", "claims")):
        return (await Scorer([Term(name=name) for name in terms], answer_sandbox)([trajectory]))[0]

    return score


async def test_the_default_reward_ignores_a_false_claim_that_is_still_recorded(score):
    scored = await score(episode("The angles of a triangle sum to 200, so 2 + 2 = 7."), ["metareason"])
    assert (scored.total, scored.metrics["accuracy"], scored.metrics["sound_accuracy"]) == (1.15, 1, 0)
    assert ([claim.cause for claim in scored.false_claims], scored.fault) == (["figure", "arithmetic"], None)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "It follows from Heron's formula, after some work.",
        "AB = 13, AC = 15 and BC = 14. AB = 13. BA = 13.",
        "1 + 1 = 2, and 2 + 1 = 3, and AB = AB, and 13 + 0 = 13.",
        "The area of triangle ABC is 84.",
        DRAW + "Maybe BD = 5. Maybe CD = 9. Perhaps AD = 12.",
        SOUND + " Wait, that is wrong.",
        SOUND + " So 5 + 9 = 15.",
        SOUND + " " * 200_000 + "5 + 9 = 15",
    ],
    ids=["silence", "prose", "givens", "padding", "answer", "guesses", "withdrawn", "false", "too long"],
)
async def test_only_sound_work_escapes_the_charge(score, text):
    assert (await score(episode(SOUND))).total == pytest.approx(1.15)
    assert (await score(episode(text))).total == pytest.approx(1.15 - 0.3)


async def test_a_token_step_does_not_buy_off_the_charge(score):
    assert (await score(episode(DRAW + "BD = 5."))).terms["claims"] == pytest.approx(-0.2)


async def test_another_sound_way_is_not_charged(score):
    heron = "s = (13 + 14 + 15)/2 = 21, and 21 × 8 × 7 × 6 = 7056, and √7056 = 84."
    assert (await score(episode(heron))).terms["claims"] == 0


@pytest.mark.parametrize("to_scale", [True, False])
@pytest.mark.parametrize(
    ("text", "derived"),
    [
        ("BH = 5, CH = 9 and AH = 12.", 3),
        ("BH = 5, and again HB = 5.", 1),
        ("AB = 13, AC = 15 and BC = 14.", 0),
        ("BH = 4, BH = 5, BH = 6. AH = 11, AH = 12.", 0),
        ("BH = 5 or 6. Perhaps AH = 12. Try CH = 9.", 0),
        ("BH = 5, CH = 5 and AH = 5.", 0),
        ("Maybe BH = 4. Maybe BH = 6. BH = 5.", 0),
    ],
)
async def test_a_wrong_episode_is_paid_for_each_quantity_that_it_derives(answer_sandbox, text, derived, to_scale):
    problem = replace(TRIANGLE, extra={**TRIANGLE.extra, "to_scale": to_scale})
    scorer = Scorer([Term(name="claims", charge=0, credit=1)], answer_sandbox)
    [scored] = await scorer([episode("Draw AH ⊥ BC. " + text, 1, problem=problem)])
    assert scored.total == pytest.approx(derived / 4)


async def test_the_best_wrong_episode_stays_below_the_worst_right_one(score):
    wrong = await score(episode(SOUND + " The area of ABC is 84.", answer=48))
    assert wrong.total == pytest.approx(0.2)  # under other names than the reference's
    assert (await score(episode("2 + 2 = 7"))).total > wrong.total


REFUSED = Turn("I draw.", (Call("draw_segment", {}, False, "That is already drawn."),))


@pytest.mark.parametrize(
    ("trajectory", "fault"),
    [
        (episode("AC = 16, and 2 + 2 = 7.", 1), "misread"),
        (episode("2 + 2 = 7, and AC = 16.", 1), "arithmetic"),
        (episode("", 1, [replace(REFUSED, text="AB ⊥ AC.")]), "figure"),
        (episode("2 + 2 = 7", 1, [REFUSED]), "refused_call"),
        (episode("So we", stop=StopReason.TOKEN_LIMIT), "limit"),
        (Trajectory(TRIANGLE, (), (REFUSED,), StopReason.CALL_LIMIT), "limit"),
        (episode(SOUND, 1), "none_found"),
        (episode("2 + 2 = 7", 84, [REFUSED]), None),
    ],
)
async def test_the_first_fault_of_a_wrong_episode(score, trajectory, fault):
    assert (await score(trajectory)).fault == fault


async def test_an_episode_from_an_earlier_release_is_checked_when_it_is_needed(answer_sandbox):
    old = replace(episode("2 + 2 = 7"), score=Score(1.15, metrics={"accuracy": 1}))
    checked = (await with_claims(old, answer_sandbox)).score
    assert (checked.total, checked.metrics["sound_accuracy"], checked.false_claims[0].text) == (1.15, 0, "2 + 2 = 7")


@pytest.mark.parametrize(
    "text",
    ["9^9^9^9 = 1", "9^{9^{9^{9}}} = 99999! = 1", "=" * 10**6, "(" * 10**5 + "= 1", "9" * 10**5 + " = 1 + 1"],
    ids=lambda text: text[:8],
)
async def test_hostile_text_is_passed_over(answer_sandbox, text, caplog):
    findings = await check_claims(episode("2 + 2 = 7. __import__('os').abort() = 1. " + text), answer_sandbox)
    assert ([claim.text for claim in findings.false], caplog.text) == (["2 + 2 = 7"], "")
