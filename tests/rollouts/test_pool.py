import asyncio
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollouts.errors import RunError
from rollouts.policy import PromptTooLong, Sampling
from rollouts.pool import MAX_UNSCORED, Pool, PoolSpec
from rollouts.sampler import Shuffled, shuffled_index
from rollouts.schedule import Cursor
from rollouts.weights import Weights
from tests.rollouts.fake_workers import Workers, problems, simulate

DATA = problems(1000)


def pool_of(workers, size=2, staleness=0, steps=6, **more):
    return Pool(PoolSpec(Shuffled(DATA, 0), size, 2, Sampling(), steps, staleness, **more), workers.fleet)


def weights(version):
    return Weights(version, f"/nonexistent/{uuid.uuid4()}", version)


async def learn(pool, first, last, staleness=0, cursor=None):
    await pool.begin(weights(first), cursor or Cursor())
    batches = []
    for version in range(first, last):
        batches.append(await pool.batch())
        ages = {version - v for group in batches[-1].groups for v in group.trajectories[0].tokens.versions[1:]}
        assert ages <= set(range(staleness + 1))
        await asyncio.sleep(1)
        await pool.publish(weights(version + 1))
    return batches


def trained(batches):
    return sorted(group.problem.id for batch in batches for group in batch.groups)


def consumed(cursor):
    drawn = {str(shuffled_index(position, len(DATA), 0)) for position in range(cursor.sampler["drawn"])}
    return sorted(drawn - {draw.id for draw in cursor.pending})


def failing(unfit, error):
    workers = Workers()
    workers.delay = lambda problem: 0.01 if unfit(problem.id) else 10

    def rewards(problem, samples):
        if unfit(problem.id):
            raise error
        return range(samples)

    workers.rewards = rewards
    return workers


@pytest.mark.parametrize("staleness", range(4))
@settings(max_examples=8)
@given(size=st.integers(1, 4), seed=st.integers(0, 999))
def test_long_tails_break_no_bound_and_drop_no_group(staleness, size, seed):
    workers = Workers(2, seed)
    batches = simulate(learn(pool_of(workers, size, staleness, steps=8), 0, 8, staleness))
    assert [len(batch.groups) for batch in batches] == [size] * 8
    assert trained(batches) == sorted(workers.finished) == consumed(Cursor({"drawn": 8 * size}))


@given(st.tuples(*[st.integers(1, 4)] * 2), st.tuples(*[st.integers(0, 3)] * 2), st.integers(1, 5), st.integers(0, 999))
def test_a_new_pool_resumes_with_any_batch_size_and_staleness(sizes, stalenesses, step, seed):
    before = simulate(learn(pool_of(Workers(2, seed), sizes[0], stalenesses[0], 20), 0, step, stalenesses[0]))
    cursor = before[-1].cursor
    last = step + 1 + len(cursor.pending) // sizes[1]
    after = simulate(learn(pool_of(Workers(), sizes[1], stalenesses[1], last), step, last, stalenesses[1], cursor))
    assert trained(before + after) == consumed(Cursor({"drawn": step * sizes[0] + (last - step) * sizes[1]}))


@given(st.integers(0, 3), st.integers(1, 4), st.integers(0, 999))
def test_a_restarted_learner_gets_nothing_from_the_weights_that_it_lost(staleness, step, seed):
    workers = Workers(2, seed)
    workers.rewards = lambda problem, samples: range(samples) if int(problem.id) % 3 else 1 / 0
    pool = pool_of(workers, 3, staleness, steps=8)

    async def scenario():
        before = await learn(pool, 0, 5, staleness)
        return before[:step] + await learn(pool, step, 8, staleness, before[step - 1].cursor)

    batches = simulate(scenario())
    aside = [name for batch in batches for name in batch.set_aside]
    assert sorted(trained(batches) + aside) == consumed(Cursor(batches[-1].cursor.sampler))


@pytest.mark.parametrize("staleness", [0, 2])
def test_dynamic_sampling_is_bounded(staleness):
    workers = Workers()
    workers.rewards = lambda problem, samples: [1] * samples
    batches = simulate(learn(pool_of(workers, 2, staleness, max_resampled=3), 0, 6, staleness))
    assert len(batches[0].resampled) == max(len(batch.resampled) for batch in batches) == 3
    replaced = [group.problem.id for batch in batches for group in batch.resampled]
    assert sorted(trained(batches) + replaced) == consumed(batches[-1].cursor)


def test_dynamic_sampling_replaces_only_equal_groups():
    workers = Workers()
    workers.rewards = lambda problem, samples: [0, int(problem.id) % 2]
    batches = simulate(learn(pool_of(workers, 4, max_resampled=99), 0, 3))
    assert {int(name) % 2 for name in trained(batches)} == {1}
    assert {int(group.problem.id) % 2 for batch in batches for group in batch.resampled} == {0}


@pytest.mark.parametrize("staleness", [0, 2])
def test_a_problem_that_an_outage_left_unscored_comes_again_a_bounded_number_of_times(staleness):
    workers = Workers()
    once, always = (str(shuffled_index(position, len(DATA), 0)) for position in (0, 1))

    def rewards(problem, samples):
        lost = problem.id == always or (problem.id == once and once not in workers.finished)
        return [None] * samples if lost else range(samples)

    workers.rewards = rewards
    batches = simulate(learn(pool_of(workers, 3, staleness, steps=20), 0, 20, staleness))
    scored = [group.problem.id for batch in batches for group in batch.groups if group.scored]
    assert [name for batch in batches for name in batch.set_aside] == [always]
    assert sorted([*scored, always]) == consumed(batches[-1].cursor)
    assert (workers.finished.count(once), workers.finished.count(always)) == (2, MAX_UNSCORED)


def test_quick_failures_in_a_large_batch_are_set_aside_and_reported():
    workers = failing(lambda name: int(name) % 4 == 0, PromptTooLong("too long"))
    [batch] = simulate(learn(pool_of(workers, 200), 0, 1))
    assert len(batch.groups) == 200
    assert batch.set_aside == {name: "too long" for name in consumed(batch.cursor) if int(name) % 4 == 0}
    assert len(batch.set_aside) > 32


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (KeyError("figure"), "32 problems failed in a row.*figure"),
        (RunError("the reward is NaN"), "^the reward is NaN$"),
    ],
)
def test_errors_reach_the_learner(error, message):
    with pytest.raises(RunError, match=message):
        simulate(learn(pool_of(failing(lambda name: True, error)), 0, 1))


def test_evaluation_sees_the_weights_just_published_or_why_they_did_not_arrive():
    workers = Workers(1)
    pool = pool_of(workers)

    async def scenario():
        await learn(pool, 0, 1)
        assert (await pool.sample(DATA[0], 1, Sampling())).trajectories[0].tokens.versions == (-1, 1, 1)
        workers[0].errors["load"] = RunError("the checksum did not change")
        await pool.publish(weights(2))
        await pool.sample(DATA[0], 1, Sampling())

    with pytest.raises(RunError, match="checksum"):
        simulate(scenario())


def test_a_folder_of_weights_lasts_until_every_engine_has_the_next(tmp_path):
    workers = Workers()
    pool = pool_of(workers)
    old, new = (Weights(version, str(tmp_path / str(version)), version) for version in (0, 1))
    for name in "01":
        (tmp_path / name).mkdir()

    async def scenario():
        await pool.begin(old, Cursor())
        await pool.begin(old, Cursor())
        await pool.batch()
        await pool.publish(new)
        while any(worker.weights == old for worker in workers):
            assert (tmp_path / "0").exists()
            await asyncio.sleep(0.1)
        await pool.batch()

    simulate(scenario())
    assert [path.name for path in tmp_path.iterdir()] == ["1"]
