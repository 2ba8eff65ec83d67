"""Checks an episode's claims in the sandbox, under a deadline. The calling process never imports SymPy."""

import logging
import operator
import pkgutil
import re
from dataclasses import replace
from typing import Any

from rewards.claims.findings import Case, Findings
from rollouts.sandbox import Sandbox, SandboxError, SandboxTimeout
from rollouts.trajectory import LIMITS, Problem, Score, StopReason, Trajectory

DEADLINE = 5.0
"""Seconds of CPU time for one episode."""
MAX_LENGTH = 200_000
"""Characters in all the turns of an episode. The rest is not read."""
MAX_PROBLEM_LENGTH = 10_000
"""Characters of a question, and of a reference solution."""
FAULTS = ("misread", "arithmetic", "figure", "refused_call", "limit", "none_found")
"""What a wrong episode's first fault may be. The first three are the causes of a false claim."""

_SILENT = re.compile(r"(?:\s|<tool_call>[^<]*</tool_call>|<answer>\\boxed\{\w*\}</answer>)*+")

logger = logging.getLogger(__name__)


def is_to_scale(problem: Problem) -> bool:
    """Returns whether a problem's figure can be measured. One that lies on a picture is in pixels, and never can."""
    figure = problem.extra.get("figure")
    says_so = str(problem.extra.get("to_scale")).lower() in ("true", "1")  # A table has it as text.
    return says_so and isinstance(figure, dict) and not figure.get("picture")


def case_of(trajectory: Trajectory, with_reference: bool = False) -> Case:
    """Returns what the checker needs of an episode, within the limits of length."""
    problem, turns, room = trajectory.problem, [], MAX_LENGTH
    for turn in trajectory.turns:
        turns.append(turn.text[:room])
        room -= len(turns[-1])
    figure = problem.extra.get("figure")
    to_scale = is_to_scale(problem)
    drawn = [turn.info["figure"] for turn in trajectory.turns if "figure" in turn.info]
    return Case(
        tuple(turns),
        problem.question[:MAX_PROBLEM_LENGTH],
        problem.answer[:200] if isinstance(problem.answer, str) else "",
        (problem.solution or "")[:MAX_PROBLEM_LENGTH] if with_reference else "",
        figure if isinstance(figure, dict) and "points" in figure else None,
        to_scale,
        drawn[-1] if drawn and to_scale else None,
    )


async def check_claims(trajectory: Trajectory, sandbox: Sandbox, with_reference: bool = False) -> Findings:
    """Checks what an episode says. `with_reference` also compares its work with the problem's solution."""
    if all(_SILENT.fullmatch(turn.text) for turn in trajectory.turns):
        return Findings()
    try:
        findings = await sandbox.run(operator.call, _Verify(), case_of(trajectory, with_reference), timeout=DEADLINE)
    except SandboxTimeout:
        return Findings(is_whole=False)
    except SandboxError as error:
        logger.warning("The checker of claims failed on problem %s: %s", trajectory.problem.id, error)
        return Findings(is_whole=False)
    is_cut = sum(len(turn.text) for turn in trajectory.turns) > MAX_LENGTH
    return replace(findings, is_whole=False) if is_cut else findings


def with_findings(score: Score, trajectory: Trajectory, findings: Findings) -> Score:
    """Returns an episode's score with its false claims, their metrics and, if it is wrong, its first fault."""
    is_right = score.metrics["accuracy"] == 1
    metrics = {
        "sound_accuracy": float(is_right and not findings.false),
        "claims_checked": float(findings.checked),
        "claims_unfinished": float(not findings.is_whole),
    }
    fault = None if is_right else _first_fault(trajectory, findings)
    return replace(score, metrics={**score.metrics, **metrics}, false_claims=findings.false, fault=fault)


async def with_claims(trajectory: Trajectory, sandbox: Sandbox) -> Trajectory:
    """Returns a scored episode with its claims checked, if they are not yet."""
    if "sound_accuracy" in trajectory.score.metrics:
        return trajectory
    findings = await check_claims(trajectory, sandbox)
    return replace(trajectory, score=with_findings(trajectory.score, trajectory, findings))


def _first_fault(trajectory: Trajectory, findings: Findings) -> str:
    for number, turn in enumerate(trajectory.turns):
        if findings.false and findings.false[0].turn == number:
            return findings.false[0].cause
        is_over_limit = trajectory.stop_reason == StopReason.CALL_LIMIT and turn is trajectory.turns[-1]
        if not (is_over_limit or all(call.ok for call in turn.calls)):
            return "refused_call"
    return "limit" if trajectory.stop_reason in LIMITS else "none_found"


class _Verify:
    """A stand-in that a worker unpickles as `verification.verify`, so that its imports are outside the deadline."""

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, ("rewards.claims.verification:verify",)
