"""Episodes as OpenAI's chunks. A whole reply is the sum of the same deltas."""

import asyncio
import time
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from metareason_rl.jobs.serving.reasoner import Listener, Solution
from metareason_rl.jobs.serving.requests import Chat
from rollouts.environment import Opening
from rollouts.trajectory import LIMITS, Problem, Turn

Delta = dict[str, Any]
Event = dict[str, Any]
"""One line of a stream."""


class _Choice(Listener):
    """Sends the deltas of one of a reply's choices."""

    def __init__(self, send: Callable[[Delta], None], in_pieces: bool, with_pictures: bool) -> None:
        self._send, self._with_pictures = send, with_pictures
        self._first: Delta = {"role": "assistant", "content": ""}
        self._calls = 0
        if in_pieces:
            self.text = lambda text: send({"content": text})

    async def prepared(self, problem: Problem) -> None:
        self._first |= {"solver_path": problem.path, "solver_reason": problem.path_reason}

    def opened(self, opening: Opening) -> None:
        if self._with_pictures:
            shown = opening.messages[-1].pictures
            self._first["opening"] = shown[-1].data_url if shown else None
        self._send(self._first)

    def turn(self, turn: Turn) -> None:
        # The official client adds up a stream's lists of objects by their `index`.
        calls = [
            {"index": index, "name": call.name, "ok": call.ok, "message": call.message}
            for index, call in enumerate(turn.calls, self._calls)
        ]
        self._calls += len(calls)
        delta = {"content": ("" if self.text else turn.text) + ("\n" if turn.observation else ""), "calls": calls}
        if self._with_pictures:
            delta["pictures"] = [picture.data_url for message in turn.observation for picture in message.pictures]
        self._send(delta)


class ChatReply:
    def __init__(self, model: str, chat: Chat) -> None:
        self.events: asyncio.Queue[Event | None] = asyncio.Queue()
        self._head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": model}
        self._with_usage = bool((chat.stream_options or {}).get("include_usage"))
        # Where a stop text may come, a turn is sent only once it is whole.
        in_pieces, with_pictures = bool(chat.stream and not chat.stop), chat.wants_pictures
        self.listeners: Sequence[Listener] = [
            _Choice(partial(self._send, index), in_pieces, with_pictures) for index in range(chat.n or 1)
        ]

    def last_events(self, solutions: Sequence[Solution]) -> list[Event]:
        events = [self._chunk(index, _ending(one), _finish(one)) for index, one in enumerate(solutions)]
        if self._with_usage:
            events.append(events[0] | {"choices": [], "usage": _usage(solutions)})
        return events

    def whole(self, chunks: Sequence[Event], solutions: Sequence[Solution]) -> dict[str, Any]:
        messages: list[Delta] = [{"content": "", "pictures": [], "calls": []} for _ in solutions]
        for [choice] in (chunk["choices"] for chunk in chunks):
            message = messages[choice["index"]]
            message |= {key: message[key] + new if key in message else new for key, new in choice["delta"].items()}
        choices = [
            {"index": index, "message": message | _ending(one), "finish_reason": _finish(one)}
            for index, (message, one) in enumerate(zip(messages, solutions, strict=True))
        ]
        return self._head | {"object": "chat.completion", "choices": choices, "usage": _usage(solutions)}

    def _send(self, index: int, delta: Delta) -> None:
        self.events.put_nowait(self._chunk(index, delta))

    def _chunk(self, index: int, delta: Delta, finish: str | None = None) -> Event:
        choice = {"index": index, "delta": delta, "finish_reason": finish}
        return self._head | {"object": "chat.completion.chunk", "choices": [choice]}


def _ending(solution: Solution) -> Delta:
    fields: Delta = {"answer": "; ".join(solution.answer) or None, "stop_reason": solution.trajectory.stop_reason}
    if len(solution.episodes) > 1:
        fields["votes"] = {"; ".join(answer): count for answer, count in solution.votes}
    return fields


def _finish(solution: Solution) -> str:
    return "length" if solution.trajectory.stop_reason in LIMITS else "stop"


def _usage(solutions: Sequence[Solution]) -> dict[str, int]:
    """Returns the counts of tokens. The prompt counts once, with all that the tools sent back to any episode."""
    episodes = [episode.tokens for solution in solutions for episode in solution.episodes]
    sampled = sum(tokens.sampled for tokens in episodes)
    total = episodes[0].prompt_length + sum(len(tokens.ids) - tokens.prompt_length for tokens in episodes)
    return {"prompt_tokens": total - sampled, "completion_tokens": sampled, "total_tokens": total}
