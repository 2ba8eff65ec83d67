"""The gradients of hints and of distillation, against hand-written ones."""

import pickle
import statistics
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from metareason_rl.launch.settings import load_config
from rollouts.episode import run_episode
from rollouts.policy import Sampling, TokenPolicy
from rollouts.trajectory import Group
from tests.defaults.small import MODEL
from tests.metareason_rl.learner.batches import mixed_groups, relative_error, scored
from tests.metareason_rl.learner.test_ranks import gradient, run_ranks
from tests.support import PROBLEM, Gallery, ScriptedEngine, grpo_learner, load_plain, plain_logprobs

pytestmark = pytest.mark.slow
HINT = ("a whole turn", "and the start")
IMITATION, DISTILLATION = 0.7, 0.3


def learner_for(model):
    settings = f"hint_imitation: {IMITATION}, distillation: {DISTILLATION}, micro_batch_tokens: 150"
    train = f"train={{scale_advantages: false, max_logprob_gap: 100, max_grad_norm: 1.0e+9, {settings}}}"
    return grpo_learner(load_config("tiny", [f"model.name={model}", train]))


async def hinted_group(chat, rewards, seed):
    problem, trajectories = replace(PROBLEM, hint=HINT), []
    for number, reward in enumerate(rewards):
        policy = TokenPolicy(ScriptedEngine(chat, [f" of try {number}", "the end"]), chat, 512)
        trajectory = await run_episode(problem, Gallery(seed), policy, Sampling())
        trajectories.append(replace(trajectory, score=scored(reward)))
    return Group(problem, tuple(trajectories))


@pytest.fixture(scope="module")
async def groups(chat, tiny_model):
    """Groups without a hint, and hinted ones that are partly, wholly and never right. The teacher is made up."""
    found = await mixed_groups(chat, tiny_model, [2])
    for seed, rewards in enumerate([[1, 0, 1.2], [1, 1], [0, 0.1]]):
        found.append(await hinted_group(chat, rewards, seed))

    def with_teacher(trajectory):
        scores = tuple(-(place % 7) - 0.1 for place in range(trajectory.tokens.sampled))
        return replace(trajectory, tokens=replace(trajectory.tokens, teacher_logprobs=scores))

    return [replace(group, trajectories=tuple(map(with_teacher, group.trajectories))) for group in found]


def hand_written(folder, groups):
    """Returns the gradient, and the mean of the policy's log-prob less the teacher's."""
    import torch

    model, processor = load_plain(folder)
    loss = count = divergence = 0
    for group in groups:
        for trajectory in group.scored:
            tokens = trajectory.tokens
            ours, teachers = plain_logprobs(model, processor, tokens), torch.tensor(tokens.teacher_logprobs)
            weight = (ours.detach() - torch.tensor(tokens.logprobs)[torch.tensor(tokens.loss_mask)]).exp().clamp(max=2)
            advantage = trajectory.score.total - statistics.mean(t.score.total for t in group.scored)
            loss -= (weight * (advantage + DISTILLATION * (teachers - ours.detach())) * ours).sum()
            if group.problem.hint and trajectory.score.total >= 1:
                on_hint = replace(tokens, loss_mask=tuple(n in tokens.hinted for n in range(len(tokens.ids))))
                loss -= IMITATION * plain_logprobs(model, processor, on_hint).sum()
            count, divergence = count + len(ours), divergence + float((ours.detach() - teachers).sum())
    (loss / count).backward()
    return {name: weight.grad for name, weight in model.named_parameters()}, divergence / count


def test_a_hint_is_read_as_the_policys_own_words_and_is_never_counted_as_sampled(chat, groups):
    trajectory = groups[2].trajectories[0]
    tokens, decode = trajectory.tokens, chat.tokenizer.decode
    assert [turn.text for turn in trajectory.turns] == ["a whole turn", "and the start of try 0", "the end"]
    assert decode([tokens.ids[place] for place in tokens.hinted]) == "a whole turn<|im_end|>and the start"
    sampled = [token for token, has_loss in zip(tokens.ids, tokens.loss_mask, strict=True) if has_loss]
    assert decode(sampled) == " of try 0<|im_end|>the end<|im_end|>"


def test_the_gradient_equals_a_hand_written_one_on_one_rank_and_on_two(tiny_model, groups, tmp_path):
    expected, divergence = hand_written(tiny_model, groups)
    learner = learner_for(tiny_model)
    assert next(learner.gradients(groups, 0))["policy/teacher_kl"] == pytest.approx(divergence, rel=1e-4)
    assert relative_error({name: weight.grad for name, weight in learner.trainable.items()}, expected) < 1e-5
    (tmp_path / "input").write_bytes(pickle.dumps((tiny_model, groups)))
    assert all(relative_error(ours, expected) < 1e-5 for ours in run_ranks(tmp_path, __name__))


def test_a_teacher_may_give_a_picture_another_number_of_tokens(chat, tiny_model, groups):
    from rollouts.distillation import request_to_score
    from rollouts.transcript import ChatFormat

    teacher = ChatFormat.load(str(MODEL))
    teacher.processor.image_processor.size["longest_edge"] = 64 * 64
    tokens = groups[0].trajectories[0].tokens
    request, places = request_to_score(tokens, tiny_model, teacher.vision)
    assert len(request.ids) < len(tokens.ids)
    assert request.compact.count(chat.vision.placeholder) == len(tokens.pictures) == 2
    assert [request.ids[place] for place in places] == [
        token for token, has_loss in zip(tokens.ids, tokens.loss_mask, strict=True) if has_loss
    ]


if __name__ == "__main__":
    import torch.distributed as dist

    dist.init_process_group("gloo")
    folder = Path(sys.argv[1])
    model, batch = pickle.loads((folder / "input").read_bytes())
    (folder / f"output-{dist.get_rank()}").write_bytes(pickle.dumps(gradient(learner_for(model), batch)[0]))
    dist.destroy_process_group()
