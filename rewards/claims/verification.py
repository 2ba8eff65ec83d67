"""Checks the claims of one solution. This runs in the sandbox."""

import bisect
import functools
import itertools
import json
import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from rewards.claims import work
from rewards.claims.diagram import Diagram
from rewards.claims.findings import Case, Findings
from rewards.claims.reading import Claim, Reading
from rewards.claims.stance import Stance
from rollouts.trajectory import FalseClaim

_LISTS_STATEMENTS = re.compile(r"(?i)\bwhich\b|\btrue\b|\bfalse\b|\bwhether\b|下列|是否|正确|错误|\(2\)|（2）|②")
_MOST_REPORTED, _LONGEST_REPORTED = 50, 300


class _Problem(NamedTuple):
    givens: dict[Hashable, list[float]]
    has_lengths: bool
    reference: work.Reference


def verify(case: Case) -> Findings:
    """Returns what is false in a solution, and how much of it is sound work."""
    problem = _problem(case.question, case.answer, case.solution, json.dumps(case.figure), case.to_scale)
    stated = Diagram(case.figure).points
    diagram = Diagram((case.drawn or case.figure) if case.to_scale else None)
    reading = Reading("\n".join(case.turns), diagram, problem.givens, stated, problem.has_lengths)
    asserted = list(filter(Stance(reading).asserts, reading.claims))
    false = [claim for claim in asserted if claim.holds is False]
    return Findings(
        sum(claim.holds is not None for claim in asserted),
        tuple(_located(claim, reading, case.turns) for claim in false[:_MOST_REPORTED]),
        work.shown(asserted, problem.reference),
        work.progress(asserted, reading.claims, problem.reference),
        reading.is_whole,
    )


@functools.lru_cache(maxsize=256)
def _problem(question: str, answer: str, solution: str, figure_json: str, to_scale: bool) -> _Problem:
    """Reads what a problem gives, and what its reference solution finds. The episodes of a group share this."""
    figure = json.loads(figure_json)

    def read(text: str) -> Reading:
        diagram = Diagram(figure if to_scale else None)
        return Reading(text, diagram, {}, set(diagram.points))

    labels = [
        f"{'∠' if len(label['at']) == 3 else ''}{''.join(label['at'])} = {label['text']}"
        for label in (figure or {}).get("labels") or ()
    ]
    asked, pictured = read(question), read("\n".join(labels))
    given: dict[Hashable, list[float]] = {}
    for claim in asked.claims + pictured.claims:
        if claim.value is not None:
            for quantity in claim.quantities:
                given.setdefault(quantity, []).append(claim.value)
    # A question that lists statements, or has parts with their own givens, does not hold to all that it says.
    certain = {} if _LISTS_STATEMENTS.search(question) and not to_scale else given
    words = f"{asked.text.text} {pictured.text.text}"
    has_lengths = bool(re.search(r"(?<![\d:])(?<!: )\d++(?! ?[°:A-Z])", words))
    worked = read(solution)
    answers = [claim.value for claim in read(f"AB = {answer}").claims if claim.value is not None]
    numbers = list(map(float, re.findall(r"\d{1,15}(?:\.\d{1,15})?", words)))
    reference = work.reference(list(filter(Stance(worked).asserts, worked.claims)), given.keys(), numbers, answers)
    return _Problem(certain, has_lengths, reference)


def _located(claim: Claim, reading: Reading, turns: Sequence[str]) -> FalseClaim:
    """Returns a false claim with its place in the turn in which it was written."""
    start, end = reading.text.origin(claim.start, claim.end)
    starts = [0, *itertools.accumulate(len(turn) + 1 for turn in turns)]
    turn = bisect.bisect_right(starts, start) - 1
    text, start, end = turns[turn], start - starts[turn], end - starts[turn]
    end = min(end, len(text), start + _LONGEST_REPORTED)
    while text[end : end + 1] == "}" and text.count("{", start, end) > text.count("}", start, end):
        end += 1
    return FalseClaim(text[start:end], claim.cause, turn, start, end)
