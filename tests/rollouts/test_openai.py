import logging
import socket
import traceback

import pytest

from rollouts.endpoint import Endpoint
from rollouts.errors import RunError, UserError
from rollouts.helper_model import ServedModel
from rollouts.messages import Message
from rollouts.policy import PromptTooLong, Reply, Sampling, Unavailable
from rollouts.trajectory import StopReason
from tests.mock_endpoint import MockEndpoint, Response, completion, failure

KEY = "made-up-key-0123456789"


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("MOCK_KEY", KEY + "\n")


async def ask(url, timeout=30, retries=2):
    model = ServedModel(Endpoint(url, "marker", "MOCK_KEY", timeout, retries))
    return await model.ask([Message("user", ("Hello",))], Sampling())


async def test_rate_limits_are_retried():
    replies = [failure(429), failure(429), completion("Hel", "length")]
    with MockEndpoint(lambda _: replies.pop(0)) as endpoint:
        assert await ask(endpoint.url) == Reply("Hel", StopReason.TOKEN_LIMIT)
    assert [(r.path, r.key, r.text) for r in endpoint.requests] == [("/v1/chat/completions", KEY, "Hello")] * 3


@pytest.mark.parametrize("status", [429, 500, 503])
async def test_a_lasting_failure_is_an_outage(status):
    with MockEndpoint(lambda _: failure(status)) as endpoint, pytest.raises(Unavailable, match=str(status)):
        await ask(endpoint.url)
    assert len(endpoint.requests) == 3


async def test_silence_is_an_outage():
    with MockEndpoint(lambda _: None) as endpoint, pytest.raises(Unavailable, match="timed out"):
        await ask(endpoint.url, timeout=0.2, retries=0)


async def test_a_refused_connection_is_an_outage():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
    with pytest.raises(Unavailable, match=r"marker gave no reply.*Connection"):
        await ask(f"http://127.0.0.1:{port}/v1", retries=0)


@pytest.mark.parametrize(
    "response",
    [
        Response(200, b"<html>", {"content-type": "text/html"}),
        *(
            Response(200, body)
            for body in (b"{", b"\xff\xfe\xfd", b"", None, [], {}, {"choices": []}, {"choices": [{}]})
        ),
        completion(7),
        completion("x", tokens=float("nan")),
    ],
)
async def test_nonsense_is_an_outage(response):
    with MockEndpoint(lambda _: response) as endpoint, pytest.raises(Unavailable, match="not a chat completion"):
        await ask(endpoint.url)


@pytest.mark.parametrize(
    ("status", "message", "error"),
    [
        (400, "This model's maximum context length is 4096 tokens.", PromptTooLong),
        (400, "The decoder prompt (length 9000) is longer than the maximum model length of 4096.", PromptTooLong),
        (413, "Payload Too Large", PromptTooLong),
        (400, "max_tokens is too large: 32. This model supports at most 16 completion tokens.", RunError),
        (400, "Images are not supported in this context.", RunError),
        (404, "The model `marker` does not exist.", RunError),
    ],
)
async def test_only_a_long_prompt_is_the_prompts_fault(status, message, error):
    with MockEndpoint(lambda _: failure(status, message)) as endpoint, pytest.raises(error):
        await ask(endpoint.url)
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize(("status", "error"), [(401, RunError), (413, PromptTooLong), (500, Unavailable)])
async def test_an_echoed_key_is_in_no_message_or_log(status, error, caplog):
    caplog.set_level(logging.DEBUG)
    with MockEndpoint(lambda r: failure(status, f"Bad key {r.key}")) as endpoint, pytest.raises(error) as raised:
        await ask(endpoint.url)
    shown = "".join(traceback.format_exception(raised.value)) + caplog.text
    assert "Bad key ***" in shown
    assert KEY not in shown
    assert ("MOCK_KEY" in str(raised.value)) == (status == 401)


async def test_a_key_echoed_as_the_reply_is_hidden():
    with MockEndpoint(lambda request: f"Bad key {request.key}") as endpoint:
        assert (await ask(endpoint.url)).text == "Bad key ***"


async def test_a_key_that_is_missing_or_cannot_be_sent_is_named(monkeypatch):
    with MockEndpoint(lambda _: failure(401)) as endpoint:
        monkeypatch.setenv("MOCK_KEY", "first\nsecond")
        with pytest.raises(UserError, match="MOCK_KEY holds a line break"):
            await ask(endpoint.url)
        monkeypatch.delenv("MOCK_KEY")
        with pytest.raises(RunError, match="MOCK_KEY, which is not set"):
            await ask(endpoint.url)
