"""A batch with every awkward kind of trajectory, and its gradient worked out by hand."""

import random
import statistics
from dataclasses import replace

from rollouts.episode import run_episode
from rollouts.policy import Sampling, TokenPolicy
from rollouts.trajectory import Group, Score
from tests.support import PROBLEM, Gallery, ScriptedEngine, load_plain, plain_logprobs


async def mixed_groups(chat, folder):
    """Three pictures, one and none; twins; shared first turns; one unscored; equal rewards; a poor sampler."""
    rng = random.Random(0)
    model, processor = load_plain(folder)
    groups = []
    for seed, pictures in enumerate([3, 1, 0]):
        words = ["".join(rng.choices("abc xyz", k=rng.randint(1, 40))) for _ in range(6)]
        scripts = [words[:3], words[:3], [words[0], *words[3:5]], words[3:], words[1:4]]
        trajectories = []
        for script, reward in zip(scripts, [1.2, 0.0, 1.15, 0.5, None], strict=True):
            policy = TokenPolicy(ScriptedEngine(chat, script), chat, 512)
            trajectory = await run_episode(PROBLEM, Gallery(seed, pictures), policy, Sampling())
            true = iter(plain_logprobs(model, processor, trajectory.tokens).tolist())
            logprobs = tuple(next(true) + rng.gauss(0, 0.7) if own else 0.0 for own in trajectory.tokens.loss_mask)
            trajectories.append(
                replace(trajectory, tokens=replace(trajectory.tokens, logprobs=logprobs), score=Score(reward))
            )
        groups.append(Group(PROBLEM, tuple(trajectories)))
    settled = tuple(replace(t, score=Score(1.2)) for t in groups[1].trajectories)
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
