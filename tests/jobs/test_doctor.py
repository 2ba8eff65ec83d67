import re

import pytest

pytestmark = pytest.mark.slow


def test_the_doctor_proves_parity_across_an_update_and_leaves_no_run(metareason, first_run, home):
    settings = [f"model.name={first_run[0] / 'final'}", "rollout.engine=transformers", "output_dir=planned/run"]
    shown = metareason("doctor", *settings)
    [gaps] = re.findall(r"gap was (\S+) before a weight update and (\S+) after", shown)
    assert max(map(float, gaps)) < 1e-3
    assert "unproven" not in shown
    assert "on each rank" in shown
    assert "for 90 steps and their evaluations" in shown
    assert list((home / "planned").iterdir()) == []


def test_the_doctor_fails_if_a_step_changes_no_weight(metareason, first_run):
    words = [f"model.name={first_run[0] / 'final'}", "train.learning_rate=1e-30", "eval.problems=1"]
    assert "changed no weight" in metareason("doctor", *words, status=1)
