"""Stand-ins that drive trajectories, and references that share no code with the product."""

import asyncio
import math
import random
from dataclasses import replace

from PIL import Image, ImageDraw

from rollouts.engines import Completion
from rollouts.environment import Opening, Step
from rollouts.episode import run_episode
from rollouts.messages import Message, Picture
from rollouts.policy import Sampling, TokenPolicy
from rollouts.trajectory import Group, Problem, Score, StopReason

PROBLEM = Problem("p", "What is drawn?", "yes")


def scribble(seed, size=(96, 96)):
    rng = random.Random(seed)
    image = Image.new("RGB", size, "white")
    for _ in range(6):
        ends = [rng.randrange(side) for side in size * 2]
        ImageDraw.Draw(image).line(ends, tuple(rng.randrange(256) for _ in range(3)), 5)
    return Picture.of(image)


class ScriptedEngine:
    """Says given turns, as text or as ids, and stops where a real engine would."""

    def __init__(self, chat, turns):
        self.turns = [chat.reply(turn) if isinstance(turn, str) else turn for turn in turns]
        self.requests = []

    async def generate(self, request):
        self.requests.append(request)
        ids = tuple(self.turns.pop(0)[: request.max_tokens])
        return Completion(request.ids, ids, (-1.0,) * len(ids), version=0)


class Gallery:
    """An environment that shows a new picture, of another size, whatever the policy says."""

    def __init__(self, seed=0, pictures=3):
        sizes = [(96, 96), (128, 64), (70, 150)]
        self.pictures = [scribble(f"{seed}/{i}", sizes[i % 3]) for i in range(pictures)]

    async def open(self):
        first = self.pictures[:1]
        self.pictures = self.pictures[1:]
        return Opening((Message("user", (*first, PROBLEM.question)),))

    async def step(self, text):
        if not self.pictures:
            return Step(stop=StopReason.ANSWERED, answer=(text,))
        return Step((Message("tool", ("Drawn.", self.pictures.pop(0))),))

    def metrics(self):
        return {}


def plain_logprobs(model, processor, tokens, temperature=1.0, with_entropy=False):
    """The log-prob of each token with loss, by the processor and the model's own forward on one whole sequence."""
    import torch
    from qwen_vl_utils import fetch_image

    ids = torch.tensor([tokens.ids])
    inputs = {}
    if tokens.pictures:
        images = [picture.open() for picture in tokens.pictures]
        if model.config.model_type.startswith("qwen"):
            images = [fetch_image({"image": one}, processor.image_processor.patch_size) for one in images]
        inputs = dict(processor.image_processor(images, return_tensors="pt"))
        inputs.pop("num_soft_tokens_per_image", None)
        if "image_grid_thw" in inputs or "image_position_ids" in inputs:
            inputs["mm_token_type_ids"] = (ids == model.config.image_token_id).int()
    logits = model(input_ids=ids, use_cache=False, **inputs).logits[0, :-1] / temperature
    own = torch.tensor(tokens.loss_mask[1:])
    logprobs = logits.log_softmax(-1).gather(1, ids[0, 1:, None])[own, 0]
    return (logprobs, torch.distributions.Categorical(logits=logits[own]).entropy()) if with_entropy else logprobs


def load_plain(folder):
    from transformers import AutoModelForImageTextToText, AutoProcessor

    return AutoModelForImageTextToText.from_pretrained(folder, dtype="float32"), AutoProcessor.from_pretrained(folder)


class Brief:
    """An untrained policy seldom ends its turn, so this ends it after a few tokens, with a log-prob of NaN."""

    def __init__(self, engine, chat):
        self.engine, self.end, self.read = engine, chat.end_of_turn, []

    async def generate(self, request):
        completion = await self.engine.generate(replace(request, max_tokens=6))
        self.read.append(completion.prompt_ids + completion.ids)
        if completion.ids[-1] in request.stop:
            return completion
        return replace(completion, ids=(*completion.ids, self.end), logprobs=(*completion.logprobs, math.nan))


async def sampled_group(engine, chat, temperature=1.0, room=200):
    policy, trajectories = TokenPolicy(Brief(engine, chat), chat, 512), []
    episodes = [run_episode(PROBLEM, Gallery(i // 2), policy, Sampling(temperature, room)) for i in range(6)]
    for index, episode in enumerate(await asyncio.gather(*episodes)):
        tokens = episode.tokens
        mask = tuple(own and not math.isnan(p) for own, p in zip(tokens.loss_mask, tokens.logprobs, strict=True))
        trajectories.append(replace(episode, tokens=replace(tokens, loss_mask=mask), score=Score(index % 2)))
    assert sum(len(trajectory.tokens.pictures) == 3 for trajectory in trajectories) >= 3
    return Group(PROBLEM, tuple(trajectories))


def grpo_learner(config, start=None):
    from metareason_rl.launch.learner_specs import grpo_spec
    from metareason_rl.learner.grpo import GRPOLearner

    return GRPOLearner(grpo_spec(config, start or config.model.name))


def sft_learner(config):
    from metareason_rl.launch.learner_specs import sft_spec
    from metareason_rl.learner.sft import SFTLearner

    return SFTLearner(sft_spec(config, config.model.name, config.sft.data))


def changed(config, section, **values):
    from metareason_rl.config.layers import derived

    return derived(config, "the test", {section: values})
