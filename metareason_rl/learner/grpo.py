"""One step of GRPO: advantages, TRL's loss over micro-batches, and the check against the sampler."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from metareason_rl.config import Config
from metareason_rl.learner import ranks
from metareason_rl.learner.base import Learner
from metareason_rl.learner.network import ALL_PARTS, Forward, load_model
from metareason_rl.learner.packing import Pack, Row
from metareason_rl.learner.trl_losses import IMPORTANCE_CAP, GRPOLoss, add_fused_lm_head
from rollouts.errors import RunError
from rollouts.trajectory import Group

# The mean gap between the learner's and the sampler's log-probs that rounding can explain, and what each
# optimiser step between them may add.
GAP_LIMITS = {"float32": 0.005, "bfloat16": 0.1}
GAP_FOR_EACH_STEP = 0.2


def advantages(rewards: Sequence[float], scale: bool) -> list[float]:
    if not rewards or max(rewards) - min(rewards) <= 1e-9 * max(1, *map(abs, rewards)):
        return [0.0] * len(rewards)  # rounding residue, divided by its own deviation, would be a real advantage
    mean, deviation = statistics.fmean(rewards), statistics.pstdev(rewards) if scale else 1
    return [(reward - mean) / deviation for reward in rewards]


class GRPOLearner(Learner):
    def __init__(self, config: Config) -> None:
        self.config = config
        model, train, temperature = config.model, config.train, config.rollout.temperature
        trainer = partial(GRPOLoss, gpu=bool(train.gpus), seed=config.seed, temperature=temperature, kl=train.kl)
        super().__init__(model, train, model.freeze, trainer)
        if train.kl:
            self._reference = load_model(model.name, model.dtype, ALL_PARTS).to(self.device)
            add_fused_lm_head(self._reference, temperature=temperature)
            self._reference_forward = Forward(self._reference, self.chat.vision, model.dtype)

    def step(self, groups: Sequence[Group], step: int) -> dict[str, float]:
        """Trains on one batch. `step` counts from 1, so the weights are now at version `step - 1`."""
        metrics = self.backward(groups, step - 1)
        if "policy/logprob_gap" not in metrics:
            return metrics  # nothing was scored
        self._check_gap(metrics["policy/logprob_gap"], metrics["policy/logprob_gap_lag"])
        return metrics | self.apply_gradients(step)

    def backward(self, groups: Sequence[Group], version: int) -> dict[str, float]:
        settled: list[Row] = []
        contested: list[Row] = []
        for group in groups:
            values = advantages([t.score.total or 0.0 for t in group.scored], self.config.train.scale_advantages)
            for trajectory, advantage in zip(group.scored, values, strict=True):
                if trajectory.tokens.sampled:
                    (contested if any(values) else settled).append(
                        Row.of(trajectory.tokens, self.chat.vision, advantage)
                    )
        if not (rows := settled + contested):
            return {}
        batch_tokens = sum(row.tokens.sampled for row in rows)
        newest = max(max(row.tokens.versions) for row in rows)

        sums = torch.zeros(7, device=self.device)
        # A group with equal rewards has no gradient, and is only measured. That comes first, because a sharded model
        # lets go of its gathered weights only in a backward pass, and would keep old ones over the optimiser's step.
        if not self.config.train.kl and settled:
            for pack in self.packs(settled, backward=False):
                with torch.no_grad():
                    scored = self._score(pack)
                sums += _sums(pack, sums.new_zeros(()), scored.log_probs, scored.entropy, None, newest)
        for pack in self.packs(rows if self.config.train.kl else contested):
            reference = self._reference_logprobs(pack) if self.config.train.kl else None
            scored = self._score(pack)
            loss = self.trainer.loss(pack, scored, reference, batch_tokens)
            loss.backward()
            sums += _sums(pack, loss, scored.log_probs, scored.entropy, reference, newest)

        loss_sum, gap, gap_tokens, entropy, truncated, kl, computed = ranks.total(sums).tolist()
        return {
            "train/loss": loss_sum / ranks.count(),
            "train/tokens": sum(len(row.keys) for row in rows),
            "train/computed_tokens": computed,
            "policy/logprob_gap": gap / gap_tokens,
            "policy/logprob_gap_lag": version - newest,
            "policy/entropy": entropy / batch_tokens,
            "policy/truncated_weights": truncated / batch_tokens,
        } | ({"policy/kl": kl / batch_tokens} if self.config.train.kl else {})

    def _score(self, pack: Pack) -> Any:
        with self.forward.autocast(self.device):
            return self.model(**self.forward.inputs(pack), fused_lm_head=True)

    @torch.no_grad()
    def _reference_logprobs(self, pack: Pack) -> torch.Tensor:
        return self._reference(**self._reference_forward.inputs(pack), fused_lm_head=True).log_probs

    def _check_gap(self, gap: float, lag: float) -> None:
        limit = (self.config.train.max_logprob_gap or GAP_LIMITS[self.config.model.dtype]) + GAP_FOR_EACH_STEP * lag
        if gap > limit:
            raise RunError(
                f"the learner's log-probs differ from the sampler's by {gap:.3g} on average, on weights {lag:g} steps "
                f"apart; the limit is {limit:.3g}. They are not running the same model on the same input. Check that "
                "rollout.vllm sets no quantisation, dtype or processor option. If the gap is only rounding, raise "
                "train.max_logprob_gap."
            )


@torch.no_grad()
def _sums(
    pack: Pack,
    loss: torch.Tensor,
    logprobs: torch.Tensor,
    entropy: torch.Tensor,
    reference: torch.Tensor | None,
    newest: int,
) -> torch.Tensor:
    drift = logprobs - pack.sampler_logprobs
    fresh = pack.versions == newest
    away = (logprobs if reference is None else reference) - logprobs
    each = [drift.abs() * fresh, fresh, entropy, drift.exp() > IMPORTANCE_CAP, away.exp() - away - 1]
    return torch.stack([loss, *((values * pack.mask).sum() for values in each), pack.mask.max() * pack.ids.numel()])
