"""A Ray cluster of several nodes on this machine, and a watch on the processes that a job has in it."""

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

import psutil

# These serve the whole cluster, and last as long as it does.
_RAYS_OWN = ("ray::IDLE", "ray::Dashboard", "ray::RuntimeEnvAgent", "ray::_AutoscalingCoordinatorActor")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def title(process: psutil.Process) -> str:
    """Empty if it has ended."""
    try:
        return " ".join(process.cmdline()) if process.is_running() else ""
    except psutil.Error:
        return ""


def family(process: psutil.Process) -> list[psutil.Process]:
    try:
        return [process, *process.children(recursive=True)]
    except psutil.Error:
        return []


class LocalCluster:
    """The head offers no CPUs, so the learner is always on another node than the driver. It ends what it started."""

    def __init__(self) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="ray", dir="/tmp"))  # Ray's sockets need a short path
        self._port = free_port()
        self._seen: set[psutil.Process] = set()
        self.nodes: list[psutil.Popen] = []
        self.of_jobs: set[psutil.Process] = set()
        self.variables = os.environ | {
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_ADDRESS": f"127.0.0.1:{self._port}",
            "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "0",
        }

    def add_node(self) -> None:
        if self.nodes:
            self._start_node(f"--address=127.0.0.1:{self._port}")
        else:
            self._start_head("--num-cpus=0", "--include-dashboard=false")

    def add_head_for_jobs(self) -> str:
        """Starts a head that has the machine's CPUs and takes `ray job submit`. Returns the address for that."""
        dashboard = free_port()
        self._start_head(f"--dashboard-port={dashboard}")
        del self.variables["RAY_ADDRESS"]  # the job's client would prefer it to the address that it is given
        return f"http://127.0.0.1:{dashboard}"

    def _start_head(self, *options: str) -> None:
        self._start_node("--head", f"--port={self._port}", f"--temp-dir={self._folder}", *options)

    def _start_node(self, *options: str) -> None:
        words = [*options, f"--dashboard-agent-listen-port={free_port()}", f"--object-store-memory={1 << 30}"]
        log = self._folder / f"node-{len(self.nodes)}.log"
        with log.open("w") as file:
            command = [Path(sys.executable).with_name("ray"), "start", "--block", "--disable-usage-stats", *words]
            self.nodes.append(psutil.Popen(command, env=self.variables, stdout=file, stderr=file))
        if not self.wait(lambda: "Ray runtime started" in log.read_text(), 120):
            raise RuntimeError(f"a Ray node did not start: {log.read_text()[-2000:]}")

    def start(self, *words: object) -> psutil.Popen:
        """With no node, the job starts a Ray of its own, all of whose processes then count as the job's."""
        command = [sys.executable, "-m", "metareason_rl.train", *map(str, words)]
        alone = {name: value for name, value in self.variables.items() if not name.startswith("RAY_")}
        driver = psutil.Popen(command, env=self.variables if self.nodes else alone, stdout=sys.stderr)
        self.of_jobs.add(driver)
        return driver

    def look(self) -> None:
        """Remembers every process, since an orphan cannot be traced to its job afterwards."""
        self._seen.update(process for node in self.nodes for process in family(node))
        actors = [p for p in self._seen if (name := title(p)).startswith("ray::") and not name.startswith(_RAYS_OWN)]
        self.of_jobs.update([process for root in {*actors, *self.of_jobs} if title(root) for process in family(root)])

    def running(self, name: str = "") -> list[psutil.Process]:
        """The jobs' processes whose titles hold `name`, oldest first."""
        self.look()
        lasting = _RAYS_OWN if self.nodes else ()
        found = [p for p in self.of_jobs if (own := title(p)) and name in own and not own.startswith(lasting)]
        return sorted(found, key=lambda process: process.create_time())

    def reserved_cpus(self) -> float:
        code = "import ray; ray.init(); print(ray.cluster_resources()['CPU'] - ray.available_resources()['CPU'])"
        output = subprocess.run([sys.executable, "-c", code], env=self.variables, capture_output=True, check=True)
        return round(float(output.stdout.split()[-1]), 3)

    def wait(self, condition: Callable[[], object], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not condition():
            if time.monotonic() > deadline:
                return False
            self.look()
            time.sleep(0.5)
        return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.look()
        for process in self._seen | self.of_jobs:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        for node in self.nodes:
            node.wait()
        shutil.rmtree(self._folder, ignore_errors=True)
