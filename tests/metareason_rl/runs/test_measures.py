import pytest

from metareason_rl.runs.episode_metrics import of_batch
from rollouts.messages import Message
from rollouts.pool import Batch
from rollouts.trajectory import Call, Group, Problem, Score, StopReason, Tokens, Trajectory, Turn
from tests.support import PROBLEM, scribble


def episode(total, calls=(), versions=(-1, 5), terms=None):
    shown = (Message("tool", (scribble(0),)),) * any(calls)
    return Trajectory(
        PROBLEM,
        (),
        (Turn("", tuple(Call("draw", {}, ok, "") for ok in calls), shown),),
        StopReason.ANSWERED if total else StopReason.TOKEN_LIMIT,
        tokens=Tokens(loss_mask=tuple(version >= 0 for version in versions), versions=versions),
        score=Score(total, terms or {}, {"accuracy": total == 1}),
    )


def group(name, *trajectories):
    return Group(Problem(name, "?", "1"), trajectories)


def test_a_batch_against_worked_values():
    batch = Batch(
        groups=[
            group("mixed", episode(1, [True, False], (-1, 3, 4), {"short": 0.5, "mean": 9}), episode(0, [False])),
            group("unscored", episode(None, [True], (-1, 0)), episode(None)),
        ],
        resampled=[group("equal", episode(1, [True], (-1, 1), {"short": 1.0}), episode(1))],
        set_aside={"long": "too long"},
    )
    row = of_batch(batch, version=5)
    expected = {
        "reward/mean": 3 / 4,
        "reward/short": 3 / 4,
        "reward/equal_groups": 1 / 2,
        "reward/unscored": 2,
        "grading/accuracy": 3 / 4,
        "tools/success_rate": 3 / 5,
        "tools/use_rate": 3 / 6,
        "tools/calls_per_episode": 5 / 6,
        "tools/refused_per_episode": 2 / 6,
        "stop/answered": 3 / 6,
        "stop/placeholder": 0,
        "rollout/sampled_tokens": 7 / 6,
        "rollout/observation_images": 1,
        "rollout/staleness_max": 2,
        "rollout/resampled_groups": 1,
        "rollout/set_aside": 1,
    }
    assert {key: row[key] for key in expected} == pytest.approx(expected)
    assert row["problem_ids"] == ["mixed"]


def test_an_outage_is_not_a_reward_of_zero():
    row = of_batch(Batch([group("a", episode(None), episode(None))]), version=5)
    assert (row["reward/mean"], row["problem_ids"], row["rollout/staleness_max"]) == (None, [], 0)
