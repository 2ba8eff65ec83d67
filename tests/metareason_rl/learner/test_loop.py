"""A learner rank's whole life, against a pool that hands out one batch again and again."""

import asyncio
import json
import re
import time
from dataclasses import replace

import pytest

from metareason_rl.launch.learner_specs import grpo_spec
from metareason_rl.launch.settings import load_config
from metareason_rl.runs.directory import RunDirectory
from metareason_rl.runs.eval_set import EvalSet
from rollouts.errors import RunError
from rollouts.pool import Batch
from rollouts.schedule import Cursor
from rollouts.trajectory import Score
from rollouts.weights import checksum, read_tensors
from tests.metareason_rl.learner.batches import mixed_groups
from tests.support import PROBLEM

pytestmark = pytest.mark.slow


class Pool:
    """Allows one step of staleness. Tests replace `before_batch` and `before_sample`."""

    def __init__(self, group):
        self.group, self.taken, self.evaluated = group, 0, []

    async def begin(self, weights, cursor):
        self.taken = cursor.sampler.get("drawn", 0)
        await self.publish(weights)

    async def publish(self, weights):
        assert checksum(tensor for _, tensor in read_tensors(weights.path)) == weights.checksum
        self.version = weights.version

    async def batch(self):
        await self.before_batch()
        await until(lambda: self.taken - self.version <= 1)
        self.taken += 1
        return Batch([self.group], cursor=Cursor({"drawn": self.taken}))

    async def sample(self, problem, samples, sampling):
        await self.before_sample()
        self.evaluated.append(self.version)
        score = Score(1.0, metrics={"accuracy": float(self.version == 2)})
        return replace(self.group, trajectories=(replace(self.group.trajectories[0], score=score),))

    async def progress(self):
        return self.taken

    async def before_batch(self):
        pass

    async def before_sample(self):
        pass


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110 (another thread makes it true)
            await asyncio.sleep(0.005)


@pytest.fixture(scope="module")
async def group(chat, tiny_model):
    return (await mixed_groups(chat, tiny_model))[2]


@pytest.fixture
def job(group, tiny_model, tmp_path):
    from metareason_rl.learner.rank_entry import run_rank

    pool, run = Pool(group), RunDirectory(tmp_path)

    def train(*settings):
        words = [f"model.name={tiny_model}", "train.max_logprob_gap=100", "train.max_steps=5", "eval.every=2"]
        run_rank(grpo_spec(load_config("tiny", [*words, *settings]), tiny_model), run, pool, EvalSet([PROBLEM]))
        return run.read("summary")

    return pool, run, train


def saved(run):
    return [int(path.name[-6:]) for path in sorted(run.checkpoints.glob("step-*"))]


def steps(run):
    return [row["step"] for row in run.rows()]


def test_training_goes_on_during_an_evaluation_which_sees_one_version(job):
    pool, run, train = job
    pool.before_sample = lambda: until(lambda: pool.version != 2 or pool.taken == 4)
    assert train()["status"] == "finished"
    assert pool.evaluated == [0, 2, 4, 5]
    assert [row.get("eval/accuracy") for row in run.rows()] == [None, 1, None, 0, 0]
    assert saved(run) == [2, 4, 5], "the best is kept, though save_every did not ask for it"
    manifest = json.loads((run.checkpoints / "step-000002" / "checkpoint.json").read_text())
    assert manifest["state"]["cursor"] == {"sampler": {"drawn": 2}, "pending": [], "hints": {}}


def test_a_checkpoint_that_is_written_late_holds_the_weights_of_its_own_step(job, monkeypatch):
    from metareason_rl.learner import checkpoints

    _, run, train = job
    train("train.max_steps=2")
    prompt, write = dict(read_tensors(run.checkpoints / "step-000002")), checkpoints.write_shards
    for folder in ("checkpoints", "final"):
        (run.path / folder).rename(run.path / f"{folder}-before")
    monkeypatch.setattr(checkpoints, "write_shards", lambda *arguments: (time.sleep(0.5), write(*arguments)))
    train()
    assert all(tensor.equal(prompt[name]) for name, tensor in read_tensors(run.checkpoints / "step-000002"))


@pytest.mark.parametrize("waiting", ["before_batch", "before_sample"])
def test_a_stop_does_not_wait_for_sampling_and_the_run_resumes(job, waiting):
    pool, run, train = job

    async def hang():
        if pool.taken >= 2:
            run.stop_request.touch()
            await asyncio.sleep(3600)

    setattr(pool, waiting, hang)
    assert train()["status"] == "stopped"
    assert steps(run) == list(range(1, saved(run)[-1] + 1))
    delattr(pool, waiting)
    run.stop_request.unlink()
    assert train()["status"] == "finished"
    assert steps(run) == [1, 2, 3, 4, 5]


def test_a_failed_evaluation_stops_the_run_with_every_step_logged_and_saved(job):
    pool, run, train = job

    async def fail():
        if pool.version:
            raise RunError("the engines are gone")

    pool.before_sample = fail
    assert train()["error"] == "the engines are gone"
    assert steps(run) == list(range(1, saved(run)[-1] + 1))


@pytest.mark.parametrize("folder", ["weights", "checkpoints"])
def test_a_full_disk_stops_the_run_and_leaves_the_last_checkpoint_sound(job, monkeypatch, folder):
    from safetensors import torch as publishing

    _, run, train = job
    save_file = publishing.save_file

    def full(tensors, path, metadata):
        step = int(re.findall(r"\d+", path.parent.name)[0]) if folder in path.parts else 0
        if step > 2:
            path.write_bytes(b"half")
            raise OSError(28, "No space left on device")
        save_file(tensors, path, metadata)

    with monkeypatch.context() as patch:
        patch.setattr(publishing, "save_file", full)
        assert "is full. Make room" in train()["error"]
    assert [path.name for path in run.checkpoints.iterdir()] == ["step-000002"]
    assert train()["status"] == "finished"
    assert steps(run) == [1, 2, 3, 4, 5]


def test_weights_do_not_queue_behind_a_checkpoint(job, monkeypatch):
    from metareason_rl.learner import checkpoints

    pool, run, train = job
    write, seen = checkpoints.write_shards, []

    def slow(shards, path):
        step = int(path.parent.name.split("-")[1])
        asyncio.run(until(lambda: pool.version >= step and pool.taken >= min(step + 1, 5)))
        seen.append(step)
        write(shards, path)

    monkeypatch.setattr(checkpoints, "write_shards", slow)
    assert train()["status"] == "finished"
    assert seen == saved(run) == [2, 4, 5]
