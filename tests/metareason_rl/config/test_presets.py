from types import SimpleNamespace

import pytest

from metareason_rl.cli import main
from metareason_rl.config.presets import preset_names
from metareason_rl.launch.settings import load_config
from rewards.compose import check_terms
from rollouts.engines import EngineSpec
from rollouts.engines.vllm import engine_arguments


def test_the_presets_rewards_load():
    assert len(preset_names()) == 16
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
    """As far as that goes without a GPU: its arguments, model config and encoder budget for the real Qwen3-VL."""
    vllm = pytest.importorskip("vllm")
    from transformers import AutoProcessor
    from vllm.config import SchedulerConfig
    from vllm.multimodal import MULTIMODAL_REGISTRY
    from vllm.multimodal.encoder_budget import MultiModalBudget

    from rollouts.vision import Vision

    config = load_config(preset)
    rollout, train, lora = config.rollout, config.train, config.model.lora
    assert (
        rollout.workers * rollout.gpus + train.workers * train.gpus + (config.judge.gpus if config.judge else 0) == gpus
    )
    model, limits = str(shared_data / "qwen3-vl"), (rollout.max_prompt_tokens, rollout.max_tokens)
    spec = EngineSpec("vllm", model, *limits, "bfloat16", rollout.gpus, 0, lora and lora.rank, vllm=rollout.vllm)
    arguments = vllm.AsyncEngineArgs(**engine_arguments(spec, Vision(AutoProcessor.from_pretrained(model))))
    built = arguments.create_model_config()
    assert (arguments.gpu_memory_utilization, built.max_model_len) == (share, sum(limits))
    assert built.multimodal_config.get_limit_per_prompt("video") == 0
    scheduler = SchedulerConfig(max_model_len=sum(limits), is_encoder_decoder=False, max_num_batched_tokens=2048)
    engine = SimpleNamespace(model_config=built, scheduler_config=scheduler)
    budget = MultiModalBudget(engine, MULTIMODAL_REGISTRY, enable_cache=False)
    assert budget.get_encoder_budget() == sum(limits)  # and not the 16,384 tokens of the processor's largest picture


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "cards", "billions"),
    [
        ("qwen3.5-2b", [24] * 2, 2),
        ("qwen3.5-4b", [80] * 4, 4),
        ("qwen3.5-9b", [80] * 8, 9),
        ("qwen3.5-35b-a3b", [80] * 16, 35),
        ("qwen3vl-8b-thinking", [80] * 8, 8),
    ],
)
def test_a_preset_fits_the_gpus_that_it_names_and_not_much_smaller_ones(preset, cards, billions):
    from metareason_rl.jobs.checks import gpu_fit, memory_estimate

    config = load_config(preset)
    sizes = memory_estimate.estimate(config, config.model.name)
    assert billions <= sizes.parameters / 1e9 < billions + 1
    assert gpu_fit.plan(config, sizes, cards)[1] == []
    assert gpu_fit.plan(config, sizes, [card / 3 for card in cards])[1]
