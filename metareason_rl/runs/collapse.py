"""Notices when a run's entropy, length or reward collapses, and names the likely cause."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, variance
from typing import Any

from metareason_rl.config.models import ModelConfig
from metareason_rl.config.optimisation import TrainConfig
from metareason_rl.config.sampling import RolloutConfig
from metareason_rl.runs.episode_metrics import means
from rewards.terms import Term

WINDOW, QUIET = 10, 100
"""Steps that are averaged, and steps before the same warning comes again."""
_REWARD, _ENTROPY, _LENGTH, _RIGHT = "reward/mean", "policy/entropy", "rollout/sampled_tokens", "grading/accuracy"
_CUT, _MUTE = "stop/token_limit", "stop/no_answer"


class CollapseDetector:
    def __init__(
        self,
        train: TrainConfig,
        rollout: RolloutConfig,
        model: ModelConfig,
        rewards: Sequence[Term],
        earlier: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        """`earlier` are the steps of a run that resumes."""
        self._train, self._rollout, self._model, self._rewards = train, rollout, model, rewards
        self._recent: deque[dict[str, float]] = deque(maxlen=WINDOW)
        self._first: dict[str, float] = {}
        self._best: list[float] = []
        self._said: dict[str, int] = {}
        for row in earlier:
            self.after(row)

    def after(self, row: Mapping[str, Any]) -> list[str]:
        """Returns the warnings that this step gives."""
        if any(row.get(key) is None for key in (_REWARD, _ENTROPY, _LENGTH, _RIGHT, _CUT, _MUTE)):
            return []
        self._recent.append({key: row[key] for key in (_REWARD, _ENTROPY, _LENGTH, _RIGHT, _CUT, _MUTE)})
        if len(self._recent) < WINDOW:
            return []
        now, rewards = means(self._recent), [one[_REWARD] for one in self._recent]
        self._first, self._best = self._first or now, max(self._best or rewards, rewards, key=fmean)
        found = {kind: text for kind, text in self._signs(now, rewards) if row["step"] >= self._said.get(kind, 0)}
        self._said |= dict.fromkeys(found, row["step"] + QUIET)
        return [f"at step {row['step']}, {text}" for text in found.values()]

    def _signs(self, now: Mapping[str, float], rewards: list[float]) -> Iterator[tuple[str, str]]:
        first, best = self._first, fmean(self._best)
        improved = now[_RIGHT] > first[_RIGHT] + 0.1 or now[_RIGHT] > 0.9
        if now[_ENTROPY] < first[_ENTROPY] / 5 and not improved:
            change = f"entropy has collapsed from {first[_ENTROPY]:.3g} to {now[_ENTROPY]:.3g} with no gain in accuracy"
            yield "entropy", f"{change}, so the policy has stopped exploring. {self._drift()} Or set train.entropy."
        if now[_ENTROPY] > 3 * first[_ENTROPY] + 0.5:
            cause = "Lower train.entropy." if self._train.entropy else self._drift()
            yield (
                "noise",
                f"entropy has grown from {first[_ENTROPY]:.3g} to {now[_ENTROPY]:.3g}. {cause}",
            )
        if now[_LENGTH] < first[_LENGTH] / 3 and not improved:
            yield (
                "short",
                f"replies have collapsed from {first[_LENGTH]:.0f} to {now[_LENGTH]:.0f} tokens. {self._haste()}",
            )
        if now[_CUT] > first[_CUT] + 0.3:
            change = f"{now[_CUT]:.0%} of the episodes reach the token limit, against {first[_CUT]:.0%} at first"
            yield (
                "long",
                f"{change}. The policy may be repeating itself. Add the length_penalty reward. {self._drift()}",
            )
        noise = ((variance(rewards) + variance(self._best)) / WINDOW) ** 0.5
        if best - now[_REWARD] > max(abs(best) / 2, 4 * noise):
            lost = f"{now[_MUTE]:.0%} of the episodes give no answer. " if now[_MUTE] > first[_MUTE] + 0.2 else ""
            yield "reward", f"the reward has collapsed from {best:.2f} to {now[_REWARD]:.2f}. {lost}{self._drift()}"

    def _drift(self) -> str:
        train, staleness = self._train, self._rollout.max_staleness
        if train.correction == "none" and (staleness or self._model.dtype != "float32"):
            return "The likely cause is that the sampler's drift goes uncorrected: set train.correction=token."
        if not train.kl:
            return "The likely cause is that nothing holds the policy near its start: set train.kl=0.01."
        if (staleness + 1) * train.minibatches > 8:
            return "The likely cause is old episodes: lower rollout.max_staleness or train.minibatches."
        return "The likely cause is too large a step: lower train.learning_rate, or raise train.kl."

    def _haste(self) -> str:
        if any(term.name == "length_penalty" for term in self._rewards):
            return "The likely cause is that length_penalty outweighs being right: lower its weight."
        if self._first[_CUT] > 0.2:
            return "The likely cause is that long replies were cut off, and scored 0: raise rollout.max_tokens."
        return f"A quick guess may pay as well as reasoning: give the source `choices: hide`. {self._drift()}"
