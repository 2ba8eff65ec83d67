"""The learner's gradient against a loss written out by hand, one whole sequence at a time."""

import math
import random
import statistics
from dataclasses import replace

import pytest

from metareason_rl.config.presets import preset_names
from metareason_rl.launch.settings import load_config
from metareason_rl.runs import checkpoint_files
from metareason_rl.runs.directory import RunDirectory
from rollouts.errors import RunError, UserError
from rollouts.trajectory import Score
from tests.metareason_rl.learner.batches import (
    OBJECTIVES,
    check_second_update,
    for_two_updates,
    hand_written_gradient,
    mixed_groups,
    objective_config,
    relative_error,
    second_update,
)
from tests.support import load_plain, plain_logprobs

pytestmark = pytest.mark.slow


def learner_for(model, *settings):
    from tests.support import grpo_learner

    return grpo_learner(load_config("tiny", [f"model.name={model}", "train.max_logprob_gap=100", *settings]))


def gradient(learner):
    return {name: weight.grad for name, weight in learner.trainable.items()}


@pytest.fixture(scope="module")
async def groups(chat, tiny_model):
    return await mixed_groups(chat, tiny_model)


@pytest.mark.parametrize(
    ("temperature", "budget", "scale", "more"),
    [
        (1.0, 8192, False, []),
        (0.6, 200, True, []),
        (1.0, 1, False, ["train.gradient_checkpointing=true"]),
        (1.0, 300, False, ["model.freeze=[vision, connector]"]),
    ],
)
def test_the_gradient_equals_a_hand_written_loss(tiny_model, groups, monkeypatch, temperature, budget, scale, more):
    monkeypatch.setattr("metareason_rl.learner.packing.CPU_BLOCK", 7)
    settings = [f"rollout.temperature={temperature}", f"train.micro_batch_tokens={budget}"]
    learner = learner_for(tiny_model, *settings, f"train.scale_advantages={scale}", *more)
    metrics = next(learner.gradients(groups, 0))
    assert relative_error(gradient(learner), hand_written_gradient(tiny_model, groups, temperature, scale)) < 1e-5
    assert 0 < metrics["policy/truncated_weights"] < 1
    taught = sum(len(t.tokens.ids) for group in groups[:3] for t in group.scored)
    assert (metrics["train/computed_tokens"] < taught < metrics["train/tokens"]) == (budget > 1)


@pytest.mark.parametrize("loss", OBJECTIVES)
def test_each_objective_equals_its_formula_once_the_weights_have_moved(tiny_model, groups, loss):
    config, batch = objective_config(tiny_model, loss), for_two_updates(groups)
    check_second_update(config, batch, *second_update(config, batch))


def test_weight_decay_spares_norms_and_a_step_makes_one_update_a_minibatch(tiny_model, groups):
    learner = learner_for(tiny_model, "train={weight_decay: 10, minibatches: 2, warmup_steps: 0, betas: [0.5, 0.6]}")
    before = {name: weight.clone() for name, weight in learner.trainable.items()}
    assert learner.step([groups[3]] * 2, 1)["train/grad_norm"] == 0
    for name, weight in learner.trainable.items():
        assert weight.allclose(before[name] * (0.999**2 if weight.ndim > 1 else 1), atol=0), name
    assert {group["betas"] for group in learner.optimiser.param_groups} == {(0.5, 0.6)}


def test_the_cosine_schedule_is_that_of_transformers():
    import torch
    from transformers import get_cosine_schedule_with_warmup

    from metareason_rl.learner.base_learner import learning_rate

    settings = load_config("tiny", ["train={schedule: cosine, max_steps: 20, learning_rate: 1}"]).train
    theirs = get_cosine_schedule_with_warmup(torch.optim.SGD([torch.zeros(1)], 1), 5, 20).lr_lambdas[0]
    assert [learning_rate(settings, step + 1) for step in range(5, 20)] == pytest.approx(
        list(map(theirs, range(5, 20)))
    )


def test_lora_goes_only_on_its_targets(tiny_model):
    learner = learner_for(tiny_model, "model.lora={rank: 4, targets: [q_proj, down_proj]}")
    assert {name.split(".")[-4] for name in learner.trainable} == {"q_proj", "down_proj"}


def test_the_kl_term_is_against_the_starting_model(tiny_model, groups, tmp_path):
    from metareason_rl.learner.exporting import export

    learner = learner_for(tiny_model, "train.kl=0.5", "train.learning_rate=0.002", "train.scale_advantages=false")
    assert learner.step(groups, 1)["policy/kl"] == pytest.approx(0, abs=1e-7)
    assert next(learner.gradients(groups, 1))["policy/kl"] > 1e-3
    export(learner, tmp_path)
    expected = hand_written_gradient(tmp_path / "final", groups, kl=0.5, reference=tiny_model)
    assert relative_error(gradient(learner), expected) < 1e-5


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.1)])
def test_the_reference_uses_the_policys_frozen_tower(tiny_model, chat, groups, dtype, tolerance):
    from metareason_rl.learner.model_parts import parts
    from metareason_rl.learner.packing import Row

    settings = ["model.freeze=[vision, connector]", f"model.dtype={dtype}", "train.learning_rate=0.01"]
    learner, passes = learner_for(tiny_model, "train.kl=0.5", *settings), []
    assert [part for part, weights in parts(learner._reference).items() if weights] == ["language"]
    learner.network.base_model.visual.register_forward_hook(lambda *_: passes.append(1))
    tokens = groups[0].trajectories[0].tokens
    [pack], start = learner.packs([Row.of(tokens, chat.vision)]), plain_logprobs(*load_plain(tiny_model), tokens)
    learner._reference_logprobs(pack), learner.score(pack)
    assert len(passes) == 1
    learner.step(groups, 1)
    assert (learner._reference_logprobs(pack)[0] - start).abs().max() < tolerance
    assert (learner.score(pack).log_probs[0] - start).abs().max() > tolerance


def test_with_lora_the_kl_term_is_against_the_model_without_its_adapters(tiny_model, chat, groups):
    from metareason_rl.learner.packing import Row

    learner = learner_for(tiny_model, "train.kl=0.5", "train.learning_rate=0.01", "model.lora={rank: 4}")
    learner.step(groups, 1)
    tokens = groups[0].trajectories[0].tokens
    [pack], start = learner.packs([Row.of(tokens, chat.vision)]), plain_logprobs(*load_plain(tiny_model), tokens)
    assert (learner._reference_logprobs(pack)[0] - start).abs().max() < 1e-4
    assert (learner.score(pack).log_probs[0] - start).abs().max() > 1e-2


def test_observations_and_prompts_get_no_loss(tiny_model, chat, groups):
    from metareason_rl.learner.packing import Row

    trajectory = groups[0].trajectories[0]
    [pack] = learner_for(tiny_model).packs([Row.of(trajectory.tokens, chat.vision)])
    assert len(trajectory.turns) == 3
    assert chat.tokenizer.decode(pack.targets[0]) == "".join(f"{turn.text}<|im_end|>" for turn in trajectory.turns)


def test_each_trajectory_keeps_its_identity_in_a_pack(tiny_model, chat, groups):
    from metareason_rl.learner.packing import Row

    sampled = [trajectory.tokens for group in groups for trajectory in group.trajectories]
    [pack] = learner_for(tiny_model).packs([Row.of(tokens, chat.vision, n) for n, tokens in enumerate(sampled)])
    assert sorted(pack.advantages.tolist()) == list(range(len(sampled)))
    for number, ids, mask in zip(pack.advantages, pack.by_row(pack.targets), pack.by_row(pack.mask), strict=True):
        own = sampled[int(number)]
        assert ids[mask == 1].tolist() == [
            one for one, has_loss in zip(own.ids, own.loss_mask, strict=True) if has_loss
        ]


def test_packed_log_probs_equal_single_ones(tiny_model, chat, groups):
    import torch

    from metareason_rl.learner.packing import Row, pack

    learner = learner_for(tiny_model)
    every = [t.tokens for group in groups for t in group.trajectories]
    packed = pack([Row.of(tokens, chat.vision) for tokens in every], learner.forward.encoder, learner.device)
    scored = learner.model(**learner.forward.inputs(packed), fused_lm_head=True)
    model, processor = load_plain(tiny_model)
    single = torch.cat([plain_logprobs(model, processor, tokens) for tokens in every])
    assert (scored.log_probs[0] - single).abs().max() < 1e-4


def test_short_replies_to_a_long_prompt_do_not_make_a_pack_larger(chat):
    from metareason_rl.learner.packing import SEEN_FOR_EACH, Row, split
    from rollouts.trajectory import Tokens

    rows = [Row.of(Tokens((*[20] * 900, 30 + n % 50), (*[False] * 900, True)), chat.vision) for n in range(100)]
    [packs] = split(rows, 1000, 1)
    assert sum(map(len, packs)) == 100
    assert max(sum(len(row.keys) for row in pack) for pack in packs) <= SEEN_FOR_EACH * 1000


def test_a_group_with_equal_rewards_costs_nothing_beside_one_that_teaches(tiny_model, groups):
    both, alone = (learner_for(tiny_model).step(batch, 1) for batch in (groups[2:], groups[2:3]))
    assert both["train/flops"] == alone["train/flops"]
    assert both["policy/entropy"] == pytest.approx(alone["policy/entropy"], rel=0.25)


def test_the_gap_that_a_lag_excuses_follows_the_learning_rate():
    from metareason_rl.learner.step_metrics import check_gap

    metrics = {"policy/logprob_gap": 0.15, "policy/logprob_gap_lag": 1}
    for preset, high_rate in [("qwen3vl-2b-1gpu", "0.0001"), ("qwen3vl-8b", "0.00001")]:
        check_gap(metrics, load_config(preset, [f"train.learning_rate={high_rate}"]).train, load_config(preset).model)
        with pytest.raises(RunError, match=r"the limit is 0\.12"):
            check_gap(metrics, load_config(preset).train, load_config(preset).model)


@pytest.mark.parametrize("preset", [name for name in preset_names() if load_config(name).train.gpus])
def test_no_gpu_preset_excuses_a_large_gap(preset):
    from metareason_rl.learner.step_metrics import gap_limit

    config = load_config(preset)
    assert gap_limit(config.train, config.model, config.rollout.max_staleness) <= 0.15


def test_bfloat16_gives_nearly_the_same_gradient_on_fp32_weights(tiny_model, groups):
    import torch

    learner = learner_for(tiny_model, "model.dtype=bfloat16", "train.scale_advantages=false")
    next(learner.gradients(groups, 0))
    assert {weight.dtype for weight in learner.trainable.values()} == {torch.float32}
    assert 1e-4 < relative_error(gradient(learner), hand_written_gradient(tiny_model, groups)) < 0.1


def test_groups_with_equal_rewards_are_measured_without_a_backward_pass(tiny_model, groups):
    learner, alone = learner_for(tiny_model), learner_for(tiny_model)
    twin = replace(groups[3], trajectories=groups[3].trajectories[:4])
    settled, contested = learner.step([twin], 1), alone.step(groups[1:2], 1)
    assert settled["train/grad_norm"] == 0 < contested["train/grad_norm"]
    assert settled["train/flops"] < 0.4 * contested["train/flops"]
    assert settled["policy/entropy"] == pytest.approx(contested["policy/entropy"], rel=1e-5)


@pytest.mark.parametrize("lora", [False, True])
def test_flops_agree_with_torchs_own_counter(tiny_model, chat, lora):
    import torch
    from peft import get_peft_model
    from torch.utils.flop_counter import FlopCounterMode

    from metareason_rl.learner.network import lora_config
    from metareason_rl.learner.packing import Row
    from rollouts.trajectory import Tokens

    learner = learner_for(tiny_model, *["model.lora={rank: 8}"] * lora)
    tokens = Tokens(tuple(range(20, 320)), (False, *[True] * 299), (0.0,) * 300, (0,) * 300)
    list(learner.packs([Row.of(tokens, chat.vision)]))
    model = load_plain(tiny_model)[0]
    model.set_attn_implementation("eager")
    model.enable_input_require_grads()
    model = get_peft_model(model, lora_config(model, learner.model_config)) if lora else model
    with FlopCounterMode(display=False) as counter:
        model(input_ids=torch.tensor([tokens.ids])).logits.sum().backward()
    counted = counter.get_flop_counts()["Global"]
    causal = counted[torch.ops.aten.mm] + counted[torch.ops.aten.bmm] / 2
    assert learner.apply_gradients(1)["train/flops"] == pytest.approx(causal, rel=0.01)


def test_a_gpus_peak_is_found_by_its_whole_name():
    from metareason_rl.config.gpu_catalog import peak

    names = ["H100 80GB HBM3", "H100 PCIe", "A100-SXM4-80GB", "A10", "A10G", "L4", "L40"]
    assert [peak(f"NVIDIA {name}") for name in names] == [989e12, 756e12, 312e12, 125e12, 70e12, 121e12, None]


def test_equal_rewards_give_exactly_no_advantage():
    from metareason_rl.learner.grpo import advantages

    assert advantages([0.1 + 0.2, 0.3, 0.3], scale=True) == [0, 0, 0]
    assert advantages([1.15] * 7, scale=True) == [0] * 7
    assert advantages([1.2, 0, 0, 0], scale=False) == pytest.approx([0.9, -0.3, -0.3, -0.3])
    rewards = [random.Random(i).random() for i in range(8)]
    assert statistics.pstdev(advantages(rewards, scale=True)) == pytest.approx(1)


def test_a_gap_past_the_limit_stops_the_run_before_the_weights_change(tiny_model, groups):
    learner = learner_for(tiny_model, "train.max_logprob_gap=null")
    before = {name: weight.clone() for name, weight in learner.trainable.items()}
    with pytest.raises(RunError, match="differ from the sampler's"):
        learner.step(groups, 1)
    assert all(weight.equal(before[name]) for name, weight in learner.trainable.items())


def test_a_gradient_that_is_not_finite_is_skipped_and_several_stop_the_run(tiny_model, groups):
    learner = learner_for(tiny_model)
    learner.network.lm_head.weight.register_hook(lambda grad: grad * math.nan)
    before = learner.network.lm_head.weight.clone()
    assert [learner.step(groups, step)["train/skipped"] for step in (1, 2)] == [1, 1]
    with pytest.raises(RunError, match="not finite"):
        learner.step(groups, 3)
    assert learner.network.lm_head.weight.equal(before)


def test_a_batch_with_nothing_scored_changes_nothing(tiny_model, groups):
    group = replace(groups[0], trajectories=tuple(replace(t, score=Score(None)) for t in groups[0].trajectories))
    learner = learner_for(tiny_model)
    assert learner.step([group], 1) == {}
    assert not learner.optimiser.state


@pytest.mark.parametrize("settings", [[], ["model.lora={rank: 4}"]])
def test_a_resumed_learner_ends_with_the_weights_of_an_unbroken_one(tiny_model, groups, tmp_path, settings):
    from metareason_rl.learner import checkpoints

    run = RunDirectory(tmp_path)
    settings = [*settings, "train.warmup_steps=3", "train.learning_rate=0.001"]
    unbroken = learner_for(tiny_model, *settings)
    for step in (1, 2, 3, 4):
        unbroken.step(groups[step % 2 :], step)
        if step == 2:
            checkpoints.save(unbroken, run, step, {"place": 7}).result()
    resumed = learner_for(tiny_model, *settings)
    assert checkpoints.restore(resumed, run) == (2, {"place": 7})
    for step in (3, 4):
        resumed.step(groups[step % 2 :], step)
    assert all(weight.equal(unbroken.trainable[name]) for name, weight in resumed.trainable.items())


def test_checkpoints_are_pruned_to_the_newest_and_the_best_and_a_damaged_one_is_skipped(tiny_model, tmp_path):
    from metareason_rl.learner import checkpoints

    learner, run = learner_for(tiny_model), RunDirectory(tmp_path)
    for step, accuracy in enumerate([0.2, 0.9, None, 0.5, None], 1):
        run.record({"step": step, "eval/accuracy": accuracy})
        checkpoints.save(learner, run, step, {}).result()
    assert sorted(path.name for path in run.checkpoints.iterdir()) == ["step-000002", "step-000004", "step-000005"]

    newest = run.checkpoints / "step-000005" / "state-0-0.safetensors"
    newest.write_bytes(newest.read_bytes()[:-4] + b"\1\2\3\4")
    assert checkpoints.restore(learner, run)[0] == 4
    assert "damaged checkpoint step-000005" in run.notes.read_text()

    manifest = run.checkpoints / "step-000004" / "checkpoint.json"
    manifest.write_text(manifest.read_text().replace(f'"version": {checkpoint_files.VERSION}', '"version": 99'))
    with pytest.raises(UserError, match="newer release"):
        checkpoints.restore(learner, run)


@pytest.mark.parametrize("settings", [[], ["model.lora={rank: 4}"]])
def test_a_checkpoint_exports_the_same_model_as_the_end_of_a_run(tiny_model, groups, tmp_path, settings):
    from metareason_rl.learner import checkpoints
    from metareason_rl.learner.exporting import export, make_whole

    learner = learner_for(tiny_model, "train.learning_rate=0.01", *settings)
    learner.step(groups, 1)
    checkpoints.save(learner, RunDirectory(tmp_path), 1, {}).result()
    export(learner, tmp_path)
    make_whole(tmp_path / "checkpoints" / "step-000001", tmp_path / "exported")
    start, final, exported = (
        load_plain(f)[0].state_dict() for f in (tiny_model, tmp_path / "final", tmp_path / "exported")
    )
    assert all(weight.equal(final[name]) for name, weight in exported.items())
    assert not all(weight.equal(start[name]) for name, weight in exported.items())
