import pytest

from metareason_rl.config.keys import flatten
from metareason_rl.config.presets import preset_names
from metareason_rl.launch.settings import load_config
from rollouts.errors import UserError


@pytest.fixture
def write(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "run.yaml").write_bytes(text.encode(encoding))
        return str(tmp_path / "run.yaml")

    return write


def never():
    raise AssertionError("the hardware was asked")


@pytest.mark.parametrize("name", preset_names())
def test_every_preset_loads(name):
    assert load_config(name, gpus=never).preset == name


def test_words_go_over_the_file_and_the_file_over_its_preset(write):
    source = write("preset: tiny\nseed: 1\ntrain: {max_steps: 7, save_every: 3}\nrollout.workers: 2\neval:\n")
    config = load_config(source, ["train.max_steps=9", "rewards.0.beta=0"], never)
    assert (config.seed, config.train.max_steps, config.train.save_every, config.rollout.workers) == (1, 9, 3, 2)
    assert (config.train.gpus, config.eval) == (0, load_config("tiny").eval)
    assert config.rewards[0].options == {"alpha": 0.15, "beta": 0}


def test_the_hardware_chooses_only_if_no_file_names_a_model(write):
    assert load_config(write("seed: 1"), gpus=lambda: [24.0]).preset == "qwen3vl-2b-1gpu"
    config = load_config(write("model: {name: org/model}"), ["rewards.0.beta=0"], never)
    assert (config.preset, config.rewards[0].name) == (None, "metareason")


@pytest.mark.parametrize("word", ["model.name=org/model", "model={name: org/model}"])
def test_another_model_turns_the_presets_warm_up_off(word):
    assert load_config("tiny", [word]).warmup is None
    assert load_config("tiny", [word, "warmup=drills"]).warmup == "drills"


def test_a_file_can_turn_a_presets_judge_off(write):
    assert load_config("qwen3vl-8b").judge
    assert load_config(write("preset: qwen3vl-8b\njudge: null")).judge is None


def test_sections_that_share_an_anchor_change_apart(write):
    config = load_config(write("model: {name: m}\ntrain: &both {max_steps: 3}\nsft: *both"), ["sft.max_steps=5"])
    assert (config.train.max_steps, config.sft.max_steps) == (3, 5)


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("train.learning_rate", "1e-6", 1e-6),
        ("train.max_steps", "1_000", 1000),
        ("seed", "010", 10),
        ("output_dir", "007", "007"),
        ("output_dir", "1.10", "1.10"),
        ("output_dir", "2026-01-01", "2026-01-01"),
        ("tracking.experiment", "1e5", "1e5"),
    ],
)
def test_values_mean_what_was_typed(write, key, text, value):
    for config in load_config("tiny", [f"{key}={text}"]), load_config(write(f"preset: tiny\n{key}: {text}")):
        assert dict(flatten(config.model_dump()))[key] == value


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(write, encoding):
    assert load_config(write("preset: tiny\r\nseed: 4\r\n", encoding)).seed == 4


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("train.max_step=3", "did you mean train.max_steps"),
        ("trian.max_steps=3", "did you mean train.max_steps"),
        ("train.group_size=3", "did you mean rollout.group_size"),
        ("rollout.group_size=0", "^rollout.group_size: .* 1, not '0'"),
        ("rollout.max_staleness=on", "^rollout.max_staleness: .*number"),
        ("train.max_steps=1:30", "^train.max_steps: .*integer"),
        ("train.learning_rate=.nan", "^train.learning_rate: .*finite"),
        ("rollout.temperature=0", "^rollout.temperature"),
        ("rollout.top_k=5", "importance ratio"),
        ("rollout.top_p=0.9", "importance ratio"),
        ("rollout.repetition_penalty=1.1", "importance ratio"),
        ("rollout.vllm.logprobs_mode=raw_logprobs", "importance ratio"),
        ("rewards.3.weight=1", "^rewards.3.weight: expected an index"),
        ("data.train=", "^data.train: no value"),
        ("seed=[1", "^seed: not valid YAML"),
        ("seed", "key=value"),
        ("preset=huge", "there is no 'huge'"),
    ],
)
def test_a_bad_word_is_named_and_the_file_is_not_blamed(write, word, message):
    with pytest.raises(UserError, match=message):
        load_config(write("preset: tiny"), [word])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2\n", "line 2: .*twice"),
        ("- seed", "a YAML mapping"),
        ("sed: 1", "did you mean seed"),
        ("train:\n\tkl: 1\n", "plain spaces"),
        ("seed:\xa01\ntrain: {}\n", "plain spaces"),
    ],
)
def test_a_bad_file_is_named_before_the_hardware_is_asked(write, text, message):
    with pytest.raises(UserError, match=f"run.yaml.*{message}"):
        load_config(write(text), gpus=never)


def test_a_key_given_in_place_of_its_variable_is_not_shown():
    with pytest.raises(UserError, match="key_variable") as caught:
        load_config("tiny", ["judge.key_variable=sk-hunter2"])
    assert "hunter2" not in str(caught.value)


def test_paths_are_found_here_or_beside_the_file(write, tmp_path, monkeypatch):
    (here := tmp_path / "here").mkdir()
    for path in tmp_path / "blob", tmp_path / "mine.py", here / "eval.jsonl":
        path.touch()
    (tmp_path / "train.parquet").symlink_to("blob")
    monkeypatch.chdir(here)
    source = write("preset: tiny\ndata.train: train.parquet\nrewards: [mine.py:f, a.b:g, metareason]")
    config = load_config(source, ["data.eval=eval.jsonl", "model.name=" + "x" * 300])
    assert (config.data.train, config.data.eval) == (str(tmp_path / "train.parquet"), str(here / "eval.jsonl"))
    assert [term.name for term in config.rewards] == [f"{tmp_path}/mine.py:f", "a.b:g", "metareason"]
    assert config.model.name == "x" * 300
