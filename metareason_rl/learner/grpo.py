"""One step of GRPO: advantages, loss, gradient, update."""

import statistics
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from peft import PeftModel

from metareason_rl.config.schema import Config
from metareason_rl.learner.base import Learner
from metareason_rl.learner.network import ALL_PARTS, Forward, load_model
from metareason_rl.learner.packing import Pack, Row
from metareason_rl.learner.readings import Readings, check_gap
from metareason_rl.learner.trl_losses import GRPOLoss, add_fused_lm_head
from rollouts.trajectory import Group
from rollouts.weights import own_adapter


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
        super().__init__(config, train, trainer)
        if train.kl:
            self._reference = load_model(model.name, model.dtype, ALL_PARTS).to(self.device)
            if adapter := own_adapter(model.name):
                PeftModel.from_pretrained(self._reference, adapter)  # changes the layers in place
            add_fused_lm_head(self._reference, temperature=temperature)
            self._reference_forward = Forward(self._reference, self.chat.vision, model.dtype)

    def step(self, groups: Sequence[Group], step: int) -> dict[str, float]:
        """Trains on one batch. `step` counts from 1, so the weights are now at version `step - 1`."""
        if not (metrics := self.backward(groups, step - 1)):
            return {}  # nothing was scored
        check_gap(metrics, self.config)
        return metrics | self.apply_gradients(step)

    def backward(self, groups: Sequence[Group], version: int) -> dict[str, float]:
        """Leaves the gradient of the batch's loss in the weights."""
        teaching, idle = self._with_advantages(groups)
        if not teaching + idle:
            return {}
        readings = Readings(teaching + idle, version)
        self._measure(idle, readings)
        for pack in self.packs(teaching):
            reference = self._reference_logprobs(pack) if self.config.train.kl else None
            scored = self._score(pack)
            loss = self.trainer.loss(pack, scored, reference, readings.tokens)
            loss.backward()
            readings.add(pack, scored, reference, loss)
        return readings.metrics()

    def _with_advantages(self, groups: Sequence[Group]) -> tuple[list[Row], list[Row]]:
        """The trajectories that have a gradient, and those of groups whose equal rewards give none."""
        teaching, idle = list[Row](), list[Row]()
        for group in groups:
            values = advantages([t.score.total or 0.0 for t in group.scored], self.config.train.scale_advantages)
            rows = [Row.of(t.tokens, self.chat.vision, value) for t, value in zip(group.scored, values, strict=True)]
            (teaching if any(values) or self.config.train.kl else idle).extend(r for r in rows if r.tokens.sampled)
        return teaching, idle

    @torch.no_grad()
    def _measure(self, rows: Sequence[Row], readings: Readings) -> None:
        """Must come before the backward passes: only in those does a sharded model let go of its gathered weights."""
        for pack in self.packs(rows, backward=False) if rows else ():
            readings.add(pack, self._score(pack))

    def _score(self, pack: Pack) -> Any:
        with self.forward.autocast(self.device):
            return self.model(**self.forward.inputs(pack), fused_lm_head=True)

    @torch.no_grad()
    def _reference_logprobs(self, pack: Pack) -> torch.Tensor:
        return self._reference(**self._reference_forward.inputs(pack), fused_lm_head=True).log_probs
