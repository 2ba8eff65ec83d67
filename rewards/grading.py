"""Grades the parts of a trajectory's answer: with SymPy where it can decide, and with the judge for the rest."""

import asyncio
import string
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from rewards.answers import Verdict, check
from rewards.judge import Judge
from rollouts.messages import spoken
from rollouts.policy import Unavailable
from rollouts.sandbox import Sandbox
from rollouts.trajectory import StopReason, Trajectory


@dataclass(frozen=True)
class Grade:
    verdict: Verdict
    metrics: Mapping[str, float]
    outage: str | None = None
    """Why the judge gave no verdict, if it was needed and did not."""

    @property
    def share(self) -> float:
        """The share of the parts that are right.

        With no judge, an undecided part earns nothing. Otherwise being hard to grade would pay.
        """
        return self.verdict.parts.count(True) / len(self.verdict.parts)


async def grade(trajectory: Trajectory, sandbox: Sandbox, judge: Judge | None = None, always: bool = False) -> Grade:
    """Grades a trajectory's answer, with SymPy and then the judge.

    With `always`, the judge also rules on what SymPy decided, and its word counts.
    """
    problem = trajectory.problem
    exact = await check(trajectory.answer, problem.answer, problem.choices, sandbox, problem.question)
    finished = trajectory.stop_reason in (StopReason.ANSWERED, StopReason.NO_ANSWER)
    if problem.answer is None and not (finished and spoken(trajectory.response).strip()):
        exact = Verdict.of([False], [""])
    cases = _cases(trajectory, exact, always) if judge else {}
    metrics = {
        "undecided": float(exact.score is None),
        "checker_timeout": float(exact.failure == "timeout"),
        "checker_crash": float(exact.failure == "crash"),
    }
    if judge:
        metrics["judge_too_long"] = 0.0
    final = exact
    if judge and cases:
        picture = next((picture for message in trajectory.prompt for picture in message.pictures), None)
        try:
            verdicts = await asyncio.gather(*(judge.verdict(case, picture) for case in cases.values()))
        except Unavailable as error:
            return Grade(exact, metrics, str(error))
        metrics["judge_too_long"] = float(None in verdicts)
        judged = dict(zip(cases, map(bool, verdicts), strict=True))
        # A reference such as `5、8` is two parts to SymPy, and one text to the judge.
        known = exact.parts if isinstance(problem.answer, tuple) or exact.score is None else (exact.score == 1,)
        parts = tuple(judged.get(index, part) for index, part in enumerate(known))
        if parts != known:  # a judge that agrees leaves SymPy's partial credit as it is
            final = Verdict.of(parts, exact.answers)
        if both := [ruling == known[index] for index, ruling in judged.items() if known[index] is not None]:
            metrics["judge_agreement"] = fmean(both)
    return Grade(final, metrics | {"judged": float(bool(cases)), "accuracy": float(final.score == 1)})


def _cases(trajectory: Trajectory, exact: Verdict, always: bool) -> dict[int, dict[str, Any]]:
    """Returns what the judge is shown, by part: the boxed answer or, for a proof, the policy's whole text."""
    problem = trajectory.problem
    about: dict[str, Any] = {"question": problem.question}
    if problem.choices:
        about["choices"] = dict(zip(string.ascii_uppercase, problem.choices, strict=False))
    if problem.answer is None:
        proof = "\n".join(spoken(turn.text) for turn in trajectory.turns)
        case = about | ({"reference_proof": problem.solution} if problem.solution else {}) | {"proof": proof}
        return {0: case} if exact.score is None else {}
    if isinstance(problem.answer, str):
        case = about | {"reference": problem.answer, "answer": ", ".join(trajectory.answer)}
        return {0: case} if exact.score is None or (always and all(exact.answers)) else {}
    return {
        index: about | {"part": f"{index + 1} of {len(problem.answer)}", "reference": reference, "answer": answer}
        for index, (reference, answer, part) in enumerate(zip(problem.answer, exact.answers, exact.parts, strict=True))
        if answer and (always or part is None)
    }
