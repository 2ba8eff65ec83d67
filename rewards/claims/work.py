"""Measures how much sound work a solution shows, and how far it gets along the reference solution."""

import math
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import NamedTuple

from rewards.claims.reading import Claim

ENOUGH_STEPS = 3


class Reference(NamedTuple):
    given: frozenset[Hashable]
    numbers: Sequence[float]
    """Those in the question and the labels."""
    answers: Sequence[float]
    found: dict[Hashable, float]
    """The quantities that the reference solution derives."""
    steps: int = 0


def reference(
    claims: Sequence[Claim], given: Collection[Hashable], numbers: Sequence[float], answers: Sequence[float]
) -> Reference:
    """Returns what a problem gives, and what the claims of its reference solution add to that."""
    bare = Reference(frozenset(given), numbers, answers, {})
    found = {
        quantity: claim.value
        for claim in claims
        if claim.value is not None and claim.holds is not False
        for quantity in _new_quantities(claim, bare)
    }
    return bare._replace(found=found, steps=_steps(claims, bare._replace(found=found)))


def _new_quantities(claim: Claim, problem: Reference) -> list[Hashable]:
    """Returns the quantities of a claim that are not given. A right or a straight angle is read off the picture."""
    if claim.value is None or (claim.value in (90, 180) and not claim.needs_scale):
        return []
    return [quantity for quantity in claim.quantities if quantity not in problem.given]


def _among(value: float, numbers: Iterable[float]) -> bool:
    return any(math.isclose(value, number, rel_tol=0.005) for number in numbers)


def _steps(claims: Sequence[Claim], problem: Reference) -> int:
    """Counts the new values that true claims reach.

    A value counts if it is a quantity's, or if it is calculated from the problem's numbers or from an earlier value.
    Neither a given nor the bare answer does.
    """
    reached: list[float] = []
    for claim in claims:
        if claim.value is None or claim.holds is False or _among(claim.value, reached):
            continue
        new = _new_quantities(claim, problem)
        is_found = any(_among(claim.value, [problem.found[one]]) for one in new if one in problem.found)
        is_new = not _among(claim.value, problem.numbers)
        builds_on = is_new and any(_among(one, [*problem.numbers, *reached]) for one in claim.operands if one > 2)
        if _among(claim.value, problem.answers):
            counts = bool(claim.holds and claim.operands)
        else:
            counts = is_found or bool(claim.holds and ((new and is_new) or builds_on))
        if counts:
            reached.append(claim.value)
        if len(reached) == ENOUGH_STEPS:
            break
    return len(reached)


def shown(claims: Sequence[Claim], problem: Reference) -> float:
    """Returns a solution's steps as a share of enough: as many as the reference takes, from one to three."""
    return min(1, _steps(claims, problem) / max(1, problem.steps))


def progress(asserted: Sequence[Claim], mentioned: Sequence[Claim], problem: Reference) -> float:
    """Returns the share of the reference's quantities that a solution rightly derives.

    A quantity for which any other value is so much as mentioned counts against it, so guessing gains nothing.
    """

    def quantities(claims: Sequence[Claim], right: bool) -> set[Hashable]:
        return {
            quantity
            for claim in claims
            for quantity in claim.quantities
            if claim.value is not None
            and quantity in problem.found
            and right == (claim.holds is not False and _among(claim.value, [problem.found[quantity]]))
        }

    missed = quantities(mentioned, right=False)
    return max(0, len(quantities(asserted, right=True) - missed) - len(missed)) / max(1, len(problem.found))
