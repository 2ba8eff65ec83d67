"""Rejection sampling: chooses which of a problem's episodes become traces."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from metareason_rl.data.traces import Trace
from metareason_rl.task import FALSE_CLAIM, SetAside
from rollouts.trajectory import StopReason, Trajectory

STAGE = "sample"
UNREADABLE = "the problem cannot be shown"
_MOST_LUCK = 0.05
_LEAST_LETTERS = 40  # more than "Therefore, the correct answer is option B"
_NOT_REASONING = re.compile(r"<(answer|tool_call)>.*?</\1>|\\boxed\{.*?\}|</?think>", re.DOTALL)
_LETTERED_LINE = re.compile(r"^\(?[A-Z][.)] ", re.MULTILINE)
_YES_OR_NO = {"yes", "no", "true", "false", "是", "否", "对", "错", "正确", "错误"}


def kept_traces(
    episodes: Sequence[Trajectory], tools: Sequence[Mapping[str, Any]], keep: int, keep_false_claims: bool = False
) -> tuple[list[Trace], list[SetAside]]:
    """Returns up to `keep` different right episodes of one problem as traces, or else why there is none."""
    right = list(filter(_is_right, episodes))
    fit = list(filter(_can_be_taught, right))
    earned = _without_guesses(fit, episodes)
    if not earned:
        if fit:
            reason = "the right episodes may be guesses"
        elif right:
            reason = "every right episode ends in a refused call or writes a tool's response"
        else:
            reason = _why_none_is_right(episodes)
        return [], [SetAside(episodes[0].problem.id, STAGE, reason, f"{len(right)} of {len(episodes)} are right")]
    sound = [episode for episode in earned if keep_false_claims or not episode.score.false_claims]
    if not sound:
        return [], [SetAside(episodes[0].problem.id, STAGE, FALSE_CLAIM, earned[0].score.false_claims[0].text)]
    distinct: dict[tuple[str, ...], Trajectory] = {}
    for episode in sorted(sound, key=lambda one: (not _drew(one), not all(call.ok for call in one.calls))):
        distinct.setdefault(tuple(" ".join(turn.text.split()) for turn in episode.turns), episode)
    return [_trace(episode, tools) for episode in list(distinct.values())[:keep]], []


def _is_right(episode: Trajectory) -> bool:
    return episode.stop_reason == StopReason.ANSWERED and episode.score.metrics.get("accuracy") == 1


def _can_be_taught(episode: Trajectory) -> bool:
    """Whether the last turn can carry loss, and the model did not make up what a tool replied."""
    made_up = any("<tool_response>" in turn.text for turn in episode.turns)
    return not made_up and all(call.ok for call in episode.turns[-1].calls)


def _drew(episode: Trajectory) -> bool:
    """Whether a call succeeded, and the model saw its result."""
    return any(call.ok for turn in episode.turns[:-1] for call in turn.calls)


def _reasoned(episode: Trajectory) -> bool:
    prose = "".join(_NOT_REASONING.sub("", turn.text) for turn in episode.turns)
    return len(re.findall(r"\w", prose)) >= _LEAST_LETTERS


def _without_guesses(right: Sequence[Trajectory], episodes: Sequence[Trajectory]) -> list[Trajectory]:
    """Returns those of the right episodes that luck does not explain.

    Where an answer can be guessed, an episode that neither draws nor reasons is a guess, and is not counted. The others
    stand if too many are right for guessing. Short of that, those that drew stand if most of them are right.
    """
    if not (chance := _chance(episodes[0])):
        return list(right)
    worked = [one for one in episodes if one.stop_reason == StopReason.ANSWERED and (_drew(one) or _reasoned(one))]
    if _luck(sum(map(_is_right, worked)), len(worked), chance) <= _MOST_LUCK:
        return [one for one in right if _drew(one) or _reasoned(one)]
    drawn = list(filter(_drew, worked))
    return list(filter(_drew, right)) if 2 * sum(map(_is_right, drawn)) > len(drawn) else []


def _chance(episode: Trajectory) -> float:
    """Returns the chance that a guess is right, which is 0 for an open question."""
    problem = episode.problem
    if problem.choices:
        return 1 / len(problem.choices)
    parts = (problem.answer,) if isinstance(problem.answer, str) else problem.answer
    if parts and all(part.strip(" .。").casefold() in _YES_OR_NO for part in parts):
        return 0.5 ** len(parts)
    # A question may hold its own choices, and an environment may add them.
    listed = len(_LETTERED_LINE.findall(episode.prompt[-1].text))
    return 1 / listed if listed > 1 and problem.parts == 1 else 0


def _luck(right: int, tries: int, chance: float) -> float:
    """Returns the probability that guessing gets at least this many right."""
    return sum(math.comb(tries, n) * chance**n * (1 - chance) ** (tries - n) for n in range(right, tries + 1))


def _why_none_is_right(episodes: Sequence[Trajectory]) -> str:
    if any(one.score.metrics.get("undecided") and not one.score.metrics.get("judged") for one in episodes):
        return "the answer is undecided without a judge; set judge.model"
    if any(one.stop_reason == StopReason.ANSWERED for one in episodes):
        return "no episode is right"
    stops = [one.stop_reason for one in episodes]
    return f"no episode gave an answer ({max(stops, key=stops.count)})"


def _trace(episode: Trajectory, tools: Sequence[Mapping[str, Any]]) -> Trace:
    refused = [number for number, turn in enumerate(episode.turns) if not all(call.ok for call in turn.calls)]
    return Trace.of(episode, tools, refused)
