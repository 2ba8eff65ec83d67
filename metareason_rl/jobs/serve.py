"""`metareason serve`: the policy and its tools behind OpenAI's chat protocol, with one page at the root."""

import asyncio
import ipaddress
import os
import socket

import uvicorn

from metareason_rl.config.schema import Config
from metareason_rl.console import say
from metareason_rl.jobs.serving.app import build
from metareason_rl.jobs.serving.reasoner import Reasoner
from rollouts.errors import UserError

KEY = "METAREASON_API_KEY"


def serve(config: Config, host: str, port: int, most: int) -> None:
    """Serves the model until it is stopped. `most` is the number of requests that may be in hand at once."""
    key = os.environ.get(KEY, "").strip()
    with _bound(host, port, bool(key)) as listener:
        address, port = listener.getsockname()[:2]
        url = f"http://{f'[{address}]' if ':' in address else address}:{port}"
        reasoner = Reasoner(config)

        async def run() -> None:
            try:
                say(f"model     {config.model.name}; engines: {config.rollout.workers}")
                await reasoner.start_all()
                listener.listen(2048)
                say(f"serving   {url}/v1, with a page at {url}/")
                settings = uvicorn.Config(build(reasoner, key, most), log_level="warning", timeout_graceful_shutdown=5)
                await uvicorn.Server(settings).serve([listener])
            finally:
                await reasoner.close()

        asyncio.run(run())


def _bound(host: str, port: int, has_key: bool) -> socket.socket:
    """Returns a socket that is bound to the address.

    Before any model starts, so that a port which is taken shows at once.
    """
    try:
        family, _, _, _, address = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)[0]
        if not (has_key or ipaddress.ip_address(address[0]).is_loopback):
            raise UserError(f"--host {host}: anyone on the network could use the model; set {KEY} first")
        listener = socket.socket(family)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, OverflowError) as error:
        raise UserError(f"cannot listen on {host}:{port}: {error}") from error
    return listener
