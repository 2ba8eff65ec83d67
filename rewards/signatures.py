"""The three ways a reward function can be written: ours, TRL's and verl's."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from rollouts.errors import UserError
from rollouts.trajectory import Problem, Trajectory

Style = Literal["native", "trl", "verl"]
_TRL = ("prompts", "completions", "completion_ids")
_VERL = ("data_source", "solution_str", "ground_truth", "extra_info")
Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class ChatText(str):
    """TRL gives a function either text or a list of messages, by the data's format, and functions assume one.

    This is text that also reads as a list of one message: `completion[0]["content"]` is the text again. Given the
    wrong one of the two, `"x" in completion` or `len(completion)` would be wrong without an error.
    """

    role = "assistant"

    def __getitem__(self, index: Any) -> Any:
        if index in (0, -1):
            character = _Character(str(self)[index] if self else "")
            character.message = {"role": self.role, "content": str(self)}
            return character
        return str(self)[index]


class _Prompt(ChatText):
    role = "user"


class _Character(str):
    message: dict[str, str]

    def __getitem__(self, key: Any) -> Any:
        return self.message[key] if isinstance(key, str) else str(self)[key]

    def get(self, key: str, default: Any = None) -> Any:
        return self.message.get(key, default)


def style_of(function: Callable[..., Any]) -> Style:
    names = inspect.signature(function).parameters
    return "trl" if names.keys() & _TRL else "verl" if "solution_str" in names else "native"


def check_options(name: str, function: Callable[..., Any], options: Mapping[str, Any], given: Sequence[str]) -> None:
    """`given` names the parameters that we fill."""
    try:
        signature, style = inspect.signature(function), style_of(function)
    except ValueError as error:
        raise UserError(f"rewards: the parameters of {name} cannot be read; wrap it in a Python function") from error
    ours = (*{"trl": _TRL, "verl": _VERL, "native": ()}[style], *given)
    filled = dict.fromkeys(key for key in ours if key in signature.parameters)
    # The other parameters of a TRL function may be the data's columns, which are not known yet.
    bind = signature.bind_partial if style == "trl" else signature.bind
    try:
        bind(*[None] * (style == "native"), **filled, **options)
    except TypeError as error:
        raise UserError(f"rewards: {name}{signature} cannot be called with its options: {error}") from error


def calls(
    function: Callable[..., Any], trajectories: Sequence[Trajectory], options: Mapping[str, Any]
) -> list[Arguments]:
    """The arguments of each call that scores `trajectories`: one for them all in TRL's style, else one for each."""
    style = style_of(function)
    if style == "native":
        return [((trajectory,), dict(options)) for trajectory in trajectories]
    offers = [_trl(trajectories)] if style == "trl" else list(map(_verl, trajectories))
    parameters = inspect.signature(function).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return [((), {k: v for k, v in offer.items() if takes_any or k in parameters} | dict(options)) for offer in offers]


def _text(trajectory: Trajectory) -> str:
    return "\n".join(turn.text for turn in trajectory.turns)


def _columns(problem: Problem) -> dict[str, Any]:
    names = ("id", "question", "answer", "image", "choices", "solution", "level", "category")
    own = {name: getattr(problem, name) for name in names}
    return {**problem.extra, **{key: list(value) if isinstance(value, tuple) else value for key, value in own.items()}}


def _trl(trajectories: Sequence[Trajectory]) -> dict[str, Any]:
    rows = [
        {"ground_truth": (columns := _columns(t.problem))["answer"]}
        | columns
        | {
            "prompts": _Prompt(t.prompt[-1].text if t.prompt else t.problem.question),
            "completions": ChatText(_text(t)),
            "completion_ids": list(t.tokens.ids[t.tokens.prompt_length :]),
        }
        for t in trajectories
    ]
    return {key: [row.get(key) for row in rows] for key in rows[0]}


def _verl(trajectory: Trajectory) -> dict[str, Any]:
    columns = _columns(trajectory.problem)
    nested = columns.get("extra_info")
    information = columns | (nested if isinstance(nested, dict) else {})
    return dict(
        zip(_VERL, (columns.get("data_source", ""), _text(trajectory), columns["answer"], information), strict=True)
    )
