"""An episode as OpenAI's chunks. A whole reply is the sum of the same chunks."""

import asyncio
import time
import uuid
from collections.abc import Iterable
from typing import Any

from metareason_rl.jobs.serving.reasoner import Listener, Solution
from rollouts.environment import Opening
from rollouts.trajectory import StopReason, Turn

Delta = dict[str, Any]
_OUT_OF_ROOM = (StopReason.TOKEN_LIMIT, StopReason.OBSERVATION_LIMIT, StopReason.TURN_LIMIT, StopReason.CALL_LIMIT)


class Reply(Listener):
    def __init__(self, model: str, streamed: bool) -> None:
        self.deltas: asyncio.Queue[Delta | None] = asyncio.Queue()
        self._head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": model}
        self._first: Delta = {"role": "assistant", "content": ""}
        if streamed:
            self.text = lambda text: self.deltas.put_nowait({"content": text})

    def prepared(self, path: str, reason: str) -> None:
        self._first |= {"solver_path": path, "solver_reason": reason}

    def opened(self, opening: Opening) -> None:
        shown = [picture for message in opening.messages for picture in message.pictures]
        self.deltas.put_nowait(self._first | {"opening": shown[-1].data_url if shown else None})

    def turn(self, turn: Turn) -> None:
        pictures = [picture.data_url for message in turn.observation for picture in message.pictures]
        calls = [{"name": call.name, "ok": call.ok, "message": call.message} for call in turn.calls]
        text = ("" if self.text else turn.text) + ("\n" if turn.observation else "")
        self.deltas.put_nowait({"content": text, "pictures": pictures, "calls": calls})

    def chunk(self, delta: Delta, finish: str | None = None) -> dict[str, Any]:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return self._head | {"object": "chat.completion.chunk", "choices": [choice]}

    def last_chunks(self, solution: Solution, with_usage: bool) -> list[dict[str, Any]]:
        last = self.chunk(_ending(solution), _finish(solution))
        return [last, last | {"choices": [], "usage": _usage(solution)}][: 1 + with_usage]

    def whole(self, deltas: Iterable[Delta], solution: Solution) -> dict[str, Any]:
        message: Delta = {"content": "", "pictures": [], "calls": []}
        for delta in deltas:
            message |= {key: message[key] + value if key in message else value for key, value in delta.items()}
        choice = {"index": 0, "message": message | _ending(solution), "finish_reason": _finish(solution)}
        return self._head | {"object": "chat.completion", "choices": [choice], "usage": _usage(solution)}


def _ending(solution: Solution) -> Delta:
    return {"answer": "; ".join(solution.answer) or None, "stop_reason": solution.trajectory.stop_reason}


def _finish(solution: Solution) -> str:
    return "length" if solution.trajectory.stop_reason in _OUT_OF_ROOM else "stop"


def _usage(solution: Solution) -> dict[str, int]:
    """Returns the counts of tokens, in OpenAI's format.

    The prompt's tokens include the pictures that the tools sent back.
    """
    tokens = solution.trajectory.tokens
    return {
        "prompt_tokens": len(tokens.ids) - tokens.sampled,
        "completion_tokens": tokens.sampled,
        "total_tokens": len(tokens.ids),
    }
