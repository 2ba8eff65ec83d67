"""`metareason serve`: the policy and its tools behind OpenAI's chat protocol, with one page at the root."""

import asyncio
import os

import uvicorn

from metareason_rl.config.schema import Config
from metareason_rl.console import say
from metareason_rl.jobs.serving.addresses import KEY, bound
from metareason_rl.jobs.serving.app import build
from metareason_rl.jobs.serving.reasoner import Reasoner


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
                listener.listen(2048)
                say(f"serving   {url}/v1, with a page at {url}/")
                settings = uvicorn.Config(build(reasoner, key, most), log_level="warning", timeout_graceful_shutdown=5)
                await uvicorn.Server(settings).serve([listener])
            finally:
                await reasoner.close()

        asyncio.run(run())
