"""The wheel holds all that a user needs, and works away from the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

pytestmark = pytest.mark.slow


def test_the_wheel_has_every_module_preset_and_prompt_and_runs_from_an_empty_folder(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={tmp_path}"]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    [wheel], site, empty = tmp_path.glob("*.whl"), tmp_path / "site", tmp_path / "empty"
    zipfile.ZipFile(wheel).extractall(site)
    sources = [p for name in ("metareason_rl", "rewards", "rollouts") for p in (ROOT / name).rglob("*.*")]
    assert [p for p in sources if p.suffix != ".pyc" and not (site / p.relative_to(ROOT)).exists()] == []

    empty.mkdir()
    script = """if True:
        from metareason_rl import cli
        from metareason_rl.config import presets
        print(presets.PRESETS, len(presets.preset_names()))
        assert cli.main(["data", "generate", "-n", "2", "-o", "problems.jsonl"]) == 0
        assert cli.main(["data", "traces", "problems.jsonl", "-o", "traces.jsonl"]) == 0
    """
    variables = os.environ | {"PYTHONPATH": str(site)}
    result = subprocess.run([sys.executable, "-c", script], cwd=empty, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith(f"{site / 'metareason_rl' / 'configs'} {len(list(ROOT.glob('configs/*.yaml')))}\n")
