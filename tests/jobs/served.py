"""`serve` in this process. The model is a script, behind the real engine interface."""

import asyncio
import contextlib
import socket
import threading

import httpx
import openai
import pytest

from metareason_rl import Picture
from metareason_rl.geometry.tool_calls import format_call
from metareason_rl.launch.settings import load_config
from rollouts.engines import Completion
from tests.jobs.browser import MARKUP
from tests.jobs.processes import wait_for
from tests.metareason_rl.geometry.stand_ins import save_triangle

CALL = format_call(
    "draw_perpendicular_to_linear", {"point": "C", "linear": {"type": "line", "points": ["A", "B"]}, "name": "H"}
)
TURNS = [f"Let us draw the height ∠∠∠. {MARKUP}\n{CALL}", "It is $\\frac{24}{2}$.\n<answer>\\boxed{12}</answer>"]


class Script:
    """Says `TURNS`, going on from wherever a request's prompt ends. It never ends if the question says so."""

    started, requests, dying, prompt = 0, 0, False, ""
    turns, pause = None, 0.01
    """`turns` are said in order, whatever comes of them."""

    def __init__(self, spec, chat):
        Script.started, self.chat, self.dead = Script.started + 1, chat, False

    async def generate(self, request):
        await asyncio.sleep(Script.pause)
        Script.requests += 1
        if Script.dying:
            Script.dying, self.dead = False, True
        await self.ping()
        prompt = Script.prompt = self.chat.tokenizer.decode(request.ids)
        text = Script.turns[prompt.count("<|im_start|>tool\n")] if Script.turns else TURNS["Drew" in prompt]
        turn = self.chat.reply("1" * 100_000 if "for ever" in prompt else text)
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
def serving(settings, key="", most=3):
    from metareason_rl.jobs.serve import Server
    from metareason_rl.jobs.serving.in_hand import RequestsInHand
    from metareason_rl.jobs.serving.reasoner import Reasoner

    reasoner = Reasoner(load_config(None, settings, purpose="sample"))
    server = Server(RequestsInHand(reasoner, most), key)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_for(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}", server
        finally:
            server.should_exit = True
            thread.join()
            reasoner.close_sandboxes()


@pytest.fixture(scope="module")
def url(settings):
    with serving(settings) as (address, _):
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
