"""What is measured during a step of GRPO, and the check that the learner agrees with the sampler."""

from collections.abc import Sequence
from typing import Any

import torch

from metareason_rl.config.models import ModelConfig
from metareason_rl.config.optimisation import TrainConfig
from metareason_rl.learner import ranks
from metareason_rl.learner.packing import Pack, Row
from metareason_rl.runs.episode_metrics import means
from rollouts.errors import RunError

GAP_LIMITS = {"float32": 0.005, "bfloat16": 0.1}
"""The mean gap between the learner's and the sampler's log-probs that rounding can explain."""
OUTLIER = 0.5
"""A gap on one token that rounding cannot explain, and a choice of other experts can."""
_GAP_FOR_AN_UPDATE = 0.2
"""What each update between their weights may add at a high learning rate. It is less in proportion below that."""
_HIGH_RATE, _HIGH_LORA_RATE = 1e-5, 1e-4


class StepMetrics:
    """Sums over a step's micro-batches. They stay on the device until they are asked for."""

    def __init__(
        self, rows: Sequence[Row], scored: Sequence[Row], version: int, settings: TrainConfig, correction: str
    ) -> None:
        """The learner scores only some of the `rows`. For the rest, the sampler's surprise estimates the entropy."""
        self.tokens, self._scored = (sum(row.tokens.sampled for row in part) for part in (rows, scored))
        self._surprise = -sum(sum(row.tokens.logprobs) for row in set(rows) - set(scored))
        self._rows, self._version, self._settings = rows, version, settings
        self._correction = correction
        self._newest = max(max(row.tokens.versions) for row in scored)
        self._sums: dict[str, torch.Tensor] = {}

    @torch.no_grad()
    def add(self, pack: Pack, scored: Any) -> None:
        """Measures a pack. Each is added once, under the weights that the step began with."""
        drift, newest = scored.log_probs - pack.sampler_logprobs, pack.versions == self._newest
        weights = _over_rows(pack, drift, "sum") if self._correction.startswith("sequence") else drift
        capped = weights.exp() > self._settings.correction_cap
        self._sum(pack, gap=drift.abs().where(newest, 0), newest=newest, entropy=scored.entropy, truncated=capped)
        self._sum(pack, outliers=newest & (drift.abs() > OUTLIER))
        if self._settings.distillation:
            self._sum(pack, teacher_kl=scored.log_probs - pack.teacher_logprobs)
        self._sum(pack, computed=pack.ids.numel() / pack.mask.numel())

    @torch.no_grad()
    def add_update(
        self,
        pack: Pack,
        scored: Any,
        advantages: torch.Tensor,
        old: torch.Tensor | None,
        reference: torch.Tensor | None,
        loss: torch.Tensor,
    ) -> None:
        if old is None:
            self.add(pack, scored)
        if reference is not None:
            away = reference - scored.log_probs
            self._sum(pack, kl=away.exp() - away - 1)
        if clips := self._settings.clips:
            moved = scored.log_probs - (scored.log_probs if old is None else old)
            ratio = (_over_rows(pack, moved, "mean") if self._settings.loss == "gspo" else moved).exp()
            rising = advantages != 0 if self._settings.loss == "cispo" else advantages > 0
            self._sum(pack, low=(ratio < 1 - clips[0]) & (advantages < 0), high=(ratio > 1 + clips[1]) & rising)
        self._sums["loss"] = self._sums.get("loss", 0) + loss

    def _sum(self, pack: Pack, **for_each_token: Any) -> None:
        for name, values in for_each_token.items():
            self._sums[name] = self._sums.get(name, 0) + (values * pack.mask.float()).sum()

    def metrics(self) -> dict[str, float]:
        """Returns the step's metrics over all ranks. Every rank must call this."""
        sums = ranks.sums(dict(zip(self._sums, torch.stack([*self._sums.values()]).tolist(), strict=True)))
        shares = {
            "policy/kl": "kl",
            "policy/teacher_kl": "teacher_kl",
            "policy/clip_low": "low",
            "policy/clip_high": "high",
            "policy/clip_fraction": "both",
        }
        sums |= {"both": sums["low"] + sums["high"]} if "low" in sums else {}
        return {name: sums[key] / self.tokens for name, key in shares.items() if key in sums} | {
            "train/loss": sums["loss"] / ranks.count(),
            "train/tokens": sum(len(row.keys) for row in self._rows),
            "train/computed_tokens": round(sums["computed"]),
            "policy/logprob_gap": sums["gap"] / sums["newest"],
            "policy/logprob_outliers": sums["outliers"] / sums["newest"],
            "policy/logprob_gap_lag": self._version - self._newest,
            "policy/entropy": (sums["entropy"] + self._surprise) / self.tokens,
            "policy/truncated_weights": sums["truncated"] / self._scored,
        }


def _over_rows(pack: Pack, values: torch.Tensor, how: str) -> torch.Tensor:
    """Gives each token the sum or the mean of its trajectory."""
    sums = pack.by_row(values).sum(1)
    if how == "mean":
        return pack.by_token(sums / torch.tensor(pack.sampled, device=sums.device))
    return pack.by_token(sums)


def of_updates(updates: Sequence[dict[str, float]]) -> dict[str, float]:
    """Returns the metrics of a step's updates as one set."""
    totals = {key: sum(one[key] for one in updates) for key in ("train/flops", "train/skipped") if updates}
    return means(updates) | totals


def gap_limit(train: TrainConfig, model: ModelConfig, lag: float) -> float:
    """Returns the largest sound log-prob gap on tokens that were sampled `lag` steps ago."""
    high_rate = _HIGH_LORA_RATE if model.lora else _HIGH_RATE
    drift = _GAP_FOR_AN_UPDATE * min(1, train.learning_rate / high_rate) * lag * train.minibatches
    return (train.max_logprob_gap or GAP_LIMITS[model.dtype]) + drift


def check_gap(metrics: dict[str, float], train: TrainConfig, model: ModelConfig) -> None:
    gap, lag = metrics["policy/logprob_gap"], metrics["policy/logprob_gap_lag"]
    limit = gap_limit(train, model, lag)
    if gap > limit:
        raise RunError(
            f"the learner's log-probs differ from the sampler's by {gap:.3g} on average, on weights {lag:g} steps "
            f"apart; the limit is {limit:.3g}. They are not running the same model on the same input. Check that "
            "rollout.vllm sets no quantisation, dtype or processor option. If the gap is only rounding, raise "
            "train.max_logprob_gap."
        )
