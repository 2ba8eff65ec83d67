import pytest

from metareason_rl.config.presets import preset_names, read_preset
from metareason_rl.launch.settings import load_config
from metareason_rl.runs.directory import RunDirectory
from metareason_rl.runs.tail import Tail
from rollouts.errors import UserError

pytestmark = pytest.mark.slow


@pytest.fixture
def start(tmp_path, monkeypatch):
    def start(*words, source=None, hardware="tiny", kind="grpo", data="data", progress=True):
        monkeypatch.setattr("metareason_rl.launch.settings._fitting_preset", lambda *_: (read_preset(hardware), ""))
        config = load_config(source, [f"output_dir={tmp_path / 'run'}", *words])
        run = RunDirectory.of(config, kind)
        with run.locked():
            run.adopt(kind, config, {"data.train": data})
        if progress:
            (run.checkpoints / "step-000001").mkdir(parents=True, exist_ok=True)
        return config, run

    return start


def test_runs_go_under_home_and_unnamed_ones_do_not_meet(home):
    assert RunDirectory.of(load_config("tiny", ["output_dir=a/b"]), "grpo").path == home / "a" / "b"
    first, second = (RunDirectory.of(load_config("tiny"), "grpo").path for _ in range(2))
    assert first != second
    assert first.parent == home / "runs"


@pytest.mark.parametrize("preset", preset_names())
def test_the_saved_config_wins_over_the_hardware(start, preset):
    first, run = start("seed=3", "tracking.experiment=1e5", "rewards.0.mark='***'", hardware=preset)
    key = run.read("run")["key"]
    assert start(hardware="physvlm")[0] == start()[0] == start(source=preset)[0] == first
    assert run.read("run")["key"] == key


@pytest.mark.parametrize(
    "word",
    [
        "seed=1",
        "model.name=org/other",
        "model.lora.rank=8",
        "model.freeze=[vision]",
        "warmup=null",
        "rewards.0.beta=0",
        "geometry.render.size=128",
        "rollout.group_size=4",
        "rollout.temperature=0.7",
        "rollout.max_tokens=64",
        "eval.temperature=0",
        "judge.model=org/judge",
    ],
)
def test_an_incompatible_change_is_refused_and_changes_nothing(start, word):
    first, _ = start()
    with pytest.raises(UserError, match=r"began as other work") as caught:
        start(word)
    assert str(caught.value).partition("work: ")[2].split()[0] in f"{word} warmup"
    assert start()[0] == first


def test_another_preset_kind_data_or_edited_config_is_refused(start):
    _, run = start()
    for change, message in (
        ({"source": "smolvlm"}, "began as other work"),
        ({"kind": "sft"}, "sft"),
        ({"data": "x"}, "data"),
    ):
        with pytest.raises(UserError, match=message):
            start(**change)
    saved = run.path / "config.yaml"
    saved.write_text(saved.read_text().replace("seed: 0", "seed: 5"))
    with pytest.raises(UserError, match="seed was 0"):
        start()


def test_compatible_changes_pass_and_are_kept(start):
    start()
    start("train.max_steps=99", "train.batch_size=2", "train.workers=2", "rollout.max_staleness=2", "eval.every=1")
    config, _ = start()
    assert (config.train.max_steps, config.rollout.max_staleness) == (99, 2)


@pytest.mark.parametrize("source", ["tiny", "smolvlm", "with-preset.yaml", "complete.yaml"])
def test_the_same_command_resumes(start, source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model").mkdir()
    (tmp_path / "with-preset.yaml").write_text("preset: tiny\nseed: 2")
    (tmp_path / "complete.yaml").write_text("model: {name: org/model, lora: {rank: 4}}")
    first, _ = start("model.name=model", "warmup=drills", source=source)
    assert start("model.name=model", "warmup=drills", source=source)[0] == first
    assert start("model.name=model", source=source)[0] == first


def test_a_new_working_copy_of_rays_is_no_change(start, tmp_path, monkeypatch):
    for copy in "_ray_pkg_1a", "_ray_pkg_2b":
        (tmp_path / copy).mkdir()
        (tmp_path / copy / "mine.py").touch()
        monkeypatch.chdir(tmp_path / copy)
        assert start("rewards=[mine.py:f]")[0].rewards[0].name == f"{tmp_path}/{copy}/mine.py:f"


def test_a_rewards_file_may_move_but_another_model_folder_is_a_change(start):
    start("rewards=[/old/_ray_pkg_1a/sub/mine.py:f]", "model.name=/a/final")
    assert start("rewards=[/new/mine.py:f]")[0].rewards[0].name == "/new/mine.py:f"
    for word in "rewards=[/new/other.py:f]", "model.name=/b/final":
        with pytest.raises(UserError, match="began as other work"):
            start(word)


def test_a_run_with_no_checkpoint_starts_afresh(start, tmp_path):
    _, run = start(progress=False)
    key = run.read("run")["key"]
    run.record({"step": 1})
    (tmp_path / "complete.yaml").write_text("model: {name: org/model}")
    config, _ = start(source=str(tmp_path / "complete.yaml"))
    assert (config.preset, config.geometry.system_prompt, run.rows()) == (None, None, [])
    assert run.read("run")["key"] != key


@pytest.mark.parametrize(
    "word",
    [
        "tracking.uri=postgresql://me:a@31337@db/mlflow",
        "judge.url=https://judge.example/v1?api-key=31337",
        "rollout.vllm.hf_token=hf_31337",
        "rewards.0.password=31337",
        "rewards.0.headers={Authorization: Bearer 31337}",
    ],
)
def test_a_secret_is_never_saved_and_must_be_given_again(start, word):
    first, run = start(word)
    assert not any("31337" in path.read_text() for path in run.path.iterdir() if path.is_file())
    with pytest.raises(UserError, match="give it again"):
        start()
    assert start(word)[0] == first


def test_two_jobs_cannot_share_a_directory(start):
    _, run = start()
    with run.locked(), pytest.raises(UserError, match="another job"):
        start()
    assert start()[1].path == run.path


@pytest.mark.parametrize("name", ["final", "run.json", "metrics.jsonl"])
def test_a_users_own_files_are_not_overwritten(start, tmp_path, name):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / name).write_text('{"mine": 1}')
    with pytest.raises(UserError, match=f"its {name} would be overwritten"):
        start()


def test_rewinding_forgets_later_steps_and_half_a_line(tmp_path):
    run = RunDirectory(tmp_path)
    run.trajectories.mkdir()
    tail = Tail(run.metrics)
    for step in 1, 2:
        run.record({"step": step, "loss": float("nan")})
        (run.trajectories / f"step-{step:06d}.jsonl").touch()
    with run.metrics.open("a") as file:
        file.write('{"step": 3')
    assert (len(tail.lines()), tail.lines()) == (2, [])
    run.rewind(1)
    run.record({"step": 2, "loss": 0.25})
    assert run.rows() == [{"step": 1, "loss": None}, {"step": 2, "loss": 0.25}]
    assert tail.lines()[-1] == '{"step": 2, "loss": 0.25}'
    assert [path.name for path in run.trajectories.iterdir()] == ["step-000001.jsonl"]


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt(), "stopped"), (UserError("no room"), "failed")])
def test_a_run_that_ends_before_its_learner_starts_says_so(tmp_path, error, status):
    def job():
        with run.locked():
            run.adopt("grpo", load_config("tiny"), {"data.train": "data"})
            raise error

    run = RunDirectory(tmp_path)
    with pytest.raises(type(error)):
        job()
    assert run.read("summary")["status"] == status
