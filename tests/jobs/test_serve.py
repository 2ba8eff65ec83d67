"""`serve` in this process, with the official client. The model is a script, behind the real engine interface."""

import asyncio
import base64
import contextlib
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx
import openai
import pytest
from playwright.sync_api import expect

from metareason_rl import Picture, Solver, UserError
from metareason_rl.geometry.tool_calls import format_call
from metareason_rl.launch.settings import load_config
from rollouts.engines import Completion
from tests.jobs.browser import MARKUP, keep
from tests.jobs.processes import wait_for
from tests.metareason_rl.geometry.stand_ins import save_triangle

pytestmark = pytest.mark.slow
CALL = format_call(
    "draw_perpendicular_to_linear", {"point": "C", "linear": {"type": "line", "points": ["A", "B"]}, "name": "H"}
)
TURNS = [f"Let us draw the height ∠∠∠. {MARKUP}\n{CALL}", "It is 12.\n<answer>\\boxed{12}</answer>"]


class Script:
    """Says `TURNS`, going on from wherever a request's prompt ends. It never ends if the question says so."""

    started, requests, dying = 0, 0, False

    def __init__(self, spec, chat):
        Script.started, self.chat, self.dead = Script.started + 1, chat, False

    async def generate(self, request):
        await asyncio.sleep(0.01)
        Script.requests += 1
        if Script.dying:
            Script.dying, self.dead = False, True
        await self.ping()
        prompt = self.chat.tokenizer.decode(request.ids)
        turn = self.chat.reply("1" * 100_000 if "for ever" in prompt else TURNS["Drew" in prompt])
        done = request.ids[::-1].index(self.chat.tokenizer.convert_tokens_to_ids("<|im_start|>"))
        done -= len(self.chat.tokenizer.encode("assistant\n"))
        ids = tuple(turn[done : done + request.max_tokens])
        return Completion(request.ids, ids, (0.0,) * len(ids), 0)

    async def ping(self):
        if self.dead:
            raise RuntimeError("the engine is dead")

    def close(self):
        pass


@pytest.fixture(scope="module")
def settings(tiny_model):
    from rollouts import streaming_policy

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streaming_policy, "start_engine", Script)
        yield [f"model.name={tiny_model}", "rollout={gpus: 0, max_tokens: 20000, sandbox_workers: 1}"]


@contextlib.contextmanager
def serving(settings, key=""):
    import uvicorn

    from metareason_rl.jobs.serving.app import build
    from metareason_rl.jobs.serving.reasoner import Reasoner

    reasoner = Reasoner(load_config(None, settings, purpose="sample"))
    server = uvicorn.Server(uvicorn.Config(build(reasoner, key, 3), log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_for(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()
            reasoner.sandbox.close()


@pytest.fixture(scope="module")
def url(settings):
    with serving(settings) as address:
        yield address


@pytest.fixture(scope="module")
def picture(tmp_path_factory):
    return save_triangle(tmp_path_factory.mktemp("served") / "triangle.png")


def data_url(path):
    with open(path, "rb") as file:
        return Picture(file.read()).data_url


def asking(question, *pictures):
    parts = [{"type": "image_url", "image_url": {"url": one}} for one in pictures]
    return {"model": "any", "messages": [{"role": "user", "content": [*parts, {"type": "text", "text": question}]}]}


def chat(url, key="none"):
    return openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0)


def in_hand(url):
    return httpx.get(f"{url}/health").json()["requests"]


def test_the_client_gets_the_same_solution_and_drawing_streamed_or_not(url, picture, home):
    request, cached = asking("Find the area of ABC.", data_url(picture)), set(home.glob("cache/figures/*"))
    whole = chat(url).chat.completions.create(**request)
    message = whole.choices[0].message
    assert (message.content, message.answer, message.solver_path) == ("\n".join(TURNS), "12", "digitised_figure")
    drawn = Picture(base64.b64decode(message.pictures[0].partition(",")[2])).open()
    assert (255, 0, 0) in {colour for _, colour in drawn.getcolors(1 << 20)}

    *chunks, last = chat(url).chat.completions.create(**request, stream=True, stream_options={"include_usage": True})
    deltas = [chunk.choices[0].delta for chunk in chunks]
    assert "".join(delta.content or "" for delta in deltas) == message.content
    assert sum(bool(delta.content) for delta in deltas) > 4
    assert [one for delta in deltas for one in getattr(delta, "pictures", ())] == message.pictures
    assert (deltas[-1].answer, chunks[-1].choices[0].finish_reason, last.usage) == ("12", "stop", whole.usage)
    assert [model.id for model in chat(url).models.list()] == [whole.model]
    assert set(home.glob("cache/figures/*")) == cached


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (asking("Find x.", "http://127.0.0.1:1/p.png"), 400, "No address or path is opened"),
        (asking("Find x.", __file__), 400, "No address or path is opened"),
        (asking("Find x.", "data:image/png;base64,AAAA"), 400, "damaged"),
        (asking(" "), 400, "The question must have"),
        (asking("1" * 9000) | {"stream": True}, 400, "too long"),
        (asking("Find x.") | {"tools": [{"type": "function"}]}, 400, "tools is not supported"),
        (asking("Find x.") | {"temperature": "hot"}, 400, "temperature"),
        (asking("Find x.") | {"figure": {"points": {}}}, 400, "figure: points"),
        ({"messages": [{"role": "assistant", "content": "Hi"}]}, 400, "messages.0.role"),
        (b"{", 400, "Invalid JSON"),
        (b"[" * 100_000, 400, "Invalid JSON"),
        (b" " * (21 << 20), 413, "at most 20 MB"),
    ],
    ids=range(12),
)
def test_a_bad_request_is_refused_in_openais_format(url, body, status, words):
    content = body if isinstance(body, bytes) else json.dumps(body)
    response = httpx.post(f"{url}/v1/chat/completions", content=content, headers={"content-type": "application/json"})
    assert (response.status_code, set(response.json()["error"])) == (status, {"message", "type", "param", "code"})
    assert words in response.json()["error"]["message"]
    assert in_hand(url) == 0


@pytest.mark.parametrize("stream", [True, False])
def test_a_full_server_says_429_and_drops_the_work_of_clients_that_leave(url, stream):
    body = json.dumps(asking("Count for ever.") | {"stream": stream})
    head = "POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json"
    head += f"\r\ncontent-length: {len(body)}"
    with contextlib.ExitStack() as clients:
        for _ in range(3):
            client = clients.enter_context(socket.create_connection(("127.0.0.1", httpx.URL(url).port)))
            client.sendall(f"{head}\r\n\r\n{body}".encode())
        wait_for(lambda: in_hand(url) == 3, seconds=20)
        with pytest.raises(openai.RateLimitError):
            chat(url).chat.completions.create(**asking("Find x."))
        before = Script.requests
    wait_for(lambda: in_hand(url) == 0, seconds=20)
    assert Script.requests - before < 100


def test_an_engine_that_dies_is_replaced_and_the_request_goes_on(url, picture):
    chat(url).chat.completions.create(**asking("Find x."), max_tokens=1)
    before, Script.dying = Script.started, True
    reply = chat(url).chat.completions.create(**asking("Find the area of ABC.", data_url(picture)))
    assert (reply.choices[0].message.answer, Script.started) == ("12", before + 1)


def test_a_key_is_needed_if_one_is_set_and_beyond_loopback(url, settings, metareason):
    assert httpx.get(f"{url}/v1/models", headers={"host": "elsewhere.example"}).status_code == 403
    assert httpx.post(f"{url}/v1/chat/completions", content=json.dumps(asking("Find x."))).status_code == 415
    assert "set METAREASON_API_KEY first" in metareason("serve", "--host", "0.0.0.0", *settings, status=2)
    with serving(settings, "sesame") as guarded:
        assert chat(guarded, "sesame").models.list().data
        with pytest.raises(openai.AuthenticationError):
            chat(guarded).chat.completions.create(**asking("Find x."))


def test_the_page_shows_the_drawing_and_keeps_the_models_text_as_text(url, picture, page):
    page.goto(url)
    page.set_input_files("#file", picture)
    page.fill("#question", "Find the area of ABC.")
    expect(page.locator("#preview")).to_be_visible()
    page.click("button")
    expect(page.locator(".answer")).to_have_text("Answer: 12")
    assert [text.strip() for text in page.locator(".text").all_text_contents()] == TURNS
    assert (page.evaluate("window.ran"), page.locator("#work script, #work b").count()) == (None, 0)
    assert page.evaluate("[...document.querySelectorAll('#work img')].map(one => one.naturalWidth > 0)") == [True, True]
    keep(page, "served")


def test_a_solver_loads_once_and_sees_a_picture_that_was_written_over(settings, picture, tmp_path):
    from PIL import Image

    before, own = Script.started, tmp_path / "own.png"
    with Solver(settings=settings) as solver, ThreadPoolExecutor(3) as threads:
        Image.open(picture).save(own)
        solutions = list(threads.map(lambda _: solver.solve("Find the area of ABC.", own), range(3)))
        Image.open(picture).resize((300, 240)).save(own)
        later = solver.solve("Find the area of ABC.", own)
    assert ([one.answer for one in solutions], Script.started) == ([("12",)] * 3, before + 1)
    assert later.trajectory.prompt != solutions[0].trajectory.prompt
    assert replace(later.trajectory.problem, extra={}).image == str(own)
    with pytest.raises(UserError, match="closed"):
        solver.solve("Find x.")
