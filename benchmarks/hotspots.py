"""Profiles our side of `throughput.py`: what each process costs, and what the engine and the learner do in the steps.

Start-up ends when the engines are ready. From then on py-spy, which comes with Ray, samples the engine and the learner.
It needs the right to read other processes. `ratio` is the share of their samples that fall inside the model.
"""

import argparse
import contextlib
import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil
from parts import workload
from throughput import apart, job_words

from metareason_rl.data.problems import write_problems
from metareason_rl.runs.periodic import every

RATE = 20
PROCESSES = {
    "engine": "VLLM::EngineCore",
    "rollout worker": "ray::RolloutWorker",
    "learner": "ray::RayTrainWorker",
    "sandbox": "rollouts.sandbox",
    "driver": "metareason_rl.train",
    "Ray and Ray Train": "",
}
WORK = {
    "engine": {
        "attention": "unified_attention|kv_cache_update",
        "vision tower": "_execute_mm_encoder",
        "other layers": "_model_forward|compute_logits",
        "overhead": "run_busy_loop",
    },
    "learner": {
        "backward": "run_backward",
        "vision tower": "_encode ",
        "attention": "packed_attention",
        "other layers": "score ",
        "overhead": "metareason_rl/learner",
    },
}
"""A process or a stack counts under the first pattern that it matches."""
_WAITING = re.compile(r"(wait|select|poll|get|sleep|_worker) \([^;]*$")


def first_match(patterns: dict[str, str], text: str) -> str | None:
    return next((name for name, pattern in patterns.items() if re.search(pattern, text)), None)


class Watch:
    """Keeps the CPU seconds of a job's processes, those that have ended included."""

    def __init__(self, job: psutil.Popen) -> None:
        self._job = job
        self.processes: dict[int, tuple[str | None, float]] = {}

    def look(self) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):  # The next look sees the others.
            for process in [self._job, *self._job.children(recursive=True)]:
                if words := process.cmdline():
                    role = first_match(PROCESSES, " ".join(words))
                    self.processes[process.pid] = role, sum(process.cpu_times()[:2])

    def seconds(self) -> Counter[str]:
        return sum((Counter({role: seconds}) for role, seconds in list(self.processes.values())), Counter())

    def sample(self, role: str, stacks: Path) -> subprocess.Popen[bytes]:
        [pid] = [pid for pid, (found, _) in list(self.processes.items()) if found == role]
        options = ["--nonblocking", "--format=raw", f"--rate={RATE}", f"--pid={pid}", f"--output={stacks}"]
        return subprocess.Popen([Path(sys.executable).with_name("py-spy"), "record", *options], stdout=sys.stderr)


def seconds_by_work(role: str, stacks: Path) -> Counter[str]:
    found = Counter[str]()
    for line in stacks.read_text().splitlines():
        stack, _, samples = line.rpartition(" ")
        if (work := first_match(WORK[role], stack)) and not _WAITING.search(stack):
            found[work] += int(samples) / RATE
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", choices=workload.WORKLOADS, default="small")
    work = workload.WORKLOADS[parser.parse_args().workload]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_problems(workload.problems(work.steps * work.batch, 1), folder / "problems.jsonl")
        words = [*job_words(apart(workload.policy, work), work, folder / "problems.jsonl"), f"output_dir={folder}/run"]
        command, started = [sys.executable, "-m", "metareason_rl.train", *words], time.monotonic()
        job = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        watch = Watch(job)
        with every(0.5, watch.look):
            for line in job.stdout:
                print(f"{time.monotonic() - started:5.0f} s  {line}", end="", file=sys.stderr)
                if line.startswith("sandbox "):
                    start_up = watch.seconds()
                    samplers = [watch.sample(role, folder / role) for role in WORK]
        if job.wait() or any(sampler.wait() for sampler in samplers):
            sys.exit("the job or py-spy failed")
        sampled = {role: seconds_by_work(role, folder / role) for role in WORK}
    overhead = sum(found["overhead"] for found in sampled.values()) / sum(found.total() for found in sampled.values())
    tables = {"cpu_in_start_up": start_up, "cpu_afterwards": watch.seconds() - start_up, **sampled}
    rounded = {name: {key: round(value, 1) for key, value in table.items()} for name, table in tables.items()}
    print(json.dumps({"ratio": round(1 - overhead, 2), **rounded}))


if __name__ == "__main__":
    main()
