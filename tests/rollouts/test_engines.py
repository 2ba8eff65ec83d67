"""One suite for both engines, with the real learner on the other side."""

import asyncio
import importlib.util
from contextlib import closing
from dataclasses import replace

import pytest

from metareason_rl.launch.settings import load_config
from rollouts.engines import EngineSpec, Request, start_engine
from rollouts.environment import Opening
from rollouts.episode import run_episode
from rollouts.messages import Message
from rollouts.policy import Sampling, TokenPolicy
from rollouts.trajectory import StopReason
from tests.support import PROBLEM, Brief, Gallery, load_plain, plain_logprobs, sampled_group

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["transformers", "vllm"])
async def engine(request, tiny_model, chat):
    if request.param == "vllm" and not importlib.util.find_spec("vllm"):
        pytest.skip("vLLM is not installed")
    small = {"kv_cache_memory_bytes": 1 << 27, "max_num_batched_tokens": 64, "max_num_seqs": 16}  # reads in pieces
    started = start_engine(
        EngineSpec(request.param, tiny_model, 512, 1024, lora_rank=8, broadcast=True, vllm=small), chat
    )
    yield started
    started.close()


def learner_for(model, *settings):
    from tests.support import grpo_learner

    return grpo_learner(load_config("tiny", [f"model.name={model}", "train.learning_rate=0.003", *settings]))


async def send(learner, engine, version, folder):
    from metareason_rl.learner.publishing import publish

    return await engine.load(publish(learner, version, folder).result())


async def test_a_seed_fixes_the_tokens_whatever_else_is_sampled(engine, chat):
    async def ids(seed, **filters):
        opening = Opening((Message("user", ("Find 1234567890." * 12,)),))
        conversation = TokenPolicy(engine, chat, 512).converse(opening, Sampling(1, 12, seed=seed, filters=filters))
        await conversation.reply()
        return conversation.tokens().ids

    alone, (other, again, _) = await ids(1), await asyncio.gather(ids(2), ids(1), ids(None))
    assert alone == again != other
    assert await ids(1, top_k=1) == await ids(2, top_p=0.001) != await ids(3, top_k=1, frequency_penalty=-2)


async def test_a_late_request_of_an_old_episode_overtakes_the_queue(engine):
    if not hasattr(engine, "_llm"):
        pytest.skip("the transformers engine has no queue")
    finished = []

    async def sample(priority):
        await engine.generate(Request((20, 21), (20, 21), (), 16, 1.0, frozenset(), priority=priority))
        finished.append(priority)

    await engine._llm.pause_generation(mode="keep")
    requests = [asyncio.ensure_future(sample(priority)) for priority in [*range(1, 49), 0]]
    while engine._llm.get_num_unfinished_requests() < len(requests):  # noqa: ASYNC110 (vLLM has no event for it)
        await asyncio.sleep(0.01)
    await engine._llm.resume_generation()
    await asyncio.gather(*requests)
    assert finished.index(0) < 32  # 16 run at once, so in order of arrival it would be the last


def test_the_filters_equal_those_of_transformers_and_openais_formula():
    import torch
    import transformers

    from rollouts.engines import Request
    from rollouts.engines.filters import filtered

    logits, written = torch.randn(1, 40, generator=torch.Generator().manual_seed(0)), [3, 3, 9]
    filters = {"top_k": 12, "top_p": 0.8, "repetition_penalty": 1.3, "presence_penalty": -1, "frequency_penalty": -0.5}
    ours = filtered(logits[0], Request((), tuple(range(20, 30)), (), 9, 0.7, frozenset(), filters=filters), written)
    theirs = transformers.RepetitionPenaltyLogitsProcessor(1.3)(torch.tensor([[*range(20, 30), *written]]), logits)
    theirs[0, 3], theirs[0, 9] = theirs[0, 3] + 2, theirs[0, 9] + 1.5
    theirs = transformers.TopPLogitsWarper(0.8)(None, transformers.TopKLogitsWarper(12)(None, theirs / 0.7))
    assert ours.allclose(theirs[0])


def largest_gap(model, processor, group, temperature):
    import torch

    def gap(tokens):
        sampled = torch.tensor(tokens.logprobs)[torch.tensor(tokens.loss_mask)]
        return (plain_logprobs(model, processor, tokens, temperature) - sampled).abs().max().item()

    return max(gap(trajectory.tokens) for trajectory in group.trajectories if trajectory.tokens.sampled)


@pytest.mark.parametrize("temperature", [1.0, 0.6])
async def test_log_probs_match_before_and_after_an_update(engine, chat, tiny_model, temperature, tmp_path):
    from metareason_rl.learner.exporting import export

    learner = learner_for(tiny_model, f"rollout.temperature={temperature}")
    first = await send(learner, engine, 0, tmp_path)
    before = await sampled_group(engine, chat, temperature)
    assert largest_gap(*load_plain(tiny_model), before, temperature) < 1e-3
    assert learner.step([before], 1)["policy/logprob_gap"] < 1e-4

    assert await send(learner, engine, 1, tmp_path) != first
    after = await sampled_group(engine, chat, temperature)
    export(learner, tmp_path)
    assert largest_gap(*load_plain(tmp_path / "final"), after, temperature) < 1e-3
    assert largest_gap(*load_plain(tiny_model), after, temperature) > 0.02, "the update must be large enough to show"
    assert {v for t in after.trajectories for v in t.tokens.versions} == {-1, 1}
    assert learner.step([after], 2)["policy/logprob_gap"] < 1e-4


async def test_as_a_teacher_the_engine_scores_sampled_tokens_with_their_pictures(engine, chat, tiny_model, tmp_path):
    from rollouts.distillation import request_to_score

    await send(learner_for(tiny_model), engine, 0, tmp_path)
    model, processor = load_plain(tiny_model)
    for trajectory in (await sampled_group(engine, chat, temperature=0.6)).trajectories:
        scores = await engine.logprobs(*request_to_score(trajectory.tokens, tiny_model, chat.vision))
        assert scores == pytest.approx(plain_logprobs(model, processor, trajectory.tokens).tolist(), abs=1e-3)


async def test_the_engine_reads_the_learners_ids_on_every_turn(engine, chat):
    turns = []
    for seed in range(4):
        brief = Brief(engine, chat)
        trajectory = await run_episode(PROBLEM, Gallery(seed), TokenPolicy(brief, chat, 512), Sampling(max_tokens=200))
        ours = trajectory.tokens.ids
        assert all(ids[: len(ours)] == ours[: len(ids)] for ids in brief.read)
        turns.append(len(brief.read))
    assert max(turns) == 3


async def test_a_group_and_its_later_turns_hit_the_caches(engine, chat):
    class Wordy(Gallery):
        async def open(self):
            [message] = (await super().open()).messages
            return Opening((replace(message, content=(*message.content, "1234567890" * 40)),))

    engine.cache_counts()
    policy = TokenPolicy(Brief(engine, chat), chat, 512)
    await asyncio.gather(*(run_episode(PROBLEM, Wordy("new"), policy, Sampling(max_tokens=200)) for _ in range(4)))
    counts = engine.cache_counts()
    assert counts["picture_queries"] - counts["picture_hits"] == 3 < counts["picture_hits"]
    if type(engine).__name__ == "VllmEngine":
        assert 0.6 < counts["prefix_hits"] / counts["prefix_queries"] < 1
    assert not any(engine.cache_counts().values())


async def test_a_change_to_the_vision_tower_alone_reaches_pictures_seen_before(engine, chat, tiny_model, tmp_path):
    learner = learner_for(tiny_model, "model.freeze=[language]")
    await send(learner, engine, 0, tmp_path)
    learner.step([await sampled_group(engine, chat, 1.0)], 1)
    await send(learner, engine, 1, tmp_path)
    after = await sampled_group(engine, chat, 1.0)
    assert next(learner.gradients([after], 1))["policy/logprob_gap"] < 1e-4
    assert largest_gap(*load_plain(tiny_model), after, 1.0) > 5e-3


async def test_an_update_interrupts_a_turn_and_no_token_is_lost(engine, chat, tiny_model, tmp_path):
    import torch

    from metareason_rl.learner.exporting import export
    from metareason_rl.learner.publishing import publish

    class Endless:
        """Drops each token that would end the turn, so that the update is sure to find the policy writing."""

        async def generate(self, request):
            completion = await engine.generate(request)
            kept = len(completion.ids) - bool(completion.ids and completion.ids[-1] in request.stop)
            return replace(completion, ids=completion.ids[:kept], logprobs=completion.logprobs[:kept])

    learner = learner_for(tiny_model)
    await send(learner, engine, 0, tmp_path)
    learner.step([await sampled_group(engine, chat, 1.0)], 1)
    weights = publish(learner, 1, tmp_path).result()
    export(learner, tmp_path)
    policy = TokenPolicy(Endless(), chat, 512)
    episode = asyncio.create_task(run_episode(PROBLEM, Gallery(), policy, Sampling(max_tokens=600)))
    await asyncio.sleep(0.25)
    await engine.load(weights)
    trajectory = await episode

    tokens = trajectory.tokens
    assert (trajectory.stop_reason, tokens.sampled) == (StopReason.TOKEN_LIMIT, 600)
    mask = torch.tensor(tokens.loss_mask)
    versions, sampled = torch.tensor(tokens.versions)[mask], torch.tensor(tokens.logprobs)[mask]
    assert versions.unique_consecutive().tolist() == [0, 1]
    for version, folder in enumerate([tiny_model, tmp_path / "final"]):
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
    assert reply.text in ('{"verdict":"right"}', '{"verdict":"wrong"}')


async def test_greedy_decoding_takes_the_likeliest_token(engine, chat, tiny_model, tmp_path):
    import torch

    await send(learner_for(tiny_model), engine, 0, tmp_path)
    ids = tuple(chat.opening(Opening((Message("user", ("Is it?",)),))).ids)
    completion = await engine.generate(Request(ids, ids, (), 1, 0.0, frozenset()))
    assert completion.ids == (int(load_plain(tiny_model)[0](torch.tensor([ids])).logits[0, -1].argmax()),)


async def test_weights_come_by_broadcast_and_again_from_a_new_learner(engine, chat, tiny_model, tmp_path):
    from metareason_rl.learner.publishing import publish
    from rollouts.broadcast import Sender

    for attempt in range(2):
        learner = learner_for(tiny_model)
        with closing(Sender(tmp_path / f"store-{attempt}", 0)) as sender:
            for version in range(2):
                await engine.load(publish(learner, version, tmp_path, sender).result())
                assert learner.step([await sampled_group(engine, chat)], version + 1)["policy/logprob_gap"] < 1e-4
    assert not list(tmp_path.rglob("*.safetensors"))


async def test_a_tensor_that_is_left_out_is_an_error(engine, tiny_model, tmp_path):
    from metareason_rl.learner.publishing import publish

    learner = learner_for(tiny_model)
    whole = publish(learner, 0, tmp_path).result()
    del learner.weights["model.language_model.norm.weight"]
    with pytest.raises(Exception, match=r"not loaded.*norm\.weight"):
        await engine.load(publish(learner, 0, tmp_path).result())
    with pytest.raises(Exception, match="values of version 0 arrived"):
        await engine.load(replace(whole, size=whole.size + 1))
    await engine.load(whole)


async def test_an_error_that_vllm_wants_retried_costs_one_request(engine, chat, monkeypatch):
    if type(engine).__name__ != "VllmEngine":
        pytest.skip("only vLLM has such errors")
    sample, failures = engine._sample, ["error"]

    async def drifting(*arguments):
        result, version = await sample(*arguments)
        result.outputs[0].finish_reason = failures.pop() if failures else result.outputs[0].finish_reason
        return result, version

    monkeypatch.setattr(engine, "_sample", drifting)
    assert len((await sampled_group(engine, chat)).trajectories) == 6
    assert not failures


async def test_each_adapter_replaces_the_one_before(engine, chat, tiny_model, tmp_path):
    """After the tests of full weights, since an engine keeps its adapter."""
    from metareason_rl.learner.exporting import export

    await send(learner_for(tiny_model), engine, 0, tmp_path)
    learner = learner_for(tiny_model, "model.lora={rank: 8}", "train.learning_rate=0.01")
    checksums = set()
    for version in range(3):
        checksums.add(await send(learner, engine, version, tmp_path))
        group = await sampled_group(engine, chat, 1.0)
        export(learner, tmp_path)
        assert largest_gap(*load_plain(tmp_path / "final"), group, 1.0) < 1e-3
        assert learner.step([group], version + 1)["policy/logprob_gap"] < 1e-4
    assert len(checksums) == 3
    assert largest_gap(*load_plain(tiny_model), group, 1.0) > 0.02
