import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
WITHOUT = "import runpy, sys; sys.modules.update(dict.fromkeys(['ray', 'vllm', 'mlflow'])); "


def test_it_runs_on_a_cpu_without_ray_vllm_or_mlflow():
    program = WITHOUT + "sys.path.insert(0, 'benchmarks'); runpy.run_path('benchmarks/gpu.py', run_name='__main__')"
    words = ["--small", "--steps=1"]
    done = subprocess.run(
        [sys.executable, "-c", program, *words], cwd=Path(__file__).parents[1], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout.splitlines()[-1])["small"]
    assert 0 < result["gradient_error"] < 0.1
    assert result["ours"]["tokens_per_second"] > 0 < result["trl"]["tokens_per_second"]
