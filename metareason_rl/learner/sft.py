"""One step of supervised fine-tuning."""

from collections.abc import Sequence
from functools import partial

import torch

from metareason_rl.learner import ranks
from metareason_rl.learner.base_learner import Learner
from metareason_rl.learner.packing import Row
from metareason_rl.learner.specs import SFTSpec
from metareason_rl.learner.trl_losses import SFTLoss
from rollouts.trajectory import Tokens


class SFTLearner(Learner):
    def __init__(self, spec: SFTSpec) -> None:
        trainer = partial(SFTLoss, gpu=bool(spec.sft.gpus), seed=spec.seed)
        super().__init__(spec, spec.sft, trainer)

    def step(self, traces: Sequence[Tokens], step: int) -> dict[str, float]:
        return self.backward(traces) | self.apply_gradients(step)

    def backward(self, traces: Sequence[Tokens]) -> dict[str, float]:
        batch_tokens = sum(tokens.sampled for tokens in traces)
        total = torch.zeros((), device=self.device)
        for pack in self.packs([Row.of(tokens, self.chat.vision) for tokens in traces]):
            with self.forward.autocast(self.device):
                loss = self.trainer.loss(self.forward.inputs(pack), batch_tokens)
            loss.backward()
            total += loss.detach()
        return {
            "train/loss": sum(ranks.from_all(float(total))) / ranks.count(),
            "train/tokens": sum(len(tokens.ids) for tokens in traces),
        }
