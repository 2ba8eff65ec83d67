"""The routes, and the life of one request."""

import asyncio
import hmac
import json
import logging
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.responses import HTMLResponse, Response, StreamingResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from metareason_rl.console import scrubbed
from metareason_rl.jobs.serving.addresses import is_local
from metareason_rl.jobs.serving.reasoner import Reasoner, Solution
from metareason_rl.jobs.serving.replies import Delta, Reply
from metareason_rl.jobs.serving.requests import MOST_BYTES, Chat, Refused, read
from rollouts.errors import BadProblem, RunError, UserError, describe
from rollouts.fleet import ProblemFailed
from rollouts.policy import PromptTooLong, Unavailable
from rollouts.trajectory import Problem

_PAGE = Path(__file__).with_name("page.html")
_POLICY = "default-src 'none'; img-src data:; connect-src 'self'; style-src 'unsafe-inline'; script-src 'unsafe-inline'"
_SECONDS_TO_SEND = 60
logger = logging.getLogger(__name__)


def build(reasoner: Reasoner, key: str, most: int) -> FastAPI:
    app, name = FastAPI(openapi_url=None), _name_of(reasoner.config.model.name)
    in_hand: set[object] = set()

    async def admitted(request: Request) -> None:
        given = request.headers.get("authorization", "").partition(" ")[2].strip()
        if key and not hmac.compare_digest(given.encode("latin-1"), key.encode()):
            raise Refused(401, "The API key is missing or wrong", code="invalid_api_key")
        if not key and not is_local(request.url.hostname or ""):  # A web page can point a name of its own at us.
            raise Refused(403, "Without METAREASON_API_KEY, the server answers only at localhost")

    @app.exception_handler(Refused)
    async def refused(_: Request, error: Refused) -> Response:
        return _json(error.body, error.status, {"retry-after": "1"} if error.status == 429 else None)

    @app.exception_handler(HTTPException)
    async def unknown(_: Request, error: HTTPException) -> Response:
        return _json(Refused(error.status_code, error.detail).body, error.status_code)

    @app.get("/")
    async def page() -> Response:
        return HTMLResponse(_PAGE.read_bytes(), headers={"content-security-policy": _POLICY})

    @app.get("/health")
    async def health() -> Response:
        return _json({"requests": len(in_hand)})

    @app.get("/v1/models", dependencies=[Depends(admitted)])
    async def models() -> Response:
        return _json(
            {"object": "list", "data": [{"id": name, "object": "model", "created": 0, "owned_by": "metareason"}]}
        )

    @app.post("/v1/chat/completions", dependencies=[Depends(admitted)])
    async def complete(request: Request) -> Response:
        if len(in_hand) >= most:
            raise Refused(429, f"The server has {most} requests in hand; try again soon", code="rate_limit_exceeded")
        in_hand.add(request)
        folder = tempfile.TemporaryDirectory()

        def release(_: object = None) -> None:
            in_hand.discard(request)
            folder.cleanup()

        try:
            chat, problem = await asyncio.to_thread(read, await _body(request), Path(folder.name))
        except BaseException:
            release()
            raise
        reply = Reply(name, bool(chat.stream))
        solving = asyncio.create_task(_solved(reasoner, chat, problem, reply))
        watching = asyncio.ensure_future(request.receive())  # All that is left to receive is that the client has gone.
        watching.add_done_callback(lambda _: solving.cancel())
        for done in release, lambda _: watching.cancel(), lambda _: reply.deltas.put_nowait(None):
            solving.add_done_callback(done)
        if chat.stream and (first := await reply.deltas.get()):
            return StreamingResponse(_events(chat, reply, first, solving), media_type="text/event-stream")
        deltas = [] if chat.stream else [delta async for delta in _deltas(reply)]
        return _json(reply.whole(deltas, _result(solving)))

    return app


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


async def _solved(reasoner: Reasoner, chat: Chat, problem: Problem, reply: Reply) -> Solution | Refused:
    try:
        return await reasoner.solve(problem, chat.sampling(reasoner.config.eval_sampling), reply)
    except PromptTooLong as error:
        return Refused(400, f"The problem is too long: {error}", "messages", "context_length_exceeded")
    except (BadProblem, UserError) as error:
        return Refused(400, str(error).replace(str(problem.image), "the picture"), "messages")
    except Exception as error:
        logger.exception("A request failed")
        unavailable = isinstance(error, Unavailable | ProblemFailed | RunError)
        return Refused(503 if unavailable else 500, scrubbed(f"The problem could not be solved: {describe(error)}"))


def _result(solving: asyncio.Task[Solution | Refused]) -> Solution:
    result = Refused(503, "The request was cancelled") if solving.cancelled() else solving.result()
    if isinstance(result, Refused):
        raise result
    return result


async def _deltas(reply: Reply) -> AsyncIterator[Delta]:
    while delta := await reply.deltas.get():
        yield delta


async def _events(
    chat: Chat, reply: Reply, first: Delta, solving: asyncio.Task[Solution | Refused]
) -> AsyncIterator[str]:
    try:
        yield f"data: {json.dumps(reply.chunk(first))}\n\n"
        async for delta in _deltas(reply):
            yield f"data: {json.dumps(reply.chunk(delta))}\n\n"
        for chunk in reply.last_chunks(_result(solving), bool((chat.stream_options or {}).get("include_usage"))):
            yield f"data: {json.dumps(chunk)}\n\n"
    except Refused as error:
        yield f"data: {json.dumps(error.body)}\n\n"
    finally:
        solving.cancel()
    yield "data: [DONE]\n\n"


def _json(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """Returns a JSON response. In ASCII, since a model can write half a character."""
    return Response(json.dumps(value), status, headers, "application/json")


def _name_of(model: str) -> str:
    """Returns the name under which the model is served.

    Of a folder, only its last two parts, such as `my-run/final`.
    """
    return "/".join(Path(model).parts[-2:])
