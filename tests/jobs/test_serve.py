"""`serve` in this process, with the official client."""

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

from metareason_rl import Picture, Solver, UserError
from metareason_rl.geometry.tool_calls import format_call
from tests.jobs.processes import wait_for
from tests.jobs.served import TURNS, Script, asking, chat, data_url, in_hand, serving
from tests.jobs.served import picture as picture
from tests.jobs.served import settings as settings
from tests.jobs.served import url as url
from tests.support import scribble

pytestmark = pytest.mark.slow


def test_the_client_gets_the_same_solution_and_drawing_streamed_or_not(url, picture, home):
    request, cached = asking("Find the area of ABC.", data_url(picture)), set(home.glob("cache/figures/*"))
    whole = chat(url).chat.completions.create(**request)
    message = whole.choices[0].message
    assert (message.content, message.answer, message.solver_path) == ("\n".join(TURNS), "12", "digitised_figure")
    drawn = Picture(base64.b64decode(message.pictures[0].partition(",")[2])).open()
    assert (255, 0, 0) in {colour for _, colour in drawn.getcolors(1 << 20)}

    options = {"stream_options": {"include_usage": True}, "extra_body": {"pictures": True}}
    *chunks, last = chat(url).chat.completions.create(**request, stream=True, **options)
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
        ({"messages": [{"role": "assistant", "content": "Hi"}]}, 400, "must be the user's"),
        ({"messages": [{"role": "robot", "content": "Hi"}]}, 400, "messages.0.role"),
        (asking("Find x.") | {"tool_choice": "required"}, 400, "tool_choice"),
        (asking("Find x.") | {"n": 1000}, 400, "n: "),
        (b"{", 400, "Invalid JSON"),
        (b"[" * 100_000, 400, "Invalid JSON"),
        (b" " * (21 << 20), 413, "at most 20 MB"),
    ],
    ids=range(15),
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
    with serving(settings, "sesame") as (guarded, _):
        assert chat(guarded, "sesame").models.list().data
        with pytest.raises(openai.AuthenticationError):
            chat(guarded).chat.completions.create(**asking("Find x."))


def ask(url, request, **more):
    return chat(url).chat.completions.create(**request, **more)


def test_with_no_tool_choice_the_model_has_no_tools(url, picture):
    message = (
        ask(url, asking("Find the area of ABC.", data_url(picture)), tool_choice="none", max_tokens=400)
        .choices[0]
        .message
    )
    assert (message.solver_path, message.pictures) == ("text_only", [])
    assert not any(call["ok"] for call in message.calls)
    assert "<|im_start|>tools" not in Script.prompt


def test_a_requests_limit_counts_only_sampled_tokens(url, picture):
    request = asking("Find the area of ABC.", data_url(picture))
    needed = ask(url, request).usage.completion_tokens
    enough, short = (ask(url, request, max_tokens=limit) for limit in (needed, needed - 1))
    assert (enough.choices[0].message.answer, enough.choices[0].finish_reason) == ("12", "stop")
    assert (short.usage.completion_tokens, short.choices[0].finish_reason) == (needed - 1, "length")


def test_the_official_helper_adds_up_a_stream_of_several_calls_and_choices(url, picture, monkeypatch):
    second = format_call("draw_segment", {"start": "A", "end": "Z"})
    monkeypatch.setattr(Script, "turns", [TURNS[0], second, TURNS[1]])
    with chat(url).chat.completions.stream(**asking("Find the area of ABC.", data_url(picture)), n=2) as stream:
        choices = stream.get_final_completion().choices
    assert [[call["ok"] for call in choice.message.calls] for choice in choices] == [[True, False]] * 2
    assert [choice.message.answer for choice in choices] == ["12", "12"]


def test_a_stream_has_no_long_line_unless_pictures_are_asked_for(url, picture):
    request = asking("Find the area of ABC.", data_url(picture)) | {"stream": True}
    assert max(map(len, httpx.post(f"{url}/v1/chat/completions", json=request, timeout=60).text.splitlines())) < 1000


def test_what_chat_programs_and_harnesses_send_works(url, picture):
    own, other = data_url(picture), scribble(0).data_url

    def pictures_shown():
        return Script.prompt.count("<|vision_start|>")

    def with_example(example, request):
        turns = [*example["messages"], {"role": "assistant", "content": "It is 7.", "tool_calls": None}]
        return request | {"messages": [{"role": "system", "content": "Be brief."}, *turns, *request["messages"]]}

    few_shot = ask(url, with_example(asking("An example.", other), asking("Find the area of ABC.", own)))
    assert (few_shot.choices[0].message.solver_path, pictures_shown()) == ("digitised_figure", 3)
    assert Script.prompt.index("An example.") < Script.prompt.index("It is 7.") < Script.prompt.index("Find the area")
    follow_up = ask(url, with_example(asking("Find AB.", own), asking("And the area of ABC?")))
    assert (follow_up.choices[0].message.answer, pictures_shown()) == ("12", 2)
    assert (ask(url, asking("Find ABC.", other, own)).choices[0].message.answer, pictures_shown()) == ("12", 3)

    bare = {
        "model": "any",
        "messages": [
            {"role": "user", "content": asking("", own.replace(";", ";charset=utf-8;"))["messages"][0]["content"][:1]}
        ],
    }
    eight = ask(url, bare, n=8)
    assert [(choice.index, choice.message.answer) for choice in eight.choices] == [(n, "12") for n in range(8)]
    assert eight.usage.completion_tokens == 8 * few_shot.usage.completion_tokens


@pytest.mark.parametrize(("stop", "expected"), [(" the height", "Let us draw"), (["nowhere", "<answer>"], None)])
def test_a_reply_ends_before_its_stop_text(url, picture, stop, expected):
    request, expected = (
        asking("Find the area of ABC.", data_url(picture)),
        expected or "\n".join(TURNS).partition("<answer>")[0],
    )
    [choice] = ask(url, request, stop=stop).choices
    assert (choice.message.content, choice.finish_reason) == (expected, "stop")
    assert (
        "".join(chunk.choices[0].delta.content or "" for chunk in ask(url, request, stop=stop, stream=True)) == expected
    )


def test_a_question_in_words_does_not_wait_for_pictures(settings, picture, monkeypatch):
    from metareason_rl.jobs.serving import requests

    free, save = threading.Event(), requests._saved
    monkeypatch.setattr(requests, "_saved", lambda *arguments: free.wait(60) and save(*arguments))
    with serving(settings, most=20) as (url, _), ThreadPoolExecutor(16) as clients:
        slow = [clients.submit(ask, url, asking("Find x.", data_url(picture)), max_tokens=1) for _ in range(16)]
        try:
            wait_for(lambda: in_hand(url) == 16, seconds=60)
            assert ask(url, asking("Find x."), max_tokens=1, timeout=50).choices
            assert not any(one.done() for one in slow)
        finally:
            free.set()


def test_a_server_that_is_stopped_ends_its_endless_requests_in_openais_format(settings, monkeypatch):
    from metareason_rl.jobs import serve

    monkeypatch.setattr(serve, "SECONDS_TO_FINISH", 1.5)
    with serving(settings) as (url, server), ThreadPoolExecutor(2) as clients:
        ask(url, asking("Find x."), max_tokens=1)
        monkeypatch.setattr(Script, "pause", 0.2)
        endless = asking("Count for ever.")
        whole, streamed = (
            clients.submit(ask, url, endless),
            clients.submit(lambda: list(ask(url, endless, stream=True))),
        )
        wait_for(lambda: in_hand(url) == 2, seconds=60)
        server.should_exit = True
        for reply in (whole, streamed):
            assert "The server stopped" in reply.exception().message
        assert whole.exception().status_code == 503


def test_a_port_is_taken_before_any_model_loads():
    from metareason_rl.jobs.serving.addresses import bound

    with bound("127.0.0.1", 0, False) as first, pytest.raises(UserError, match="cannot listen"):
        bound("127.0.0.1", first.getsockname()[1], False)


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
