import pytest

from metareason_rl.launch.settings import load_config
from tests.metareason_rl.learner.batches import mixed_groups, relative_error
from tests.support import load_plain, plain_logprobs

pytestmark = pytest.mark.slow


async def test_the_gradient_is_that_of_the_mean_log_prob_of_the_replies(tiny_model, chat):
    import torch

    from tests.support import sft_learner

    traces = [t.tokens for group in await mixed_groups(chat, tiny_model) for t in group.trajectories]
    learner = sft_learner(load_config("tiny", [f"model.name={tiny_model}", "sft.micro_batch_tokens=250"]))
    metrics = learner.backward(traces)

    model, processor = load_plain(tiny_model)
    loss = -torch.cat([plain_logprobs(model, processor, tokens) for tokens in traces]).mean()
    loss.backward()
    assert metrics["train/loss"] == pytest.approx(loss.item(), rel=1e-5)
    gradients = [{name: weight.grad for name, weight in one.named_parameters()} for one in (learner.network, model)]
    assert relative_error(*gradients) < 1e-5


def test_the_rate_rises_holds_and_falls():
    from metareason_rl.config.optimisation import SFTConfig
    from metareason_rl.learner.base_learner import learning_rate

    settings = SFTConfig(max_steps=10, learning_rate=1, warmup_steps=2, decay=0.4)
    assert [learning_rate(settings, step) for step in range(1, 11)] == [0.5, 1, 1, 1, 1, 1, 1, 0.75, 0.5, 0.25]
