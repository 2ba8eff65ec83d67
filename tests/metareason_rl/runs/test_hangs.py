import itertools
import sys
import threading
import time

import psutil
import pytest

from metareason_rl.learner import heartbeat
from metareason_rl.runs.hangs import WAITING_FOR_ROLLOUTS, HangDetector, Heartbeat


def beat(rank, sent, progress=0, training="at step 7", slowest_step=30.0, background=()):
    return Heartbeat(
        rank, "gpu-node", "id", 100 + rank, 0, sent, progress, slowest_step, training, list(background), ""
    )


def first_hang(beats_at, seconds=100_000, ranks=2, rollout_patience=300):
    """The first hang that a look every ten seconds finds, and when."""
    detector = HangDetector(ranks, 120, rollout_patience)
    for now in range(0, seconds, 10):
        if hang := detector.look(beats_at(now), 10):
            return now, hang
    return None, None


def test_a_silent_rank_is_named_with_those_that_wait_for_it():
    when, hang = first_hang(lambda now: [beat(0, now, now, "waiting for the other ranks"), beat(1, min(now, 50))])
    assert when == 180
    assert hang.cause == (
        "Rank 1 (pid 101 on gpu-node) is frozen: it has been silent for 2m10s, and was last at step 7. "
        "Rank 0 is waiting for the other ranks."
    )
    assert not hang.in_rollouts


@pytest.mark.parametrize(("slowest_step", "limit"), [(30.0, 1200), (900.0, 9000), (None, 3600)])
def test_ranks_that_beat_without_progress_hang_after_far_more_than_a_step(slowest_step, limit):
    when, hang = first_hang(lambda now: [beat(0, now, slowest_step=slowest_step, background=["writing"])])
    assert when == limit + 10
    assert hang.cause.endswith("Rank 0 is at step 7 (in the background: writing). Rank 1 is not running.")


def test_work_that_goes_on_for_a_day_is_no_hang():
    assert first_hang(lambda now: [beat(0, now, progress=now // 600), beat(1, now)]) == (None, None)
    assert first_hang(lambda now: []) == (None, None)


def test_a_wait_for_rollouts_outlasts_the_replacement_of_an_engine():
    when, hang = first_hang(lambda now: [beat(0, now, training=WAITING_FOR_ROLLOUTS)], ranks=1, rollout_patience=3000)
    assert (when, hang.in_rollouts) == (6010, True)


def progress_during(work):
    """How far the count rises over fifty heartbeats of a thread that does `work`, after fifty others."""
    done = threading.Event()
    thread = threading.Thread(target=work, args=(done,))
    thread.start()
    beats = [(time.sleep(0.002), heartbeat._take_heartbeat(0, "id", thread))[1] for _ in range(100)]
    done.set()
    thread.join()
    return beats[-1].progress - beats[49].progress, beats[-1]


def test_ever_new_code_is_progress_and_polling_is_not():
    def poll(done):
        with heartbeat.activity("at step 3"), heartbeat.activity("waiting for rank 0"):
            while not done.is_set():
                time.sleep(0.001)

    def compile_on(done):
        for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            exec(compile("time.sleep(0.001)", f"pass-{number}.py", "exec"))

    rise, last = progress_during(poll)
    assert rise <= 4, "there are no more places at which the loop can be seen"
    assert last.training == "at step 3, waiting for rank 0"
    assert "in poll" in last.stacks.partition("Thread training:")[2]
    assert progress_during(compile_on)[0] > 4


@pytest.mark.slow
def test_a_silent_rank_is_left_alone_while_it_computes_and_killed_once_it_is_stopped(tmp_path, monkeypatch):
    from metareason_rl.jobs.running import watchdog
    from metareason_rl.runs.directory import RunDirectory

    monkeypatch.setattr(watchdog.cluster, "on_node_if_alive", lambda node, function, *words: function(*words))
    monkeypatch.setattr(watchdog, "_BUSY_PERCENT", 0)  # so that a loaded machine changes nothing
    run = RunDirectory(tmp_path)
    run.update("summary", status="running")
    run.heartbeats.mkdir(parents=True)
    detector = HangDetector(1, patience=10)
    look = detector.look
    monkeypatch.setattr(detector, "look", lambda beats, elapsed: look(beats, 11))
    rank = psutil.Popen([sys.executable, "-c", "while True: pass"])
    try:
        Heartbeat(0, "host", "node", rank.pid, rank.create_time(), 0, 0, None, "training", [], "").write(run.heartbeats)
        dog = watchdog.Watchdog(run, detector)
        dog.look(), dog.look()
        assert (rank.poll(), dog.last_hang) == (None, "")
        rank.suspend()
        while rank.status() != psutil.STATUS_STOPPED:
            time.sleep(0.01)
        dog.look()
        assert "is frozen" in dog.last_hang
        rank.wait(60)
    finally:
        if rank.is_running():
            rank.kill()
