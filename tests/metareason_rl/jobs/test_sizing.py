import pytest

from metareason_rl.launch.settings import load_config
from metareason_rl.runs.directory import RunDirectory

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("settings", [[], ["model.freeze=[vision, connector]"], ["model.lora={rank: 16}"]])
def test_the_estimate_agrees_with_a_real_learner_and_its_checkpoint(tiny_model, tmp_path, settings):
    from metareason_rl.jobs.checks.memory_estimate import estimate
    from metareason_rl.learner import checkpoints
    from tests.support import grpo_learner

    config = load_config("tiny", [f"model.name={tiny_model}", "train.kl=0.1", *settings])
    sizes, learner = estimate(config, tiny_model), grpo_learner(config)
    learner.apply_gradients(1)
    moments = [tensor for state in learner.optimiser.state.values() for tensor in state.values()]
    gradients = learner.trainable.values()
    reference = learner._reference.parameters() if learner._reference else ()
    held = sum(tensor.nbytes for tensor in (*learner.weights.values(), *gradients, *moments, *reference))
    assert sizes.learner_state == pytest.approx(held, rel=1e-3)
    checkpoints.save(learner, RunDirectory(tmp_path), 1, {}).result()
    published = sum(weight.nbytes for weight in (learner.trainable if config.model.lora else learner.weights).values())
    copied = published + sum(tensor.nbytes for _, tensor in checkpoints._tensors(learner))
    assert sizes.host_copies == pytest.approx(copied, rel=1e-3)
    assert sizes.checkpoint == pytest.approx(sum(f.stat().st_size for f in tmp_path.rglob("*.safetensors")), rel=0.05)


def test_the_real_qwen3_vl_is_sized_without_its_weights(shared_data):
    from metareason_rl.jobs.checks.memory_estimate import estimate

    sizes = estimate(load_config("qwen3vl-8b"), str(shared_data / "qwen3-vl"))
    assert sizes.parameters == pytest.approx(4.44e9, rel=0.01)
    assert sizes.episode_cache == 8192 * 144 * 1024  # 36 layers of 8 heads of 128, keys and values, in bf16
