import threading

import pytest

from metareason_rl.learner.background import Background
from rollouts.errors import RunError


def failing(error):
    def work():
        raise error

    return work


def test_jobs_run_in_order_and_are_waited_for_only_when_they_hold_too_much():
    background, done, gate = Background(room=10), [], threading.Event()
    background.submit(lambda: (gate.wait(), done.append(1)), 6)
    background.submit(lambda: done.append(2), 4)
    assert not done
    threading.Timer(0.05, gate.set).start()
    background.submit(lambda: done.append(3), 5)
    assert done[:1] == [1]
    background.finish()
    assert done == [1, 2, 3]


@pytest.mark.parametrize(("error", "later"), [(RunError("no verdict"), ["saved"]), (OSError("disk"), [])])
def test_later_jobs_run_after_an_orderly_error_and_not_after_a_failed_write(error, later):
    background, done = Background(), []
    background.submit(failing(error))
    background.submit(lambda: done.append("saved"))
    with pytest.raises(type(error)):
        background.finish()
    assert done == later


def test_a_failed_write_is_not_hidden_by_an_earlier_orderly_error():
    background = Background()
    background.submit(failing(RunError("no verdict")))
    background.submit(failing(OSError("disk")))
    with pytest.raises(OSError, match="disk"):
        background.finish()
