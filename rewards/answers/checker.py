"""Runs the rules in the sandbox, under a deadline. The calling process never imports SymPy."""

import logging
import operator
import pkgutil
from collections.abc import Sequence
from typing import Any

from rewards.answers.verdict import Verdict
from rollouts.sandbox import Sandbox, SandboxError, SandboxTimeout

PRELOAD = ("rewards.answers.grading",)
DEADLINE = 1.0
"""Seconds of CPU time for one answer."""
MAX_LENGTH = 4000
"""Characters in all the boxes of one answer."""

logger = logging.getLogger(__name__)


async def check(
    boxes: Sequence[str],
    reference: str | tuple[str, ...] | None,
    choices: Sequence[str] | None,
    sandbox: Sandbox,
    question: str = "",
) -> Verdict:
    """Checks the boxes that `extract` found. `reference` is a tuple for a problem in parts and None for a proof."""
    if reference is None:
        return Verdict.of([None], [", ".join(boxes)[:MAX_LENGTH]])
    if not isinstance(reference, str) and not reference:
        raise ValueError("a reference in parts needs at least one part")
    count = 1 if isinstance(reference, str) else len(reference)
    if not any(boxes) or sum(len(box) + 1 for box in boxes) > MAX_LENGTH + 1:
        return Verdict.of([False] * count, [""] * count)
    answers = [*boxes, *[""] * count][:count]
    try:
        return await sandbox.run(
            operator.call, _Grade(), boxes, reference, choices or (), question[-MAX_LENGTH:], timeout=DEADLINE
        )
    except SandboxTimeout:
        return Verdict.of([False] * count, [""] * count, "timeout")
    except SandboxError as error:
        logger.warning("The answer checker failed on %.200r against %.200r: %s", boxes, reference, error)
        return Verdict.of([None] * count, answers, "crash")


def readable(reference: str | Sequence[str] | None) -> bool:
    """Returns whether answers to this reference can be graded without a judge. Run it in the sandbox, with PRELOAD."""
    from rewards.answers import grading

    return reference is not None and grading.readable(reference)


class _Grade:
    """A stand-in that a worker unpickles as `grading.grade`.

    Any import that takes is over before the deadline starts to count.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, ("rewards.answers.grading:grade",)
