"""One Ray head for all the tests in a process that run real jobs."""

import importlib.util
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from benchmarks.parts.local_cluster import free_port
from tests.jobs.browser import page as page
from tests.jobs.processes import Cluster, examples, running, wait_for
from tests.without_ray import warm_up

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


@pytest.fixture(scope="session")
def cluster(home):
    temporary = tempfile.mkdtemp(prefix="ray", dir="/tmp")  # Ray's sockets need a short path
    port, dashboard = free_port(), free_port()
    variables = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "RAY_AUTH_TOKEN": secrets.token_hex(16),
        "RAY_worker_niceness": "0",  # or the other test process would starve the jobs
        "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "0",
    }
    command = ["ray", "start", "--head", "--block", "--disable-usage-stats", f"--temp-dir={temporary}"]
    command += [f"--port={port}", f"--dashboard-port={dashboard}", f"--dashboard-agent-listen-port={free_port()}"]
    # Another test process has a head too, so the two must not share these ports. Zero means any free one.
    command += [f"--ray-client-server-port={free_port()}", "--min-worker-port=0", "--max-worker-port=0"]
    log = home / "head.log"
    with log.open("w") as file, running(command, env=variables, cwd=home, stdout=file, stderr=subprocess.STDOUT):
        wait_for(lambda: "Ray runtime started" in log.read_text(), log)
        yield Cluster(f"127.0.0.1:{port}", f"http://127.0.0.1:{dashboard}", variables)
    shutil.rmtree(temporary, ignore_errors=True)


@pytest.fixture(scope="session")
def smolvlm():
    from huggingface_hub import try_to_load_from_cache

    if not isinstance(try_to_load_from_cache(SMOLVLM, "model.safetensors"), str):
        pytest.skip(f"{SMOLVLM} has not been downloaded")
    return SMOLVLM


@pytest.fixture(scope="session")
def first_run(cluster, home, tmp_path_factory):
    """The manual's example of a custom reward, submitted as it says, through vLLM. Returns its folder and its log."""
    if not importlib.util.find_spec("vllm"):
        pytest.skip("vLLM is not installed")
    folder = tmp_path_factory.mktemp("project")
    examples("rewards.md", folder)
    settings = ["sft.max_steps=200", "sft.batch_size=8", "train.max_steps=4", "train.save_every=2", "eval.problems=16"]
    settings += ["tracking.groups=4"]
    warm_up("tiny", *settings)
    result = cluster.submit(
        ["-m", "metareason_rl.train", "--config", "brief.yaml", "output_dir=first", *settings], working_dir=folder
    )
    assert result.returncode == 0, result.stdout
    return home / "first", result.stdout
