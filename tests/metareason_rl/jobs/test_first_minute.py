"""What would fail hours into a run is found before any model starts."""

import pytest

from metareason_rl.launch import cluster, toolchain
from tests.mock_endpoint import MockEndpoint, completion, failure, verdict

pytestmark = pytest.mark.slow


@pytest.fixture
def refusal(metareason, tiny_model, monkeypatch):
    from rollouts import actors

    monkeypatch.setattr(actors, "start_pool", None)
    return lambda *words, command="train": metareason(
        command, "--config", "tiny", f"model.name={tiny_model}", "data.generated=8", *words, status=2
    )


@pytest.mark.parametrize("reply", [failure(404, "no such model"), failure(503), "I think so."])
def test_a_judge_that_gives_no_verdict(refusal, reply):
    with MockEndpoint(lambda request: reply) as judge:
        assert "judge: it gave no verdict on a trial case" in refusal(f"judge={{url: '{judge.url}', model: j}}")


@pytest.mark.parametrize("command", ["train", "sft"])
def test_too_little_disk_or_host_memory(refusal, monkeypatch, command):
    from metareason_rl.jobs.checks import memory_estimate

    monkeypatch.setattr(memory_estimate, "free_disk", lambda run: 1 << 20)
    assert "the run needs at least" in refusal(command=command)
    monkeypatch.setattr(cluster, "host_memory", lambda: 705 << 20)
    assert "of host memory" in refusal(command=command)


def test_a_broadcast_of_adapters(refusal):
    assert "set train.transfer=files" in refusal("train.transfer=broadcast", "model.lora={rank: 4}")


def test_an_old_driver_and_a_missing_compiler_are_named(monkeypatch, tmp_path):
    import torch

    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(toolchain, "driver_cuda", lambda: 12)
    folders = {"posix_local": {"include": tmp_path / "local"}, "posix_prefix": {"include": tmp_path}}  # as on Debian
    monkeypatch.setattr(toolchain.sysconfig, "get_default_scheme", lambda: "posix_local")
    monkeypatch.setattr(toolchain.sysconfig, "get_paths", lambda scheme="posix_local": folders[scheme])
    monkeypatch.setenv("CC", "no-such-compiler")
    driver, compiler, header = toolchain.faults()
    assert ("driver 580" in driver, "C compiler" in compiler, "Python.h" in header) == (True, True, True)
    monkeypatch.setattr(toolchain, "driver_cuda", lambda: 13)
    monkeypatch.setenv("CC", "sh")
    (tmp_path / "Python.h").touch()
    assert toolchain.faults() == []


async def test_a_reasoning_model_serves_as_the_judge():
    from rewards.judge import Judge
    from rollouts.endpoint import Endpoint
    from rollouts.helper_model import ServedModel

    def reasoner(request):
        if "max_tokens" in request.body:
            return failure(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        if "temperature" in request.body:
            return failure(400, "Unsupported value: 'temperature' does not support 0 with this model.")
        if request.body["max_completion_tokens"] < 1000:
            return completion("", "length")
        return f"<think>{verdict(True)}? No.</think>{verdict(False)}"

    with MockEndpoint(reasoner) as endpoint:
        judge = Judge(ServedModel(Endpoint(endpoint.url, "thinker")))
        assert await judge.rule({"answer": "1"}) is False
        asked = len(endpoint.requests)
        assert await judge.rule({"answer": "2"}) is False
        assert len(endpoint.requests) == asked + 1
