import pytest

from metareason_rl.cli import main
from metareason_rl.config.loading import preset_names
from metareason_rl.launch.settings import load_config
from rewards.compose import check_terms
from rollouts.engines import EngineSpec
from rollouts.engines.vllm import engine_arguments


def test_the_presets_rewards_load():
    assert len(preset_names()) == 11
    for name in preset_names():
        config = load_config(name)
        check_terms(config.rewards, config.judge is not None)


def test_a_printed_preset_is_a_config_file_with_the_same_settings(capsys, tmp_path):
    assert main(["presets"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == preset_names()
    for name in preset_names():
        assert main(["presets", name]) == 0
        (tmp_path / "my.yaml").write_text(capsys.readouterr().out)
        assert load_config(str(tmp_path / "my.yaml")) == load_config(name).model_copy(update={"preset": None})
    assert main(["presets", "huge"]) == 2
    assert "the presets are" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "gpus", "share"),
    [("qwen3vl-2b-1gpu", 1, 0.45), ("avr-qwen3vl", 1, 0.45), ("qwen3vl-2b-4gpu", 4, 0.9), ("qwen3vl-8b", 8, 0.9)],
)
def test_vllm_accepts_the_settings_of_the_gpu_presets(shared_data, preset, gpus, share):
    """As far as that goes without a GPU: its arguments, and its model config for the real Qwen3-VL."""
    vllm = pytest.importorskip("vllm")
    config = load_config(preset)
    rollout, train, lora = config.rollout, config.train, config.model.lora
    assert (
        rollout.workers * rollout.gpus + train.workers * train.gpus + (config.judge.gpus if config.judge else 0) == gpus
    )
    model, limits = str(shared_data / "qwen3-vl"), (rollout.max_prompt_tokens, rollout.max_tokens)
    spec = EngineSpec("vllm", model, *limits, "bfloat16", rollout.gpus, 0, lora and lora.rank, rollout.vllm)
    arguments = vllm.AsyncEngineArgs(**engine_arguments(spec, {"do_resize": False}))
    built = arguments.create_model_config()
    assert (arguments.gpu_memory_utilization, built.max_model_len) == (share, sum(limits))
    assert built.multimodal_config.get_limit_per_prompt("video") == 0
