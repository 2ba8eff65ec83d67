"""What is measured during a step of GRPO, and the check that the learner agrees with the sampler."""

from collections.abc import Sequence
from typing import Any

import torch

from metareason_rl.config.schema import Config
from metareason_rl.learner import ranks
from metareason_rl.learner.packing import Pack, Row
from metareason_rl.learner.trl_losses import IMPORTANCE_CAP
from rollouts.errors import RunError

# The mean gap between the learner's and the sampler's log-probs that rounding can explain, and what each
# optimiser step between them may add.
GAP_LIMITS = {"float32": 0.005, "bfloat16": 0.1}
GAP_FOR_EACH_STEP = 0.2


class Readings:
    """Sums over a step's micro-batches. They stay on the device until they are asked for."""

    def __init__(self, rows: Sequence[Row], version: int) -> None:
        self.tokens = sum(row.tokens.sampled for row in rows)
        self._rows, self._version = rows, version
        self._newest = max(max(row.tokens.versions) for row in rows)
        self._sums: dict[str, torch.Tensor] = {}

    @torch.no_grad()
    def add(self, pack: Pack, scored: Any, reference: torch.Tensor | None = None, loss: Any = 0.0) -> None:
        drift, newest = scored.log_probs - pack.sampler_logprobs, pack.versions == self._newest
        for_each_token = {
            "gap": drift.abs().where(newest, 0),
            "newest": newest,
            "entropy": scored.entropy,
            "truncated": drift.exp() > IMPORTANCE_CAP,
        }
        if reference is not None:
            away = reference - scored.log_probs
            for_each_token["kl"] = away.exp() - away - 1
        sums = {name: (values * pack.mask).sum() for name, values in for_each_token.items()}
        sums |= {"loss": drift.new_zeros(()) + loss, "computed": pack.mask.max() * pack.ids.numel()}
        self._sums = {name: self._sums.get(name, 0) + value for name, value in sums.items()}

    def metrics(self) -> dict[str, float]:
        """Every rank must ask, and gets the figures of all."""
        sums = dict(zip(self._sums, ranks.total(torch.stack([*self._sums.values()])).tolist(), strict=True))
        return {
            "train/loss": sums["loss"] / ranks.count(),
            "train/tokens": sum(len(row.keys) for row in self._rows),
            "train/computed_tokens": sums["computed"],
            "policy/logprob_gap": sums["gap"] / sums["newest"],
            "policy/logprob_gap_lag": self._version - self._newest,
            "policy/entropy": sums["entropy"] / self.tokens,
            "policy/truncated_weights": sums["truncated"] / self.tokens,
        } | ({"policy/kl": sums["kl"] / self.tokens} if "kl" in sums else {})


def check_gap(metrics: dict[str, float], config: Config) -> None:
    gap, lag = metrics["policy/logprob_gap"], metrics["policy/logprob_gap_lag"]
    limit = (config.train.max_logprob_gap or GAP_LIMITS[config.model.dtype]) + GAP_FOR_EACH_STEP * lag
    if gap > limit:
        raise RunError(
            f"the learner's log-probs differ from the sampler's by {gap:.3g} on average, on weights {lag:g} steps "
            f"apart; the limit is {limit:.3g}. They are not running the same model on the same input. Check that "
            "rollout.vllm sets no quantisation, dtype or processor option. If the gap is only rounding, raise "
            "train.max_logprob_gap."
        )
