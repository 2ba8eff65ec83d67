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


def test_the_time_of_a_step_agrees_with_the_usual_rules_of_thumb():
    """Learning is six operations a parameter and token, and each step of decoding reads the weights once."""
    from metareason_rl.jobs.checks.memory_estimate import estimate
    from metareason_rl.jobs.checks.time_estimate import Episodes, Speed, TimeModel

    words = ["train={kl: 0, gradient_checkpointing: false, batch_size: 3}", "rollout={group_size: 2, max_staleness: 0}"]
    config = load_config("qwen3vl-8b", words)
    model = TimeModel(config, config.model.name, estimate(config, config.model.name))
    time = model.step_time(config, Episodes(1, 300, 0, 0, 0, 500), Speed(4e14, 2e12, 0, 1e99), held_out=6, at_once=1e6)
    multiplied = 8.19e9 - 151_936 * 4096  # The embeddings are only looked up.
    assert time.learning == pytest.approx(6 * multiplied * 6 * 300 / (4 * 4e14), rel=0.03)
    assert time.sampling == pytest.approx(500 * 2 * 8.77e9 / 2e12, rel=0.03)
    assert time.step(config) == time.sampling + time.learning
    assert time.run(config, 40) == 40 * time.step(config) + 3 * time.evaluating
    # Three problems with a picture each, and two more for each of the six episodes.
    drawing = model.step_time(config, Episodes(1, 300, 0, 1, 2, 500), Speed(4e14, 2e12, 0, 1e99), 6, 1e6)
    assert drawing.learning - time.learning == pytest.approx(15 * 0.005 / 4)
    assert drawing.sampling - time.sampling == pytest.approx(15 * 0.015 / 3)
