"""The work that `throughput.py` and `learner.py` give to both sides.

It has the shape of a real run. Under Qwen3-VL's own tokenizer, our instructions and tool schemas take 704 tokens, a
Geometry3K picture 136 on average and a render 194. The prompt here has all three.

The policy is the `tiny` network. It is warmed up to write one to three turns of filler, of random length, each
ending in a call or an answer. It knows no geometry, and needs none to cost what it costs. In the `wide` workload it is
then given the width of Qwen3-VL-2B, so that the model's arithmetic is most of the cost.
"""

import asyncio
import itertools
import json
import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from parts.jobs import workplace

from metareason_rl.config.environments import GeometryOptions
from metareason_rl.config.schema import Config
from metareason_rl.data.traces import Trace, in_batches, replay
from metareason_rl.figures import toolbox
from metareason_rl.figures.figure import Figure
from metareason_rl.figures.render import render
from metareason_rl.figures.view import RenderStyle
from metareason_rl.files.writing import replacing
from metareason_rl.geometry.environment import system_prompt
from metareason_rl.geometry.generators import tiny as task
from metareason_rl.geometry.tool_calls import format_call
from metareason_rl.launch import tasks
from metareason_rl.launch.learner_specs import sft_spec
from metareason_rl.launch.settings import load_config
from rollouts.trajectory import Problem

FILLER = {"short": 16, "long": 160}
"""The mean number of tokens before each call or answer."""
GROUP, BATCH, MAX_TURNS, MAX_TOKENS = 8, 4, 3, 4096
TOOLS = ["draw_intersection_point", "draw_perpendicular_to_linear", "draw_segment"]  # in the order that TRL lists them
RENDER_PIXELS, ORIGINAL_PIXELS, _INSTRUCTION_CHARACTERS = 448, 384, 1075
_PHASES = ("GHIJKLM", "NOPQRST", "UVWXYZ0", "1234567")
_WARMUP = {"short": (120, 0.01), "long": (40, 0.004)}  # steps and rate


class Workload(NamedTuple):
    replies: str
    """A key of `FILLER`."""
    wide: bool
    batch: int
    steps: int


WORKLOADS = {"small": Workload("short", False, BATCH, 8), "wide": Workload("long", True, 2, 2)}


def folder() -> Path:
    return workplace() / "workload"


def _instructions() -> Path:
    """The `tiny` template lists no schemas, so they are in the text. Its tokenizer takes about a token a character."""
    path = folder() / "instructions.txt"
    if not path.exists():
        text = system_prompt(GeometryOptions(), drawing=True) + json.dumps(toolbox.schemas())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text[:_INSTRUCTION_CHARACTERS])
    return path


def settings(model: object) -> list[str]:
    return [
        f"model.name={model}",
        "model.freeze=[vision, connector]",
        f"geometry={{tools: {TOOLS}, system_prompt: {_instructions()}, max_picture_size: 768}}",
        "geometry={redraw: true, show_original: true}",  # the pictures that TRL's side is shown
        f"geometry.render={{size: {RENDER_PIXELS}, line_width: 1.8, auxiliary_width: 2.2, antialias: true}}",
        f"rollout={{group_size: {GROUP}, max_turns: {MAX_TURNS}, max_tokens: {MAX_TOKENS}}}",
        f"train={{batch_size: {BATCH}, learning_rate: 1.0e-6, scale_advantages: false}}",
    ]


def config(model: object, *more: str) -> Config:
    return load_config("tiny", [*settings(model), *more])


def problems(count: int, seed: int) -> list[Problem]:
    """Those whose points are A to F, so that the policy can make a valid call without reading the question."""
    fitting = (p for p in task.generate(10**9, seed) if set(p.extra["figure"]["points"]) == set("ABCDEFO"))
    found = []
    for problem in itertools.islice(fitting, count):
        original = _instructions().with_name(f"{problem.id}.png")
        render(Figure.from_json(problem.extra["figure"]), RenderStyle(size=ORIGINAL_PIXELS, square=True)).save(original)
        found.append(replace(problem, image=str(original)))
    return found


def script(rng: random.Random, filler: float) -> list[str]:
    """Filler has four phases of geometric length, so its own length is near a gamma distribution of shape 4."""

    def text() -> str:
        lengths = [1 + int(rng.expovariate(len(_PHASES) / filler)) for _ in _PHASES]
        return "".join("".join(rng.choices(symbols, k=k)) for symbols, k in zip(_PHASES, lengths, strict=True))

    pairs = rng.sample(list(itertools.product("ABC", "DEF")), rng.choice([0, 1, 1, 2]))
    endings = [format_call("draw_segment", {"start": start, "end": end}) for start, end in pairs]
    return [text() + ending for ending in [*endings, f"<answer>\\boxed{{{rng.choice(['yes', 'no'])}}}</answer>"]]


def traces(scripts: Sequence[tuple[Problem, Sequence[str]]]) -> list[Trace]:
    geometry = tasks.load_task(config("tiny"))
    with geometry.sandbox() as sandbox:
        work = (replay(problem, geometry.environment(problem, sandbox), turns) for problem, turns in scripts)
        return [trace for trace, _ in asyncio.run(in_batches(work))]


def untrained() -> Path:
    from transformers import AutoProcessor

    from metareason_rl.launch.tiny_policy import build

    model, draft = folder() / "untrained", folder() / "draft"
    if not model.exists():
        rng = random.Random(0)
        samples = traces([(problem, script(rng, 4)) for problem in problems(24, 0)])
        build(draft, [message.text for trace in samples for message in trace.messages[1:]] + [" ".join(TOOLS)] * 24)
        processor = AutoProcessor.from_pretrained(draft)
        processor.image_processor.size["longest_edge"] = 512 * 512
        processor.save_pretrained(draft)
        draft.rename(model)
    return model


def warmed_up(length: str) -> Path:
    from metareason_rl.learner.exporting import export
    from metareason_rl.learner.sft import SFTLearner

    run, (steps, rate) = folder() / length, _WARMUP[length]
    if not (run / "final").exists():
        rng, few = random.Random(length), problems(4, 0)  # so few that the features of their pictures stay cached
        samples = traces([(rng.choice(few), script(rng, FILLER[length])) for _ in range(4 * steps)])
        recipe = f"sft={{max_steps: {steps}, learning_rate: {rate}, warmup_steps: 10, decay: 0.5}}"
        start = untrained() if length == "short" else warmed_up("short")
        learner = SFTLearner(sft_spec(config(start, recipe), str(start), ()))
        for step in range(steps):
            learner.step([trace.tokens(learner.chat) for trace in samples[4 * step : 4 * step + 4]], step + 1)
        export(learner, run)
    return run / "final"


def policy(work: Workload) -> Path:
    from parts.widening import widen

    if not work.wide:
        return warmed_up(work.replies)
    if not (model := folder() / f"wide-{work.replies}").exists():
        with replacing(model) as draft:
            widen(warmed_up(work.replies), draft)
    return model
