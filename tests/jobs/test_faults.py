import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def test_a_job_across_ray_nodes_survives_lost_workers_a_lost_node_and_a_lost_driver(first_run):
    """The quick subset of the benchmark, on the engine that starts soonest. The node takes the learner with it."""
    script = Path(__file__).parents[2] / "benchmarks" / "faults.py"
    words = ["--faults=4", "--ways", "mixture", "--only", "sandbox", "rollout", "node", "--set", "train.workers=1"]
    result = subprocess.run(
        [sys.executable, script, *words, f"--model={first_run[0] / 'final'}"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr[-5000:]
    report = json.loads(result.stdout.splitlines()[-1])
    assert (report["ratio"], report["faults"], report["mixture"]["left"]) == (1, 4, [])
