"""An OpenAI-compatible server on loopback, which answers as a handler function says."""

import contextlib
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Request:
    path: str
    key: str
    body: dict
    headers: dict = field(default_factory=dict)

    def _parts(self):
        content = self.body["messages"][-1]["content"]
        return [{"text": content}] if isinstance(content, str) else content

    @property
    def text(self):
        """The text of the last message."""
        return "".join(part.get("text", "") for part in self._parts())

    @property
    def pictures(self):
        """The data URLs in the last message."""
        return [part["image_url"]["url"] for part in self._parts() if "image_url" in part]


@dataclass(frozen=True)
class Response:
    """`body` is sent as it is if it is bytes, and otherwise as JSON. The default header makes retries quick."""

    status: int = 200
    body: object = b""
    headers: dict = field(default_factory=lambda: {"retry-after-ms": "1"})


def completion(text, finish_reason="stop", tokens=5):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}
    usage = {"prompt_tokens": 1, "completion_tokens": tokens, "total_tokens": tokens + 1}
    return Response(200, {"id": "mock", "object": "chat.completion", "choices": [choice], "usage": usage})


def failure(status, message="something went wrong"):
    return Response(status, {"error": {"message": message}})


def verdict(right):
    return json.dumps({"verdict": "right" if right else "wrong"})


class MockEndpoint(ThreadingHTTPServer):
    """`with MockEndpoint(handler) as endpoint:` serves at `endpoint.url` and records `endpoint.requests`.

    `handler(request)` returns the model's text or a `Response`; None leaves the request unanswered. Each request has
    a thread of its own, and `endpoint.handler` may be replaced at any time.
    """

    request_queue_size = 256

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), _Exchange)
        self.handler, self.requests, self.closing = handler, [], threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Exchange(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        request = Request(
            self.path, self.headers.get("authorization", "").removeprefix("Bearer "), body, dict(self.headers)
        )
        self.server.requests.append(request)
        response = self.server.handler(request)
        if response is None:
            self.server.closing.wait()
            return
        response = completion(response) if isinstance(response, str) else response
        data = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        with contextlib.suppress(ConnectionError):  # the client may have given up
            self.send_response(response.status)
            for name, value in ({"content-type": "application/json"} | response.headers).items():
                self.send_header(name, value)
            self.send_header("content-length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass
