"""`metareason export`, and `eval` of several checkpoints."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from metareason_rl.runs.journal import read_results
from tests.defaults.small import read, train
from tests.support import load_plain

pytestmark = pytest.mark.slow

SECRET = "sk-0123456789abcdefghijklmn"


def sampled_ids(run):
    return {
        key: [one["tokens"]["ids"] for one in result["trajectories"]]
        for key, result in read_results(run / "journal.jsonl")
    }


@pytest.mark.parametrize("lora", ["null", "{rank: 2}"])
def test_checkpoints_are_evaluated_with_one_engine_and_exported_whole(metareason, monkeypatch, tmp_path, lora):
    import torch

    from rollouts import engines

    Path("keyed.py").write_text("def keyed(trajectory, api_key, notes):\n    return len(trajectory.response)\n")
    reward = f"{{name: keyed.py:keyed, api_key: {SECRET}, notes: 'see {tmp_path}/notes.txt'}}"
    words = [
        f"model.lora={lora}",
        f"rewards=[{reward}]",
        "eval.every=1",
        "train.learning_rate=0.3",
        "train.warmup_steps=0",
    ]
    metareason(*train("run", *words, "train.max_logprob_gap=100", "rollout.group_size=4"))
    first, last = sorted(Path("run/checkpoints").iterdir())

    starts, start = [], engines._new_engine
    monkeypatch.setattr(engines, "_new_engine", lambda *arguments: starts.append(1) or start(*arguments))
    limits = ["rollout.max_tokens=6", "rollout.engine=transformers", "eval.temperature=0"]
    shown = metareason("eval", *limits, "--checkpoints", "run", f"output_dir={tmp_path}/all")
    assert (len(starts), shown.split()[0]) == (1, first.name)
    assert sorted(path.name for path in Path("all").iterdir()) == [first.name, last.name]
    assert sampled_ids(Path("all", first.name)) != sampled_ids(Path("all", last.name))

    # The best checkpoint is not the last.
    rows = read("run/metrics.jsonl")
    rows[0]["eval/accuracy"], rows[1]["eval/accuracy"] = 0.5, 0.25
    Path("run/metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert "and the model to export is" in metareason(
        "export", "run", "-o", "best", "--eval", f"all/{last.name}", status=2
    )
    metareason("export", "run", "-o", "best", "--eval", f"all/{first.name}")
    metareason("export", last, "-o", "last")
    Path("run/final/notes.md").write_text(SECRET)
    metareason("export", "run/final", "-o", "final")
    assert "is not empty" in metareason("export", "run", "-o", "final", status=2)

    trained, exported = (load_plain(folder)[0].state_dict() for folder in ("run/final", "last"))
    assert all(torch.equal(trained[name], exported[name]) for name in trained)
    for file in filter(Path.is_file, [file for name in ("best", "last", "final") for file in Path(name).rglob("*")]):
        for private in (SECRET, str(tmp_path), str(Path(__file__).parents[2])):
            assert private.encode() not in file.read_bytes(), file
    card = Path("best/README.md").read_text()
    assert yaml.safe_load(card.split("---\n")[1])["library_name"] == "transformers"
    for said in (
        "after GRPO up to step 1",
        "| at step 1 | `accuracy` | 50.0%",
        "in evaluation 1",
        "learning_rate: 0.3",
    ):
        assert said in card

    # Away from its run, the export samples what its checkpoint did.
    shutil.rmtree("run")
    metareason(
        "eval", *limits, "model.name=best", "data.eval=generated", "eval.generated=2", f"output_dir={tmp_path}/alone"
    )
    assert sampled_ids(Path("alone")) == sampled_ids(Path("all", first.name))


def test_what_is_no_checkpoint_is_named(metareason):
    Path("empty").mkdir()
    assert "neither a checkpoint nor a run" in metareason("eval", "--checkpoints", "empty", status=2)
    assert "is not a run, a checkpoint" in metareason("export", "empty", "-o", "out", status=2)
    assert not Path("out").exists()
