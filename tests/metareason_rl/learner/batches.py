"""A batch with every awkward kind of trajectory, and its gradient worked out by hand."""

import random
import statistics
from dataclasses import replace

import pytest

from metareason_rl.launch.settings import load_config
from rollouts.episode import run_episode
from rollouts.policy import Sampling, TokenPolicy
from rollouts.trajectory import Group, Score
from tests.support import PROBLEM, Gallery, ScriptedEngine, load_plain, plain_logprobs


def scored(reward):
    return Score(reward, metrics={"accuracy": float((reward or 0) >= 1)})


async def mixed_groups(chat, folder, pictures_in=(3, 1, 0)):
    """Three pictures, one and none; twins; shared first turns; one unscored; equal rewards; a poor sampler."""
    rng = random.Random(0)
    model, processor = load_plain(folder)
    groups = []
    for seed, pictures in enumerate(pictures_in):
        words = ["".join(rng.choices("abc xyz", k=rng.randint(1, 40))) for _ in range(6)]
        scripts = [words[:3], words[:3], [words[0], *words[3:5]], words[3:], words[1:4]]
        trajectories = []
        for script, reward in zip(scripts, [1.2, 0.0, 1.15, 0.5, None], strict=True):
            policy = TokenPolicy(ScriptedEngine(chat, script), chat, 512)
            trajectory = await run_episode(PROBLEM, Gallery(seed, pictures), policy, Sampling())
            true = iter(plain_logprobs(model, processor, trajectory.tokens).tolist())
            logprobs = tuple(next(true) + rng.gauss(0, 0.7) if own else 0.0 for own in trajectory.tokens.loss_mask)
            trajectories.append(
                replace(trajectory, tokens=replace(trajectory.tokens, logprobs=logprobs), score=scored(reward))
            )
        groups.append(Group(PROBLEM, tuple(trajectories)))
    settled = tuple(replace(t, score=scored(1.2)) for t in groups[len(groups) // 2].trajectories)
    return [*groups, Group(PROBLEM, settled)]


def hand_written_gradient(folder, groups, temperature=1.0, scale=False, kl=0.0, reference=None):
    import torch

    model, processor = load_plain(folder)
    start = load_plain(reference)[0] if reference else None
    loss = count = 0
    for group in groups:
        scored = [t for t in group.trajectories if t.score.total is not None]
        rewards = [t.score.total for t in scored]
        for trajectory in scored:
            tokens = trajectory.tokens
            advantage = (trajectory.score.total - statistics.mean(rewards)) / (
                (statistics.pstdev(rewards) or 1) if scale else 1
            )
            logprobs = plain_logprobs(model, processor, tokens, temperature)
            sampler = torch.tensor(tokens.logprobs)[torch.tensor(tokens.loss_mask)]
            loss -= (advantage * (logprobs.detach() - sampler).exp().clamp(max=2) * logprobs).sum()
            if kl:
                away = plain_logprobs(start, processor, tokens, temperature).detach() - logprobs
                loss += kl * (away.exp() - away - 1).sum()
            count += len(logprobs)
    (loss / count).backward()
    return {name: weight.grad for name, weight in model.named_parameters()}


def relative_error(ours, expected):
    import torch

    difference = torch.cat([(grad - expected[name]).flatten() for name, grad in ours.items()])
    return float(difference.norm() / torch.cat([expected[name].flatten() for name in ours]).norm())


OBJECTIVES = {
    "dapo": ["train.clip=[0.05, 0.1]", "train.entropy=0.3"],
    "grpo": ["train.clip=[0.1, 0.05]", "train.correction=sequence", "train.kl=0.2", "train.entropy=0.3"],
    "dr_grpo": ["train.clip=[0.05, 0.05]", "train.correction=token_mask"],
    "gspo": ["train.clip=[0.002, 0.003]", "train.correction=none"],
    "cispo": ["train.clip=[1, 0.05]", "train.correction_cap=1.5"],
    "sapo": ["train.correction=sequence_mask"],
}


def objective_config(model, loss):
    common = [
        "train={minibatches: 2, batch_size: 6, micro_batch_tokens: 300, max_logprob_gap: 100, scale_advantages: false}"
    ]
    return load_config("tiny", [f"model.name={model}", *common, f"train.loss={loss}", *OBJECTIVES[loss]])


def second_update(config, groups):
    """The weights after the first of two updates, the gradient of the second, and the step's figures."""
    from metareason_rl.learner import ranks
    from tests.support import grpo_learner

    learner = grpo_learner(config)
    updates = learner.gradients(groups, 0)
    next(updates)
    learner.apply_gradients(5)
    metrics = next(updates)
    ranks.finish_gradients(list(learner.trainable.values()), 1e9)
    grads = ranks.gathered((name, weight.grad) for name, weight in learner.trainable.items())
    return dict(ranks.gathered(learner.trainable.items())), dict(grads), metrics


def hand_written_objective(config, weights, groups):
    """Each paper's formula, one whole trajectory at a time. Returns the gradient, and the tokens that were clipped."""
    import torch

    train, (model, processor), (start, _) = config.train, *(load_plain(config.model.name) for _ in range(2))
    model.load_state_dict(weights)
    losses, entropies, clipped = [], [], 0
    for group in groups:
        for trajectory in group.scored:
            tokens = trajectory.tokens
            advantage = trajectory.score.total - statistics.mean(t.score.total for t in group.scored)
            new, entropy = plain_logprobs(model, processor, tokens, with_entropy=True)
            old = plain_logprobs(start, processor, tokens).detach()
            ratio = (new - old).mean().exp().expand(len(new)) if train.loss == "gspo" else (new - old).exp()
            if train.loss == "sapo":
                warmth = 1.0 if advantage > 0 else 1.05
                gain = 4 / warmth * torch.sigmoid(warmth * (ratio - 1)) * advantage
            elif train.loss == "cispo":
                gain = ratio.detach().clamp(max=1 + train.clip[1]) * advantage * new
                clipped += int((ratio > 1 + train.clip[1]).sum()) * bool(advantage)
            else:
                gain = torch.minimum(ratio * advantage, ratio.clamp(1 - train.clip[0], 1 + train.clip[1]) * advantage)
                clipped += int((gain < ratio * advantage).sum())
            drift = old - torch.tensor(tokens.logprobs)[torch.tensor(tokens.loss_mask)]
            weight = (drift.sum() if "sequence" in train.correction else drift).exp()
            cap = train.correction_cap
            weight = weight * (weight <= cap) if "mask" in train.correction else weight.clamp(max=cap)
            penalty = (old - new).exp() - (old - new) - 1
            losses.append(train.kl * penalty - gain * (1 if train.correction == "none" else weight))
            entropies.append(entropy)
    if train.loss in ("dapo", "cispo"):
        loss = torch.cat(losses).mean()
    elif train.loss == "dr_grpo":
        loss = torch.cat(losses).sum() / len(losses) / config.rollout.max_tokens
    else:
        loss = torch.stack([own.mean() for own in losses]).mean()
    (loss - train.entropy * torch.cat(entropies).mean()).backward()
    return {name: weight.grad for name, weight in model.named_parameters()}, clipped


def check_second_update(config, groups, weights, gradient, metrics):
    expected, clipped = hand_written_objective(config, weights, groups[1::2])
    assert relative_error(gradient, expected) < 2e-4
    if config.train.loss != "sapo":
        assert clipped
        tokens = sum(t.tokens.sampled for group in groups for t in group.scored)
        assert metrics["policy/clip_fraction"] * tokens == pytest.approx(clipped, abs=1.01)


def for_two_updates(groups):
    """The second update has pictures, a text-only group and one with equal rewards."""
    return [groups[1], groups[0], groups[1], groups[2], groups[1], groups[3]]
