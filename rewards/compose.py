"""Scores groups with the weighted sum of the configured terms."""

import asyncio
import difflib
import inspect
import itertools
import math
from collections.abc import Sequence
from typing import Any

from rewards.builtins import BUILTINS
from rewards.claims import Findings, check_claims, with_findings
from rewards.custom import CustomReward, is_async
from rewards.grading import Grade, grade
from rewards.judge import Judge
from rewards.signatures import check_options
from rewards.terms import Term
from rollouts.errors import UserError
from rollouts.plugins import load_function
from rollouts.policy import Unavailable
from rollouts.sandbox import Sandbox
from rollouts.trajectory import Score, Trajectory

_TAKEN_LABELS = ("mean", "unscored", "equal_groups")


def check_terms(terms: Sequence[Term], has_judge: bool) -> None:
    """Loads every term and checks its options, so that a mistake shows before anything heavy starts."""
    for term, label in zip(terms, labels(terms), strict=True):
        if label in _TAKEN_LABELS:
            raise UserError(f"rewards: {term.name} would be logged as reward/{label}, which is taken; rename it")
        if ":" in term.name:
            function = load_function(term.name)
            check_options(term.name, function, term.options, ("judge", "sandbox"))
            needs_judge = inspect.signature(function).parameters.get("judge")
            if needs_judge and not is_async(function):
                raise UserError(f"rewards: {term.name} asks for the judge, so it must be an async function")
            if needs_judge and needs_judge.default is needs_judge.empty and not has_judge:
                raise UserError(f"rewards: {term.name} asks for the judge, and there is none; set judge.model")
        else:
            _check_builtin(term, has_judge)
    if len({term.options["judge"] for term in terms if _is_graded(term) and "judge" in term.options}) > 1:
        raise UserError("rewards: an answer is graded once, so its terms must agree on `judge`")


def _check_builtin(term: Term, has_judge: bool) -> None:
    if term.name not in BUILTINS:
        near = "".join(f" Did you mean {name}?" for name in difflib.get_close_matches(term.name, BUILTINS, 1))
        raise UserError(
            f"rewards: there is no {term.name!r}.{near} Give {', '.join(BUILTINS)}, or your own as file.py:function."
        )
    options = term.options
    when = options.pop("judge", "undecided") if _is_graded(term) else "undecided"
    if when not in ("undecided", "always"):
        raise UserError(f"rewards: {term.name}: judge must be undecided or always, not {when!r}")
    if when == "always" and not has_judge:
        raise UserError(f"rewards: {term.name} has judge: always, and there is no judge; set judge.model")
    check_options(term.name, BUILTINS[term.name], options, ("share", "limit", "findings"))
    for key, value in options.items():
        if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
            raise UserError(f"rewards: {term.name}: {key} must be a number, not {value!r}")


def _is_graded(term: Term) -> bool:
    return term.name in BUILTINS and "share" in inspect.signature(BUILTINS[term.name]).parameters


def labels(terms: Sequence[Term]) -> list[str]:
    """Returns the name under which each reward term is logged.

    A name that several terms have is numbered from its second use.
    """
    taken: list[str] = []
    for term in terms:
        numbered = (f"{term.label}_{n}" if n > 1 else term.label for n in itertools.count(1))
        taken.append(next(label for label in numbered if label not in taken))
    return taken


class Scorer:
    """Grades trajectories and scores them with the configured reward terms.

    Answers and claims are checked whatever the terms are, so accuracy means the same under every reward.
    """

    def __init__(
        self, terms: Sequence[Term], sandbox: Sandbox, judge: Judge | None = None, max_tokens: int = 4096
    ) -> None:
        """`max_tokens` is the limit of an episode, which a built-in with a `limit` parameter is given."""
        self._max_tokens = max_tokens
        check_terms(terms, judge is not None)
        self._terms, self._sandbox, self._judge = dict(zip(labels(terms), terms, strict=True)), sandbox, judge
        self._graded = {label for label, term in self._terms.items() if _is_graded(term)}
        self._always = any(self._terms[label].options.get("judge") == "always" for label in self._graded)
        self._pays_for_work = any(term.name == "claims" for term in terms)
        services = {"judge": judge, "sandbox": sandbox}
        self._custom = {label: CustomReward(term, services) for label, term in self._terms.items() if ":" in term.name}

    async def __call__(self, trajectories: Sequence[Trajectory]) -> list[Score]:
        columns: list[Any] = await asyncio.gather(
            asyncio.gather(*map(self.grade, trajectories)),
            asyncio.gather(*(check_claims(one, self._sandbox, self._pays_for_work) for one in trajectories)),
            *(reward(trajectories) for reward in self._custom.values()),
        )
        return [
            self._score(trajectory, graded, findings, dict(zip(self._custom, custom, strict=True)))
            for trajectory, graded, findings, *custom in zip(trajectories, *columns, strict=True)
        ]

    async def grade(self, trajectory: Trajectory) -> Grade:
        """Grades one trajectory's answer."""
        return await grade(trajectory, self._sandbox, self._judge, self._always)

    def close(self) -> None:
        for reward in self._custom.values():
            reward.close()

    def _score(self, trajectory: Trajectory, graded: Grade, findings: Findings, custom: dict[str, Any]) -> Score:
        if outage := graded.outage or next((str(v) for v in custom.values() if isinstance(v, Unavailable)), None):
            return Score(None, outage=outage)
        values: dict[str, float] = {}
        for label, term in self._terms.items():
            if label in custom:
                values |= {f"{label}/{key}" if key else label: value for key, value in custom[label].items()}
            else:
                options = {key: value for key, value in term.options.items() if key != "judge"}
                options |= {"share": graded.share} if label in self._graded else {}
                offered = {"limit": self._max_tokens, "findings": findings}
                parameters = inspect.signature(BUILTINS[term.name]).parameters
                options |= {name: value for name, value in offered.items() if name in parameters}
                values[label] = float(BUILTINS[term.name](trajectory, **options))
        total = math.fsum(term.weight * values[label] for label, term in self._terms.items() if label in values)
        return with_findings(Score(total, values, graded.metrics), trajectory, findings)
