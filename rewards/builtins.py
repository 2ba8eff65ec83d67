"""The rewards that a config can name.

A `share` parameter is given the share of right parts, and `findings` what the checker of claims found.
"""

import re
from collections.abc import Callable

from rewards.claims import Findings
from rollouts.messages import spoken
from rollouts.trajectory import Trajectory

_WELL_ENDED = re.compile(r"<answer>\s*\$?\\boxed\{.*\}\$?\s*</answer>\s*", re.DOTALL)


def metareason(trajectory: Trajectory, share: float, alpha: float = 0.15, beta: float = 0.05) -> float:
    """Returns the paper's reward, from 0 to 1.2.

    It is the share of right parts, plus `alpha` if all are right, plus `beta` if the policy also drew first.
    """
    reward = share
    if share == 1:
        reward += alpha
        if _drew_first(trajectory):
            reward += beta
    return reward


def _drew_first(trajectory: Trajectory) -> bool:
    """Returns whether the policy saw a drawing of its own before it answered.

    One part's box is not yet the whole answer.
    """
    boxes = 0
    for turn in trajectory.turns:
        boxes += (said := spoken(turn.text)).count("\\boxed")
        if "<answer>" in said or boxes >= trajectory.problem.parts:
            return False
        if any(call.ok for call in turn.calls):
            return True
    return False


def accuracy(trajectory: Trajectory, share: float) -> float:
    """Returns the share of the problem's parts that are right."""
    return share


def well_formed(trajectory: Trajectory) -> float:
    """Returns 1 if the last turn ends with its only `<answer>\\boxed{…}</answer>`, and else 0."""
    _, tag, rest = spoken(trajectory.response).partition("<answer>")
    repeats = len(trajectory.answer) > max(trajectory.problem.parts, len(set(trajectory.answer)))
    return float(
        any(trajectory.answer) and not repeats and "<answer>" not in rest and bool(_WELL_ENDED.fullmatch(tag + rest))
    )


def length_penalty(
    trajectory: Trajectory, soft: int | None = None, hard: int | None = None, limit: int = 4096
) -> float:
    """Returns 0 up to `soft` tokens after the prompt, falling evenly to -1 at `hard`.

    By default `hard` is the episode's `limit`, and `soft` is three quarters of `hard`.
    """
    hard = limit if hard is None else hard
    soft = hard * 3 // 4 if soft is None else soft
    length = len(trajectory.tokens.ids) - trajectory.tokens.prompt_length
    if length <= soft:
        return 0.0
    return -1.0 if length >= hard else (soft - length) / (hard - soft)


def failed_calls(trajectory: Trajectory, each: float = 0.1, most: float = 1.0) -> float:
    """Minus `each` for every refused call, down to minus `most`."""
    return 0.0 - min(most, each * sum(not call.ok for call in trajectory.calls))


def useful_calls(trajectory: Trajectory) -> float:
    """Returns the share of the calls that succeeded, and 0 without a call. More calls cannot raise it above 1."""
    return sum(call.ok for call in trajectory.calls) / max(1, len(trajectory.calls))


def claims(trajectory: Trajectory, share: float, findings: Findings, charge: float = 0.3, credit: float = 0.2) -> float:
    """Returns minus `charge` for a false claim, plus up to `credit` for the reference's quantities in a wrong episode.

    Showing no checkable work costs as much as a false claim, so the charge cannot be dodged by saying less.
    """
    soundness = findings.work if findings.is_whole and not findings.false else 0
    return charge * (soundness - 1) + credit * findings.progress * (1 - share)


BUILTINS: dict[str, Callable[..., float]] = {
    "metareason": metareason,
    "accuracy": accuracy,
    "format": well_formed,
    "length_penalty": length_penalty,
    "failed_calls": failed_calls,
    "useful_calls": useful_calls,
    "claims": claims,
}
