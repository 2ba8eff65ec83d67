"""The routes of the review page."""

import json
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, Literal

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import FileResponse, Response
from pydantic import BaseModel

from metareason_rl.jobs.reviewing.review_file import ReviewFile
from metareason_rl.jobs.serving.addresses import is_local
from rollouts.errors import UserError

_FILES = {"page.html": "text/html", "page.css": "text/css"} | dict.fromkeys(
    ("page.js", "edits.js", "overlay.js"), "text/javascript"
)
_HEADERS = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",  # The next review on this port has other pictures at the same addresses.
}


class Change(BaseModel):
    version: str
    action: Literal["accept", "reject", "correct", "undo"]
    figure: Any = None


def build(file: ReviewFile) -> FastAPI:
    """Returns the app that serves the page, and applies its changes to the file."""
    app, listed = FastAPI(openapi_url=None), set(file.order)

    def known(index: int) -> int:
        if index not in listed:
            raise HTTPException(404, "there is no such problem")
        return index

    @app.middleware("http")
    async def only_our_page(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        if refusal := _refusal(request):
            return _json({"detail": refusal}, 403)
        response = await answer(request)
        response.headers.update(_HEADERS)
        return response

    @app.exception_handler(UserError)
    @app.exception_handler(OSError)  # such as a full disk
    async def refused(_: Request, error: Exception) -> Response:
        return _json({"detail": str(error)}, 409)

    @app.get("/problems")
    def problems() -> Response:
        return _json({"file": str(file.path), "problems": file.listing()})

    @app.get("/problems/{index}")
    def problem(index: int) -> Response:
        return _json(file.entry(known(index)))

    @app.get("/problems/{index}/picture")
    def picture(index: int) -> Response:
        return Response(file.picture(known(index)).png, media_type="image/png")

    @app.post("/problems/{index}")
    def change(index: int, change: Change) -> Response:
        file.change(known(index), change.version, change.action, change.figure)
        return _json(file.entry(index))

    @app.get("/")
    @app.get("/{name}")
    def page(name: str = "page.html") -> Response:
        if name not in _FILES:
            raise HTTPException(404)
        return FileResponse(Path(__file__).with_name(name), media_type=_FILES[name])

    return app


def _refusal(request: Request) -> str | None:
    """Returns why a request cannot have come from our own page, or None if it may have."""
    if not is_local(request.url.hostname or ""):  # A web page can point a name of its own at us.
        return "the review answers only at localhost"
    if request.method == "GET":
        return None
    ours = f"http://{request.url.netloc}"
    if request.headers.get("origin", ours) != ours:
        return "only the review's own page may change the file"
    # Any web page can post a form to localhost, but not JSON.
    if not request.headers.get("content-type", "").lower().startswith("application/json"):
        return "send JSON, with the header Content-Type: application/json"
    return None


def _json(value: Any, status: int = 200) -> Response:
    """Returns a JSON response. In ASCII, since a question may hold half a character."""
    return Response(json.dumps(value), status, media_type="application/json")
