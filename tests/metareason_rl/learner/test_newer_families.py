"""Qwen3.5, mixtures of experts and Gemma 4, as small random models with their real chat templates."""

import pickle
import shutil
import sys
from contextlib import closing
from pathlib import Path

import pytest

from metareason_rl.launch.settings import load_config
from rollouts.engines import EngineSpec, start_engine
from rollouts.errors import UserError
from tests.metareason_rl.learner.batches import hand_written_gradient, mixed_groups, relative_error
from tests.metareason_rl.learner.test_ranks import gradient, run_ranks
from tests.support import grpo_learner, load_plain, plain_logprobs, sampled_group, sft_learner

pytestmark = pytest.mark.slow
FAMILIES = ("qwen3.5", "qwen3.5-moe", "qwen3-vl-moe", "gemma4")


def learner_for(model, *settings):
    exact = "train={scale_advantages: false, max_logprob_gap: 100, max_grad_norm: 1.0e+9, correction: token}"
    return grpo_learner(load_config("tiny", [f"model.name={model}", exact, *settings]))


@pytest.fixture(scope="module")
async def cases(small_models):
    """For each family its folder, a batch with several pictures, and the gradient of one trajectory at a time."""
    from rollouts.transcript import ChatFormat

    found = {}
    for family, model in small_models.items():
        groups = (await mixed_groups(ChatFormat.load(model), model, [3, 0]))[:2]
        found[family] = model, groups, hand_written_gradient(model, groups)
    return found


@pytest.fixture(scope="module")
def two_ranks(cases, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    (folder / "input").write_bytes(pickle.dumps({family: case[:2] for family, case in cases.items()}))
    return run_ranks(folder, __name__)


def rank_main(folder):
    import torch.distributed as dist

    from metareason_rl.learner import ranks
    from metareason_rl.learner.publishing import publish
    from rollouts.broadcast import Receiver

    dist.init_process_group("gloo")
    results = {}
    for family, (model, groups) in pickle.loads((folder / "input").read_bytes()).items():
        learner = learner_for(model, "train.gradient_checkpointing=true")
        grads, _ = gradient(learner, groups)
        published = publish(learner, 1, folder / family).result()
        weights = dict(ranks.gathered(learner.weights.items()))
        results[family] = grads, weights, dict(Receiver().tensors(published))
    (folder / f"output-{dist.get_rank()}").write_bytes(pickle.dumps(results))
    dist.destroy_process_group()


@pytest.mark.parametrize(
    "settings", [[], ["train.share_prefixes=false"], ["train.micro_batch_tokens=400", "model.train_routers=true"]]
)
@pytest.mark.parametrize("family", FAMILIES)
def test_the_gradient_is_that_of_one_trajectory_at_a_time(cases, family, settings):
    model, groups, expected = cases[family]
    learner = learner_for(model, *settings)
    metrics = next(learner.gradients(groups, 0))
    ours = {name: weight.grad for name, weight in learner.trainable.items() if expected[name] is not None}
    assert relative_error(ours, expected) < 1e-4
    shares = family != "gemma4" and "train.share_prefixes=false" not in settings
    assert (metrics["train/computed_tokens"] < metrics["train/tokens"]) == shares
    trains_routers = family.endswith("moe") and "model.train_routers=true" in settings
    assert any(name.endswith("mlp.gate.weight") for name in ours) == trains_routers


@pytest.mark.parametrize("family", FAMILIES)
def test_two_ranks_give_that_gradient_and_publish_every_weight(cases, two_ranks, family):
    _, _, expected = cases[family]
    for result in two_ranks:
        grads, weights, published = result[family]
        assert (
            relative_error({name: grad for name, grad in grads.items() if expected[name] is not None}, expected) < 1e-4
        )
        assert all(published[name].equal(weights[name]) for name in grads)


@pytest.mark.parametrize("family", FAMILIES)
async def test_an_engine_follows_the_learner_and_the_export_loads(small_models, family, tmp_path):
    from metareason_rl.learner.exporting import export
    from metareason_rl.learner.publishing import publish

    model = small_models[family]
    learner = learner_for(model, "train.learning_rate=0.05")
    engine, chat = start_engine(EngineSpec("transformers", model, 512, 256), learner.chat), learner.chat
    stale = await sampled_group(engine, chat, room=400)
    learner.step([stale], 1)
    assert next(learner.gradients([stale], 0))["policy/logprob_gap"] > 0.01
    await engine.load(publish(learner, 1, tmp_path).result())
    metrics = next(learner.gradients([await sampled_group(engine, chat, room=400)], 1))
    assert metrics["policy/logprob_gap"] < 1e-3
    assert metrics["policy/logprob_outliers"] == 0
    export(learner, tmp_path)
    exported = load_plain(tmp_path / "final")[0]
    assert all(weight.equal(learner.weights[name]) for name, weight in exported.named_parameters())
    buffers = dict(load_plain(model)[0].named_buffers())
    assert all(buffer.equal(buffers[name]) for name, buffer in exported.named_buffers())


def test_vllm_on_a_cpu_is_refused_a_model_whose_pictures_look_ahead(small_models, chat):
    with pytest.raises(UserError, match="only looks back"):
        start_engine(EngineSpec("vllm", small_models["gemma4"], 512, 512), chat)


@pytest.mark.long
async def test_vllm_follows_new_weights_of_experts_and_of_a_tied_head(small_models, tmp_path):
    from metareason_rl.learner.publishing import publish

    pytest.importorskip("vllm")
    model = shutil.copytree(small_models["qwen3-vl-moe"], str(tmp_path / "model"))
    network = load_plain(model)[0]
    network.config.tie_word_embeddings = True
    network.lm_head.weight = network.get_input_embeddings().weight
    network.save_pretrained(model)
    learner = learner_for(model, "train.learning_rate=0.01")
    spec = EngineSpec("vllm", model, 512, 512, vllm={"kv_cache_memory_bytes": 1 << 27})
    with closing(start_engine(spec, learner.chat)) as engine:
        for step in (1, 2):
            group = await sampled_group(engine, learner.chat, room=400)
            assert learner.step([group], step)["policy/logprob_gap"] < 1e-3
            await engine.load(publish(learner, step, tmp_path).result())


@pytest.mark.parametrize("family", FAMILIES)
def test_adapters_get_a_gradient_and_are_exported_and_the_reference_is_the_start(cases, family, tmp_path):
    from metareason_rl.learner.exporting import export

    model, groups, _ = cases[family]
    learner = learner_for(model, "model.lora={rank: 4}", "model.freeze=[vision, connector]", "train.kl=0.5")
    assert next(learner.gradients(groups, 0))["policy/kl"] == pytest.approx(0, abs=1e-7)
    assert all(weight.grad.any() for name, weight in learner.trainable.items() if "lora_B" in name)
    export(learner, tmp_path)
    start, exported = (load_plain(folder)[0].state_dict() for folder in (model, tmp_path / "final"))
    assert all(tensor.equal(start[name]) for name, tensor in exported.items())  # The adapters are still zero.


@pytest.mark.parametrize("family", FAMILIES)
def test_the_loss_of_sft_is_the_models_own(cases, family):
    model, groups, _ = cases[family]
    tokens = [trajectory.tokens for trajectory in groups[0].trajectories]
    network, processor = load_plain(model)
    logprobs = [value for one in tokens for value in plain_logprobs(network, processor, one).tolist()]
    metrics = sft_learner(load_config("tiny", [f"model.name={model}"])).step(tokens, 1)
    assert metrics["train/loss"] == pytest.approx(-sum(logprobs) / len(logprobs), rel=1e-4)


@pytest.mark.parametrize(("family", "correction"), [("qwen3.5", "token"), ("qwen3.5-moe", "token_mask")])
def test_with_experts_a_token_far_from_the_samplers_is_not_learned_from(cases, family, correction):
    model, groups, _ = cases[family]
    by_default, named = (learner_for(model, f"train.correction={name}") for name in ("auto", correction))
    assert relative_error(gradient(by_default, groups)[0], gradient(named, groups)[0]) == 0


if __name__ == "__main__":
    rank_main(Path(sys.argv[1]))
