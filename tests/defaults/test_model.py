"""A model is whole."""

import importlib.util
import shutil
from pathlib import Path

import pytest

from metareason_rl.launch.settings import load_config
from metareason_rl.runs import model_folders
from rollouts.errors import UserError
from tests.defaults.small import train
from tests.metareason_rl.learner.batches import mixed_groups
from tests.support import load_plain, plain_logprobs


@pytest.mark.parametrize(("memory", "gpus", "dtype"), [([], 0, "float32"), ([16.0], 0.5, "bfloat16")])
def test_a_real_model_never_gets_the_toys_settings(memory, gpus, dtype):
    config = load_config(None, ["model.name=HuggingFaceTB/SmolVLM-256M-Instruct"], lambda: memory)
    assert (config.geometry.render.size, config.geometry.system_prompt, config.data.generator) == (
        512,
        None,
        "composed",
    )
    assert (config.rollout.max_tokens, config.train.gpus, config.rollout.gpus, config.model.dtype) == (
        3072,
        gpus,
        gpus,
        dtype,
    )
    assert load_config(None, [], lambda: memory).preset == "tiny"


def test_a_model_from_elsewhere_chooses_no_code_to_run(tmp_path):
    model_folders.write_card(model_folders.card(load_config("tiny", ["environment=/some/cards.py:task"])), tmp_path)
    with pytest.raises(UserError, match=r"name it, as in environment=cards\.py:task"):
        load_config(None, [f"model.name={tmp_path}"], list, "sample")


@pytest.mark.slow
def test_a_copy_of_a_model_is_shown_problems_as_it_was_trained(metareason):
    Path("prompt.txt").write_text("Look closely.")
    metareason(*train("run", "geometry.system_prompt=prompt.txt", "geometry.render.size=64", "model.lora.rank=1"))
    for name in ("final", "adapter", "checkpoints/step-000002"):
        shutil.copytree(f"run/{name}", f"copies/{Path(name).name}")
    shutil.rmtree("run")
    Path("prompt.txt").unlink()
    for copy in Path("copies").iterdir():
        for config in (
            load_config(None, [f"model.name={copy}"], list, "sample"),
            load_config("tiny", [f"model.name={copy}"]),
        ):
            assert (config.geometry.render.size, Path(config.geometry.system_prompt).read_text()) == (
                64,
                "Look closely.",
            )


@pytest.fixture(scope="module")
async def trained(chat, tiny_model, tmp_path_factory):
    """LoRA in bf16, with an update so small that a merge into bf16 would round most of it away."""
    from peft import PeftModel

    from metareason_rl.learner import checkpoints
    from metareason_rl.learner.exporting import export
    from metareason_rl.runs.directory import RunDirectory
    from tests.support import grpo_learner

    run, groups = RunDirectory(tmp_path_factory.mktemp("lora")), await mixed_groups(chat, tiny_model)
    words = ["model={dtype: bfloat16, lora: {rank: 8}}", "train={max_logprob_gap: 100, learning_rate: 0.0001}"]
    learner = grpo_learner(load_config("tiny", [f"model.name={tiny_model}", *words]))
    learner.step(groups, 1)
    checkpoints.save(learner, run, 1, {}).result()
    export(learner, run.path)
    base, processor = load_plain(tiny_model)
    for weight in base.parameters():
        weight.data = weight.data.bfloat16().float()
    tokens = groups[0].trajectories[0].tokens
    before = plain_logprobs(base, processor, tokens).detach()
    PeftModel.from_pretrained(base, run.path / "adapter")
    return run, words, tokens, before, plain_logprobs(base, processor, tokens).detach()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["final", "adapter", "checkpoints/step-000001"])
def test_every_form_of_a_lora_model_is_the_policy_that_was_trained(trained, tiny_model, name):
    from transformers import AutoModelForImageTextToText

    from metareason_rl.launch.models import in_precision, resolve_model
    from rollouts.weights import own_adapter, read_tensors

    run, _, tokens, before, after = trained
    merged = resolve_model(str(run.path / name), "model.name")
    ours = plain_logprobs(AutoModelForImageTextToText.from_pretrained(merged), load_plain(merged)[1], tokens)
    assert (ours - after).abs().max() < 0.01 * (before - after).abs().max()

    apart, base = in_precision(merged, "bfloat16"), dict(read_tensors(tiny_model))
    assert all(
        (weight.float() - base[key].bfloat16().float()).abs().max() < 1e-9 for key, weight in read_tensors(apart)
    )
    adapter = dict(read_tensors(run.path / "adapter"))
    assert all(weight.equal(adapter[key].float()) for key, weight in read_tensors(own_adapter(apart)))


@pytest.mark.slow
def test_lora_goes_on_from_the_models_own_adapter(trained):
    from metareason_rl.launch.models import for_training
    from metareason_rl.learner.publishing import publish
    from rollouts.weights import read_tensors
    from tests.support import grpo_learner

    run, words, *_ = trained
    config = load_config("tiny", [*words, "train.kl=0.1"])
    learner = grpo_learner(config, for_training(str(run.final), config.model))
    adapter = dict(read_tensors(run.path / "adapter"))
    assert all(
        weight.equal(adapter[key]) for key, weight in read_tensors(publish(learner, 0, run.weights).result().path)
    )
    assert any("lora_B" in name and weight.any() for name, weight in learner._reference.named_parameters())
    with pytest.raises(UserError, match=r"model\.lora\.rank=8"):
        for_training(str(run.final), load_config("tiny", [*words, "model.lora.rank=4"]).model)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["transformers", "vllm"])
async def test_an_engine_applies_the_adapter_that_a_model_keeps_apart(trained, chat, kind):
    import torch

    from metareason_rl.launch.models import in_precision
    from rollouts.engines import EngineSpec, Request, start_engine

    if not importlib.util.find_spec(kind):
        pytest.skip("vLLM is not installed")
    final, ids = trained[0].final, tuple(chat.reply("Is it so?"))
    spec = EngineSpec(kind, in_precision(str(final), "bfloat16"), 64, 64, vllm={"kv_cache_memory_bytes": 1 << 26})
    engine = start_engine(spec, chat)  # in fp32, so that rounding hides nothing
    sampled = await engine.generate(Request(ids, ids, (), 8, 1.0, frozenset()))
    engine.close()

    def gap(folder):
        logits = load_plain(folder)[0](torch.tensor([ids + sampled.ids])).logits[0, len(ids) - 1 : -1]
        return (logits.log_softmax(-1)[range(8), sampled.ids] - torch.tensor(sampled.logprobs)).abs().max()

    assert gap(final) < 0.1 * gap(spec.model)


@pytest.mark.parametrize(("preset", "generator"), [(None, "textbook"), ("qwen3vl-2b-1gpu", "composed")])
def test_a_model_keeps_its_pictures_in_a_user_s_environment(tmp_path, preset, generator):
    model_folders.write_card(model_folders.card(load_config("tiny")), tmp_path)
    (wrapper := tmp_path / "wrapper.py").write_text("def task(config): ...")
    config = load_config(preset, [f"model.name={tmp_path}", f"environment={wrapper}:task"], list, "sample")
    assert (config.geometry.render.size, config.geometry.system_prompt, config.geometry.print_size) == (96, "", 384)
    assert (config.environment, config.data.generator) == (f"{wrapper}:task", generator)
