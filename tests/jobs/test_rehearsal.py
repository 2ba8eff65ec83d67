import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.jobs.processes import rows

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


def test_the_8b_preset_trains_on_two_ranks_compiled_and_in_bf16(cluster, shared_data, tmp_path):
    pytest.importorskip("vllm")
    words = ["--small", f"--address={cluster.dashboard}", f"--tokenizer={shared_data / 'qwen3-vl'}"]
    command = [sys.executable, "benchmarks/rehearsal.py", *words, f"--keep={tmp_path}"]
    done = subprocess.run(command, env=cluster.variables, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-5000:]
    result = json.loads(done.stdout.splitlines()[-1])
    assert result["weights_changed"] == [True] * 3
    assert result["changed_tensors"] > 0
    assert 0 < max(row["policy/logprob_gap"] for row in rows(tmp_path / "run")) < 0.1
    config = yaml.safe_load((tmp_path / "run" / "config.yaml").read_text())
    assert (config["model"]["dtype"], config["train"]["workers"], config["train"]["compile"]) == ("bfloat16", 2, True)
    assert "vllm engine" in done.stderr
