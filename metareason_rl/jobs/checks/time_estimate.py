"""Estimates how long a step and a run take, from the model's arithmetic and the speed of the hardware."""

import math
from typing import NamedTuple

from metareason_rl.config.schema import Config
from metareason_rl.jobs.checks.memory_estimate import Sizes, skeleton
from metareason_rl.learner.flops import Flops
from metareason_rl.learner.model_parts import parts

_DRAWING, _READING = 0.015, 0.005
"""The host's seconds for each picture, whatever the device: a rollout worker draws it and cuts it into patches, and a
rank of the learner decodes it and cuts it again."""


class Speed(NamedTuple):
    """What one device achieves in practice."""

    flops: float
    """Operations a second in large matrix products."""
    bandwidth: float
    """Bytes a second read from its memory."""
    decoding_overhead: float
    """Seconds for each step of decoding, beside its arithmetic."""
    disk: float
    """Bytes a second with which weights are written, and read again."""


class Episodes(NamedTuple):
    """The mean lengths of episodes, in tokens."""

    prompt: float
    sampled: float
    picture: float
    """Those of one picture."""
    given: float
    """The number of pictures in the prompt."""
    drawn: float
    """The number of pictures that the tools send back."""
    longest: float
    """The most that one episode of a batch samples."""

    @property
    def reply(self) -> float:
        """All that follows the prompt."""
        return self.sampled + self.drawn * self.picture

    def pictures(self, problems: float, samples: int) -> float:
        """Returns the number of distinct pictures in that many groups."""
        return problems * (self.given + samples * self.drawn)


class StepTime(NamedTuple):
    """The parts of a step, in seconds."""

    sampling: float
    """From the engines' first request to the end of the longest episode."""
    engines_busy: float
    """What sampling costs when other batches fill the wait for the longest episodes."""
    learning: float
    evaluating: float
    """One evaluation, which does not come at every step."""

    def step(self, config: Config) -> float:
        """Returns the seconds from one step to the next."""
        in_turn = self.sampling + self.learning
        if config.train.gpus < 1 and config.rollout.gpus < 1:  # They share a device, so nothing is gained by overlap.
            return in_turn
        return max(self.engines_busy, self.learning, in_turn / (1 + config.rollout.max_staleness))

    def run(self, config: Config, steps: int) -> float:
        """Returns the seconds of that many steps, with their evaluations."""
        evaluations = 1 + math.ceil(steps / config.eval.every)
        return steps * self.step(config) + evaluations * self.evaluating


class TimeModel:
    """Counts the operations and the bytes that a model needs for a step."""

    def __init__(self, config: Config, model: str, sizes: Sizes) -> None:
        network = skeleton(model)
        found = parts(network)
        if config.model.lora or "language" in config.model.freeze:
            network.requires_grad_(False)
        self._flops, self._sizes = Flops(network), sizes
        merged = getattr(network.config.vision_config, "spatial_merge_size", 1) ** 2
        tower, connector = (sum(weight.numel() for weight in found[part]) for part in ("vision", "connector"))
        self._for_a_picture_token = 2 * (merged * tower + connector)
        self._cache_for_a_token = sizes.episode_cache / (config.rollout.max_prompt_tokens + config.rollout.max_tokens)

    def step_time(self, config: Config, episodes: Episodes, speed: Speed, held_out: int, at_once: float) -> StepTime:
        """`held_out` is the number of evaluation problems, and `at_once` the tokens that an engine's cache holds."""
        sampling, busy = self._sampling(
            config, episodes, speed, config.train.batch_size, config.rollout.group_size, at_once
        )
        tries = held_out * (2 if config.eval.without_tools else 1)
        evaluating, _ = self._sampling(config, episodes, speed, tries, config.eval.samples, at_once)
        handing_over = 0.0 if config.model.lora else 2 * self._sizes.engine_weights / speed.disk
        return StepTime(
            sampling + handing_over, busy + handing_over / 2, self._learning(config, episodes, speed), evaluating
        )

    def _passes(self, episodes: Episodes, problems: float, samples: int) -> tuple[float, float, float]:
        """Returns the tokens that are computed, the pairs of them in attention, and those that are sampled."""
        reply, count = episodes.reply, problems * samples
        pairs = problems * episodes.prompt**2 / 2 + count * reply * (episodes.prompt + reply / 2)
        return problems * episodes.prompt + count * reply, pairs, count * episodes.sampled

    def _tower(self, episodes: Episodes, problems: float, samples: int) -> float:
        return self._for_a_picture_token * episodes.picture * episodes.pictures(problems, samples)

    def _learning(self, config: Config, episodes: Episodes, speed: Speed) -> float:
        train, shape = config.train, (config.train.batch_size, config.rollout.group_size)
        work = self._passes(episodes, *shape)
        further = (train.minibatches - 1) / train.minibatches  # forward passes, for later minibatches' old scores
        if train.gradient_checkpointing:
            further += 1
        if train.kl:  # for the reference model
            further += 1
        operations = self._flops.count(*work, backward=True) + further * self._flops.count(*work, backward=False)
        trains_tower = not config.model.lora and "vision" not in config.model.freeze
        operations += (3 if trains_tower else 1) * self._tower(episodes, *shape)
        return (operations / speed.flops + _READING * episodes.pictures(*shape)) / train.workers

    def _sampling(
        self, config: Config, episodes: Episodes, speed: Speed, problems: int, samples: int, at_once: float
    ) -> tuple[float, float]:
        """Returns the seconds until the last episode ends, and those for which the engines are fully used."""
        each, devices = problems / config.rollout.workers, max(1, config.rollout.gpus)
        operations = self._flops.count(*self._passes(episodes, each, samples), backward=False)
        arithmetic = (operations + self._tower(episodes, each, samples)) / (devices * speed.flops)

        # Each sampled token reads its episode's cache, and each step of decoding reads all the weights.
        context = episodes.prompt + episodes.reply / 2
        tokens = each * samples * episodes.sampled
        cache = tokens * context * self._cache_for_a_token / (devices * speed.bandwidth)
        one_step = self._sizes.engine_weights / (devices * speed.bandwidth) + speed.decoding_overhead
        in_flight = max(1, min(each * samples, at_once / context))
        full_steps = tokens / in_flight
        tail = episodes.longest - episodes.sampled
        busy = arithmetic + cache + full_steps * one_step + _DRAWING * episodes.pictures(each, samples)
        return busy + tail * one_step, busy
