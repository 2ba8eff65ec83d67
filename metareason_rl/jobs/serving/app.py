"""The server's routes, and who may use them."""

import asyncio
import hmac
from pathlib import Path

from fastapi import Depends, FastAPI, Request
from fastapi.responses import HTMLResponse, Response
from starlette.exceptions import HTTPException

from metareason_rl.console import scrubbed
from metareason_rl.jobs.serving.addresses import is_local
from metareason_rl.jobs.serving.in_hand import RequestsInHand, as_json
from metareason_rl.jobs.serving.page import page
from metareason_rl.jobs.serving.page.events import PageReply
from metareason_rl.jobs.serving.page.examples import solved_examples
from metareason_rl.jobs.serving.replies import ChatReply
from metareason_rl.jobs.serving.requests import Refused
from rollouts.errors import RunError, describe
from rollouts.fleet import ProblemFailed
from rollouts.policy import Unavailable


def build(in_hand: RequestsInHand, key: str) -> FastAPI:
    app, name = FastAPI(openapi_url=None), _name_of(in_hand.reasoner.config.model.name)
    examples: asyncio.Future[list[dict[str, str]]] | None = None

    async def admitted(request: Request) -> None:
        given = request.headers.get("authorization", "").partition(" ")[2].strip()
        if key and not hmac.compare_digest(given.encode("latin-1"), key.encode()):
            raise Refused(401, "The API key is missing or wrong", code="invalid_api_key")
        if not key and not is_local(request.url.hostname or ""):  # A web page can point a name of its own at us.
            raise Refused(403, "Without METAREASON_API_KEY, the server answers only at localhost")

    @app.exception_handler(Refused)
    async def refused(_: Request, error: Refused) -> Response:
        return as_json(error.body, error.status, {"retry-after": "1"} if error.status == 429 else None)

    @app.exception_handler(HTTPException)
    async def unknown(_: Request, error: HTTPException) -> Response:
        return as_json(Refused(error.status_code, error.detail).body, error.status_code)

    @app.get("/")
    async def root() -> Response:
        return HTMLResponse(page())

    @app.get("/health")
    async def health() -> Response:
        return as_json({"requests": len(in_hand)})

    @app.get("/v1/models", dependencies=[Depends(admitted)])
    async def models() -> Response:
        model = {"id": name, "object": "model", "created": 0, "owned_by": "metareason"}
        return as_json({"object": "list", "data": [model]})

    @app.post("/v1/chat/completions", dependencies=[Depends(admitted)])
    async def complete(request: Request) -> Response:
        return await in_hand.answer(request, lambda chat: ChatReply(name, chat))

    @app.post("/page/solution", dependencies=[Depends(admitted)])
    async def solution(request: Request) -> Response:
        return await in_hand.answer(request, lambda chat: PageReply())

    @app.get("/page/examples", dependencies=[Depends(admitted)])
    async def page_examples() -> Response:
        nonlocal examples
        # They are solved when the page is first opened, and again only if that failed.
        if examples is None or (examples.done() and examples.exception()):
            examples = asyncio.ensure_future(solved_examples(in_hand.reasoner))
        try:
            return as_json(await asyncio.shield(examples))
        except (Unavailable, ProblemFailed, RunError) as error:
            raise Refused(503, scrubbed(f"No example could be tried: {describe(error)}")) from error

    return app


def _name_of(model: str) -> str:
    """Returns the name under which the model is served. Of a folder, that is its last two parts."""
    return "/".join(Path(model).parts[-2:])
