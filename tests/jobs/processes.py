"""Starts the processes that job tests need, and ends those and no others."""

import contextlib
import json
import socket
import subprocess
import time
from dataclasses import dataclass

import psutil


def free_port():
    """Above the range in which Ray places its workers."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, log=None, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, log.read_text()[-3000:] if log else "timed out"
        time.sleep(0.2)


@contextlib.contextmanager
def running(command, **options):
    process = subprocess.Popen(command, **options)
    try:
        yield process
    finally:
        if process.poll() is None:
            for member in [*psutil.Process(process.pid).children(recursive=True), process]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()


@dataclass
class Cluster:
    address: str
    dashboard: str
    variables: dict

    def submit(self, words, working_dir=None, options=()):
        options = [*options, *["--working-dir", "."] * bool(working_dir)]
        return self.job("submit", *options, "--", "python", *words, working_dir=working_dir)

    def job(self, command, *words, working_dir=None):
        return subprocess.run(
            ["ray", "job", command, "--address", self.dashboard, *map(str, words)],
            env=self.variables,
            cwd=working_dir,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )


def rows(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def summary(run):
    return json.loads((run / "summary.json").read_text())
