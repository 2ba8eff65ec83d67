"""Serves a trained `tiny` policy through vLLM: its accuracy beside `eval`, and five minutes under 64 clients.

    python benchmarks/serving.py MODEL [--seconds 300] [key=value ...]

The clients use the official `openai` package, half of them streaming, and an engine is killed halfway. `ratio` is the
requests answered a second by 64 clients, before that, over those by one.
"""

import argparse
import asyncio
import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean, median, quantiles
from typing import Any, NamedTuple

import openai
import psutil
from parts.local_cluster import free_port, title

from metareason_rl.data.problems import load_problems, write_problems
from metareason_rl.runs.directory import RunDirectory
from rollouts.messages import Picture
from rollouts.trajectory import Problem

COMMAND, CLIENTS = [sys.executable, "-m", "metareason_rl"], 64


class Outcome(NamedTuple):
    ended: float
    seconds: float
    result: str


@cache
def data_url(path: str) -> str:
    return Picture(Path(path).read_bytes()).data_url


async def ask(client: openai.AsyncOpenAI, problem: Problem, stream: bool = False) -> Outcome:
    content: list[Any] = [{"type": "text", "text": problem.question}]
    if problem.image:
        content.append({"type": "image_url", "image_url": {"url": data_url(problem.image)}})
    request = {"model": "tiny", "messages": [{"role": "user", "content": content}], "stream": stream}
    started = time.monotonic()
    try:
        reply = await client.chat.completions.create(**request, extra_body={"figure": problem.extra.get("figure")})
        last = ([chunk async for chunk in reply][-1] if stream else reply).choices[0]
        fields = last.delta if stream else last.message
        result = "right" if fields.answer == problem.answer else "wrong"
        result = "token limit" if fields.stop_reason == "token_limit" else result
    except openai.APIError as error:
        result = f"{type(error).__name__}: {error.message[:100]}"
    return Outcome(time.monotonic(), time.monotonic() - started, result)


async def load(client: openai.AsyncOpenAI, problems: list[Problem], clients: int, seconds: float) -> list[Outcome]:
    """Each client has its own connection, as separate users do, so that none waits in a shared pool."""
    connections = [client.copy(http_client=openai.DefaultAsyncHttpxClient()) for _ in range(clients)]
    outcomes, end = [], time.monotonic() + seconds

    async def one(number: int) -> None:
        rng = random.Random(number)
        while time.monotonic() < end:
            outcomes.append(await ask(connections[number], rng.choice(problems), stream=bool(number % 2)))

    await asyncio.gather(*map(one, range(clients)))
    return outcomes


def speed(outcomes: list[Outcome]) -> dict[str, float]:
    seconds = [one.seconds for one in outcomes]
    span = outcomes[-1].ended - min(one.ended - one.seconds for one in outcomes)
    return {"a second": len(outcomes) / span, "median": median(seconds), "p95": quantiles(seconds, n=20)[-1]}


async def measure(server: psutil.Popen, port: int, problems: list[Problem], seconds: float) -> dict[str, Any]:
    client = openai.AsyncOpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none", max_retries=0)
    while "Connection" in (await ask(client, problems[0])).result and server.poll() is None:  # noqa: ASYNC110
        await asyncio.sleep(1)
    slots = asyncio.Semaphore(CLIENTS)

    async def accuracy(own: list[Problem]) -> float:
        async def right(problem: Problem) -> bool:
            async with slots:
                return (await ask(client, problem)).result == "right"

        return fmean(await asyncio.gather(*map(right, own)))

    found: dict[str, Any] = {"served": await accuracy(problems)}
    found["served pictures"] = await accuracy([replace(one, extra={}) for one in problems[:100]])
    found["one client"] = speed(await load(client, problems, 1, 15))
    crowd, memory = asyncio.create_task(load(client, problems, CLIENTS, seconds)), []
    for tenth in range(1, 11):
        await asyncio.sleep(seconds / 10)
        family = [server, *server.children(recursive=True)]
        memory.append([server.memory_info().rss >> 20, sum(one.memory_info().rss for one in family) >> 20])
        if tenth == 5:
            killed = time.monotonic()
            next(one for one in family if "EngineCore" in title(one)).kill()
    outcomes = await crowd
    found |= {"64 clients": speed([one for one in outcomes if one.ended < killed]), "MB, server and all": memory}
    slowest = {one.result: one.seconds for one in sorted(outcomes, key=lambda one: one.seconds)}
    return found | {"results": Counter(one.result for one in outcomes), "slowest": slowest}


def evaluated(model: str, problems: list[Problem], folder: Path) -> list[float]:
    write_problems(problems, data := folder.with_suffix(".jsonl"))
    subprocess.run(
        [*COMMAND, "eval", data, f"model.name={model}", f"output_dir={folder}"], check=True, stdout=sys.stderr
    )
    return [RunDirectory(folder).read("summary")[f"eval/accuracy{end}"] for end in ("", "_low", "_high")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("settings", nargs="*")
    args, port = parser.parse_intermixed_args(), free_port()
    with tempfile.TemporaryDirectory() as name:
        data = Path(name, "problems.jsonl")
        subprocess.run(
            [*COMMAND, "data", "generate", "-n300", "--split=eval", "--config=tiny", "-o", data],
            check=True,
            stdout=sys.stderr,
        )
        problems = load_problems(str(data))
        server = psutil.Popen([*COMMAND, "serve", f"--port={port}", f"model.name={args.model}", *args.settings])
        try:
            found = {"eval": evaluated(args.model, problems, Path(name, "figures"))}
            found |= asyncio.run(measure(server, port, problems, args.seconds))
        finally:
            server.terminate()
            server.wait()
    print(json.dumps({"ratio": found["64 clients"]["a second"] / found["one client"]["a second"], **found}))


if __name__ == "__main__":
    main()
