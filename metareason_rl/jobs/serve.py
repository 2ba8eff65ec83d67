"""`metareason serve`: the policy and its tools behind OpenAI's chat protocol, with one page at the root."""

import asyncio
import os
import socket

import uvicorn

from metareason_rl.config.schema import Config
from metareason_rl.console import say
from metareason_rl.jobs.serving.addresses import KEY, bound
from metareason_rl.jobs.serving.app import build
from metareason_rl.jobs.serving.in_hand import RequestsInHand
from metareason_rl.jobs.serving.reasoner import Reasoner

SECONDS_TO_FINISH = 25
"""For the requests in hand when the server is asked to stop. Kubernetes waits 30 before it kills."""


class Server(uvicorn.Server):
    def __init__(self, in_hand: RequestsInHand, key: str) -> None:
        settings = uvicorn.Config(
            build(in_hand, key), log_level="warning", timeout_graceful_shutdown=SECONDS_TO_FINISH + 3
        )
        super().__init__(settings)
        self._in_hand = in_hand

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Lets the requests in hand finish, and gives an error to those that take too long."""
        if self._in_hand:
            say(f"stopping. The {len(self._in_hand)} requests in hand have {SECONDS_TO_FINISH} s to finish")
        asyncio.get_running_loop().call_later(SECONDS_TO_FINISH, self._in_hand.end_all)
        await super().shutdown(sockets)


def serve(config: Config, host: str, port: int, most: int) -> None:
    """Serves the model until it is stopped. `most` is the number of requests that may be in hand at once."""
    key = os.environ.get(KEY, "").strip()
    with bound(host, port, bool(key)) as listener:
        address, port = listener.getsockname()[:2]
        url = f"http://{f'[{address}]' if ':' in address else address}:{port}"
        reasoner = Reasoner(config)

        async def run() -> None:
            try:
                say(f"model     {config.model.name}; engines: {config.rollout.workers}")
                await reasoner.start_all()
                say(f"serving   {url}/v1, with a page at {url}/")
                await Server(RequestsInHand(reasoner, most), key).serve([listener])
            finally:
                await reasoner.close()

        asyncio.run(run())
