"""What makes vLLM's engine grow on a CPU? Each round loads weights and samples a batch, as a step of training does.

The rounds first repeat the largest batch, with new pictures and text, and then take batches of random shapes. The
engine's resident size is read after each fifth of a phase. `ratio` is its last size over the one before.
"""

import argparse
import asyncio
import json
import random
import tempfile
from contextlib import closing
from pathlib import Path

import psutil
from parts.local_cluster import family, title
from PIL import Image

from metareason_rl.launch.learner_specs import grpo_spec
from metareason_rl.launch.models import base_model
from metareason_rl.launch.settings import load_config
from rollouts.engines import EngineSpec, start_engine
from rollouts.environment import Opening
from rollouts.messages import Message, Picture
from rollouts.policy import Sampling, TokenPolicy
from rollouts.transcript import ChatFormat

EPISODES, DIGITS = 32, 120


async def measure(rounds: int, folder: Path) -> dict[str, list[int]]:
    from metareason_rl.learner.grpo import GRPOLearner
    from metareason_rl.learner.publishing import publish

    model, rng = str(base_model(load_config("tiny"))), random.Random(0)
    weights = publish(GRPOLearner(grpo_spec(load_config("tiny"), str(model))), 0, folder).result()
    chat = ChatFormat.load(model)

    async def episode(digits: int) -> None:
        picture = Picture.of(Image.frombytes("RGB", (96, 96), rng.randbytes(3 * 96 * 96)))
        opening = Opening((Message("user", (picture, "".join(rng.choices("123456789", k=digits)))),))
        await TokenPolicy(engine, chat, 2048).converse(opening, Sampling(1, 2)).reply()

    phases = {
        "one shape": (rounds // 4, lambda: [DIGITS] * EPISODES),
        "random shapes": (rounds, lambda: rng.choices(range(10, DIGITS), k=rng.randint(1, EPISODES))),
    }
    sizes: dict[str, list[int]] = {name: [] for name in phases}
    with closing(start_engine(EngineSpec("vllm", model, 2048, 128), chat)) as engine:
        [process] = [one for one in family(psutil.Process()) if "EngineCore" in title(one)]
        for name, (count, batch) in phases.items():
            for _ in range(5):
                for _ in range(count // 5):
                    await engine.load(weights)
                    await asyncio.gather(*map(episode, batch()))
                sizes[name].append(process.memory_info().rss >> 20)
    return sizes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1000, help="of random shapes")
    with tempfile.TemporaryDirectory() as folder:
        sizes = asyncio.run(measure(parser.parse_args().rounds, Path(folder)))
    *_, before, last = sizes["random shapes"]
    print(json.dumps({"ratio": round(last / before, 3), **sizes}))


if __name__ == "__main__":
    main()
