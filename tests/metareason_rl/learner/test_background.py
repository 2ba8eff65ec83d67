import threading

import pytest

from rollouts.errors import RunError

pytestmark = pytest.mark.slow


def lanes():
    from metareason_rl.learner.background import Background

    return Background()


def failing(error):
    def work():
        raise error

    return work


def test_a_lane_keeps_its_order_and_holds_up_no_other():
    background, done, gate = lanes(), [], threading.Event()
    background.checkpoints.submit(lambda: (gate.wait(), done.append(1)))
    background.checkpoints.submit(lambda: done.append(2))
    background.weights.submit(lambda: done.append("weights")).result()
    gate.set()
    background.finish()
    assert done == ["weights", 1, 2]


@pytest.mark.parametrize(("error", "later"), [(RunError("no verdict"), ["saved"]), (OSError("disk"), [])])
def test_later_jobs_run_after_an_orderly_error_and_not_after_a_failed_write(error, later):
    background, done = lanes(), []
    background.steps.submit(failing(error))
    background.steps.submit(lambda: done.append("saved"))
    with pytest.raises(type(error)):
        background.finish()
    assert done == later


def test_a_failed_write_is_not_hidden_by_an_earlier_orderly_error():
    background = lanes()
    background.steps.submit(failing(RunError("no verdict")))
    background.steps.submit(failing(OSError("disk")))
    with pytest.raises(OSError, match="disk"):
        background.finish()
