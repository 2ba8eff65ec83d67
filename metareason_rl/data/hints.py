"""Makes a problem's hints from its solution: first its constructions, and then the start of its reasoning."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from metareason_rl.data.giveaways import gives_answer_away
from metareason_rl.data.traces import TraceFiles, replay
from rollouts.environment import EnvironmentFactory
from rollouts.hint_levels import Hint
from rollouts.messages import CALL_OPEN, spoken
from rollouts.sandbox import Sandbox
from rollouts.trajectory import Problem

SHARES = (0.25, 0.5)
"""The shares of the reasoning that the two largest hints give."""
_TRACE = "hint_turns"
"""The field in which a problem holds the replies of its trace."""
_CLAUSE_END = re.compile(r"(?<=[.!?;])(?=\s)|(?<=[。；，\n])")


def with_traces(problems: Sequence[Problem], paths: Sequence[str]) -> list[Problem]:
    """Returns the problems, each with the replies of a trace that has its id and its question, if there is one.

    A trace that acts is preferred.
    """
    by_id: dict[str, list[tuple[str, list[str]]]] = {}
    for _, row in TraceFiles(paths).rows:
        asked = next(_text_of(message["content"]) for message in row["messages"] if message["role"] == "user")
        replies = [m for m in row["messages"] if m["role"] == "assistant" and m.get("weight") != 0]
        by_id.setdefault(str(row["id"]), []).append((asked, [_text_of(reply["content"]) for reply in replies]))

    def with_trace(problem: Problem) -> Problem:
        traces = by_id.get(problem.id) or by_id.get(problem.id.removeprefix(f"{problem.source}/"), [])
        fitting = [turns for asked, turns in traces if problem.question.strip() in asked]
        if not fitting:
            return problem
        return replace(problem, extra={**problem.extra, _TRACE: max(fitting, key=lambda turns: len(turns) > 1)})

    return list(map(with_trace, problems))


def _text_of(content: str | list[dict[str, str]]) -> str:
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


@dataclass(frozen=True)
class Hints:
    environment: EnvironmentFactory
    construction: Callable[[Problem], Sequence[str]]
    """Returns the turns that draw a construction which the problem gives in words."""
    max_turns: int

    def solution(self, problem: Problem) -> tuple[list[str], str]:
        """Returns the turns in which a problem's solution acts, and the reasoning that follows them."""
        turns = problem.extra.get(_TRACE)
        if not turns and isinstance(written := problem.extra.get("turns"), list | tuple):
            refused = problem.extra.get("refused_turns") or ()
            turns = [str(turn) for number, turn in enumerate(written) if number not in refused]
        if turns:
            return list(turns[:-1]), turns[-1]
        if construction := self.construction(problem):
            return list(construction), problem.solution or ""
        return [], "\n".join(filter(None, [str(problem.extra.get("auxiliary_text") or ""), problem.solution]))

    def has_source(self, problem: Problem) -> bool:
        actions, reasoning = self.solution(problem)
        return bool(actions or _clauses(reasoning))

    async def __call__(self, problem: Problem, sandbox: Sandbox) -> list[Hint]:
        """Returns the problem's hints, from the smallest up. None holds its answer, or a call that is refused."""
        actions, reasoning = self.solution(problem)
        usable = await self._usable(actions, problem, sandbox)
        if len(usable) < len(actions):  # That reasoning would speak of what has not been drawn.
            reasoning = problem.solution or ""
        hints = [(*usable[:1], ""), (*usable, "")]
        clauses, safe = _clauses(reasoning), []
        for clause in clauses[: int(len(clauses) * SHARES[-1])]:
            if await gives_answer_away(clause, problem, sandbox):
                break
            safe.append(clause)
        for share in SHARES:
            hints.append((*usable, "".join(safe[: max(1, int(len(clauses) * share))]).strip()))
        return [hint for hint in dict.fromkeys(hints) if any(hint)]

    async def _usable(self, actions: Sequence[str], problem: Problem, sandbox: Sandbox) -> list[str]:
        """Returns the first of these turns, as far as they succeed in the environment and keep the answer back."""
        turns = []
        for turn in actions[: self.max_turns - 1]:
            if CALL_OPEN in spoken(turn) and await gives_answer_away(turn, problem, sandbox):
                turn = spoken(turn)[spoken(turn).index(CALL_OPEN) :]  # Its calls alone may still do.
            if await gives_answer_away(turn, problem, sandbox):
                break
            turns.append(turn)
        if not turns:
            return []
        _, trajectory = await replay(problem, self.environment(problem, sandbox), turns)
        usable = []
        for played in trajectory.turns:
            if not (played.observation and all(call.ok for call in played.calls)):
                break
            usable.append(played.text)
        return usable


def _clauses(reasoning: str) -> list[str]:
    """Returns the pieces at which reasoning may be cut short. Joined, they are its text up to its answer."""
    text = re.split(r"</think>|<answer>", reasoning.strip().removeprefix("<think>"))[0]
    clauses: list[str] = []
    for piece in _CLAUSE_END.split(text.strip()):
        if clauses and not piece.strip():
            clauses[-1] += piece
        elif piece:
            clauses.append(piece)
    return clauses
