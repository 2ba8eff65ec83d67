from hypothesis import given
from hypothesis import strategies as st

from rollouts.sampler import Shuffled, shuffled_index
from rollouts.schedule import Cursor, Schedule
from tests.rollouts.fake_workers import problems


def finish(tickets):
    for ticket in tickets:
        ticket.group = ticket  # stands in for a group, and shows where it came from


def test_each_epoch_is_another_permutation():
    epochs = [[shuffled_index(20 * epoch + i, 20, seed=1) for i in range(20)] for epoch in range(3)]
    assert all(sorted(epoch) == list(range(20)) for epoch in epochs)
    assert len(set(map(tuple, epochs))) == 3
    assert epochs[0] != [shuffled_index(i, 20, seed=2) for i in range(20)]


def test_a_slow_group_is_passed_until_its_last_chance():
    schedule = Schedule(
        sampler := Shuffled(problems(9), 0), Cursor(), batch_size=1, max_staleness=1, max_steps=9, step=0
    )
    slow, quick = schedule.admit(0)
    finish([quick])
    assert schedule.take() == [quick]
    finish(schedule.admit(1))
    assert schedule.take() is None
    finish([slow])
    assert schedule.take() == [slow]
    assert schedule.cursor == Cursor({"drawn": 3}, [("train", sampler.at(2).id)])


def test_pending_work_comes_first_whatever_the_order_of_the_data():
    cursor = Cursor({"drawn": 5}, [["train", "7"], ["train", "2"]])  # as JSON gives it back
    for seed in range(3):
        tickets = Schedule(Shuffled(problems(9), seed), cursor, 3, 0, 9, 0).admit(0)
        assert [ticket.draw.id for ticket in tickets] == ["7", "2", str(shuffled_index(5, 9, seed))]


@given(st.integers(1, 4), st.integers(0, 3), st.randoms(use_true_random=True))
def test_any_order_of_events_keeps_the_bound_and_the_cursor(size, staleness, random):
    schedule = Schedule(sampler := Shuffled(problems(7), 0), Cursor(), size, staleness, 8, 0)
    running, consumed, born = [], [], {}
    step = version = 0
    while step < 8:
        for ticket in schedule.admit(version):
            running.append(ticket)
            born[ticket.number] = version
        if (stuck := not running and version == step) or random.random() < 0.3:
            batch = schedule.take()
            assert batch or not stuck
            if batch:
                assert len(batch) == size
                assert all(step - born[ticket.number] <= staleness for ticket in batch)
                consumed += [ticket.draw for ticket in batch]
                step += 1
        elif random.random() < 0.3:
            version = min(version + 1, step)
        elif running:
            ticket = running.pop(random.randrange(len(running)))
            if random.random() < 0.2:
                schedule.withdraw(ticket)
                consumed.append(ticket.draw)
            else:
                finish([ticket])
        assert sorted([*consumed, *schedule.cursor.pending]) == sorted(map(sampler.at, range(sampler.state()["drawn"])))
    assert not schedule.cursor.pending
