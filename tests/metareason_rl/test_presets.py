import pytest

from metareason_rl.cli import main
from metareason_rl.configure import load_config, preset_names
from rewards.compose import check_terms
from rollouts.engines import EngineSpec
from rollouts.engines.vllm import engine_arguments


def test_there_are_four_presets_and_their_rewards_load():
    assert preset_names() == ["qwen3vl-2b-1gpu", "qwen3vl-8b", "smolvlm", "tiny"]
    for name in preset_names():
        config = load_config(name)
        check_terms(config.rewards, config.judge is not None)


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "gpus", "share"), [("qwen3vl-2b-1gpu", 1, 0.45), ("qwen3vl-8b", 8, 0.9)])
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


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["train.max_step=3"], "did you mean train.max_steps?"),
        (["data.train=absent.jsonl"], "absent.jsonl: no such file"),
        (["rewards.0.name=acuracy"], "Did you mean accuracy?"),
        (["environment=chess"], "there is no 'chess'"),
        (["model.name=absent/final", "data.generated=4", "eval.problems=1"], "there is no folder absent/final"),
        (["model.url=http://127.0.0.1:1/v1"], "can be evaluated, but not trained"),
        (["--config", "qwen3vl-8b"], "the job needs 7 GPUs (train: 4 × 1 + rollout: 3 × 1) and the cluster has 0"),
    ],
)
def test_a_mistake_ends_the_job_with_its_cause_before_anything_starts(words, cause, capsys, monkeypatch):
    monkeypatch.setattr("metareason_rl.cluster.local_gpus", list)
    monkeypatch.setattr("metareason_rl.cluster.connect", lambda: pytest.fail("Ray was started"))
    assert main(["train", *words]) == 2
    assert cause in capsys.readouterr().err.splitlines()[-1]
