"""The life of a request: it is admitted, read and solved, and answered whole or as a stream."""

import asyncio
import json
import logging
import tempfile
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from fastapi import Request
from fastapi.responses import Response, StreamingResponse
from starlette.requests import ClientDisconnect

from metareason_rl.console import scrubbed
from metareason_rl.jobs.serving.page.events import PageReply
from metareason_rl.jobs.serving.question import Question
from metareason_rl.jobs.serving.reasoner import Reasoner, Solution
from metareason_rl.jobs.serving.replies import ChatReply, Event
from metareason_rl.jobs.serving.requests import MOST_BYTES, Chat, Refused, parse, question_of
from rollouts.errors import BadProblem, RunError, UserError, describe
from rollouts.fleet import ProblemFailed
from rollouts.policy import PromptTooLong, Unavailable

Reply = ChatReply | PageReply
Solving = asyncio.Task[list[Solution] | Refused]

_SECONDS_TO_SEND = 60
_SMALL_BODY = 1 << 18

logger = logging.getLogger(__name__)


class RequestsInHand:
    def __init__(self, reasoner: Reasoner, most: int) -> None:
        self.reasoner, self._most = reasoner, most
        self._requests: dict[Request, Solving | None] = {}
        self._ending = False
        # Pictures are decoded on threads of their own, so that a request without one never queues behind them.
        self._decoders = ThreadPoolExecutor(2, thread_name_prefix="pictures")

    def __len__(self) -> int:
        return len(self._requests)

    def end_all(self) -> None:
        """Ends every request with an error in OpenAI's format, since the server is stopping."""
        self._ending = True
        for solving in filter(None, self._requests.values()):
            solving.cancel()

    async def answer(self, request: Request, new_reply: Callable[[Chat], Reply]) -> Response:
        if len(self) >= self._most:
            message = f"The server has {self._most} requests in hand; try again soon"
            raise Refused(429, message, code="rate_limit_exceeded")
        self._requests[request] = None
        try:
            body = await _body(request)
            chat = parse(body) if len(body) < _SMALL_BODY else await self._apart(parse, body)
        except BaseException:
            del self._requests[request]
            raise
        reply = new_reply(chat)
        solving = self._requests[request] = asyncio.create_task(self._solved(chat, reply))
        watching = asyncio.ensure_future(request.receive())  # All that is left to receive is that the client has gone.
        watching.add_done_callback(lambda _: solving.cancel())

        def release(_: object) -> None:
            del self._requests[request]
            watching.cancel()
            reply.events.put_nowait(None)

        solving.add_done_callback(release)
        if self._ending:
            solving.cancel()
        if isinstance(reply, ChatReply) and not chat.stream:
            return as_json(reply.whole([event async for event in _events(reply)], _result(solving)))
        if not (first := await reply.events.get()):  # It failed before it began, so the error can have its status.
            _result(solving)
        return StreamingResponse(_stream(reply, first, solving), media_type="text/event-stream")

    async def _apart(self, work: Callable[..., Any], *arguments: Any) -> Any:
        return await asyncio.wrap_future(self._decoders.submit(work, *arguments))

    async def _solved(self, chat: Chat, reply: Reply) -> list[Solution] | Refused:
        config = self.reasoner.config
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            reading = chat, Path(folder), config.geometry.max_picture_size
            try:
                question: Question = (
                    await self._apart(question_of, *reading) if chat.has_pictures else question_of(*reading)
                )
                return await self.reasoner.solve(question, chat.sampling(config.eval_sampling), reply.listeners)
            except Refused as error:
                return error
            except PromptTooLong as error:
                return Refused(400, f"The problem is too long: {error}", "messages", "context_length_exceeded")
            except (BadProblem, UserError) as error:
                return Refused(400, str(error).replace(f"{folder}/", ""), "messages")
            except Exception as error:
                logger.exception("A request failed")
                status = 503 if isinstance(error, Unavailable | ProblemFailed | RunError) else 500
                return Refused(status, scrubbed(f"The problem could not be solved: {describe(error)}"))


async def _body(request: Request) -> bytes:
    too_large = Refused(413, f"A request may have at most {MOST_BYTES >> 20} MB")
    if int(request.headers.get("content-length", 0)) > MOST_BYTES:
        raise too_large
    # Any web page can post a form to localhost, but not JSON.
    if not request.headers.get("content-type", "").lower().startswith("application/json"):
        raise Refused(415, "Send JSON, with the header Content-Type: application/json")
    body = bytearray()
    try:
        async with asyncio.timeout(_SECONDS_TO_SEND):
            async for piece in request.stream():
                body += piece
                if len(body) > MOST_BYTES:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise Refused(408, f"The request did not arrive within {_SECONDS_TO_SEND} s") from None
    return bytes(body)


def _result(solving: Solving) -> list[Solution]:
    """Returns the solutions of a request that has ended, or raises why there are none."""
    if solving.cancelled():  # If its client has left, no one reads this.
        raise Refused(503, "The server stopped before the problem was solved; try again")
    if isinstance(result := solving.result(), Refused):
        raise result
    return result


async def _events(reply: Reply) -> AsyncIterator[Event]:
    while event := await reply.events.get():
        yield event


async def _stream(reply: Reply, first: Event | None, solving: Solving) -> AsyncIterator[str]:
    try:
        yield _line(first)
        async for event in _events(reply):
            yield _line(event)
        for event in reply.last_events(_result(solving)):
            yield _line(event)
    except Refused as error:
        yield _line(error.body)
    finally:
        solving.cancel()
    yield "data: [DONE]\n\n"


def _line(event: Event | None) -> str:
    return f"data: {json.dumps(event)}\n\n"


def as_json(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """Returns a JSON response. In ASCII, since a model can write half a character."""
    return Response(json.dumps(value), status, headers, "application/json")
