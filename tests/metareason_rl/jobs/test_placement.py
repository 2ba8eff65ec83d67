"""Several local models never take the same whole GPU."""

import pytest
from filelock import FileLock, Timeout

from metareason_rl.launch import cluster, engines
from metareason_rl.launch.settings import load_config
from rollouts import engines as local_engines
from rollouts.errors import UserError
from rollouts.trajectory import Problem
from tests.support import ScriptedEngine

pytestmark = pytest.mark.slow


@pytest.fixture
def one_gpu(monkeypatch):
    monkeypatch.setattr(cluster, "local_gpus", lambda: [80])
    monkeypatch.setattr(cluster, "gpus", lambda: [80])
    monkeypatch.setattr(cluster, "nodes", lambda: [{"Resources": {"GPU": 1, "CPU": 8, "memory": 1 << 40}}])
    monkeypatch.setattr(cluster, "connect", lambda: None)
    monkeypatch.setattr(cluster, "installed", lambda name: name == "vllm")
    monkeypatch.setattr(engines, "resolve_model", lambda model, key: model)
    monkeypatch.setattr(engines, "in_precision", lambda model, dtype: model)


def config_of(*words):
    return load_config(None, ["model.name=a/policy", *words], cluster.local_gpus, "sample")


def test_too_few_gpus_are_refused_with_the_keys_to_set(one_gpu, tmp_path):
    from metareason_rl.jobs.problems.preparing import prepared
    from metareason_rl.jobs.serving.reasoner import Reasoner
    from metareason_rl.jobs.traces.from_problems import build_traces
    from metareason_rl.launch.tasks import load_task

    problems = [Problem("p", "?", "5", "p.png")]
    with pytest.raises(UserError, match=r"needs 2 GPUs.*rollout\.gpus or converter\.gpus"):
        Reasoner(config_of("converter.model=a/converter"))
    with pytest.raises(UserError, match=r"needs 2 GPUs.*teacher\.gpus or judge\.gpus"):
        build_traces(problems, config_of("teacher.model=a/teacher", "judge.model=a/judge"), tmp_path / "t.jsonl")
    config = config_of("converter.model=a/converter", "figure_judge.model=a/judge")
    with pytest.raises(UserError, match=r"needs 2 GPUs.*converter\.gpus or figure_judge\.gpus"):
        prepared(config, load_task(config), problems)


async def test_a_server_reserves_each_models_share_and_starts_them_all(one_gpu, monkeypatch, tiny_model):
    from metareason_rl.jobs.serving.reasoner import Reasoner
    from rollouts import actors

    started = []

    class Actor:
        def __init__(self, gpus):
            self.gpus = gpus

        async def start(self):
            started.append(self.gpus)
            return ()

        async def ping(self):
            pass

        async def close(self):
            pass

    monkeypatch.setattr(actors, "Remote", lambda *args, gpus, **options: Actor(gpus))
    monkeypatch.setattr(actors, "RemoteModel", lambda *args: Actor(args[3]))
    words = [f"model.name={tiny_model}", "rollout.gpus=0.6", "converter={model: a/converter, gpus: 0.4}"]
    reasoner = Reasoner(config_of(*words))
    await reasoner.start_all()
    await reasoner.close()
    assert started == [0.6, 0.4]


def test_no_engine_can_start_on_a_shared_gpu_while_another_does(monkeypatch, tmp_path):
    def new_engine(spec, chat):
        [path] = tmp_path.glob("*-gpu-3.lock")
        with pytest.raises(Timeout):
            FileLock(path).acquire(timeout=0)
        return ScriptedEngine(chat, [])

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    monkeypatch.setattr(local_engines.tempfile, "gettempdir", lambda: tmp_path)
    monkeypatch.setattr(local_engines, "_new_engine", new_engine)
    assert local_engines.start_engine(local_engines.EngineSpec("vllm", "a/model", 8, 8, gpus=0.5), None).requests == []
