"""A simulation of overlap and scaling: the real pool, fleet and schedule, with engines and a learner that only wait.

It runs on the real clock in one process, so the pool's own work counts and Ray's does not. An engine serves a fixed
number of episodes at once, each at a fixed time a token, and stands still while it loads weights. Lengths are
log-normal, and those of a group are alike. The learner's time is in proportion to the batch's tokens, and is on average
that of the engines, as on a cluster that is well balanced. The ideal is the time of the busier of the two.
"""

import asyncio
import json
import random
import sys
import time
from statistics import fmean

from metareason_rl.launch.settings import load_config
from rollouts.fleet import Fleet
from rollouts.policy import Sampling
from rollouts.pool import Pool, PoolSpec
from rollouts.sampler import Shuffled
from rollouts.schedule import Cursor
from rollouts.trajectory import Group, Problem, Score, StopReason, Tokens, Trajectory
from rollouts.weights import Weights

GROUP, SLOTS, GROUPS_A_WORKER, STEPS = 8, 32, 16, 30
MAX_TOKENS, TOKEN_SECONDS, LOAD_SECONDS = 4096, 2e-4, 0.01
STALENESS = load_config("qwen3vl-8b").rollout.max_staleness


def lengths(problem: Problem) -> list[int]:
    """The median is 600 tokens. One episode in a hundred is over five times as long."""
    rng = random.Random(problem.id)
    typical = 600 * rng.lognormvariate(0, 0.5)
    return [min(MAX_TOKENS, round(typical * rng.lognormvariate(0, 0.5))) for _ in range(GROUP)]


class WaitingWorker:
    def __init__(self, number: int) -> None:
        self._free_at = [0.0] * SLOTS  # on the engine's own clock, which stops while it loads
        self._stopped = 0.0
        self._version = 0

    def _now(self) -> float:
        return time.monotonic() - self._stopped

    async def rollout(self, problem: Problem, samples: int, sampling: Sampling) -> Group:
        version, end = self._version, 0.0
        for length in lengths(problem):
            slot = self._free_at.index(min(self._free_at))
            self._free_at[slot] = max(self._free_at[slot], self._now()) + length * TOKEN_SECONDS
            end = max(end, self._free_at[slot])
        while (left := end - self._now()) > 0:  # noqa: ASYNC110 (a load may have put the end off)
            await asyncio.sleep(left)
        episode = Trajectory(problem, (), (), StopReason.ANSWERED, tokens=Tokens(versions=(version,)), score=Score(0))
        return Group(problem, (episode,) * samples)

    async def load(self, weights: Weights) -> None:
        self._stopped += LOAD_SECONDS
        await asyncio.sleep(LOAD_SECONDS)
        self._version = weights.version

    async def start(self) -> tuple[str, ...]:
        return ()

    async def ping(self) -> None:
        pass

    async def close(self) -> None:
        pass


async def simulate(workers: int, staleness: int) -> dict[str, float]:
    size = GROUPS_A_WORKER * workers
    problems = [Problem(str(number), "", "") for number in range(size * STEPS)]
    cost = {problem.id: sum(lengths(problem)) * TOKEN_SECONDS / (SLOTS * workers) for problem in problems}
    pool = Pool(
        PoolSpec(Shuffled(problems, 0), size, GROUP, Sampling(), STEPS, staleness), Fleet(WaitingWorker, workers)
    )
    await pool.begin(Weights(0, "", 0), Cursor())
    start, ages = time.monotonic(), []
    for version in range(STEPS):
        groups = (await pool.batch()).groups
        ages += [version - group.trajectories[0].tokens.versions[0] for group in groups]
        await asyncio.sleep(sum(cost[group.problem.id] for group in groups))
        await pool.publish(Weights(version + 1, "", 0))
    seconds = time.monotonic() - start
    await pool.close()
    assert max(ages) <= staleness
    work = sum(cost.values())
    found = {
        "tokens_per_second": work * SLOTS * workers / TOKEN_SECONDS / seconds,
        "of_ideal": (work + STEPS * LOAD_SECONDS) / seconds,
        "mean_age": fmean(ages),
    }
    print(f"{workers} workers, staleness {staleness}:", {k: round(v, 3) for k, v in found.items()}, file=sys.stderr)
    return found


def main() -> None:
    runs = {staleness: asyncio.run(simulate(4, staleness)) for staleness in range(4)}
    one, many = (asyncio.run(simulate(workers, STALENESS))["tokens_per_second"] for workers in (1, 64))
    speed = {key: round(run["tokens_per_second"] / runs[0]["tokens_per_second"], 2) for key, run in runs.items()}
    result = {
        "simulation": True,
        "ratio": speed[STALENESS],
        "by_staleness": speed,
        "of_ideal": {key: round(run["of_ideal"], 3) for key, run in runs.items()},
        "mean_age": {key: round(run["mean_age"], 2) for key, run in runs.items()},
        "of_linear_with_64_workers": round(many / one / 64, 3),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
