"""One suite for both engines, with the real learner on the other side."""

import asyncio
import importlib.util
import json
from dataclasses import replace

import pytest

from metareason_rl.configure import load_config
from rollouts.engines import EngineSpec, Request, start_engine
from rollouts.environment import Opening
from rollouts.episode import run_episode
from rollouts.messages import Message
from rollouts.policy import Sampling, TokenPolicy
from rollouts.trajectory import Group, Score, StopReason
from tests.support import PROBLEM, Gallery, load_plain, plain_logprobs

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def talkative(tiny_model, chat, tmp_path_factory):
    """A policy that ends its turn after a handful of random tokens, so that episodes reach their third picture."""
    import torch

    folder = tmp_path_factory.mktemp("talkative")
    model, processor = load_plain(tiny_model)
    with torch.no_grad():
        model.get_input_embeddings().weight[:, 0] = 3  # a feature that every token has
        model.model.language_model.norm.weight[0] = 0.3
        model.lm_head.weight[:, 0] = 0
        model.lm_head.weight[chat.end_of_turn, 0] = 2.2
        model.lm_head.weight[list(chat.placeholders), 0] = -10
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module", params=["transformers", "vllm"])
async def engine(request, talkative, chat):
    if request.param == "vllm" and not importlib.util.find_spec("vllm"):
        pytest.skip("vLLM is not installed")
    small = {"kv_cache_memory_bytes": 1 << 27}
    started = start_engine(EngineSpec(request.param, talkative, 512, 1024, lora_rank=8, vllm=small), chat)
    yield started
    started.close()


def learner_for(model, *settings):
    from metareason_rl.learner.grpo import GRPOLearner

    return GRPOLearner(load_config("tiny", [f"model.name={model}", "train.learning_rate=0.003", *settings]))


async def send(learner, engine, version, folder):
    from metareason_rl.learner.publishing import publish

    return await engine.load(publish(learner, version, folder))


async def sample(engine, chat, temperature):
    policy, sampling = TokenPolicy(engine, chat, 512), Sampling(temperature, max_tokens=600)
    episodes = await asyncio.gather(*(run_episode(PROBLEM, Gallery(i // 2), policy, sampling) for i in range(6)))
    assert sum(len(episode.tokens.pictures) == 3 for episode in episodes) >= 4
    return Group(PROBLEM, tuple(replace(episode, score=Score(i % 2)) for i, episode in enumerate(episodes)))


def largest_gap(model, processor, group, temperature):
    import torch

    def gap(tokens):
        sampled = torch.tensor(tokens.logprobs)[torch.tensor(tokens.loss_mask)]
        return (plain_logprobs(model, processor, tokens, temperature) - sampled).abs().max().item()

    return max(gap(trajectory.tokens) for trajectory in group.trajectories)


@pytest.mark.parametrize("temperature", [1.0, 0.6])
async def test_log_probs_match_before_and_after_an_update(engine, chat, talkative, temperature, tmp_path):
    from metareason_rl.learner.publishing import export

    learner = learner_for(talkative, f"rollout.temperature={temperature}")
    first = await send(learner, engine, 0, tmp_path)
    before = await sample(engine, chat, temperature)
    assert largest_gap(*load_plain(talkative), before, temperature) < 1e-3
    assert learner.step([before], 1)["policy/logprob_gap"] < 1e-4

    assert await send(learner, engine, 1, tmp_path) != first
    after = await sample(engine, chat, temperature)
    export(learner, tmp_path)
    assert largest_gap(*load_plain(tmp_path / "final"), after, temperature) < 1e-3
    assert largest_gap(*load_plain(talkative), after, temperature) > 0.02, "the update must be large enough to show"
    assert {v for t in after.trajectories for v in t.tokens.versions} == {-1, 1}
    assert learner.step([after], 2)["policy/logprob_gap"] < 1e-4


async def test_the_engine_reads_the_learners_ids_on_every_turn(engine, chat):
    read = []

    class Listening:
        async def generate(self, request):
            completion = await engine.generate(request)
            read.append(completion.prompt_ids + completion.ids)
            return completion

    trajectory = await run_episode(PROBLEM, Gallery(), TokenPolicy(Listening(), chat, 512), Sampling(max_tokens=900))
    assert len(read) == len(trajectory.tokens.pictures) == 3
    assert all(ids == trajectory.tokens.ids[: len(ids)] for ids in read)
    assert read[-1] == trajectory.tokens.ids


async def test_a_change_to_the_vision_tower_alone_reaches_pictures_seen_before(engine, chat, talkative, tmp_path):
    learner = learner_for(talkative, "model.freeze=[language]")
    await send(learner, engine, 0, tmp_path)
    learner.step([await sample(engine, chat, 1.0)], 1)
    await send(learner, engine, 1, tmp_path)
    after = await sample(engine, chat, 1.0)
    assert learner.backward([after], 1)["policy/logprob_gap"] < 1e-4
    assert largest_gap(*load_plain(talkative), after, 1.0) > 5e-3


async def test_an_update_interrupts_a_turn_and_no_token_is_lost(engine, chat, talkative, tmp_path):
    import torch

    from metareason_rl.learner.publishing import export, publish

    class Endless:
        """Never stops at the end of a turn, so that the update is sure to find it writing."""

        async def generate(self, request):
            completion = await engine.generate(replace(request, stop=chat.placeholders))
            ends = len(completion.ids)
            while ends and completion.ids[ends - 1] == chat.end_of_turn:
                ends -= 1
            return replace(completion, ids=completion.ids[:ends], logprobs=completion.logprobs[:ends])

    learner = learner_for(talkative)
    await send(learner, engine, 0, tmp_path)
    learner.step([await sample(engine, chat, 1.0)], 1)
    weights = publish(learner, 1, tmp_path)
    export(learner, tmp_path)
    policy = TokenPolicy(Endless(), chat, 512)
    episode = asyncio.create_task(run_episode(PROBLEM, Gallery(), policy, Sampling(max_tokens=900)))
    await asyncio.sleep(0.5)
    await engine.load(weights)
    trajectory = await episode

    tokens = trajectory.tokens
    assert (trajectory.stop_reason, tokens.sampled) == (StopReason.TOKEN_LIMIT, 900)
    mask = torch.tensor(tokens.loss_mask)
    versions, sampled = torch.tensor(tokens.versions)[mask], torch.tensor(tokens.logprobs)[mask]
    assert versions.unique_consecutive().tolist() == [0, 1]
    for version, folder in enumerate([talkative, tmp_path / "final"]):
        assert (plain_logprobs(*load_plain(folder), tokens) - sampled)[versions == version].abs().max() < 1e-3


async def test_a_reply_follows_its_schema(engine, chat):
    schema = {
        "type": "object",
        "properties": {"verdict": {"enum": ["right", "wrong"]}},
        "required": ["verdict"],
        "additionalProperties": False,
    }
    opening = Opening((Message("user", ("Is it?",)),))
    reply = await TokenPolicy(engine, chat, 512).converse(opening, Sampling(0, 64, schema=schema)).reply()
    assert reply.cut is None
    assert json.loads(reply.text) in ({"verdict": "right"}, {"verdict": "wrong"})


async def test_greedy_decoding_takes_the_likeliest_token(engine, chat, talkative, tmp_path):
    import torch

    await send(learner_for(talkative), engine, 0, tmp_path)
    ids = tuple(chat.opening(Opening((Message("user", ("Is it?",)),))).ids)
    completion = await engine.generate(Request(ids, ids, (), 1, 0.0, frozenset()))
    assert completion.ids == (int(load_plain(talkative)[0](torch.tensor([ids])).logits[0, -1].argmax()),)


async def test_each_adapter_replaces_the_one_before(engine, chat, talkative, tmp_path):
    """After the tests of full weights, since an engine keeps its adapter."""
    from metareason_rl.learner.publishing import export

    await send(learner_for(talkative), engine, 0, tmp_path)
    learner = learner_for(talkative, "model.lora={rank: 8}", "train.learning_rate=0.01")
    checksums = set()
    for version in range(3):
        checksums.add(await send(learner, engine, version, tmp_path))
        group = await sample(engine, chat, 1.0)
        export(learner, tmp_path)
        assert largest_gap(*load_plain(tmp_path / "final"), group, 1.0) < 1e-3
        assert learner.step([group], version + 1)["policy/logprob_gap"] < 1e-4
    assert len(checksums) == 3
    assert largest_gap(*load_plain(talkative), group, 1.0) > 0.02
