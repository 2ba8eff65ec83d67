import re

import pytest

pytestmark = pytest.mark.slow


def test_the_doctor_proves_parity_across_an_update_and_leaves_no_run(cluster, first_run, home):
    settings = [f"model.name={first_run[0] / 'final'}", "rollout.engine=transformers", "output_dir=planned/run"]
    result = cluster.submit(["-m", "metareason_rl", "doctor", *settings])
    assert result.returncode == 0, result.stdout
    [gaps] = re.findall(r"gap was (\S+) before a weight update and (\S+) after", result.stdout)
    assert max(map(float, gaps)) < 1e-3
    assert "unproven" not in result.stdout
    assert "on each rank" in result.stdout
    assert list((home / "planned").iterdir()) == []
