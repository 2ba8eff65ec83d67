"""Which groups the pool gives a hint."""

from dataclasses import replace

from rollouts.policy import Sampling
from rollouts.pool import Pool, PoolSpec
from rollouts.sampler import Shuffled
from rollouts.trajectory import Score
from tests.rollouts.fake_workers import Workers, problems, simulate
from tests.rollouts.test_pool import learn

HINTS = [("a",), ("ab",), ("abc",)]


def pool_that_scores(right_of_four, **settings):
    """One problem, of whose four episodes as many are right in each step as the list says."""
    workers, counts = Workers(), iter(right_of_four)

    def prepare(worker):
        sample = worker.rollout

        async def rollout(problem, samples, sampling):
            group, right = await sample(problem, samples, sampling), next(counts)
            scores = [Score(float(n < right), metrics={"accuracy": float(n < right)}) for n in range(samples)]
            pairs = zip(group.trajectories, scores, strict=True)
            return replace(group, trajectories=tuple(replace(one, score=score) for one, score in pairs))

        async def hints(problem):
            return HINTS

        worker.rollout, worker.hints = rollout, hints

    workers.prepare = prepare
    return Pool(PoolSpec(Shuffled(problems(1), 0), 1, 4, Sampling(), 99, hints=True, **settings), workers.fleet)


def hints_in(batches):
    return ["".join(batch.groups[0].problem.hint) for batch in batches]


def test_a_hint_grows_while_the_problem_is_unsolved_and_shrinks_to_nothing():
    steps = [("", 1), ("", 0), ("a", 0), ("ab", 0), ("abc", 0), ("abc", 2), ("abc", 3), ("ab", 4), ("a", 3)]
    steps += [("", 2), ("a", 4), ("", 3), ("", 1), ("", 1)]
    batches = simulate(learn(pool_that_scores([right for _, right in steps] + [0]), 0, len(steps)))
    assert hints_in(batches) == [hint for hint, _ in steps]


def test_the_levels_are_in_the_cursor_and_an_evaluation_gets_no_hint():
    cursor = simulate(learn(pool_that_scores([0] * 3), 0, 2))[-1].cursor

    async def resume(pool):
        batches = await learn(pool, 2, 3, cursor=cursor)
        return hints_in(batches), (await pool.sample(problems(1)[0], 4, Sampling())).problem.hint

    assert simulate(resume(pool_that_scores([0] * 3))) == (["ab"], ())


def test_a_problem_that_will_not_come_again_gets_its_hints_in_the_same_step():
    [batch] = simulate(learn(pool_that_scores([0, 0, 1, 4, 4], hints_at_once=True), 0, 1))
    assert (hints_in([batch]), [group.problem.hint for group in batch.resampled]) == (["ab"], [(), ("a",)])
