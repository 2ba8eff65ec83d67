"""Nothing that a run has earned is deleted, whatever has happened to its checkpoints."""

import shutil
from pathlib import Path

import pytest

from metareason_rl import load_trajectories
from metareason_rl.runs import checkpoint_files
from tests.defaults.small import problems, read, train, write

pytestmark = pytest.mark.slow


def cut_a_byte(checkpoint):
    [state] = Path(checkpoint).glob("*.safetensors")
    state.write_bytes(state.read_bytes()[:-1])


def content_of(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_run_goes_on_only_from_a_sound_checkpoint_and_keeps_all_that_it_had(metareason, monkeypatch):
    metareason(*train("run"))
    longer, before = train("run", "train.max_steps=3"), content_of("run")

    def unreadable(path):
        raise OSError(116, "Stale file handle")

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint_files, "crc", unreadable)
        assert "cannot be read: Stale file handle" in metareason(*longer, status=2)
    assert content_of("run") == before

    shutil.copytree("run", "lost")
    for checkpoint in Path("lost/checkpoints").iterdir():
        cut_a_byte(checkpoint)
    damaged = content_of("lost")
    assert f"model.name={Path('lost/final').absolute()}" in metareason(*train("lost", "train.max_steps=3"), status=2)
    assert content_of("lost") == damaged
    for checkpoint in list(Path("lost/checkpoints").iterdir()):  # as the last release left them
        checkpoint.rename(checkpoint.with_name(f"damaged-{checkpoint.name}"))
    assert "no checkpoint to resume from" in metareason(*train("lost", "train.max_steps=3"), status=2)

    cut_a_byte("run/checkpoints/step-000002")
    old_rows, old_model = read("run/metrics.jsonl"), content_of("run/final")
    old_episodes = load_trajectories("run/trajectories/step-000002.jsonl")
    metareason(*longer)
    assert [row["step"] for row in read("run/metrics.jsonl")] == [1, 2, 3]
    [steps], [model] = (list(Path("run/superseded").glob(f"*/{name}")) for name in ("metrics.jsonl", "final"))
    assert read(steps) == old_rows[1:]
    assert load_trajectories(steps.parent) == old_episodes
    assert content_of(model) == old_model

    metareason(*train("run", "train.max_steps=4"))
    assert len(list(Path("run/superseded").glob("*/final"))) == 1, "a model's own descendant replaces it"


@pytest.mark.parametrize("name", ["always-wrong.jsonl", "notes.log", "superseded/old/metrics.jsonl", "new-kind.jsonl"])
def test_no_file_of_a_run_is_overwritten_whatever_its_name(metareason, name):
    Path("run", name).parent.mkdir(parents=True)
    for path in (Path("run/run.json"), Path("run", name)):
        path.write_text("{}")
    assert "is part of the run" in metareason(
        "data", "import", write("p.jsonl", problems(1)), "-o", f"run/{name}", status=2
    )
    assert Path("run", name).read_text() == "{}"
