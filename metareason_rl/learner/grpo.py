"""One step of GRPO: advantages, loss, gradient, update."""

import statistics
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from peft import PeftModel

from metareason_rl.learner import ranks
from metareason_rl.learner.base_learner import Learner
from metareason_rl.learner.model_parts import ALL_PARTS
from metareason_rl.learner.network import Forward, PackedForward, adapters_off, compile_layers, drop_tower, load_model
from metareason_rl.learner.packing import Pack, Row
from metareason_rl.learner.specs import GRPOSpec
from metareason_rl.learner.step_metrics import StepMetrics, check_gap, of_updates
from metareason_rl.learner.trl_losses import GRPOLoss, add_fused_lm_head
from rollouts.trajectory import Group
from rollouts.weights import own_adapter


def advantages(rewards: Sequence[float], scale: bool) -> list[float]:
    if not rewards or max(rewards) - min(rewards) <= 1e-9 * max(1, *map(abs, rewards)):
        return [0.0] * len(rewards)  # rounding residue, divided by its own deviation, would be a real advantage
    mean, deviation = statistics.fmean(rewards), statistics.pstdev(rewards) if scale else 1
    return [(reward - mean) / deviation for reward in rewards]


class Minibatch(NamedTuple):
    """The trajectories of one update."""

    teaching: list[Row]
    idle: list[Row]
    """Those of groups whose equal rewards give no gradient. They count only in the loss's mean."""
    hints: list[Row]
    """The hints that led to a right answer, each with its weight as its advantage."""


class GRPOLearner(Learner):
    def __init__(self, spec: GRPOSpec) -> None:
        self.spec = spec
        model, train, temperature = spec.model, spec.train, spec.rollout.temperature
        super().__init__(spec, train, partial(GRPOLoss, spec=spec))
        self._reference: Any = None
        if train.kl and (not model.lora or own_adapter(spec.start)):
            self._reference = load_model(spec.start, ALL_PARTS)
            if adapter := own_adapter(spec.start):
                PeftModel.from_pretrained(self._reference, adapter, torch_device="cpu")  # changes the layers in place
            add_fused_lm_head(self._reference, temperature=temperature)
            self._reference_forward = self._forward_of_reference()
            ranks.shard(self._reference, self._reference, self.device, model.dtype, model.dtype)
            if train.compile:
                compile_layers(self._reference)

    def _forward_of_reference(self) -> Forward:
        reference, vision, dtype = self._reference, self.chat.vision, self.spec.model.dtype
        if not isinstance(self.forward, PackedForward):
            return Forward(reference, vision, dtype)
        if self.forward.trains_tower:
            return PackedForward(reference, vision, dtype)
        drop_tower(reference)  # The policy's tower is still the starting model's.
        return PackedForward(reference, vision, dtype, self.forward.encoder)

    def step(self, groups: Sequence[Group], step: int) -> dict[str, float]:
        """Trains on one batch. `step` counts from 1, so the weights are now at version `step - 1`."""
        metrics, updates = dict[str, float](), []
        for metrics in self.gradients(groups, step - 1):
            check_gap(metrics, self.spec.train, self.spec.model)
            updates.append(self.apply_gradients(step))
        return metrics | of_updates(updates)

    def gradients(self, groups: Sequence[Group], version: int) -> Iterator[dict[str, float]]:
        """Leaves the gradient of each minibatch's loss in the weights in turn, and yields the step's metrics so far."""
        if not (minibatches := self._minibatches(groups)):
            return  # nothing was scored
        every = [row for minibatch in minibatches for row in minibatch.teaching + minibatch.idle]
        taught = [row for minibatch in minibatches for row in minibatch.teaching]
        probe = [] if taught else every[: self.spec.rollout.group_size]  # Each step checks the sampler on something.
        step_metrics = StepMetrics(every, taught + probe, version, self.spec.train, self.trainer.correction)
        self._measure(probe, step_metrics)
        before = [None, *(iter(self._measure(minibatch.teaching, step_metrics)) for minibatch in minibatches[1:])]
        for (teaching, idle, hints), olds in zip(minibatches, before, strict=True):
            rows, tokens = len(teaching + idle), sum(row.tokens.sampled for row in teaching + idle)
            for pack in self.packs(teaching):
                reference = self._reference_logprobs(pack) if self.spec.train.kl else None
                scored, old = self.score(pack), next(olds, None) if olds else None
                gains = self._token_advantages(pack, scored.log_probs.detach() if old is None else old)
                loss = self.trainer.loss(pack, scored, gains, old, reference, rows, tokens)
                loss.backward()
                step_metrics.add_update(pack, scored, gains, old, reference, loss / len(minibatches))
            if hints:
                self._imitate(hints, tokens)
            yield step_metrics.metrics()

    def _token_advantages(self, pack: Pack, logprobs: torch.Tensor) -> torch.Tensor:
        """Returns the advantage of each token: its episode's, and how much likelier the teacher finds the token.

        The second term is the gradient of the reverse KL divergence from the teacher at that token.
        """
        return pack.by_token(pack.advantages) + self.spec.train.distillation * (pack.teacher_logprobs - logprobs)

    def _imitate(self, hints: Sequence[Row], tokens: int) -> None:
        """Adds the gradient of the hints' cross-entropy, on the scale of an update with that many sampled `tokens`.

        The policy did not sample them, so they get no advantage, no ratio and no importance weight.
        """
        for pack in self.packs(hints):
            weights = pack.by_token(pack.advantages) * pack.mask
            loss = -(weights * self.score(pack).log_probs).sum() * ranks.count() / tokens
            loss.backward()

    def _minibatches(self, groups: Sequence[Group]) -> list[Minibatch]:
        """Splits the groups among the step's updates.

        A group stays whole, and those that have a gradient are dealt out first, so that each update has some.
        """
        parts = [part for part in map(self._rows_of, groups) if part.teaching or part.idle]
        parts.sort(key=lambda part: not any(row.advantage for row in part.teaching + part.hints))
        count = min(self.spec.train.minibatches, len(parts))
        minibatches = [Minibatch([], [], []) for _ in range(count)]
        for number, part in enumerate(parts):
            for rows, more in zip(minibatches[number % count], part, strict=True):
                rows += more
        return minibatches

    def _rows_of(self, group: Group) -> Minibatch:
        train, vision = self.spec.train, self.chat.vision
        values = advantages([t.score.total or 0.0 for t in group.scored], train.scale_advantages)
        rows = [Row.of(t.tokens, vision, value) for t, value in zip(group.scored, values, strict=True)]
        rows = [row for row in rows if row.tokens.sampled]
        hints = []
        if train.hint_imitation and (helped := [t for t in group.right if t.tokens.hinted]):
            # The episodes of a group have one hint, so it is computed once, and weighted for all of them.
            hints.append(Row.of(helped[0].tokens, vision).hint_alone(train.hint_imitation * len(helped)))
        if any(values) or train.kl or train.entropy or train.distillation:
            return Minibatch(rows, [], hints)
        return Minibatch([], rows, hints)

    @torch.no_grad()
    def _measure(self, rows: Sequence[Row], step_metrics: StepMetrics) -> list[torch.Tensor]:
        """Returns the log-probs of this rank's packs under the step's first weights.

        It must come before the backward passes: only in those does a sharded model let go of its gathered weights.
        """
        logprobs = []
        for pack in self.packs(rows, backward=False) if rows else ():
            step_metrics.add(pack, scored := self.score(pack))
            logprobs.append(scored.log_probs)
        return logprobs

    def score(self, pack: Pack) -> Any:
        with self.forward.autocast(self.device):
            return self.model(**self.forward.inputs(pack), fused_lm_head=True)

    @torch.no_grad()
    def _reference_logprobs(self, pack: Pack) -> torch.Tensor:
        if self._reference is None:  # The starting model is this one without its adapters.
            with adapters_off(self.model):
                return self.score(pack).log_probs
        with self.forward.autocast(self.device):  # as in `score`, which may use these pictures' features
            inputs = self._reference_forward.inputs(pack)
        return self._reference(**inputs, fused_lm_head=True).log_probs
