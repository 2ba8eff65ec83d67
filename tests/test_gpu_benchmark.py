import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.long]
BARE_MACHINE = """
import os, sys
sys.modules.update(dict.fromkeys(["ray", "vllm", "mlflow"]))
sys.path[:] = [path for path in sys.path if not os.path.isfile(os.path.join(path, "metareason_rl", "train.py"))]
"""


def test_it_runs_uninstalled_without_ray_vllm_or_mlflow(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(BARE_MACHINE)  # so that it holds in the two ranks' processes too
    script = Path(__file__).parents[1] / "benchmarks" / "gpu.py"
    done = subprocess.run(
        [sys.executable, script, "--small", "--steps=1", "--deadline=900"],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout.splitlines()[-1])
    assert 0 < result["small"]["gradient_error"] < 0.1
    assert result["small"]["ours"]["tokens_per_second"] > 0 < result["small"]["trl"]["tokens_per_second"]
    assert len(result["two_ranks"]["checkpoint"]) == 2
