import pytest

from metareason_rl.cli import main
from tests.jobs.processes import rows, summary
from tests.support import load_plain

pytestmark = pytest.mark.slow


def test_stages_freeze_parts_and_hand_on_their_model(metareason, tiny_model, home, tmp_path):
    assert main(["data", "generate", "-n", "6", "-o", str(tmp_path / "problems.jsonl")]) == 0
    traces = tmp_path / "traces.jsonl"
    assert main(["data", "traces", str(tmp_path / "problems.jsonl"), "-o", str(traces), "--config", "tiny"]) == 0
    (tmp_path / "stages.yaml").write_text(
        f"""
        preset: tiny
        model: {{name: {tiny_model}}}
        sft:
          batch_size: 2
          warmup_steps: 0
          stages:
            - {{data: {traces}, max_steps: 2, freeze: [vision, language]}}
            - {{data: {tmp_path / "problems.jsonl"}, freeze: [vision]}}
        """
    )
    shown = metareason("sft", "--config", tmp_path / "stages.yaml", "output_dir=staged", "train.max_steps=8")

    run = home / "staged"
    assert (len(rows(run / "stage-1")), len(rows(run)), summary(run)["status"]) == (2, 8, "finished")
    assert rows(run)[-1]["train/loss"] < rows(run)[0]["train/loss"]
    start, first, last = (load_plain(f)[0].state_dict() for f in (tiny_model, run / "stage-1/final", run / "final"))
    changed = [{name for name in a if not a[name].equal(b[name])} for a, b in ((start, first), (first, last))]
    assert changed[0] == {name for name in start if "merger" in name}
    assert changed[1] == {name for name in start if "merger" in name or "visual" not in name}
    assert f"model.name={run / 'final'}" in shown
