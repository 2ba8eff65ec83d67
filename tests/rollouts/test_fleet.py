import asyncio

import pytest

from rollouts.errors import BadProblem, RunError, UserError
from rollouts.fleet import ATTEMPTS, ProblemFailed
from rollouts.policy import PromptTooLong, Sampling
from rollouts.weights import Weights
from tests.rollouts.fake_workers import Workers, problems, simulate


def roll(workers, count, samples=2):
    return asyncio.gather(*(workers.fleet.rollout(problem, samples, Sampling()) for problem in problems(count)))


def test_work_goes_to_the_worker_with_fewest_episodes():
    async def scenario():
        await workers.fleet.start()
        await asyncio.gather(roll(workers, 1, samples=8), roll(workers, 4, samples=2))

    workers = Workers(2)
    simulate(scenario())
    assert sorted(len(worker.given) for worker in workers) == [1, 4]


@pytest.mark.parametrize("fault", ["dies", "hangs", "hangs while loading"])
def test_a_lost_worker_is_replaced_with_current_weights_and_its_groups_are_issued_again(fault):
    workers = Workers(1)
    workers.delay = lambda problem: 200

    async def scenario():
        await workers.fleet.start()
        await workers.fleet.load(Weights(1, "one", 1))
        workers[0].hangs = {"dies": set(), "hangs": {"ping", "load"}, "hangs while loading": {"load"}}[fault]
        groups = roll(workers, 5)
        await asyncio.sleep(1)
        if fault == "dies":
            workers[0].dead.set()
        await workers.fleet.load(Weights(2, "two", 2))
        return await groups

    groups = simulate(scenario())
    assert [group.problem for group in groups] == problems(5)
    assert {group.trajectories[0].tokens.versions for group in groups} == {(-1, 2, 2)}
    assert [(worker.number, worker.closed) for worker in workers] == [(0, True), (1, False)]
    assert len(workers.fleet.losses) == 1


def test_a_lost_node_does_not_use_up_a_problems_tries():
    workers = Workers(4)

    async def scenario():
        await workers.fleet.start()
        for worker in workers:
            worker.dead.set()
        return await roll(workers, 1)

    assert len(simulate(scenario())) == 1
    assert len(workers.fleet.losses) == 4


@pytest.mark.parametrize(
    ("error", "raised", "tries"),
    [
        (ValueError("the cause"), ProblemFailed, ATTEMPTS),
        (PromptTooLong("the cause"), ProblemFailed, 1),
        (BadProblem("the cause"), ProblemFailed, 1),
        (RunError("the cause"), RunError, 1),
        (UserError("the cause"), UserError, 1),
    ],
)
def test_an_error_on_a_healthy_worker_has_bounded_tries(error, raised, tries):
    workers = Workers(3)
    workers.prepare = lambda worker: worker.errors.update(rollout=error)

    async def scenario():
        await workers.fleet.start()
        await roll(workers, 1)

    with pytest.raises(raised, match="the cause"):
        simulate(scenario())
    assert sum(len(worker.given) for worker in workers) == tries
    assert len(workers.fleet.losses) == 0


@pytest.mark.parametrize("failing", [("start",), ("load",), ("rollout", "ping")])
def test_replacements_that_keep_failing_stop_the_run_with_the_cause(failing):
    workers = Workers(1)

    async def scenario():
        await workers.fleet.start()
        await workers.fleet.load(Weights(1, "one", 1))
        workers.prepare = lambda worker: worker.errors.update(dict.fromkeys(failing, MemoryError("no room")))
        workers[0].dead.set()
        await asyncio.gather(roll(workers, 1), return_exceptions=True)
        await roll(workers, 1)

    with pytest.raises(RunError, match=r"keep failing.*no room"):
        simulate(scenario())
    assert len(workers) == 1 + ATTEMPTS
    assert all(worker.closed for worker in workers)


def test_a_replacement_that_never_starts_stops_the_run():
    workers = Workers(1)

    async def scenario():
        await workers.fleet.start()
        workers.prepare = lambda worker: worker.hangs.add("start")
        workers[0].dead.set()
        await roll(workers, 1)

    with pytest.raises(RunError, match="the cluster has no room"):
        simulate(scenario())
    assert all(worker.closed for worker in workers)


def test_what_a_dying_worker_raises_does_not_stop_the_run():
    workers = Workers(1)

    async def scenario():
        await workers.fleet.start()
        workers[0].errors = {"rollout": RunError("the sandbox is closed"), "ping": RuntimeError("it has died")}
        return await roll(workers, 1)

    assert len(simulate(scenario())) == 1
    assert workers.fleet.losses == ["RuntimeError: it has died"]


def test_closing_ends_the_workers_and_whoever_waits_for_one():
    workers = Workers(1)

    async def scenario():
        await workers.fleet.start()
        workers[0].dead.set()
        waiting = roll(workers, 1)
        await asyncio.sleep(1)  # the replacement is starting
        await workers.fleet.close()
        await waiting

    with pytest.raises(RunError, match="closed"):
        simulate(scenario())
    assert [worker.closed for worker in workers] == [True, True]
