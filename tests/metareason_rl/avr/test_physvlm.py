import asyncio
from dataclasses import replace

import pytest

from metareason_rl.launch.models import base_model
from metareason_rl.launch.settings import load_config
from rollouts.engines import EngineSpec, start_engine
from rollouts.episode import run_episode
from rollouts.errors import UserError
from rollouts.policy import Sampling, TokenPolicy
from rollouts.trajectory import Group, Score
from tests.metareason_rl.avr.toys import save_toys
from tests.rollouts.test_engines import Brief
from tests.support import PROBLEM, Gallery, changed, load_plain, plain_logprobs, scribble

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def config(tmp_path_factory, tiny_model):
    toys = save_toys(tmp_path_factory.mktemp("toys"), tiny_model)
    return load_config("avr-tiny", ["model.name=physvlm", *toys])


def test_it_is_its_two_parts_joined_by_a_connector_that_pools_three_tokens(config):
    import torch
    from transformers import AutoModelForCausalLM, SiglipVisionModel

    model, processor = load_plain(base_model(config))
    inputs = processor(text="<|image_pad|>", images=scribble(0).open(), return_tensors="pt")
    assert inputs["input_ids"].shape == (1, 6)  # of 16 patches

    vision = SiglipVisionModel.from_pretrained(config.avr.encoder)
    patches = vision(inputs["pixel_values"], output_hidden_states=True).hidden_states[-1][0]
    connector = model.model.multi_modal_projector
    projected = connector.linear_2(torch.nn.functional.gelu(connector.linear_1(patches)))
    pooled = torch.stack([three.amax(0) for three in projected.split(3)])
    expected = AutoModelForCausalLM.from_pretrained(config.avr.decoder)(inputs_embeds=pooled[None]).logits
    torch.testing.assert_close(model(**inputs).logits, expected)


@pytest.mark.parametrize("small", [False, True])
async def test_the_engine_and_the_learner_agree_across_an_update(config, tmp_path, small):
    from metareason_rl.learner.publishing import publish
    from tests.support import grpo_learner

    folder = base_model(load_config("avr-small") if small else config)
    learner = grpo_learner(changed(config, "train", learning_rate=0.01, warmup_steps=0), folder)
    with pytest.raises(UserError, match=r"rollout\.engine=transformers"):
        start_engine(EngineSpec("vllm", folder, 512, 512), learner.chat)
    engine = start_engine(EngineSpec("transformers", folder, 512, 512), learner.chat)
    policy, checksums = TokenPolicy(Brief(engine, learner.chat), learner.chat, 512), set()
    for version in range(2):
        checksums.add(await engine.load(publish(learner, version, tmp_path).result()))
        played = await asyncio.gather(*(run_episode(PROBLEM, Gallery(i), policy, Sampling()) for i in range(3)))
        played = [replace(t, tokens=sampled_only(t.tokens), score=Score(i)) for i, t in enumerate(played)]
        if not version:
            tokens = played[0].tokens
            sampler = [logprob for logprob, own in zip(tokens.logprobs, tokens.loss_mask, strict=True) if own]
            assert plain_logprobs(*load_plain(folder), tokens).tolist() == pytest.approx(sampler, abs=1e-4)
        assert learner.step([Group(PROBLEM, tuple(played))], version + 1)["policy/logprob_gap"] < 1e-4
    assert len(checksums) == 2


def sampled_only(tokens):
    """`Brief` marks the ends that it adds with NaN."""
    mask = tuple(own and logprob == logprob for own, logprob in zip(tokens.loss_mask, tokens.logprobs, strict=True))
    return replace(tokens, loss_mask=mask)


def test_parts_of_the_wrong_family_are_refused(config):
    with pytest.raises(UserError, match=r"avr\.encoder: .* is a qwen2 model, and must be a siglip one"):
        base_model(changed(config, "avr", encoder=config.avr.decoder))
