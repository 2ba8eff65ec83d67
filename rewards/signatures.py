"""Calls a reward function in the style that its parameters' names show: ours, or that of TRL, verl or EasyR1."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

from rollouts.errors import UserError
from rollouts.trajectory import Problem, Trajectory

_TRL = ("prompts", "completions", "completion_ids")
_EACH = ("data_source", "solution_str", "ground_truth", "extra_info", "reward_input", "predict_str", "predict")
"""What verl and EasyR1 give a function for one episode. With an `s` at its end, each is a list for all of them."""
_TELLING = ("solution_str", "reward_input", "predict_str", "predict")
Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class ChatMessage(dict[str, Any]):
    """What a loop over a completion gives. Its own name in an error shows that the function wanted characters."""


class ChatText(str):
    """A completion that works both as text and as a list of messages.

    TRL gives a function either text or a list of messages, by the data's format, and functions assume one.

    This is text whose first and last item is a message that holds all of it, and over which a loop gives the episode's
    messages. Given the wrong one of the two, `"x" in completion` or `len(completion)` would be wrong without an error.
    """

    messages: list[dict[str, Any]]

    @classmethod
    def of(cls, text: str, messages: list[dict[str, Any]]) -> Self:
        chat = cls(text)
        chat.messages = messages
        return chat

    def __iter__(self) -> Iterator[Any]:
        return map(ChatMessage, self.messages)

    def __reversed__(self) -> Iterator[Any]:
        return map(ChatMessage, reversed(self.messages))

    def __getitem__(self, index: Any) -> Any:
        if index in (0, -1):
            character = _Character(str(self)[index] if self else "")
            character.message = self.messages[index if self.messages[0]["role"] == "assistant" else -1] | {
                "content": str(self)
            }
            return character
        return str(self)[index]


class _Character(str):
    message: dict[str, Any]

    def __getitem__(self, key: Any) -> Any:
        return self.message[key] if isinstance(key, str) else str(self)[key]

    def get(self, key: str, default: Any = None) -> Any:
        return self.message.get(key, default)


def _offered(function: Callable[..., Any]) -> Sequence[str]:
    """Returns the parameters that a function of this style is given. One of ours has none, and takes the trajectory."""
    names = inspect.signature(function).parameters.keys()
    if names & _TRL:
        return _TRL
    return [name + ending for ending in ("", "s") if names & {n + ending for n in _TELLING} for name in _EACH]


def takes_all(function: Callable[..., Any]) -> bool:
    """Returns whether one call of a reward function scores a whole group."""
    return "prompts" in (offered := _offered(function)) or "ground_truths" in offered


def check_options(name: str, function: Callable[..., Any], options: Mapping[str, Any], given: Sequence[str]) -> None:
    """Raises a `UserError` unless a reward function can be called with these options.

    `given` names the parameters that we fill.
    """
    try:
        signature, offered = inspect.signature(function), _offered(function)
    except ValueError as error:
        raise UserError(f"rewards: the parameters of {name} cannot be read; wrap it in a Python function") from error
    filled = dict.fromkeys(key for key in (*offered, *given) if key in signature.parameters)
    # The other parameters of a TRL function may be the data's columns, which are not known yet.
    bind = signature.bind_partial if offered == _TRL else signature.bind
    try:
        bind(*([] if offered else [None]), **filled, **options)
    except TypeError as error:
        raise UserError(f"rewards: {name}{signature} cannot be called with its options: {error}") from error


def calls(
    function: Callable[..., Any], trajectories: Sequence[Trajectory], options: Mapping[str, Any]
) -> list[Arguments]:
    """Returns the arguments of each call of a reward function that is needed to score `trajectories`."""
    if not (offered := _offered(function)):
        return [((trajectory,), dict(options)) for trajectory in trajectories]
    parameters = inspect.signature(function).parameters
    if offered == _TRL:
        offers = [
            _trl(
                trajectories,
                latex=str(getattr(function, "__module__", "")).startswith("trl."),
                counts="completion_ids" in parameters,
            )
        ]
    else:
        offers = [_each(trajectory, parameters) for trajectory in trajectories]
        offers = [{f"{key}s": [one[key] for one in offers] for key in offers[0]}] if takes_all(function) else offers
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return [((), {k: v for k, v in offer.items() if takes_any or k in parameters} | dict(options)) for offer in offers]


def as_text(arguments: Arguments) -> Arguments | None:
    """Returns the arguments with completions as plain text, for a function that loops over their characters.

    Returns None if it is given no completions.
    """
    chats = {
        key: list(map(str, arguments[1][key]))
        for key in _TRL[:2]
        if isinstance(arguments[1].get(key, [""])[0], ChatText)
    }
    return (arguments[0], arguments[1] | chats) if chats else None


def took_a_message_for_a_character(error: str) -> bool:
    """Whether an error says that a message was used as text, as it is by a loop over a completion's characters."""
    if missing := re.match(rf"AttributeError: '{ChatMessage.__name__}' object has no attribute '(\w+)'", error):
        return hasattr(str, missing[1])
    return error.startswith("TypeError") and ChatMessage.__name__ in error


def _text(trajectory: Trajectory) -> str:
    return "\n".join(turn.text for turn in trajectory.turns)


def _columns(problem: Problem) -> dict[str, Any]:
    names = ("id", "question", "answer", "image", "choices", "solution", "level", "category")
    standard = {name: getattr(problem, name) for name in names}
    return {
        **problem.extra,
        **{key: list(value) if isinstance(value, tuple) else value for key, value in standard.items()},
    }


def _messages(trajectory: Trajectory) -> Iterator[dict[str, Any]]:
    for turn in trajectory.turns:
        made = [{"type": "function", "function": {"name": c.name, "arguments": dict(c.arguments)}} for c in turn.calls]
        yield {"role": "assistant", "content": turn.text} | ({"tool_calls": made} if made else {})
        for index, message in enumerate(turn.observation):
            name = {"name": turn.calls[index].name} if message.role == "tool" and index < len(turn.calls) else {}
            yield {"role": message.role, "content": message.text} | name


def _trl(trajectories: Sequence[Trajectory], latex: bool, counts: bool) -> dict[str, Any]:
    """Returns the arguments that TRL gives a reward function.

    In TRL's data, `solution` is the reference. Its own functions read that whole only if it is marked as LaTeX.
    """
    rows = []
    for trajectory in trajectories:
        problem, columns = trajectory.problem, _columns(trajectory.problem)
        answer = ", ".join(problem.answer) if isinstance(problem.answer, tuple) else problem.answer
        marked = f"${answer.strip('$')}$" if answer else ""
        prompt = [{"role": message.role, "content": message.text} for message in trajectory.prompt]
        prompt = prompt or [{"role": "user", "content": problem.question}]
        of_trajectory: dict[str, Any] = {
            "solution": marked if latex else problem.solution or answer,
            "prompts": ChatText.of(prompt[-1]["content"], prompt),
            "completions": ChatText.of(_text(trajectory), list(_messages(trajectory))),
        }
        if counts or trajectory.tokens.recorded:
            of_trajectory["completion_ids"] = list(trajectory.tokens.ids[trajectory.tokens.prompt_length :])
        rows.append({"ground_truth": columns["answer"]} | columns | of_trajectory)
    return {key: [row.get(key) for row in rows] for key in rows[0]}


def _each(trajectory: Trajectory, parameters: Mapping[str, Any]) -> dict[str, Any]:
    columns, text, tokens = _columns(trajectory.problem), _text(trajectory), trajectory.tokens
    nested = columns.get("extra_info")
    information = columns | (nested if isinstance(nested, dict) else {})
    easy = {"response": text, "ground_truth": columns["answer"]}
    if tokens.recorded:
        easy["response_length"] = len(tokens.ids) - tokens.prompt_length
    values = (columns.get("data_source", ""), text, columns["answer"], information, easy, text, text)
    pairs = zip(_EACH, values, strict=True)
    return {key: value for key, value in pairs if key not in _TELLING or parameters.keys() & {key, f"{key}s"}}
